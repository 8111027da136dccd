"""What the rest of the store needs from a database. `sqlite.py` and `postgres.py` each supply it."""

import logging
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import TypeVar

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import Insert, insert

from evolutiond.store import schema
from evolutiond.store.errors import StoreError, StoreUnavailable

log = logging.getLogger(__name__)

T = TypeVar("T")
Part = tuple[str, sa.Table]
"""One experiment's rows in one table."""
POOL = {"pool_size": 20, "max_overflow": -1}


class Database(ABC):
    """There is one writer at a time, on PostgreSQL too.

    So a transaction that reads and then writes needs no locks, and ids are committed in the order of their
    numbers: a cursor that has passed an id never misses a smaller one.
    """

    def __init__(self, engine: sa.Engine, name: str) -> None:
        self.name = name
        """For messages. It holds no password."""
        self.version = 0
        """Grows when a write has ended."""
        self.stopping = threading.Event()
        """Once it is set, nothing here waits for the database to come back."""
        self._engine = engine
        self._writing = threading.Lock()
        self._written: dict[Part | None, int] = {None: 0}
        """The version from which each part has been as it is. None stands for those that are not listed."""
        self._last_written = 0
        self._outage: str | None = None
        self._stalled = False
        """The writer is waiting for the database, so the others should not wait for the writer."""

    def open(self) -> None:
        """Takes the database for this daemon, and migrates it."""
        with self._refusing():
            self._open()

    def describe(self) -> str:
        """In place of `open`: it takes no lock and changes nothing."""
        current = self._revision()
        behind = "" if current == schema.revisions()[0] else ", to be migrated at the next start"
        return f"{self.name}, schema {current}{behind}" if current else f"{self.name}, empty"

    def is_current(self) -> bool | None:
        """Whether `open` would migrate nothing. None if nothing is stored yet."""
        return None if (current := self._revision()) is None else current == schema.revisions()[0]

    @contextmanager
    def read(self) -> Iterator[sa.Connection]:
        """All reads on the connection see one moment."""
        with self._noticing_outages(), self._engine.connect() as connection:
            yield connection

    @contextmanager
    def write(self, only: Collection[Part] | None = None) -> Iterator[sa.Connection]:
        """One transaction. It is durable if the block ends, and has had no effect if it raises.

        With `only`, it promises to change no genomes, generations or events but in those parts.
        """
        with self._turn():
            self._note_write(only)
            try:
                with self._transaction() as connection:
                    yield connection
            finally:
                self.version += 1
            if self._outage:
                self._outage = None
                log.info("the database can be written again")

    def unchanged(self, since: int, part: Part | None = None) -> bool:
        """Whether a read that began at this version is still current: of a part, or else of anything."""
        written = self._written
        return since >= (written.get(part, written[None]) if part else self._last_written)

    def check(self) -> None:
        """Raises StoreUnavailable unless a small write gets through."""
        with self.write() as connection:
            connection.exec_driver_sql("UPDATE alembic_version SET version_num = version_num")

    def patiently(self, action: Callable[[], T], give_up: Callable[[], bool]) -> T:
        """Repeats an action for as long as the store is unavailable."""
        while True:
            try:
                return action()
            except StoreUnavailable:
                if give_up():
                    raise
                time.sleep(0.2)

    def close(self) -> None:
        self._engine.dispose()

    @property
    @abstractmethod
    def blob_folder_name(self) -> str:
        """Each database has a folder of its own: swept against another, all its blobs would look unused."""

    @abstractmethod
    def tend(self) -> None:
        """Small chores, to be done every second or so."""

    @abstractmethod
    def size(self) -> int:
        """In bytes, roughly."""

    @abstractmethod
    def snapshot(self, path: Path) -> None:
        """Writes one moment of the database to a new SQLite file, while writers go on."""

    @abstractmethod
    def continue_numbering(self, connection: sa.Connection, table: sa.Table) -> None:
        """After rows were inserted with the numbers that the database otherwise hands out."""

    @abstractmethod
    def _open(self) -> None: ...

    @abstractmethod
    def _transaction(self) -> AbstractContextManager[sa.Connection]: ...

    @abstractmethod
    def _is_outage(self, error: BaseException) -> bool:
        """Whether this error of the driver's may pass without anything being changed in evolutiond."""

    def _revision(self) -> str | None:
        with self._refusing(), self._engine.connect() as connection:
            return schema.revision(connection)

    def _note_write(self, only: Collection[Part] | None) -> None:
        """Before it begins, as a reader may see its rows before it has ended."""
        self._last_written = ended = self.version + 1
        if only is None:
            self._written = {None: ended}
        else:
            self._written.update(dict.fromkeys(only, ended))

    @contextmanager
    def _turn(self) -> Iterator[None]:
        while not self._writing.acquire(timeout=0.2):
            if self._stalled:
                raise StoreUnavailable(f"the database {self.name} is unavailable: it went away during a commit")
        try:
            with self._noticing_outages():
                yield
        finally:
            self._stalled = False
            self._writing.release()

    @contextmanager
    def _noticing_outages(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            cause = driver_error(error)
            if not (self._is_outage(cause) or getattr(error, "connection_invalidated", False)):
                raise
            reason = f"the database {self.name} is unavailable: {_first_line(cause)}"
            if not self._outage:
                self._outage = reason
                log.warning("%s; work waits for it", reason)
            raise StoreUnavailable(reason) from None

    @contextmanager
    def _refusing(self) -> Iterator[None]:
        try:
            yield
        except (sa.exc.DBAPIError, self._engine.dialect.loaded_dbapi.Error, OSError, StoreError) as error:
            self.close()
            raise StoreError(f"cannot use the database {self.name}: {_first_line(driver_error(error))}") from None


def driver_error(error: BaseException) -> BaseException:
    return error.orig if isinstance(error, sa.exc.DBAPIError) and error.orig else error


def upsert(table: sa.Table, *, keeping: tuple[str, ...] = (), fixed: tuple[str, ...] = ()) -> Insert:
    """Inserts a row or replaces it. A `fixed` column stays as it was, as does one in `keeping` if given null."""
    statement = insert(table)  # SQLite took this syntax from PostgreSQL, and its dialect compiles the same object.
    values = {
        new.name: sa.func.coalesce(new, table.c[new.name]) if new.name in keeping else new
        for new in statement.excluded
        if new.name not in table.primary_key and new.name not in fixed
    }
    return statement.on_conflict_do_update(index_elements=list(table.primary_key), set_=values)


def _first_line(error: BaseException) -> str:
    return str(error).partition("\n")[0]
