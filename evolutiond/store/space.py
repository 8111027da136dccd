"""The floor of free space, below which no new work begins."""

import errno
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from evolutiond.protocol import MIB
from evolutiond.store.errors import StoreUnavailable


class Space:
    def __init__(self, folders: Sequence[Path], floor_mb: int) -> None:
        self._folders = folders
        self._floor_mb = floor_mb

    def holds(self, size: int) -> bool:
        return all(shutil.disk_usage(folder).free >= size for folder in self._folders)

    def require(self, size: int = 0) -> None:
        """Raises StoreUnavailable unless this many bytes fit above the floor."""
        for folder in self._folders:
            if shutil.disk_usage(folder).free < self._floor_mb * MIB + size:
                needed = f"{size // MIB} MiB more than " if size >= MIB else ""
                floor = f"{self._floor_mb} MiB (telemetry.min_free_mb)"
                raise StoreUnavailable(f"the disk of {folder} does not have {needed}{floor} free")


@contextmanager
def noticing_a_full_disk(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise StoreUnavailable(f"the disk of {folder} is full") from None
