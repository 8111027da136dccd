"""Runs inside the sandbox: one stage of the pipeline a call."""

import json
import os
import re
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path
from resource import RUSAGE_SELF, getrusage
from time import perf_counter_ns
from typing import Any
from xml.etree import ElementTree

from evolutiond.programs.candidate import load_module
from evolutiond.programs.pipeline.results import leaves
from evolutiond.programs.timed_calls import finished, own_time

Finding = tuple[str, int, str]
"""Path, line and message."""

_OUTPUT_TAIL = 3000
_MYPY_ERROR = re.compile(r"^(.+?):(?:(\d+):)?(?:\d+:)* error: (.*)$", re.MULTILINE)
_MYPY_SILENCER = re.compile(r"#\s*(?:type:\s*ignore|mypy:).*")


def missing(modules: list[str]) -> list[str]:
    return [name for name in modules if find_spec(name) is None]


def ruff(paths: list[str], arguments: list[str]) -> list[Finding]:
    # A candidate must not get by with a noqa comment. The start's own are then findings that it already has.
    done = _run(
        _module(
            "ruff", "check", *arguments, "--no-cache", "--no-fix", "--ignore-noqa", "--output-format=json", "--", *paths
        )
    )
    if done.returncode not in (0, 1):
        raise RuntimeError(_tail(done))
    return [
        (os.path.relpath(each["filename"]), each["location"]["row"], f"{each['code'] or 'syntax'} {each['message']}")
        for each in json.loads(done.stdout)
    ]


def security(paths: list[str], arguments: list[str]) -> list[Finding]:
    """Bandit's rules, as ruff has them. `assert` and `random` are no hazard in an algorithm."""
    return ruff(paths, ["--isolated", "--select=S", "--ignore=S101,S311", *arguments])


def mypy(paths: list[str], arguments: list[str]) -> list[Finding]:
    os.environ["MYPY_NUM_WORKERS"] = "0"  # A project may ask for workers, which do not start without a cache.
    plain = ("--cache-dir=/dev/null", "--no-pretty", "--no-color-output", "--no-error-summary")
    done = _run(_module("mypy", *arguments, *plain, "--", *paths))
    findings = [(path, int(line or 1), message) for path, line, message in _MYPY_ERROR.findall(done.stdout)]
    if done.returncode and not findings:
        raise RuntimeError(_tail(done))
    for path in paths:
        for number, line in enumerate(Path(path).read_text("utf-8-sig").split("\n"), 1):
            if silencer := _MYPY_SILENCER.search(line):
                findings.append((path, number, f"the comment `{silencer[0].strip()}` silences the type checker"))
    return findings


def pytest(arguments: list[str]) -> str | None:
    """What went wrong, if anything. The status alone will not do: a candidate can exit with 0 as it is imported."""
    report = Path(tempfile.mkdtemp(), "report.xml")
    options = ("-x", "-q", "--tb=short", "--no-header", "--color=no", "-pno:cacheprovider", f"--junitxml={report}")
    done = _run([sys.executable, "-m", "pytest", *options, *arguments])  # Tests import from the working folder.
    if done.returncode:
        summary = re.findall(r"^(?:FAILED|ERROR) .*", done.stdout, re.MULTILINE)
        return f"{summary[0] if summary else f'exited with status {done.returncode}'}\n{_tail(done)}"
    if not report.exists():
        return "it ended before the tests had run"
    cases = ElementTree.parse(report).iter("testcase")
    return None if any(case.find("skipped") is None for case in cases) else "every test was skipped"


def command(words: list[str], program: str) -> str | None:
    done = _run([word.replace("{program}", str(Path(program).resolve())) for word in words])
    return f"`{' '.join(words)}` exited with status {done.returncode}\n{_tail(done)}" if done.returncode else None


def time_workload(
    workload: str | list[str], build: list[str] | None, program: str, seeds: list[int], with_result: bool
) -> dict[str, Any]:
    """The seconds that the last seed takes. The others warm up, and differ so that no cache holds its answer."""
    clock, usage = perf_counter_ns, getrusage  # Held before any of the task's code can replace them.

    def run_command(words: list[str], seed: int) -> None:
        if failure := command([word.replace("{seed}", str(seed)) for word in words], program):
            raise RuntimeError(failure)

    def prepare_command(seed: int) -> Any:
        return lambda: run_command(list(workload), seed)

    if build:
        run_command(build, seeds[-1])
    prepare = load_module(workload).prepare if isinstance(workload, str) else prepare_command
    for seed in seeds:
        work = prepare(seed)
        if not callable(work):
            raise TypeError(f"prepare(seed) in {workload} must return the function to time")
        result = None  # Freeing the last one is not part of this run.
        before, began = usage(RUSAGE_SELF), clock()
        result = finished(work())
        nanoseconds = own_time(clock() - began, before, usage(RUSAGE_SELF))
    return {"seconds": nanoseconds / 1e9, "result": leaves(result) if with_result else []}


def _module(name: str, *arguments: str) -> list[str]:
    """With -P, so that no file of the task stands in for the tool or for a module that it imports."""
    return [sys.executable, "-P", "-m", name, *arguments]


def _run(words: list[str]) -> subprocess.CompletedProcess[str]:
    return subprocess.run(words, stdin=subprocess.DEVNULL, capture_output=True, errors="replace", check=False)


def _tail(done: subprocess.CompletedProcess[str]) -> str:
    return f"{done.stdout.strip()}\n{done.stderr.strip()}".strip()[-_OUTPUT_TAIL:]
