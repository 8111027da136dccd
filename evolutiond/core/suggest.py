"""Finding what a user meant by a name."""

import posixpath
import unicodedata
from collections.abc import Collection
from difflib import get_close_matches

from evolutiond.core.errors import TaskError


def did_you_mean(name: str, known: Collection[str]) -> str:
    """A clause to end a message with, or nothing."""
    nearest = get_close_matches(name[:200], known, n=1)
    return f"; did you mean {nearest[0]!r}?" if nearest else ""


def task_path(key: str, path: str, paths: Collection[str]) -> str:
    """The one of a task's paths that the value of `key` names, whatever its separators and letter case."""
    path = posixpath.normpath(path.replace("\\", "/"))
    matches = [path] if path in paths else [other for other in paths if folded(other) == folded(path)]
    if len(matches) != 1:
        raise TaskError(f"{key}: the task has no file {path[:200]!r}{_why_missing(path) or did_you_mean(path, paths)}")
    return matches[0]


def folded(name: str) -> str:
    """Equal for names that read alike. macOS saves an accented letter as two characters, and people type one."""
    return unicodedata.normalize("NFC", name).lower()


def _why_missing(path: str) -> str:
    if path.startswith(("/", "~/", "../")) or path[1:3] == ":/":
        return "; put the file in the task folder, and give its path from there"
    return "; names that start with a dot are not sent" if "/." in f"/{path}" else ""
