"""Reads and checks users' streams of state vectors. Imports no torch."""

import csv
import re
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePath
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evolutiond.core.errors import TaskError
from evolutiond.documents import check_size, read_number, read_text

States = NDArray[np.float32]
TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".jsonl", ".ndjson")
MAX_BYTES = 256 * 2**20
MAX_WIDTH = 4096
MAX_STEPS = 100_000
MAX_NUMBERS = 2**25
MAX_MAGNITUDE = 1e18
MOST_TITLE_LINES = 20


def checked_state(values: Any, width: int | None, place: str) -> States:
    """One state, of `width` numbers if that is known."""
    try:
        state = np.asarray(values)
    except (ValueError, TypeError, RuntimeError) as error:
        raise TaskError(f"{place}: a state must be a flat list of real numbers ({error})") from None
    if state.dtype.kind not in "biuf" or state.ndim != 1:
        raise TaskError(f"{place}: a state must be a flat list of real numbers, not {state.dtype} {list(state.shape)}")
    if width not in (None, len(state)):
        raise TaskError(f"{place}: the state has {len(state)} numbers, and {width} are expected")
    if not 1 <= len(state) <= MAX_WIDTH:
        raise TaskError(f"{place}: a state may have 1 to {MAX_WIDTH:,} numbers, not {len(state):,}")
    if not (usable := abs(state.astype(float)) <= MAX_MAGNITUDE).all():
        value = state[column := usable.argmin()]
        cause = "NaN" if np.isnan(value) else "infinite" if np.isinf(value) else f"beyond {MAX_MAGNITUDE:g}"
        raise TaskError(f"{place}: number {column + 1} is {cause}")
    return state.astype(np.float32)


def checked_rows(rows: Iterable[tuple[str, Any]], width: int | None = None) -> Iterator[States]:
    """Each row comes with its place. Without a `width`, the first row sets it."""
    for place, values in rows:
        state = checked_state(values, width, place)
        width = len(state)
        yield state


def collect(states: Iterable[States], name: str) -> States:
    """[steps, width]."""
    rows: list[States] = []
    for state in states:
        rows.append(state)
        if len(rows) > MAX_STEPS or len(rows) * len(state) > MAX_NUMBERS:
            raise TaskError(f"{name} may have at most {MAX_STEPS:,} states and {MAX_NUMBERS:,} numbers")
    if not rows:
        raise TaskError(f"{name} has no states")
    return np.stack(rows)


def read_states(path: Path, name: str, width: int | None = None) -> States:
    """`name` gives the format, and is how messages refer to the file."""
    suffix = PurePath(name).suffix.lower()
    if suffix not in (".npy", *TEXT_SUFFIXES):
        raise TaskError(f"{name}: a state file must be .npy, {', '.join(TEXT_SUFFIXES)}")
    check_size(path.stat().st_size, name, MAX_BYTES)
    if suffix == ".npy":
        return collect(checked_rows(_array_rows(path, name), width), name)
    return collect(read_lines(read_text(path, name, MAX_BYTES).split("\n"), name, width), name)


def read_lines(lines: Iterable[str], name: str, width: int | None = None) -> Iterator[States]:
    """A state a line, each as soon as it arrives."""
    try:
        yield from checked_rows(_text_rows(lines, name), width)
    except (UnicodeDecodeError, csv.Error) as error:
        raise TaskError(f"{name} is not lines of numbers in UTF-8: {error}") from None


def _array_rows(path: Path, name: str) -> Iterator[tuple[str, Any]]:
    try:
        array = np.lib.format.open_memmap(path, mode="r")  # a header cannot make this allocate, or unpickle
    except (ValueError, OverflowError) as error:
        raise TaskError(f"{name} is not a NumPy array of numbers: {error}") from None
    if array.ndim != 2:
        raise TaskError(f"{name} has the shape {list(array.shape)}, and [steps, numbers in a state] is expected")
    return ((f"{name}, row {number}", row) for number, row in enumerate(array, 1))


def _text_rows(lines: Iterable[str], name: str) -> Iterator[tuple[str, Any]]:
    begun = False
    for number, line in enumerate(lines, 1):
        if not (cells := _cells(line)):
            continue
        values = [*map(read_number, cells)]
        if not begun and len(cells) > 2 and not cells[0] and all(cells[1:]) and _is_heading(cells[1:], values[1:]):
            raise TaskError(
                f"{name}, line {number}: the first column has no name, as a column of row numbers has; "
                "leave it out (in pandas, index=False)"
            )
        if not begun and number <= MOST_TITLE_LINES and _is_heading(cells, values):
            continue
        if None in values:
            column = values.index(None)
            raise TaskError(f"{name}, line {number}: number {column + 1} is {cells[column][:40]!r}, not a number")
        begun = True
        yield f"{name}, line {number}", values


def _cells(line: str) -> list[str]:
    line = line.strip(" \r\n\ufeff").removeprefix("[").removesuffix("]")
    if re.search("[;\t|]", line):  # beside these, a comma is a decimal mark
        parts = re.split("[;\t|]", line.replace(",", "."))
    elif '"' in line and "," in line:  # and so it is inside quotes
        parts = next(csv.reader([line], skipinitialspace=True))
    else:
        parts = line.split("," if "," in line else None)
    cells = [part.strip().strip('"') for part in parts]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _is_heading(cells: list[str], values: list[float | None]) -> bool:
    """A title, names of columns, or the column numbers that pandas writes."""
    numbered = len(cells) > 2 and cells == [str(column) for column in range(len(cells))]
    return numbered or (values[0] is None and 2 * values.count(None) >= len(values))
