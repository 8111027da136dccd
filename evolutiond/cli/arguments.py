"""Reads the arguments that several commands have."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from evolutiond.core.errors import TaskError

_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_SPAN = r"(\d{1,9}(?:\.\d{1,9})?) ?([smhdw]) ?"


def budget_of(assignments: Sequence[str] | None) -> dict[str, float | None]:
    """From `--set budget.KEY=VALUE`, where the value `none` stands for no limit."""
    from evolutiond.client.tasks import parse_assignment

    budget: dict[str, float | None] = {}
    for key, value in map(parse_assignment, assignments or ()):
        if not key.startswith("budget."):
            raise TaskError(f"cannot set {key}: only the budget can change, as in budget.evaluations=200")
        if value not in ("none", "null") and not (isinstance(value, int | float) and abs(value) < float("inf")):
            raise TaskError(f"{key} must be a finite number, or none")
        budget[key.removeprefix("budget.")] = None if isinstance(value, str) else value
    return budget


def seconds_of(span: str) -> float:
    text = span.strip().lower()
    if not re.fullmatch(f"(?:{_SPAN})+", text):
        raise TaskError(f"{span[:80]!r} must be numbers with the units s, m, h, d or w, as in 90s, 6h or 1d12h")
    return sum(float(count) * _UNIT_SECONDS[unit] for count, unit in re.findall(_SPAN, text))


def span_of(seconds: float) -> str:
    """As `--every` takes it."""
    parts = []
    for unit in "dhm":
        count, seconds = divmod(seconds, _UNIT_SECONDS[unit])
        parts.append((count, unit))
    return "".join(f"{count:g}{unit}" for count, unit in [*parts, (round(seconds, 3), "s")] if count)


def find_id(what: str, given: str, ids: Iterable[str]) -> str:
    """An id, or a start that fits only one."""
    found = [each for each in ids if given and each.startswith(given)]
    if len(found) != 1:
        some = " or ".join(found[-10:]) + (f", or {len(found) - 10} older ones" if len(found) > 10 else "")
        raise TaskError(f"{given!r} could be {some}" if found else f"there is no {what} {given!r}")
    return found[0]


def target_file(out: Path, default_name: str, force: bool) -> Path:
    file = out / default_name if out.is_dir() else out
    if file.is_symlink() or (file.exists() and not file.is_file()):
        raise TaskError(f"{file} is not a plain file")
    if file.exists() and not force:
        raise TaskError(f"{file} already exists; --force overwrites it")
    file.parent.mkdir(parents=True, exist_ok=True)
    return file
