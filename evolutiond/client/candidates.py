"""Reads a hand-written candidate from the operator's files."""

from collections.abc import Collection, Iterable
from pathlib import Path

from evolutiond.core.errors import TaskError
from evolutiond.core.steering import MAX_CANDIDATE_CHARACTERS
from evolutiond.documents import read_text

_MOST_BYTES = 4 * MAX_CANDIDATE_CHARACTERS


def read_candidate(given: Iterable[Path], evolved: Collection[str]) -> dict[str, str]:
    """Path to text. A folder gives those of the `evolved` paths that it holds, and a file the one that it fits."""
    files: dict[str, str] = {}
    for each in given:
        for path, file in (_in_folder(each, evolved) if each.is_dir() else {_place_of(each, evolved): each}).items():
            if path in files:
                raise TaskError(f"{path} is given twice")
            files[path] = read_text(file, str(file), _MOST_BYTES)
    return files


def _in_folder(folder: Path, evolved: Collection[str]) -> dict[str, Path]:
    if found := {path: folder / path for path in evolved if (folder / path).is_file()}:
        return found
    raise TaskError(f"{folder} holds none of the files that are evolved: {', '.join(evolved)}")


def _place_of(file: Path, evolved: Collection[str]) -> str:
    """Where one file is evolved, any name will do for it."""
    if len(evolved) <= 1:
        return next(iter(evolved), file.name)
    whole = file.absolute().as_posix().lower()
    if ends := [path for path in evolved if whole.endswith(f"/{path.lower()}")]:
        return max(ends, key=len)
    namesakes = [path for path in evolved if path.rpartition("/")[2].lower() == file.name.lower()]
    if len(namesakes) != 1:
        raise TaskError(f"cannot tell which file {file} stands for; name it as one of {', '.join(evolved)}")
    return namesakes[0]
