"""The stages that a candidate must pass before its evaluator, cheapest first."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from evolutiond.core.errors import TaskError
from evolutiond.programs.outcome import MAX_TEXT, Outcome, failure, storable
from evolutiond.programs.pipeline.spec import LINTERS, Pipeline
from evolutiond.programs.pipeline.tools import Finding
from evolutiond.programs.trial import Trial
from evolutiond.workers.sandbox import Result

_MODULES = {"ruff": "ruff", "mypy": "mypy", "security": "ruff", "pytest": "pytest"}
_LINE_REFERENCE = re.compile(r"\bline \d+|\(\d+ > \d+\)")


def first_failure(trial: Trial, pipeline: Pipeline) -> Outcome | None:
    trial.once("tools", lambda: _require_tools(trial, pipeline))
    return next(filter(None, _verdicts(trial, pipeline)), None)


def stage_failure(stage: str, result: Result) -> Outcome:
    """For a stage that gave no answer."""
    outcome = failure(result)
    outcome.reason = f"{stage}: {outcome.reason}"
    return outcome


def new_findings(known: Sequence[Finding], found: Sequence[Finding]) -> list[str]:
    """Lines move, so findings are compared by file and message. Where one has multiplied, all its places are shown."""
    added = Counter(map(_identity, found)) - Counter(map(_identity, known))
    return ["{}:{}: {}".format(*finding) for finding in found if _identity(finding) in added]


def _identity(finding: Finding) -> tuple[str, str]:
    return finding[0], _LINE_REFERENCE.sub("", finding[2])


def _verdicts(trial: Trial, pipeline: Pipeline) -> Iterator[Outcome | None]:
    for name in LINTERS:
        if getattr(pipeline, name):
            yield _lint(trial, name, pipeline.arguments(name))
    if pipeline.pytest:
        yield _gate(trial, "pytest", arguments=pipeline.arguments("pytest"))
    for words in pipeline.commands:
        yield _gate(trial, "command", words=words, program=trial.program)


def _require_tools(trial: Trial, pipeline: Pipeline) -> None:
    modules = sorted({module for name, module in _MODULES.items() if getattr(pipeline, name)})
    if modules and (missing := trial.run("pipeline.tools:missing", {"modules": modules}, start=True).value):
        raise TaskError(
            f"pipeline: the evaluators' interpreter lacks a tool; in it, run: pip install {' '.join(missing)}"
        )


def _lint(trial: Trial, name: str, arguments: list[str]) -> Outcome | None:
    paths = [path for path in trial.files if path.lower().endswith(".py")]
    call = (f"pipeline.tools:{name}", {"paths": paths, "arguments": arguments})
    known = trial.once(name, lambda: trial.run(*call, start=True))
    if known.status != "ok":
        raise TaskError(f"pipeline.{name} could not check the starting program: {failure(known).reason}")
    result = known if trial.is_start else trial.run(*call)
    if result.status != "ok":
        return stage_failure(name, result)
    return _refusal(name, "\n".join(new_findings(known.value, result.value)))


def _gate(trial: Trial, name: str, /, **arguments: Any) -> Outcome | None:
    result = trial.run(f"pipeline.tools:{name}", arguments, imports=True)
    return _refusal(name, result.value) if result.status == "ok" else stage_failure(name, result)


def _refusal(stage: str, output: str | None) -> Outcome | None:
    return Outcome(status="invalid", reason=storable(f"{stage}: {output}"[:MAX_TEXT])) if output else None
