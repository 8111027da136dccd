"""The rows of a data set that a spreadsheet has saved."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import islice

from evolutiond.core.suggest import did_you_mean, folded

PROMPT_COLUMNS = ("prompt", "messages", "text")
_SEPARATORS = ",;\t|"
_MOST_TITLE_LINES = 50
_RULE = re.compile(r":?-{3,}:?")
# What a spreadsheet leaves of text that it took for a formula, such as `- first` or `=1`.
_FORMULA_ERRORS = {"#NAME?", "#REF!", "#VALUE!", "#DIV/0!", "#N/A", "#ERROR!"}
_CONVERSATION = re.compile(r"""\[\s*\{\s*["'](role|content)["']\s*:""")
csv.field_size_limit(2**31 - 1)


def csv_rows(text: str, columns: Mapping[str, str] | None) -> Iterator[tuple[str, dict[str, str]]]:
    """Each row with its place. `columns` is as for `read_examples`. Raises ValueError."""
    if not text.strip():
        return
    lines = io.StringIO(text).readlines()
    start, separator = _find_header(lines[:_MOST_TITLE_LINES], columns)
    texts = {*PROMPT_COLUMNS, "completion", *map(column_key, (columns or {}).values())}
    reader = csv.reader(islice(lines, start, None), delimiter=separator, skipinitialspace=True, strict=True)
    line = start + 1
    try:
        header = [cell.strip() for cell in next(reader)]
        [(commonest, count)] = Counter(column_key(name) for name in header if name).most_common(1)
        if count > 1:
            raise ValueError(f"two columns have the same name, {commonest[:40]!r}")
        read = [name for name in header if column_key(name) in texts]
        has_answers = column_key((columns or {}).get("completion", "completion")) in map(column_key, header)
        first_named = next(index for index, name in enumerate(header) if name)  # Before it, pandas puts its index.
        unnamed = [index for index, name in enumerate(header) if not name and index > first_named]
        line = start + reader.line_num + 1
        for cells in reader:
            if len(header) == 1 and any(cells[1:]) and not lines[line - 1].lstrip().startswith('"'):
                cells = [lines[line - 1]]  # A spreadsheet that separates with `;` puts no quotes around a comma.
            if row := _row([cell.strip() for cell in cells], header, separator):
                if not has_answers or len(cells) > len(header):  # Otherwise they are notes in the margin.
                    _check_empty(cells, unnamed, separator)
                for name in read:
                    _check_text(name, row[name])
                yield f"line {line}", row
            line = start + reader.line_num + 1
    except csv.Error:
        raise ValueError(
            f'line {line}: a cell opens with " and does not end with one; '
            "put quotes around the whole cell, and double those inside it"
        ) from None
    except ValueError as error:
        raise ValueError(f"line {line}: {error}") from None


def _row(cells: list[str], header: list[str], separator: str) -> dict[str, str] | None:
    """None for an empty row, a rule, and the header of a second file that was appended."""
    if any(cells[len(header) :]):
        raise ValueError(f"more cells than the header; quote text that holds {separator!r}")
    if len(cells) == 1 and cells[0] and sum(map(bool, header)) > 1:
        raise ValueError(f"{cells[0][:40]!r} has no {separator!r}, so it is not a row of this table")
    if all(map(_RULE.fullmatch, filter(None, cells))) or [cells[0].lstrip("\ufeff"), *cells[1:]] == header:
        return None
    return {name: cell for name, cell in zip(header, cells + [""] * len(header), strict=False) if name}


def _check_empty(cells: list[str], unnamed: list[int], separator: str) -> None:
    for index in unnamed:
        if index < len(cells) and (cell := cells[index].strip()):
            raise ValueError(
                f"{cell[:40]!r} is in column {index + 1}, which has no name; "
                f"name it in the header, or quote text that holds {separator!r}"
            )


def _check_text(column: str, cell: str) -> None:
    if cell in _FORMULA_ERRORS:
        raise ValueError(f"{column} is {cell}, a spreadsheet's error; format the cell as text and type it again")
    if _CONVERSATION.match(cell) and column.lower() in ("prompt", "messages"):
        raise ValueError(f"{column} holds a list of messages, but cells are text; save these rows as JSON Lines")


def _find_header(lines: list[str], columns: Mapping[str, str] | None) -> tuple[int, str]:
    """The first line with a prompt column, so that titles are passed over. They too may have such a word."""
    named = {role: column_key(name) for role, name in (columns or {}).items()}
    given = named.get("user") or named.get("prompt")
    prompts = {given} if given else set(PROMPT_COLUMNS)
    both = {given or "prompt", named.get("completion", "completion")}
    readings = [
        (index, separator, _cells(line, separator))
        for index, line in enumerate(lines)
        for separator in sorted(_SEPARATORS, key=line.count, reverse=True)
    ]
    found, widths = [], set()
    for index, separator, cells in readings:
        names = set(map(column_key, cells))
        # Below a line of its own width, a cell that says `text` is data under some other header.
        is_data = not given and len(cells) > 1 and (separator, len(cells)) in widths
        if names & (prompts - {"text"} if is_data else prompts):
            found.append((names >= both, index, separator))
        widths.add((separator, len(cells)))
    if found:
        return max(found, key=lambda each: each[0])[1:]
    index, _, cells = max(readings[: 5 * len(_SEPARATORS)], key=lambda each: min(len(each[2]), 2))
    raise ValueError(f"line {index + 1}: {lacks(given, cells, columns)}")


def _cells(line: str, separator: str) -> list[str]:
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    return [cell.strip() for cell in cells if cell.strip()]


def column_key(name: str) -> str:
    return folded(name.strip())


def lacks(column: str | None, found: list[str], columns: Mapping[str, str] | None) -> str:
    """Says that there is no such column, or with None that there is no prompt."""
    listed = ", ".join(map(repr, found))[:300] or "none"
    if column:
        return f"no column is named {column!r}; found {listed}{did_you_mean(column, found)}"
    key = 'Name yours in experiment.toml: columns = { user = "...", completion = "..." }'
    return f"no column is named prompt, messages or text; found {listed}. {'Rename one' if columns is None else key}"
