"""The private folder of one warden, which is emptied after every run."""

import os
import shutil
import subprocess
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from evolutiond.workers.sandbox.policy import PACKAGE

_CHUNK_BYTES = 1 << 16


class Folder:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.library = root / "library"
        """Links to this package, whose parent folder is unreadable when it is a checkout."""
        self.shared_memory = root / "shm"
        """Stands in for /dev/shm. Only the broker can write here, so it never holds a symbolic link."""
        self.writable = root / "run"
        self.task = self.writable / "task"
        self.home = self.writable / "home"
        self.temporary = self.writable / "tmp"
        self._as_made: dict[str, tuple[int, int]] = {}

    def create(self, *, with_bindings: bool = False) -> None:
        """Another interpreter lacks the pure-Python bindings with which the fork parent confines itself."""
        for folder in (self.library, self.shared_memory, self.writable):
            folder.mkdir()
        (self.library / PACKAGE.name).symlink_to(PACKAGE)
        for name in ("landlockpy", "seccompy") if with_bindings else ():
            if (found := find_spec(name)) and found.origin:
                (self.library / name).symlink_to(Path(found.origin).parent)
        self.reset()

    def copy_task(self, source: str, files: Mapping[str, str], hidden: Collection[str]) -> int:
        """Returns the bytes that the copy takes."""
        target, size = str(self.task), 0
        for name, entry in _walk(source, "", {*hidden, *files}):
            if entry.is_dir():
                os.mkdir(f"{target}/{name}")  # noqa: PTH102
                continue
            with open(entry, "rb", 0) as original:  # noqa: PTH123
                size += _write(f"{target}/{name}", iter(partial(original.read, _CHUNK_BYTES), b""))
        for name, text in files.items():
            if "/" in name:
                (self.task / name).parent.mkdir(parents=True, exist_ok=True)
            size += _write(f"{target}/{name}", [text.encode(errors="surrogatepass")])
        return size

    def bytes_used(self) -> int:
        """Raises `OSError` for a folder that is locked or nested too deep to look into."""
        total, pending = 0, [str(self.writable), str(self.shared_memory)]
        while pending:
            with suppress(FileNotFoundError, NotADirectoryError), os.scandir(pending.pop()) as entries:
                for entry in entries:
                    with suppress(FileNotFoundError):
                        total += max(entry.stat(follow_symlinks=False).st_blocks * 512, 512)
                        if entry.is_dir(follow_symlinks=False):
                            pending.append(entry.path)
        return total

    def reset(self) -> None:
        """Making and removing folders is slow, so the run's three stay unless it has changed or enlarged them."""
        _empty(self.shared_memory)
        missing = {str(self.task), str(self.home), str(self.temporary)}
        for entry in list(os.scandir(self.writable)):
            if self._as_made.get(entry.path) == _shape(entry.path):
                _empty(entry.path)
                os.utime(entry.path)
                missing.remove(entry.path)
            else:
                _remove(entry.path, entry.is_dir(follow_symlinks=False))
        for path in missing:
            os.mkdir(path)  # noqa: PTH102
            self._as_made[path] = _shape(path)

    def delete(self) -> None:
        if self.root.exists():
            _remove(str(self.root), is_folder=True)


def _write(path: str, chunks: Iterable[bytes]) -> int:
    """Files arrive without their modes, so any of them may be a script."""
    descriptor, size = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o700), 0
    try:
        for chunk in chunks:
            size += len(chunk)
            while chunk:
                chunk = chunk[os.write(descriptor, chunk) :]
    finally:
        os.close(descriptor)
    return size


def _walk(folder: str, prefix: str, skipped: Collection[str]) -> Iterator[tuple[str, os.DirEntry[str]]]:
    with os.scandir(folder) as entries:
        for entry in entries:
            name = prefix + entry.name
            if name not in skipped and not entry.is_symlink():
                yield name, entry
                if entry.is_dir():
                    yield from _walk(entry.path, f"{name}/", skipped)


def _shape(path: str) -> tuple[int, int]:
    status = os.lstat(path)
    return status.st_mode, status.st_blocks


def _empty(folder: str | Path) -> None:
    for entry in list(os.scandir(folder)):
        _remove(entry.path, entry.is_dir(follow_symlinks=False))


def _remove(path: str, is_folder: bool) -> None:
    if not is_folder:
        os.unlink(path)  # noqa: PTH108
        return
    with suppress(OSError):  # Most are empty, and this is far quicker.
        os.rmdir(path)  # noqa: PTH106
        return
    try:
        shutil.rmtree(path)
    except (OSError, RecursionError):
        # A run can leave folders without permissions, or nested deeper than Python recurses.
        subprocess.run(["chmod", "-R", "u+rwx", path], check=False)
        subprocess.run(["rm", "-rf", path], check=True)
