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
    with zipfile.ZipFile(outlet, "w") as archive:
        for name, content in members.items():
            if isinstance(content, str):
                archive.writestr(name, content, zipfile.ZIP_DEFLATED)
                continue
            info = zipfile.ZipInfo.from_file(content, name)
            info.external_attr = 0  # A blob's mode is the store's own note, and may forbid writing.
            info.compress_type = zipfile.ZIP_DEFLATED
            info._compresslevel = 0  # type: ignore[attr-defined]  # It has a public name only from Python 3.13.
            with content.open("rb") as file, archive.open(info, "w") as member:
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
