"""Files named by their SHA-256. Several processes share one folder."""

import fcntl
import hashlib
import os
import re
import stat
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from evolutiond.store.space import noticing_a_full_disk

BLOB_NAME = re.compile(r"[0-9a-f]{64}")
_PARTIAL = "partial-"
_PUT_ONCE, _PUT_AGAIN = 0o400, 0o600


class BlobStore:
    """A blob's modification time says when it was last put, and its mode whether that was the first time.

    Together they let `delete` spare one that is about to be used.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)

    def put(self, data: bytes) -> str:
        """Returns once the data is durable."""
        return self.put_all([data])[0]

    def put_all(self, contents: Iterable[bytes]) -> list[str]:
        blobs = []
        with noticing_a_full_disk(self.folder):
            for data in contents:
                blobs.append(blob := hashlib.sha256(data).hexdigest())
                if not self.touch(blob):
                    self._write(data, self.path(blob))
            _sync(self.folder)  # Even if they were there: whoever renamed them may not have got this far.
        return blobs

    def path(self, blob: str) -> Path:
        if not BLOB_NAME.fullmatch(blob):
            raise ValueError(f"{blob!r} is not a SHA-256 in lower-case hexadecimal")
        return self.folder / blob

    def touch(self, blob: str) -> bool:
        """Counts a blob as put just now. False if there is no such blob."""
        with self._locked():
            now = time.time_ns()  # The kernel's own stamp is coarser, and could fall before the call began.
            try:
                os.utime(self.path(blob), ns=(now, now))
                self.path(blob).chmod(_PUT_AGAIN)
            except FileNotFoundError:
                return False
            return True

    def delete(self, blob: str, *, put_before: float, named_at: float) -> bool:
        """Deletes a blob that nothing names, unless work that is still uncommitted may. False if it is spared.

        That cannot be if it was last put before `put_before`, or if its only put came before a row named it.
        """
        with self._locked(), suppress(FileNotFoundError):
            status = self.path(blob).stat()
            put_once = stat.S_IMODE(status.st_mode) == _PUT_ONCE
            if status.st_mtime >= (max(put_before, named_at) if put_once else put_before):
                return False
            self.path(blob).unlink()
        return True

    def names(self) -> set[str]:
        return {path.name for path in self.folder.iterdir() if BLOB_NAME.fullmatch(path.name)}

    def delete_partial_files(self) -> None:
        """Clears up after writers that were killed. Call it only while nothing writes."""
        for path in self.folder.glob(f"{_PARTIAL}*"):
            path.unlink()

    def _write(self, data: bytes, target: Path) -> None:
        descriptor, name = tempfile.mkstemp(prefix=_PARTIAL, dir=self.folder)
        partial = Path(name)
        try:
            with os.fdopen(descriptor, "wb") as file:
                file.write(data)
                file.flush()
                os.fsync(descriptor)
            with self._locked():
                now = time.time_ns()
                os.utime(partial, ns=(now, now))
                partial.chmod(_PUT_AGAIN if target.exists() else _PUT_ONCE)
                partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)

    @contextmanager
    def _locked(self) -> Iterator[None]:
        """Keeps a put, from any process, out of the gap between `delete` reading a blob's time and unlinking it."""
        descriptor = os.open(self.folder, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield
        finally:
            os.close(descriptor)


def _sync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
