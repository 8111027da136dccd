"""Backup and restore: `client.backups`."""

from pathlib import Path

import httpx

from evolutiond.client.archives import whole_file
from evolutiond.client.connection import Connection

_PATIENT = httpx.Timeout(None, connect=10)  # The daemon is silent while it copies the database, however large.


class Backups:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def save(self, path: Path | str) -> None:
        """Writes the whole store to a zip that only its owner can read. A file that is there stays until then."""
        with whole_file(Path(path), 0o600) as file:
            self._connection.download("/backup", file, timeout=_PATIENT)

    def restore(self, path: Path | str, *, replace: bool = False) -> None:
        """A store that is in use is refused, unless `replace` allows the loss of all that it holds."""
        with Path(path).open("rb") as file:
            options = {"params": {"replace": replace}, "headers": {"Content-Type": "application/zip"}}
            self._connection.send("POST", "/restore", content=file, timeout=_PATIENT, **options)
