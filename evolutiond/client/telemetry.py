"""Downloads of an experiment's telemetry: `client.telemetry`."""

from typing import BinaryIO

from evolutiond.client.connection import Connection, path_of
from evolutiond.core.exports import Format, Table


class Telemetry:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def export(self, experiment_id: str, table: Table, file: BinaryIO, file_format: Format = "csv") -> None:
        """Writes every row so far to an open binary file, as it arrives."""
        path = path_of("/experiments", experiment_id, f"telemetry/{table}?format={file_format}")
        self._connection.download(path, file)
