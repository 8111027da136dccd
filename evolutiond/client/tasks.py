"""Reads a task folder for sending."""

import codecs
import hashlib
import json
import os
import re
import tomllib
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from evolutiond.client import peers
from evolutiond.client.redaction import blank_api_keys
from evolutiond.core.errors import TaskError
from evolutiond.core.records import Json
from evolutiond.data_folder import LOCK_NAME
from evolutiond.documents import check_size, read_toml
from evolutiond.protocol import MAX_BLOB_BYTES, MAX_BODY_BYTES, MAX_FILES, MIB, check_task_path
from evolutiond.shipped import DOCUMENT

OUTPUT_MARKER = ".evolutiond-output"
MAX_TASK_BYTES = 1024 * MIB
_INLINE_BYTES = MAX_BODY_BYTES // 8  # JSON can take six bytes for one. The rest goes as blobs.
_SKIPPED_NAMES = {
    "__pycache__": "a cache",
    "node_modules": "an environment",
    "openevolve_output": "old output",
    "evolutiond.toml": "the daemon's configuration",
    **dict.fromkeys(("__macosx", "icon\r", "thumbs.db", "desktop.ini"), "a file manager's"),
}
_API_KEY = re.compile(rb"api[_-]?key")
_SKIPPED_IF_HOLDING = {
    "pyvenv.cfg": "an environment",
    "conda-meta": "an environment",
    OUTPUT_MARKER: "old output",
    "programs.sqlite": "old output",  # ShinkaEvolve's, as is the next.
    "evolution_db.sqlite": "old output",
    LOCK_NAME: "a data folder",
}


@dataclass
class TaskFolder:
    spec: Json
    files: dict[str, bytes] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)
    """Path to the reason."""
    blanked: list[str] = field(default_factory=list)
    """The files in which an `api_key` was blanked."""
    notes: list[str] = field(default_factory=list)
    """How another tool's task was understood."""

    def document(self, put_blob: Callable[[bytes], str]) -> Json:
        """The body of `POST /v1/experiments`."""
        files: Json = {}
        room = _INLINE_BYTES
        for path, data in self.files.items():
            if len(data) <= room and (text := _text(data)) is not None:
                files[path] = text
                room -= len(data)
            else:
                files[path] = {"blob": put_blob(data)}
        return {**self.spec, "files": files}

    def digest(self) -> str:
        hashes = {path: hashlib.sha256(data).hexdigest() for path, data in self.files.items()}
        return hashlib.sha256(json.dumps([self.spec, hashes], sort_keys=True).encode()).hexdigest()


def read_task(path: Path | str, overrides: Mapping[str, Any] | None = None) -> TaskFolder:
    """Takes a folder, its TOML file, or the YAML file of an OpenEvolve or ShinkaEvolve task.

    `overrides` has dotted keys, such as `budget.evaluations`.
    """
    path, overrides = Path(path), overrides or {}
    try:
        document = path if path.is_file() and path.suffix.lower() == ".toml" else find_document(path)
        if document:
            task = TaskFolder(overridden(read_toml(document), overrides))
        else:
            if path.is_file() and path.suffix.lower() in peers.YAML_SUFFIXES:
                path, overrides = path.parent, {peers.CONFIG_KEY: path.name, **overrides}
            task, document = _translate(path, overrides), path / DOCUMENT
        for name, file in _list_files(document, task).items():
            data = file.read_bytes()
            task.files[name] = _without_api_keys(name, data)
            if task.files[name] != data:
                task.blanked.append(name)
    except OSError as error:
        raise TaskError(f"cannot read {error.filename}: {error.strerror}") from None
    return task


def _without_api_keys(name: str, data: bytes) -> bytes:
    if b"\0" not in data:  # Text, whose other bytes stay as they are in any encoding that extends ASCII.
        return blank_api_keys(name, data.decode(errors="surrogateescape")).encode(errors="surrogateescape")
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) and _API_KEY.search(
        data.replace(b"\0", b"").lower()
    ):
        raise TaskError(f"{name} has an api_key, which cannot be blanked in UTF-16; save the file as UTF-8")
    return data


def find_document(folder: Path) -> Path | None:
    if (folder / DOCUMENT).is_file():
        return folder / DOCUMENT
    return next((each for each in sorted(folder.glob("*.[tT][oO][mM][lL]")) if each.name.lower() == DOCUMENT), None)


def parse_assignment(assignment: str) -> tuple[str, Any]:
    """`KEY=VALUE`, where VALUE is TOML, or else plain text."""
    key, equals, value = assignment.partition("=")
    if not equals or not all(key.strip().split(".")):
        raise TaskError(f"{assignment!r} must look like KEY=VALUE, as in budget.evaluations=200")
    with suppress(tomllib.TOMLDecodeError, RecursionError):
        parsed = tomllib.loads(f"value = [\n{value}]")  # In brackets, so that the `#` of `1 # one` is no comment.
        if len(parsed) == len(parsed["value"]) == 1 and not value.rstrip().endswith(","):
            return key.strip(), parsed["value"][0]
    return key.strip(), value


def _translate(folder: Path, overrides: Mapping[str, Any]) -> TaskFolder:
    if folder.is_dir() and (near := peers.matching(folder, r"experiment\.toml\.txt")):  # Notepad adds that.
        raise TaskError(f"{folder} has no {DOCUMENT}; rename {near[0]}")
    translation = peers.translate(folder, overrides) if folder.is_dir() else None
    if translation is None:
        raise TaskError(f"{folder} {_why_no_task(folder)}")
    spec = overridden(translation.spec, {key: value for key, value in overrides.items() if key != peers.CONFIG_KEY})
    return TaskFolder(spec, notes=translation.describe(spec))


def _why_no_task(folder: Path) -> str:
    start = "`evolutiond init KIND DIR` writes a task folder to start from"
    if not folder.is_dir():
        cause = "is not a folder" if folder.exists() else "does not exist"
        return f"{cause}; {'unpack it first' if folder.is_file() and folder.suffix.lower() == '.zip' else start}"
    entries = sorted(folder.iterdir())
    if near := [each.name for each in entries if re.match(r"experiments?\.(to?ml|ya?ml|json)", each.name.lower())]:
        return f"has no {DOCUMENT}, but has {near[0]}; the document must be TOML, under exactly that name"
    if inner := [str(each) for each in entries if os.access(each, os.X_OK) and each.is_dir() and find_document(each)]:
        return f"has no {DOCUMENT}; did you mean {' or '.join(inner[:3])}?"
    return f"has no {DOCUMENT}, and is not an OpenEvolve or ShinkaEvolve task; {start}"


def overridden(spec: Json, overrides: Mapping[str, Any]) -> Json:
    for key, value in overrides.items():
        *tables, last = key.split(".")
        table = spec
        for name in tables:
            table = table.setdefault(name, {})
            if not isinstance(table, dict):
                raise TaskError(f"cannot set {key}: {name} is not a table")
        table[last] = value
    if "files" in spec:
        raise TaskError("`files` cannot be set; the folder's files are sent")
    checked: Json = _sendable(spec, "")
    return checked


def _sendable(value: Any, key: str) -> Any:
    """The spec with any `api_key` blanked. Refuses the values that TOML has and JSON has not."""
    if key.rpartition(".")[2].lower() == "api_key":
        return ""
    if isinstance(value, dict):
        return {name: _sendable(item, f"{key}.{name}".lstrip(".")) for name, item in value.items()}
    if isinstance(value, list):
        return [_sendable(item, key) for item in value]
    try:
        json.dumps(value, allow_nan=False, ensure_ascii=False).encode()
    except (TypeError, ValueError):
        raise TaskError(f"{key}: {value} is not a finite number, true, false or quoted text") from None
    return value


def _list_files(document: Path, task: TaskFolder) -> dict[str, Path]:
    """Holds the folder to the limits before any of it is read."""
    root = document.parent.resolve()
    files: dict[str, Path] = {}
    total = 0
    named = {Path(os.path.normpath(root / text)) for text in _texts(task.spec)}
    for file in _walk(root, root, (root,), task.skipped, named):
        name, size = file.relative_to(root).as_posix(), file.stat().st_size
        if name == document.name:
            continue
        try:
            files[check_task_path(name)] = file
        except ValueError as error:
            raise TaskError(f"cannot send a file of {root}: {error}") from None
        total += size
        check_size(size, str(file), MAX_BLOB_BYTES)
        if len(files) > MAX_FILES or total > MAX_TASK_BYTES:
            raise TaskError(f"{root} is past a task's limit of {MAX_FILES:,} files and {MAX_TASK_BYTES // MIB} MiB")
    return files


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        for item in value.values():
            yield from _texts(item)


def _walk(
    folder: Path, root: Path, ancestors: tuple[Path, ...], skipped: dict[str, str], named: set[Path]
) -> Iterator[Path]:
    """An old output is sent when the document names it, as when a champion is the next run's start."""
    for entry in sorted(folder.iterdir()):
        reason = None if entry in named and (entry / OUTPUT_MARKER).exists() else _why_skip(entry)
        if reason := reason or (entry.is_symlink() and _why_skip_link(entry, root, ancestors)) or None:
            skipped[entry.relative_to(root).as_posix()] = reason
        elif entry.is_dir():
            yield from _walk(entry, root, (*ancestors, entry.resolve()), skipped, named)
        else:
            yield entry


def _why_skip(entry: Path) -> str | None:
    if entry.name.startswith("."):
        return "a dotfile"
    if entry.name.lower() in _SKIPPED_NAMES:
        return _SKIPPED_NAMES[entry.name.lower()]
    if entry.is_dir():
        return next((reason for name, reason in _SKIPPED_IF_HOLDING.items() if (entry / name).exists()), None)
    return None if entry.is_file() else "not a regular file"


def _why_skip_link(link: Path, root: Path, ancestors: tuple[Path, ...]) -> str | None:
    target = link.resolve()
    if not target.is_relative_to(root):
        return "a link that leaves the folder"
    if target in ancestors:
        return "a link in a loop"
    steps = (step for step in (target, *target.parents) if root in step.parents)
    return next((f"a link to {reason}" for reason in map(_why_skip, steps) if reason), None)


def _text(data: bytes) -> str | None:
    with suppress(UnicodeDecodeError):
        return None if b"\0" in data else data.decode()
    return None
