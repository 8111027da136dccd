"""Finding and reading the files of another tool's task folder."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from evolutiond.core.errors import TaskError
from evolutiond.core.records import Json
from evolutiond.core.suggest import task_path
from evolutiond.documents import check_size, decode
from evolutiond.protocol import MIB

T = TypeVar("T")
YAML_SUFFIXES = (".yaml", ".yml")
_MAX_BYTES = 4 * MIB


@dataclass
class Translation:
    tool: str
    sources: list[str]
    """The files that the settings came from."""
    spec: Json
    unused: list[str]

    def describe(self, spec: Json) -> list[str]:
        """The lines that tell the user what `spec`, which has their overrides, has come to."""
        lines = [f"{self.tool} task, with settings from {' and '.join(self.sources) or 'no file'}:"]
        for key, value in spec.items():
            text = json.dumps(value, ensure_ascii=False)
            lines.append(f"  {key} = {text if len(text) <= 150 else text[:100] + '...'}")
        if not spec.get("goal"):
            lines.append("No goal was found, and LLM calls need one: --set goal=TEXT")
        return [*lines, f"Not used: {', '.join(self.unused)}"] if self.unused else lines


class Config:
    """A YAML file that remembers which of its keys were asked for."""

    def __init__(self, folder: Path, name: str | None) -> None:
        self.name = name
        document = _parse(name, read_bytes(folder, "config", name)) if name else {}
        self._values: Json = {}
        for key, value in document.items():
            inner = value.items() if isinstance(value, dict) else ()
            self._values |= {f"{key}.{each}": item for each, item in inner} or {str(key): value}

    def take(self, key: str, expected: type[T]) -> T | None:
        value = self._values.pop(key, None)
        try:
            return None if value is None else TypeAdapter(expected).validate_python(value)
        except ValidationError as error:
            raise TaskError(f"{self.name}: {key}: {error.errors(include_input=False)[0]['msg']}") from None

    @property
    def unused(self) -> list[str]:
        return list(self._values)


def matching(folder: Path, *patterns: str) -> list[str]:
    """The folder's own files that fit the first pattern which any of them fits."""
    names = sorted(entry.name for entry in folder.iterdir() if entry.is_file() and not entry.name.startswith("."))
    found = ([name for name in names if re.fullmatch(pattern, name, re.IGNORECASE)] for pattern in patterns)
    return next(filter(None, found), [])


def choose(folder: Path, key: str, what: str, choices: list[str]) -> str:
    if not choices:
        raise TaskError(f"{folder} has no experiment.toml, and no {what} by a usual name; name it: --set {key}=FILE")
    if len(choices) > 1:
        options = " or ".join(f"--set {key}={choice}" for choice in choices)
        raise TaskError(f"{folder} has more than one {what}; choose with {options}")
    return choices[0]


def read_bytes(folder: Path, key: str, name: str) -> bytes:
    file = folder / name.replace("\\", "/")
    if not file.is_file():
        file = folder / task_path(key, name, matching(folder, ".*"))
    check_size(file.stat().st_size, f"{key}: {file}", _MAX_BYTES)
    return file.read_bytes()


def _parse(name: str, data: bytes) -> dict[Any, Any]:
    import yaml  # Every command would pay for it, and few need it.

    try:
        document = yaml.safe_load(decode(data, name))
    except yaml.MarkedYAMLError as error:  # Its own message quotes the line, which could hold a key.
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise TaskError(f"{name} is not valid YAML{line}: {error.problem}") from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise TaskError(f"{name} is not valid YAML: {error}") from None
    if not isinstance(document, dict | None):
        raise TaskError(f"{name} must hold keys and their values")
    return document or {}
