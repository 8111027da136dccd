"""Checks a submission without running any of it, and resolves its defaults."""

from collections.abc import Collection

from evolutiond.core.errors import TaskError
from evolutiond.core.judging import JUDGE
from evolutiond.core.kind import Task
from evolutiond.core.spec import Budget
from evolutiond.core.suggest import task_path
from evolutiond.documents import decode
from evolutiond.programs import prompts
from evolutiond.programs.constants import has_numbers
from evolutiond.programs.evaluation import hidden_files
from evolutiond.programs.pipeline.admission import admit_evaluator, admit_pipeline, admit_resilience
from evolutiond.programs.pipeline.spec import SPEEDUP
from evolutiond.programs.program import Program
from evolutiond.programs.sentence_embedding import resolve_embedding
from evolutiond.programs.source import MAX_FILE_BYTES, Refusal, Source
from evolutiond.programs.spec import Check, CodeSpec, Operator

DEFAULT_EVALUATIONS = 500
_RANDOM_EDITS = 'operators = ["structural"] tries random edits, which may drop whatever no test checks'


def admit(task: Task[CodeSpec]) -> CodeSpec:
    spec = task.spec.model_copy()
    spec.evolve = list(dict.fromkeys(task_path("evolve", path, task.files) for path in spec.evolve))
    admit_pipeline(spec, task.files)
    if spec.evaluator is not None:
        spec.evaluator = admit_evaluator("evaluator", spec.evaluator, task.files)
    elif not spec.benchmark:
        raise TaskError("evaluator: only a task with a pipeline.benchmark can do without one")
    if spec.evaluator in spec.evolve:
        raise TaskError(f"evolve: {spec.evaluator} is the evaluator, and a program may not score itself")
    if spec.openevolve and spec.shinka:
        raise TaskError("openevolve, shinka: an evaluator is written for one or the other")
    if (spec.openevolve or spec.shinka) and not isinstance(spec.evaluator, str):
        raise TaskError("evaluator: with [openevolve] or [shinka] it must be a Python file")
    admit_resilience(spec, task)
    spec.check = _check(spec, task.files)
    start = starting_program(task, spec.evolve)
    if not spec.allow_failing_start:
        try:
            start.with_sources(start.sources.values())
        except Refusal as refusal:
            raise TaskError(f"evolve: {refusal.detail} (allow_failing_start = true accepts a broken start)") from None
    spec.endpoints = _endpoints(task)
    spec.operators = _operators(spec, start)
    if "llm" in spec.operators:
        _check_llm(task, spec, start)
    spec.budget = _finite_budget(spec.budget, "llm" in spec.operators)
    spec.population = task.settings.population.model_copy(update=spec.population.model_dump(exclude_unset=True))
    spec.inherit(task.settings)
    if spec.judge and spec.budget.cost is not None and (judge := task.settings.llm.available().get(JUDGE)):
        judge.require_prices(JUDGE)
    spec.embedding = resolve_embedding(task, spec.embedding, start)  # Last, since it may have to ask the hub.
    return spec


def starting_program(task: Task[CodeSpec], paths: list[str]) -> Program:
    sources = []
    for path in paths:
        file = task.blobs.path(task.files[path])
        if file.stat().st_size > MAX_FILE_BYTES:
            raise TaskError(f"evolve: {path} is larger than {MAX_FILE_BYTES:,} bytes")
        decode(data := file.read_bytes(), f"evolve: {path}")  # For its error. A source keeps its BOM.
        try:
            sources.append(Source(path, data.decode()))
        except Refusal as refusal:
            raise TaskError(f"evolve: in {path}, {refusal.detail}") from None
    return Program(sources)


def _check(spec: CodeSpec, files: Collection[str]) -> Check | None:
    if spec.check is None:
        return None
    folders = {path[:index] for path in files for index, character in enumerate(path) if character == "/"}
    check = Check(
        evaluator=admit_evaluator("check.evaluator", spec.check.evaluator, files),
        files=[task_path("check.files", path, {*files, *folders}) for path in spec.check.files],
    )
    hidden = hidden_files(check, files)
    scenarios = spec.pipeline.resilience.scenarios.values() if spec.pipeline and spec.pipeline.resilience else ()
    evaluators = [spec.evaluator, *(scenario.evaluator for scenario in scenarios)]
    for needed in [*spec.evolve, *evaluators, spec.benchmark and spec.benchmark.workload]:
        if needed in hidden:
            raise TaskError(f"check: {needed} cannot be held back, because the search needs it")
    return check


def _endpoints(task: Task[CodeSpec]) -> list[str] | None:
    available = [name for name in task.settings.llm.available() if name != JUDGE]
    for name in task.spec.endpoints or ():
        if name == JUDGE:
            raise TaskError(
                f"endpoints: `{JUDGE}` grades programs and may not also write them; "
                "configure its model under a second name to use it for both"
            )
        if name not in available:
            raise TaskError(
                f"endpoints: the daemon has no endpoint by the name {name[:40]!r}; it has "
                f"{', '.join(available) or 'none'}. URLs belong in the daemon's configuration, under [llm]"
            )
    return list(dict.fromkeys(task.spec.endpoints or available[:1])) or None


def _operators(spec: CodeSpec, start: Program) -> list[Operator]:
    no_python = not any(start.trees.values())
    lacks: dict[Operator, str | None] = {
        "llm": None if spec.endpoints else "an endpoint: set llm.base_url in the daemon's configuration",
        "structural": "a Python file to evolve" if no_python else None,
        "constants": "a Python file to evolve" if no_python else None,
    }
    if spec.operators is None:
        if all(lacks.values()):
            raise TaskError(f"operators: only `llm` can change these files, and it needs {lacks['llm']}")
        available = [operator for operator, lack in lacks.items() if not lack]
        if not (spec.benchmark and spec.score_key == SPEEDUP):
            return available
        # A random edit is faster mostly by leaving out work that no test checks.
        if lacks["llm"] and not has_numbers(start):
            raise TaskError(f"operators: to make this code faster, `llm` needs {lacks['llm']}. {_RANDOM_EDITS}")
        return [operator for operator in available if operator != "structural"]
    for operator in spec.operators:
        if lacks[operator]:
            raise TaskError(f"operators: `{operator}` needs {lacks[operator]}")
    if set(spec.operators) == {"constants"} and not has_numbers(start):
        raise TaskError("operators: `constants` needs a number in the code that may change, and there is none")
    return list(dict.fromkeys(spec.operators))


def _check_llm(task: Task[CodeSpec], spec: CodeSpec, start: Program) -> None:
    if not spec.goal.strip():
        raise TaskError("goal: the `llm` operator needs one; write it, or leave `llm` out of `operators`")
    for name in spec.endpoints or ():
        endpoint = task.settings.llm.available()[name]
        if spec.budget.cost is not None:
            endpoint.require_prices(name)
        try:
            prompts.check_fit(spec, start, endpoint.context_size)
        except Refusal as refusal:
            advice = "put EVOLVE-BLOCK-START and EVOLVE-BLOCK-END comments around only the code that is to change"
            raise TaskError(f"evolve: {refusal.detail} of the endpoint {name!r}; {advice}") from None


def _finite_budget(budget: Budget, uses_llm: bool) -> Budget:
    """A target may never be met, and a cost limit never is at an endpoint that is free."""
    if (
        budget.evaluations
        or budget.generations
        or budget.seconds
        or (uses_llm and (budget.llm_calls or budget.llm_tokens))
    ):
        return budget
    return budget.model_copy(update={"evaluations": DEFAULT_EVALUATIONS})
