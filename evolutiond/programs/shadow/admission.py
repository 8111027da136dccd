"""Checks the `[live]` table of a task, and reads its recorded calls."""

from collections.abc import Collection
from pathlib import Path

from pydantic import ValidationError

from evolutiond.core.errors import TaskError
from evolutiond.core.kind import Task
from evolutiond.core.promotion import Call
from evolutiond.core.suggest import task_path
from evolutiond.documents import describe, field_errors, read_text
from evolutiond.programs.evaluation import hidden_files
from evolutiond.programs.pipeline.admission import admit_resilience
from evolutiond.programs.pipeline.spec import Live, Pipeline, Resilience
from evolutiond.programs.spec import CodeSpec

MAX_CALLS = 10_000
MAX_INPUT_BYTES = 32 * 2**20


def admit_live(spec: CodeSpec, task: Task[CodeSpec]) -> CodeSpec:
    """`spec` is otherwise resolved."""
    live = resolve_live(spec.live, task.files)
    for key in ("smoke", "scorer", "inputs"):
        if (path := getattr(live, key)) in spec.evolve:
            raise TaskError(f"evolve: {path} is live.{key}, and a program may not judge itself")
    held_back = {*hidden_files(spec.check, task.files), live.inputs}
    folders = tuple(f"{name}/" for name in live.files)
    for path in filter(None, held_back):
        if path in (live.entry, live.smoke, *live.files) or path.startswith(folders):
            raise TaskError(f"live: {path} is held back from programs, so it cannot go with their versions")
    called = live.smoke or live.inputs or live.scorer or live.equal
    if called and not (live.entry or spec.evolve[0]).endswith(".py"):
        raise TaskError("live.entry: only a Python file can be imported and called; name one")
    if live.inputs:
        read_calls(task.blobs.path(task.files[live.inputs]), f"live.inputs: {live.inputs}")
    spec = spec.model_copy(update={"live": live})
    if live.critical:
        under_faults(spec, task)
    return spec


def resolve_live(live: Live, files: Collection[str]) -> Live:
    """With its paths as the task spells them."""
    live = live.model_copy()
    for key in ("entry", "smoke", "scorer", "inputs"):
        if (given := getattr(live, key)) is not None:
            setattr(live, key, path := task_path(f"live.{key}", given, files))
            if key != "inputs" and not path.endswith(".py"):
                raise TaskError(f"live.{key}: name a Python file")
    folders = {path[:index] for path in files for index, character in enumerate(path) if character == "/"}
    live.files = [task_path("live.files", path, {*files, *folders}) for path in live.files]
    return live


def under_faults(spec: CodeSpec, task: Task[CodeSpec]) -> CodeSpec:
    """The spec with a resilience stage: its own, or the standard one."""
    spec = spec.model_copy(deep=True)
    spec.pipeline = spec.pipeline or Pipeline()
    spec.pipeline.resilience = spec.pipeline.resilience or Resilience()
    try:
        admit_resilience(spec, task)
    except TaskError as error:
        raise TaskError(f"live.critical needs {error}") from None
    return spec


def read_calls(file: Path, name: str) -> list[Call]:
    """JSON Lines. `name` is how messages refer to the file."""
    text = read_text(file, name, MAX_INPUT_BYTES)
    lines = [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    if not 0 < len(lines) <= MAX_CALLS:
        raise TaskError(f"{name} has {len(lines):,} calls, and must have from 1 to {MAX_CALLS:,}")
    calls = []
    for number, line in lines:
        try:
            calls.append(Call.model_validate_json(line))
        except ValidationError as error:
            form = '{"function": NAME, "args": [...], "kwargs": {...}}'
            raise TaskError(
                f"{name}, line {number}: {describe(field_errors(error.errors()[:3]))}; a line is {form}"
            ) from None
    return calls
