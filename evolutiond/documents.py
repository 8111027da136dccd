"""Reading users' documents, and saying what is wrong with them."""

import re
import tomllib
import unicodedata
from collections.abc import Iterable, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

from evolutiond.core.errors import TaskError
from evolutiond.core.records import Json
from evolutiond.protocol import MIB, FieldError

MAX_ERRORS = 50
_LONGEST_ERROR = 2_000
# TOML would take these limits for a thousandth of what much of the world means by them.
_POINT_FOR_THOUSANDS = re.compile(
    r"\b((?:evaluations|generations|llm_calls|llm_tokens|seconds) *= *([1-9]\d{0,2}\.\d00))\b(?![.\d])"
)
_TWO_READINGS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")


def decode(data: bytes, name: str) -> str:
    """UTF-8, with or without a byte-order mark. `name` is how messages refer to the file."""
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line, byte = error.object.count(b"\n", 0, error.start) + 1, error.object[error.start]
        raise TaskError(f"{name}, line {line}: the byte 0x{byte:02X} is not UTF-8; save the file as UTF-8") from None


def read_text(path: Path, name: str, most_bytes: int) -> str:
    """With `\\n` for every line end."""
    try:
        with path.open("rb") as file:
            data = file.read(most_bytes + 1)
    except OSError as error:
        raise TaskError(f"cannot read {name}: {error.strerror}") from None
    check_size(len(data), name, most_bytes)
    return decode(data, name).replace("\r\n", "\n").replace("\r", "\n")


def check_size(size: int, name: str, most_bytes: int) -> None:
    if size > most_bytes:
        raise TaskError(f"{name} is larger than the limit of {stated_size(most_bytes)}")


def stated_size(size: int) -> str:
    return f"{size:,} bytes" if size % MIB else f"{size // MIB} MiB"


def read_number(cell: str) -> float | None:
    """With a decimal point or comma. None for what is no number, and for `1,234`, which could be either of two."""
    try:
        return None if "," in cell and _TWO_READINGS.fullmatch(cell) else float(cell.replace(",", "."))
    except ValueError:
        return None


def read_toml(path: Path) -> Json:
    text = read_text(path, str(path), 16 * MIB)
    if found := _POINT_FOR_THOUSANDS.search(text):
        line, thousands = text.count("\n", 0, found.start()) + 1, found[2].replace(".", "")
        raise TaskError(f"{path}, line {line}: {found[1]} has two readings; write {thousands} or {float(found[2]):g}")
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise TaskError(f"{path} is not valid TOML: {error}{_toml_advice(text, str(error))}") from None


def _toml_advice(text: str, error: str) -> str:
    """The parser gives a place, and seldom the cause. The line is not quoted: it could hold a key."""
    lines, place = text.split("\n"), re.search(r"\(at line (\d+), column (\d+)\)$", error)
    line = lines[int(place[1]) - 1] if place else lines[-1]
    found = line[int(place[2]) - 1 :][:1] if place else ""
    if curly := re.search("[\u2018-\u201f]", line):
        return f"; the line has the curly quote {curly[0]}, and TOML needs straight ones"
    if not found.isascii():
        return f"; {found!r} ({unicodedata.name(found, 'a character').lower()}) may only stand inside quotes"
    if "\\" in line:
        return "; write a path with /, and other text that has a backslash in single quotes"
    if re.search(r"=\s*-?\d+,\d+\s*(#|$)", line):
        return "; write a number as 1.5 or 1000, with no comma"
    if error.startswith("Invalid value"):
        return "; text needs quotes, and true and false are in lower case"
    return ""


def field_errors(errors: Iterable[Mapping[str, Any]]) -> list[FieldError]:
    """Turns pydantic's errors into dotted field names and causes. Values are left out: one could be a key."""
    return [
        FieldError(
            field=shortened(".".join(map(str, error["loc"])), _LONGEST_ERROR),
            message=shortened(error["msg"].removeprefix("Value error, "), _LONGEST_ERROR),
        )
        for error in islice(errors, MAX_ERRORS)
    ]


def shortened(text: str, length: int) -> str:
    """Keeps both ends: what is too long in a message is what it quotes."""
    return text if len(text) <= length else f"{text[: length // 2]}...{text[-length // 2 :]}"


def describe(errors: Iterable[FieldError]) -> str:
    return "; ".join(f"{error.field}: {error.message}" if error.field else error.message for error in errors)
