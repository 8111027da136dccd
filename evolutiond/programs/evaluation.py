"""Scoring as a job: the search describes it, and a worker runs it in the sandbox."""

import math
import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import PurePosixPath

from evolutiond.core.jobs import Job, Worker
from evolutiond.core.kind import Task
from evolutiond.core.records import Json
from evolutiond.programs.outcome import Outcome, judge
from evolutiond.programs.peers import openevolve
from evolutiond.programs.pipeline.benchmark import measure
from evolutiond.programs.pipeline.gates import first_failure
from evolutiond.programs.pipeline.resilience import Attempt, withstand
from evolutiond.programs.pipeline.spec import LINTERS, RESILIENCE, Pipeline, Scenario
from evolutiond.programs.spec import DEFAULT_SCORE_KEY, Check, CodeSpec
from evolutiond.programs.trial import Trial
from evolutiond.workers.processes import describe_exit
from evolutiond.workers.sandbox import Faults, Result

# Slow to import and safe to fork. A task chooses among these, and can name nothing else for the fork parent to run.
_PRELOADABLE = (
    *(f"scipy.{part}" for part in ("linalg", "optimize", "sparse", "spatial", "special", "stats")),
    *("numpy", "networkx", "pandas", "sklearn", "sympy", "torch"),
    *("asyncio", "concurrent.futures", "logging"),
    *("dataclasses", "decimal", "fractions", "multiprocessing", "statistics", "unittest"),
)
_INITIAL_PROGRAM = re.compile(r"init(ial)?([_-][^/]*)?\.\w+$", re.IGNORECASE)
_IMPORT = re.compile(rb"^[ \t]*(?:import|from) [^\n#]*", re.MULTILINE)


class Evaluations:
    def __init__(self, task: Task[CodeSpec]) -> None:
        self._spec = task.spec
        hidden = hidden_files(task.spec.check, task.files)
        hidden += [path for path in task.files if path.lower() == (task.spec.live.inputs or "").lower()]
        self._shared: Json = {"task": dict(task.files), "preload": _libraries(task), "hidden": hidden}
        if roots := _import_roots(task.spec.evolve, task.files):
            self._shared["roots"] = roots

    def job(
        self,
        files: Mapping[str, str],
        seed: int,
        memo: Json,
        *,
        check: Check | None = None,
        again: bool = False,
        tested: bool = False,
    ) -> Job:
        spec = self._spec
        payload = {
            **self._shared,
            "evaluator": spec.evaluator,
            "program": spec.evolve[0],
            "files": dict(files),
            "score_key": spec.score_key,
            "timeout": spec.timeout_seconds,
            **spec.model_dump(include={"openevolve", "shinka", "pipeline"}, exclude_none=True),
            "seed": seed,
        }
        if spec.pipeline:
            payload["sign"] = spec.merit(1)
        if again and spec.pipeline:  # A linter would only say what it said before.
            payload["pipeline"] |= dict.fromkeys(LINTERS, False)
            if spec.score_key != RESILIENCE:
                payload["pipeline"][RESILIENCE] = None
        if tested and spec.pipeline:  # A real test suite takes longer than all the rest.
            payload["pipeline"] |= {"pytest": False, "commands": []}
        if check:
            payload |= {"evaluator": check.evaluator, "hidden": [], "pipeline": None}
            if spec.pipeline and spec.pipeline.gives(spec.score_key):
                payload["score_key"] = DEFAULT_SCORE_KEY
        return Job("cpu", f"{__name__}:evaluate", payload, memo, if_lost={"status": "crashed"})


def evaluate(payload: Json, worker: Worker) -> Json:
    trial = Trial(payload, worker)
    if not payload.get("pipeline"):
        return judge(_run_evaluator(trial, payload), payload["score_key"]).model_dump()
    return _run_pipeline(trial, payload, Pipeline.model_validate(payload["pipeline"])).model_dump()


def _run_pipeline(trial: Trial, payload: Json, pipeline: Pipeline) -> Outcome:
    if failed := first_failure(trial, pipeline):
        return failed
    if pipeline.benchmark and payload["evaluator"] is None:
        return measure(trial, pipeline.benchmark, same_results=True)
    score_key = payload["score_key"]
    evaluator_key = DEFAULT_SCORE_KEY if pipeline.gives(score_key) else score_key

    def under(scenario: Scenario, faults: Faults, limit: float | None) -> Attempt:
        changes = {"evaluator": scenario.evaluator or payload["evaluator"]}
        result = _run_evaluator(trial, payload | changes, faults, limit or math.inf)
        return Attempt(judge(result, evaluator_key), result.seconds)

    outcome = judge(_run_evaluator(trial, payload), evaluator_key)
    if outcome.score is not None and pipeline.benchmark:
        timed = measure(trial, pipeline.benchmark, same_results=False)  # The evaluator says what is right.
        if timed.score is None:
            return timed
        outcome.metrics |= timed.metrics
    if outcome.score is not None and pipeline.resilience:
        outcome = withstand(outcome, pipeline.resilience, under, payload["sign"])
    if outcome.score is not None and evaluator_key != score_key:
        outcome.metrics[evaluator_key], outcome.score = outcome.score, outcome.metrics[score_key]
    return outcome


def _run_evaluator(trial: Trial, payload: Json, faults: Faults | None = None, limit: float = math.inf) -> Result:
    arguments, timeout = {"evaluator": payload["evaluator"], "program": payload["program"]}, payload["timeout"]
    if "shinka" not in payload and "openevolve" not in payload:
        return trial.run("harness:evaluate", arguments, min(timeout, limit), imports=True, faults=faults)
    # Both tools leave the initial program in its place, where an evaluator may take it for its reference.
    if len(trial.files) == 1 and _INITIAL_PROGRAM.match(trial.program):
        trial = trial.renamed(f"evolved_candidate{PurePosixPath(trial.program).suffix}")
    options = payload.get("shinka") or payload["openevolve"]
    arguments |= {"program": trial.program, **options}
    if "shinka" in payload:
        return trial.run("peers.shinka:evaluate", arguments, min(timeout, limit), faults=faults)
    # Each stage times itself. The sandbox's limit is for an evaluator that takes that timer for its own use.
    stages = 1 + len(options["cascade_thresholds"])
    arguments["timeout"] = timeout
    result = trial.run("peers.openevolve:evaluate", arguments, min(timeout * stages, limit), faults=faults)
    if result.status == "crashed" and describe_exit(-openevolve.STAGE_SIGNAL) in result.reason:
        return replace(result, status="timeout", reason=f"passed the time limit of {timeout:g} s")
    return result


def hidden_files(check: Check | None, paths: Collection[str]) -> list[str]:
    if check is None:
        return []
    folders = tuple(f"{name}/" for name in check.files)
    return check.files + [path for path in paths if path == check.evaluator or path.startswith(folders)]


def _import_roots(evolved: Collection[str], files: Collection[str]) -> list[str]:
    """The folders from which the evolved packages are imported, as `src` is for `src/package/module.py`."""
    roots = []
    for path in map(PurePosixPath, evolved):
        packages = [folder for folder in path.parents[:-1] if str(folder / "__init__.py") in files]
        if path.parts[0] == "src" and "src/__init__.py" not in files and path.suffix == ".py":
            roots.append("src")
        if packages:
            roots.append(str(packages[-1].parent))
    return list(dict.fromkeys(roots))


def _libraries(task: Task[CodeSpec]) -> list[str]:
    """Those that the task's files seem to import, and that none of them stands in for."""
    words: set[str] = set()
    for path, blob in task.files.items():
        if path.lower().endswith(".py"):
            with task.blobs.path(blob).open("rb") as file:
                words.update(
                    word.decode() for word in re.findall(rb"\w+", b" ".join(_IMPORT.findall(file.read(1 << 16))))
                )
    words -= {path.removeprefix("src/").partition("/")[0].removesuffix(".py") for path in task.files}
    return [name for name in _PRELOADABLE if words.issuperset(name.split("."))]
