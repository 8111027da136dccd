"""Runs inside the sandbox: makes a module's calls of one version, or scores what they returned."""

import json
import math
import os
import resource
import shutil
import sys
import tempfile
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from time import perf_counter_ns
from typing import Any

from evolutiond.core.fresh_import import load_version
from evolutiond.programs.candidate import load_module
from evolutiond.programs.timed_calls import comparable, finished, own_time


def replay(paths: list[str], entry: str, smoke: str | None, calls: list[str], outputs: bool) -> dict[str, Any]:
    """Each call is made once, so that no cache holds its answer. An output is JSON, or None where the call raised."""
    clock, usage, dumps = perf_counter_ns, resource.getrusage, json.dumps  # Held before the program can replace them.
    module = load_version(_apart(paths), entry, smoke)
    results: list[str | None] = []
    times: list[tuple[str, float]] = []
    errors = {}
    for index, line in enumerate(calls):
        name, args, kwargs = json.loads(line)
        value, before, began = None, usage(resource.RUSAGE_SELF), clock()
        try:
            value = finished(getattr(module, name)(*args, **kwargs))
        except Exception as error:
            errors[str(index)] = _described(error)
        times.append((name, own_time(clock() - began, before, usage(resource.RUSAGE_SELF))))
        results.append(dumps(comparable(value), sort_keys=True) if outputs and str(index) not in errors else None)
    peak = sum(usage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    warm = sorted(max(each, 1) for each in warmed(times)) or [1]
    return {
        "throughput": len(warm) / sum(warm) * 1e9,
        "latency": warm[math.ceil(0.95 * len(warm)) - 1] / 1e6,
        "memory": peak / (2**20 if sys.platform == "darwin" else 2**10),
        "errors": errors,
        "outputs": results,
    }


def warmed(times: list[tuple[str, float]]) -> list[float]:
    """Without a function's first call, if it has others: in a fresh process that one mostly times page faults."""
    by_function = defaultdict(list)
    for name, nanoseconds in times:
        by_function[name].append(nanoseconds)
    return [each for own in by_function.values() for each in own[1:] or own]


def score(scorer: str, calls: list[dict[str, Any]], outputs: list[str | None]) -> list[float | str | None]:
    """In a process in which no candidate has run. A string says why an output has no score."""
    function = load_module(scorer).score
    scores: list[float | str | None] = []
    for call, output in zip(calls, outputs, strict=True):
        try:
            value = None if output is None else function(call, json.loads(output))
            scores.append(None if value is None else float(value) if math.isfinite(value) else f"the score is {value}")
        except Exception as error:
            scores.append(f"{scorer} raised {_described(error)}")
    return scores


def _described(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"[:200]


def _apart(paths: list[str]) -> Path:
    """A folder of the version's files alone, as an application has it, so that one that is missing shows here."""
    folder, task = Path(tempfile.mkdtemp()), os.getcwd()  # noqa: PTH109
    for path in paths:
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileNotFoundError):  # A champion's binary file that the task no longer has.
            shutil.copyfile(path, folder / path)
    sys.path[:] = [each for each in sys.path if os.path.realpath(each) != task]
    os.chdir(tempfile.mkdtemp())
    return folder
