"""Reads data sets in TRL's forms from JSON Lines, JSON, CSV or Parquet. Imports no torch."""

import json
import math
import random
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any

from pydantic_core import from_json

from evolutiond.core.errors import TaskError
from evolutiond.documents import check_size, read_text
from evolutiond.lm.csv_rows import PROMPT_COLUMNS, column_key, csv_rows, lacks

Messages = list[dict[str, Any]]
MAX_BYTES = 256 * 2**20
_JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
KNOWN_COLUMNS = (*PROMPT_COLUMNS, "completion")


@dataclass(frozen=True)
class Example:
    prompt: str | Messages
    reference: str | None
    columns: dict[str, Any]
    """All but the prompt, as reward functions receive them."""
    source: str
    """Such as `train.csv, line 7`."""

    @property
    def key(self) -> str:
        """Equal for examples that must stay on one side of a split. Bare text has no prompt to go by."""
        return json.dumps(self.prompt or self.reference, sort_keys=True)

    @property
    def question(self) -> str:
        return self.prompt if isinstance(self.prompt, str) else self.prompt[-1].get("content") or ""


def read_examples(path: Path, name: str, columns: Mapping[str, str] | None = None) -> list[Example]:
    """`name` gives the format, and is how messages refer to the file.

    `columns` has the file's names for `system`, `user`, `prompt` and `completion`. None: the kind has no such key.
    """
    suffix = PurePath(name).suffix.lower()
    if suffix not in (*_JSON_SUFFIXES, ".csv", ".tsv", ".txt", ".parquet"):
        raise TaskError(f"{name}: a data set must be .jsonl, .json, .csv, .tsv or .parquet; save a sheet as CSV UTF-8")
    check_size(path.stat().st_size, name, MAX_BYTES)
    examples = []
    try:
        if suffix == ".parquet":
            rows = _parquet(path, name)
        else:
            text = read_text(path, name, MAX_BYTES)
            rows = _json(text) if suffix in _JSON_SUFFIXES else csv_rows(text, columns)
        for place, row in rows:
            try:
                examples.append(_example(row, f"{name}, {place}", columns))
            except ValueError as error:
                raise ValueError(f"{place}: {error}") from None
    except (ValueError, RecursionError) as error:
        raise TaskError(f"{name}, {error}") from None
    if not examples:
        raise TaskError(f"{name} has no rows")
    return examples


def split(examples: Sequence[Example], share: float, most: int, seed: int) -> tuple[list[Example], list[Example]]:
    """The rest, and `share` of the distinct prompts (at least one, at most `most`) with all their rows."""
    keys = list(dict.fromkeys(example.key for example in examples))
    taken = set(random.Random(seed).sample(keys, max(1, min(most, round(share * len(keys))))))
    return [e for e in examples if e.key not in taken], [e for e in examples if e.key in taken]


def _json(text: str) -> Iterator[tuple[str, Any]]:
    """A list of rows, or a row a line. The suffix does not tell: `datasets` writes lines to `.json`."""
    if re.match(r"\s*\[", text):
        yield from ((f"row {number}", row) for number, row in enumerate(_parse_json(text, 1), 1))
        return
    # Not splitlines(), which also breaks at separators that JSON allows inside a string.
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            yield f"line {number}", _parse_json(line.removeprefix("\ufeff"), number)  # Joined files keep their marks.


def _parse_json(text: str, first_line: int) -> Any:
    try:
        return from_json(text)
    except ValueError as error:
        cause, line, column = re.split(r" at line | column ", str(error))
        near = text.split("\n")[int(line) - 1].encode()[max(0, int(column) - 20) :][:40].decode(errors="ignore")
        raise ValueError(
            f"line {first_line + int(line) - 1}: not valid JSON ({cause}) near {near!r}; "
            "the file must be one list of rows, or have one row a line"
        ) from None


def _parquet(path: Path, name: str) -> Iterator[tuple[str, Any]]:
    import pyarrow.parquet  # slow to import, and seldom needed

    try:
        with pyarrow.parquet.ParquetFile(path) as file:
            rows, size = [], 0
            for batch in file.iter_batches(1024):  # A small file can unpack to more than there is memory.
                check_size(size := size + batch.nbytes, f"{name}, unpacked,", MAX_BYTES)
                rows += batch.to_pylist()
    except (pyarrow.ArrowException, OSError):
        raise ValueError("row 1: not a readable Parquet file") from None
    # Dates and decimals become text, as rows travel to reward functions as JSON.
    return ((f"row {number}", row) for number, row in enumerate(json.loads(json.dumps(rows, default=str)), 1))


def _by_role(row: dict[str, Any], columns: Mapping[str, str]) -> dict[str, Any]:
    """The named columns, as TRL's `prompt` and `completion`."""
    cells = {column_key(key): value for key, value in row.items()}
    try:
        found = {role: cells[column_key(name)] for role, name in columns.items()}
    except KeyError as error:
        raise ValueError(lacks(error.args[0], list(row), columns)) from None
    if "user" in found:
        system = [{"role": "system", "content": text}] if (text := found.pop("system", None)) else []
        found["prompt"] = [*system, {"role": "user", "content": found.pop("user")}]
    return found


def _example(row: Any, source: str, columns: Mapping[str, str] | None) -> Example:
    if not isinstance(row, dict):
        raise ValueError("a row must be an object with a prompt")
    row = {(known if (known := key.strip().lower()) in KNOWN_COLUMNS else key): value for key, value in row.items()}
    if columns:
        row |= _by_role(row, columns)
    if row.get("prompt") is not None:
        prompt = row.pop("prompt")
    elif row.get("messages") is not None:
        prompt = _messages(row.pop("messages"), "messages")
        if prompt[-1]["role"] == "assistant":
            prompt, row["completion"] = prompt[:-1], prompt[-1:]
    elif isinstance(row.get("text"), str) and row["text"].strip():
        if row.get("completion") not in (None, ""):
            raise ValueError("a `text` row has no prompt, so its completion would be lost; name that column prompt")
        return Example("", row["text"], row, source)
    else:
        empty = next((name for name in PROMPT_COLUMNS if name in row), None)
        raise ValueError(f"the {empty} is empty" if empty else lacks(None, list(row), columns))

    if not isinstance(prompt, str):
        prompt = _messages(prompt, "prompt")
    if not (prompt if isinstance(prompt, str) else prompt[-1]["content"]).strip():
        raise ValueError("the prompt is empty")
    reference = row.get("completion")
    if reference is not None and row.get("label") is False:
        raise ValueError(
            "`label` is false, which in TRL marks a bad completion; leave out the row, or rename that column"
        )
    if isinstance(reference, list):
        *earlier, last = _messages(reference, "completion")
        prompt, reference = prompt if isinstance(prompt, str) else [*prompt, *earlier], last["content"]
    elif isinstance(reference, float) and math.isnan(reference):
        reference = None  # pandas' empty cell
    elif isinstance(reference, int | float | dict):
        reference = json.dumps(reference, ensure_ascii=False)
    return Example(prompt, reference or None, row, source)


def _messages(value: Any, column: str) -> Messages:
    if not isinstance(value, list) or not value:
        raise ValueError(f"{column} must be a list of messages{', or text' if column != 'messages' else ''}")
    for index, message in enumerate(value, 1):
        # A turn that only calls tools may be part of a prompt; an answer to be scored must be text.
        calls = isinstance(message, dict) and message.get("tool_calls") and index < len(value)
        keys = ("role",) if calls else ("role", "content")
        if not (isinstance(message, dict) and all(isinstance(message.get(key), str) for key in keys)):
            raise ValueError(f"each message of {column} needs a role and a content, both text")
        if message["role"].strip().lower() in ("human", "gpt"):
            raise ValueError(f"chat templates do not know the role {message['role']!r}; write user and assistant")
    # Parquet gives every message every field, and templates ask whether a field is there.
    return [
        {key: each for key, each in message.items() if each is not None or key == "content"}
        | {"role": message["role"].strip().lower()}
        for message in value
    ]
