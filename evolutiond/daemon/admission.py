"""Checks a submitted document, and turns it into a spec and blobs."""

import hashlib
import json
import re
from collections.abc import Collection, Mapping
from itertools import pairwise
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from evolutiond.core.jobs import Blobs
from evolutiond.core.kind import Kind, Task
from evolutiond.core.records import Json
from evolutiond.core.settings import Settings
from evolutiond.core.spec import ExperimentSpec
from evolutiond.documents import describe, field_errors
from evolutiond.protocol import MAX_FILES, BlobName, FieldError, check_task_path
from evolutiond.store.blobs import BlobStore

M = TypeVar("M", bound=BaseModel)

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}")
_MOST_ERRORS_TO_LIST = 10_000


class Invalid(Exception):
    """Fields of a request are wrong."""

    def __init__(self, *errors: FieldError) -> None:
        super().__init__(describe(errors))
        self.errors = list(errors)


def invalid(field: str, message: str) -> Invalid:
    return Invalid(FieldError(field=field, message=message))


def validated(model: type[M], document: Json) -> M:
    try:
        return model.model_validate(document)
    except ValidationError as error:
        if error.error_count() > _MOST_ERRORS_TO_LIST:  # pydantic lists all or none, at half a kilobyte each.
            raise invalid("", f"{error.error_count():,} values are wrong") from None
        raise Invalid(*field_errors(error.errors(include_url=False, include_input=False))) from None


def check_name(name: str) -> None:
    """For a name that is part of a URL."""
    if not _NAME.fullmatch(name):
        rule = "up to 100 ASCII letters, digits, dots, dashes and underscores, and start with a letter or a digit"
        raise invalid("name", f"{name[:200]!r} must be {rule}")


def check_paths(field: str, paths: Collection[str]) -> None:
    """They must be able to lie in one folder together."""
    if len(paths) > MAX_FILES:
        raise invalid(field, f"there are {len(paths):,} files, and the limit is {MAX_FILES:,}")
    try:
        distinct = set(map(check_task_path, paths))
    except ValueError as error:
        raise invalid(field, str(error)) from None
    if len(distinct) < len(paths):
        raise invalid(field, "a path is given twice")
    ordered = sorted(distinct, key=lambda path: path.replace("/", "\0"))  # What lies in a folder follows it at once.
    for path, following in pairwise(ordered):
        if following.startswith(f"{path}/"):
            raise invalid(field, f"{path!r} is both a file and a folder")


def require_blob(field: str, blob: str, blobs: BlobStore) -> None:
    if not blobs.touch(blob):
        raise invalid(field, f"there is no blob {blob}; send it to PUT /v1/blobs first")


def digest(document: Json) -> str:
    return hashlib.sha256(json.dumps(document, sort_keys=True).encode()).hexdigest()


class Admission:
    def __init__(self, kinds: Mapping[str, Kind[Any]], blobs: BlobStore, settings: Settings) -> None:
        self._kinds = kinds
        self._blobs = blobs
        self.settings = settings

    def admit(self, document: Json) -> tuple[Json, dict[str, str]]:
        """Returns the spec to store, and the task's files as blobs. Raises Invalid or TaskError."""
        spec = {key: value for key, value in document.items() if key != "files"}
        self.parse(spec)  # Refuse a wrong spec before writing any of its files.
        files = self._store_files(_check_files(document.get("files", {})))
        return self.resolve(spec, files), files

    def resolve(self, spec: Json, files: Mapping[str, str]) -> Json:
        kind, task = self.task(spec, files)
        resolved: Json = kind.admit(task).model_dump(mode="json")
        return resolved

    def task(self, spec: Json, files: Mapping[str, str]) -> tuple[Kind[Any], Task[Any]]:
        parsed = self.parse(spec)
        blobs: Blobs = self._blobs
        return self._kinds[parsed.kind], Task(parsed, files, blobs, self.settings)

    def parse(self, spec: Json) -> ExperimentSpec:
        name = spec.get("kind")
        if not isinstance(name, str) or name not in self._kinds:
            found = "is missing" if name is None else f"{name!r:.80} is unknown"
            raise invalid("kind", f"{found}; the kinds are {', '.join(self._kinds)}")
        parsed: ExperimentSpec = validated(self._kinds[name].spec, spec)
        return parsed

    def _store_files(self, files: Mapping[str, str | BlobName]) -> dict[str, str]:
        for path, content in files.items():
            if isinstance(content, BlobName):
                require_blob(f"files.{path}", content.blob, self._blobs)
        texts = {path: content.encode() for path, content in files.items() if isinstance(content, str)}
        stored = dict(zip(texts, self._blobs.put_all(texts.values()), strict=True))
        return {path: each.blob if isinstance(each, BlobName) else stored[path] for path, each in files.items()}


def _check_files(files: Any) -> dict[str, str | BlobName]:
    if not isinstance(files, dict):
        raise invalid("files", "must be an object of relative paths and their contents")
    check_paths("files", files)
    checked: dict[str, str | BlobName] = {}
    for path, content in files.items():
        try:
            checked[path] = content if isinstance(content, str) else BlobName.model_validate(content)
        except ValidationError:
            raise invalid(f"files.{path}", 'must be text, or {"blob": SHA256}') from None
    return checked
