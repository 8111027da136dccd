"""A zip that is sent as it is made, so that none is ever whole in memory or on the disk."""

import io
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from evolutiond.protocol import MIB


def zipped(members: Mapping[str, str | Path]) -> Iterator[bytes]:
    """Text is compressed. Files hold weights, or rows that already are, so they are deflated at level 0.

    Were they stored, a reader that streams (Java's, `funzip`) could not find their ends.
    """
    outlet = _Outlet()
    with zipfile.ZipFile(outlet, "w", zipfile.ZIP_DEFLATED, compresslevel=0) as archive:
        for name, content in members.items():
            if isinstance(content, str):
                archive.writestr(name, content, compresslevel=6)
                continue
            large = content.stat().st_size > 1024 * MIB
            with content.open("rb") as file, archive.open(name, "w", force_zip64=large) as member:
                while chunk := file.read(MIB):
                    member.write(chunk)
                    yield outlet.take()
    yield outlet.take()


class _Outlet(io.RawIOBase):
    """It cannot seek, so `zipfile` never goes back to what has been taken."""

    def __init__(self) -> None:
        self._written = bytearray()

    def write(self, data: Any) -> int:
        self._written += data
        return len(data)

    def take(self) -> bytes:
        taken, self._written = bytes(self._written), bytearray()
        return taken
