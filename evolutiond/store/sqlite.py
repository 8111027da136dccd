"""The embedded database. The lock on its folder keeps a second daemon out."""

import logging
import sqlite3
from contextlib import AbstractContextManager, closing
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from evolutiond.store import schema
from evolutiond.store.database import POOL, Database

log = logging.getLogger(__name__)

_PRAGMAS = (
    "busy_timeout = 30000",  # The daemon has one writer, but another tool may hold the file for a moment.
    "journal_mode = WAL",  # Readers never wait for the writer, and a commit is one append.
    "synchronous = FULL",  # In WAL mode anything less can lose an acknowledged commit when the power goes.
    "foreign_keys = ON",  # Off by default; deleting an experiment relies on its cascades.
    "secure_delete = FAST",  # Some builds overwrite what is deleted, which takes as much space again in the log.
    "journal_size_limit = 16777216",  # Gives back the log's space after a large transaction.
)
_SPARE_PAGES = 1000
_PAGES_A_STEP = 2000
_OUTAGES = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_BUSY, sqlite3.SQLITE_CANTOPEN)


class Sqlite(Database):
    blob_folder_name = "evolutiond.blobs"

    def __init__(self, path: Path) -> None:
        super().__init__(sa.create_engine(sa.URL.create("sqlite", database=str(path)), **POOL), str(path))
        self._path = path
        sa.event.listen(self._engine, "connect", _configure)
        sa.event.listen(self._engine, "begin", _begin)

    def tend(self) -> None:
        """Gives some of the space of deleted rows back to the disk, or deleting could not end a pause at the floor."""
        with self.read() as connection:
            spare, shrinks = connection.exec_driver_sql("SELECT * FROM pragma_freelist_count, pragma_auto_vacuum").one()
        if shrinks and spare > _SPARE_PAGES:
            with self._turn(), closing(self._engine.raw_connection()) as raw:
                raw.executescript(f"PRAGMA incremental_vacuum({_PAGES_A_STEP}); PRAGMA wal_checkpoint")

    def size(self) -> int:
        return self._path.stat().st_size

    def snapshot(self, path: Path) -> None:
        path.touch(mode=0o600, exist_ok=False)
        with closing(self._engine.raw_connection()) as source, closing(sqlite3.connect(path)) as target:
            source.backup(target)  # All pages in one step, or each commit would make it start again.

    def continue_numbering(self, connection: sa.Connection, table: sa.Table) -> None:
        """SQLite goes on from the largest number that the table has held."""

    def _open(self) -> None:
        self._path.touch(mode=0o600)  # SQLite gives its log files the same mode.
        if self.size() == 0:  # This can only be chosen before the first page is written.
            with closing(sqlite3.connect(self._path)) as empty:
                empty.execute("PRAGMA auto_vacuum = INCREMENTAL")
        with self._engine.connect() as connection:
            current = schema.revision(connection)
        if current not in (None, schema.revisions()[0]):
            self._keep_copy(self._path.with_name(f"{self._path.name}.schema-{current}"))
        with self._engine.begin() as connection:
            schema.migrate(connection)

    def _revision(self) -> str | None:
        return super()._revision() if self._path.exists() else None  # Connecting would make the file.

    def _keep_copy(self, path: Path) -> None:
        partial = path.with_name(f"{path.name}.partial")
        partial.unlink(missing_ok=True)
        try:
            self.snapshot(partial)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
        log.info("before migrating, the database was copied to %s", path)

    def _transaction(self) -> AbstractContextManager[sa.Connection]:
        return self._engine.begin()

    def _is_outage(self, error: BaseException) -> bool:
        return getattr(error, "sqlite_errorcode", 0) & 0xFF in _OUTAGES


def _configure(connection: sqlite3.Connection, _record: Any) -> None:
    connection.isolation_level = None  # The driver's own BEGIN leaves out reads and schema changes.
    for pragma in _PRAGMAS:
        connection.execute(f"PRAGMA {pragma}")


def _begin(connection: sa.Connection) -> None:
    connection.connection.cursor().execute("BEGIN")
