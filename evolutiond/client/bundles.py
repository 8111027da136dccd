"""A file of strategies: a zip of `strategies.json` and `blobs/SHA256`. Without blobs, the JSON alone will do."""

import os
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path, PurePosixPath
from typing import IO

from pydantic import ValidationError
from pydantic_core import from_json

from evolutiond.client.archives import whole_file
from evolutiond.core.errors import TaskError
from evolutiond.core.modules import Bundle
from evolutiond.documents import check_size, decode, describe, field_errors
from evolutiond.protocol import MAX_BLOB_BYTES, MAX_BODY_BYTES

DOCUMENT = "strategies.json"
_ZIP_MAGIC = b"PK"


def write_bundle(file: Path, bundle: Bundle, fetch: Callable[[str], bytes], *, force: bool) -> None:
    """A zip, unless its name ends in `.json`. The file appears whole or not at all."""
    as_json = file.suffix.lower() == ".json"
    if as_json and _blobs(bundle):
        raise TaskError(f"these strategies have binary files, which {file} cannot hold; name a .zip")
    if os.path.lexists(file) and not force:
        raise TaskError(f"{file} already exists, so nothing was written; --force overwrites it")
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        with whole_file(file) as opened:
            if as_json:
                opened.write(bundle.model_dump_json().encode())
            else:
                _write_zip(opened, bundle, fetch)
    except OSError as error:
        raise TaskError(f"cannot write {file}: {error.strerror}") from None


def read_bundle(file: Path, put_blob: Callable[[bytes], str]) -> Bundle:
    """Sends the blobs on its way."""
    try:
        with file.open("rb") as opened:
            if not opened.peek().startswith(_ZIP_MAGIC):
                return _parse(decode(_read(opened, str(file), MAX_BODY_BYTES), str(file)))
            with zipfile.ZipFile(opened) as archive:
                bundle = _parse(decode(_member(archive, DOCUMENT, MAX_BODY_BYTES), f"{DOCUMENT} in {file}"))
                for blob in _blobs(bundle):
                    if put_blob(_member(archive, blob, MAX_BLOB_BYTES)) != blob:
                        raise ValueError(f"blobs/{blob} is damaged")
                return bundle
    except OSError as error:
        raise TaskError(f"cannot read {file}: {error.strerror or error}") from None
    except ValidationError as error:
        raise TaskError(f"{file} is no file of strategies: {describe(field_errors(error.errors()[:3]))}") from None
    except (EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise TaskError(f"{file} is a zip that is damaged or cut short ({error}); copy it again") from None
    except (ValueError, RuntimeError) as error:
        raise TaskError(f"{file} is no file of strategies: {error}") from None


def _write_zip(file: IO[bytes], bundle: Bundle, fetch: Callable[[str], bytes]) -> None:
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(DOCUMENT, bundle.model_dump_json(), zipfile.ZIP_DEFLATED)
        for blob in _blobs(bundle):
            archive.writestr(f"blobs/{blob}", fetch(blob))


def _blobs(bundle: Bundle) -> list[str]:
    return sorted({blob for strategy in bundle.strategies for blob in strategy.blobs.values()})


def _member(archive: zipfile.ZipFile, name: str, limit: int) -> bytes:
    """In any folder, since a zip that was unpacked and packed again often gains one."""
    path = next((path for path in archive.namelist() if PurePosixPath(path).name.lower() == name), None)
    if path is None:
        raise ValueError(f"it has no {name}")
    with archive.open(path) as member:
        return _read(member, f"{path} in {archive.filename}", limit)


def _read(opened: IO[bytes], name: str, limit: int) -> bytes:
    data = opened.read(limit + 1)
    check_size(len(data), name, limit)
    return data


def _parse(text: str) -> Bundle:
    if not text.strip():
        raise ValueError("it is empty")
    try:
        document = from_json(text, allow_inf_nan=False)
    except ValueError as error:
        raise ValueError(f"it is not valid JSON: {error}") from None
    if not isinstance(document, dict):
        raise ValueError("it must be a JSON object with format, kind and strategies")
    return Bundle.model_validate(document)
