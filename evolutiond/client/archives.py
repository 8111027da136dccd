"""Writes what the daemon sends to files and folders."""

import io
import os
import shutil
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, BinaryIO

from evolutiond.client.tasks import OUTPUT_MARKER, find_document
from evolutiond.core.errors import TaskError
from evolutiond.protocol import check_task_path


@contextmanager
def whole_file(path: Path, mode: int = 0o666) -> Iterator[BinaryIO]:
    """It takes its place only once the block has ended. A file that is there stays until then."""
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".") as folder:
        (partial := Path(folder, "partial")).touch(mode)
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)


def unpack(archive: bytes | IO[bytes], folder: Path, *, force: bool) -> list[Path]:
    with zipfile.ZipFile(io.BytesIO(archive) if isinstance(archive, bytes) else archive) as opened:
        try:
            names = {folder / check_task_path(name): name for name in opened.namelist()}
        except ValueError as error:
            raise TaskError(f"the daemon's archive has a wrong name: {error}") from None
        if not force and (taken := [path for path in names if os.path.lexists(path)]):
            raise TaskError(f"{taken[0]} already exists, so nothing was written; --force overwrites it")
        try:
            _make_folder(folder)
            for path, name in names.items():
                path.parent.mkdir(parents=True, exist_ok=True)
                if path.is_symlink():
                    path.unlink()  # Replace the link, not whatever it points at.
                with opened.open(name) as member, path.open("wb") as file:
                    shutil.copyfileobj(member, file)
        except OSError as error:
            raise TaskError(f"cannot write {error.filename or folder}: {error.strerror}") from None
    return list(names)


def _make_folder(folder: Path) -> None:
    """An output folder inside a task folder is marked, so that it is not sent with the task next time."""
    folder.mkdir(parents=True, exist_ok=True)
    if not any(folder.iterdir()) and any(find_document(parent) for parent in folder.resolve().parents):
        (folder / OUTPUT_MARKER).touch()
