"""Makes a version of a program: its evolved files, and those of the task that they need."""

import ast
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import PurePosixPath

from evolutiond.core.heritage import Specimen
from evolutiond.core.kind import Task
from evolutiond.core.promotion import Package
from evolutiond.core.suggest import task_path
from evolutiond.programs.admission import starting_program
from evolutiond.programs.evaluation import hidden_files
from evolutiond.programs.shadow.admission import resolve_live
from evolutiond.programs.source import MAX_FILE_BYTES
from evolutiond.programs.spec import CodeSpec


def start(task: Task[CodeSpec]) -> Specimen:
    return Specimen(files=starting_program(task, _evolved(task)).files)


def package(task: Task[CodeSpec], genome: Specimen) -> Package:
    spec, live = task.spec, resolve_live(task.spec.live, task.files)
    entry = live.entry or next(path for path in [*_evolved(task), *genome.files] if path in genome.files)
    folders = tuple(f"{name}/" for name in live.files)
    named = [path for path in task.files if path in (entry, live.smoke, *live.files) or path.startswith(folders)]
    private = {*hidden_files(spec.check, task.files), live.inputs, live.scorer, str(spec.evaluator)}
    importable = [path for path in task.files if path.endswith(".py") and path not in private]

    result = Package(format="python" if entry.endswith(".py") else None, entry=entry, smoke=live.smoke)
    waiting = [*genome.files, *named]
    while waiting:
        path = waiting.pop()
        if path in result.files or path in result.blobs:
            continue
        text = genome.files[path] if path in genome.files else _text(task, path)
        if text is None:
            result.blobs[path] = task.files[path]
            continue
        result.files[path] = text
        if path.endswith(".py"):
            names = {*_imported_names(text), *PurePosixPath(path).parent.parts}
            waiting += [other for other in importable if _module_name(other) in names]
    return result


def _evolved(task: Task[CodeSpec]) -> list[str]:
    return list(dict.fromkeys(task_path("evolve", path, task.files) for path in task.spec.evolve))


def _text(task: Task[CodeSpec], path: str) -> str | None:
    """None for a file that is better kept as a blob."""
    file = task.blobs.path(task.files[path])
    with suppress(UnicodeDecodeError):
        if file.stat().st_size <= MAX_FILE_BYTES and b"\0" not in (data := file.read_bytes()):
            return data.decode()
    return None


def _module_name(path: str) -> str:
    file = PurePosixPath(path)
    return file.parent.name if file.stem == "__init__" else file.stem


def _imported_names(text: str) -> Iterator[str]:
    """Every word of its import statements. One file too many does no harm."""
    with suppress(SyntaxError, ValueError, RecursionError, MemoryError):  # A start may be broken.
        for node in ast.walk(ast.parse(text.removeprefix("\ufeff"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                yield from re.findall(r"\w+", ast.unparse(node))
