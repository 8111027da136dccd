"""A whole store as one zip: its blobs, and its rows as a SQLite file whichever database they came from."""

import shutil
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path, PurePosixPath

import sqlalchemy as sa

from evolutiond.core.errors import TaskError
from evolutiond.store import schema
from evolutiond.store.blobs import BLOB_NAME
from evolutiond.store.copying import replace_rows
from evolutiond.store.database import Database, driver_error
from evolutiond.store.errors import Conflict, StoreError
from evolutiond.store.references import named_blobs
from evolutiond.store.space import noticing_a_full_disk
from evolutiond.store.sqlite import Sqlite
from evolutiond.store.store import Store
from evolutiond.store.tables import endpoint_calls, experiments, modules, schedules
from evolutiond.store.tokens import sessions, tokens
from evolutiond.store.zipping import zipped

_ROWS = "evolutiond.db"
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError, StoreError, sa.exc.DBAPIError)


def gather(store: Store, workspace: Path) -> Iterator[bytes]:
    """Puts one moment of the store in an empty folder on its disk, to be read as a zip. Blobs are only linked."""
    store.space.require(store.database.size())
    with noticing_a_full_disk(workspace), store.collector.standstill:
        store.database.snapshot(workspace / _ROWS)
        for blob in store.blobs.names():
            (workspace / blob).hardlink_to(store.blobs.path(blob))
    return zipped({path.name: path for path in sorted(workspace.iterdir())})


@contextmanager
def unpacked(store: Store, backup: Path) -> Iterator[Database]:
    """Checks a backup, adds its blobs to the store for the length of the block, and migrates its rows."""
    path = backup.with_name(_ROWS)
    with store.collector.pinned(), closing(Sqlite(path)) as rows:
        try:
            with noticing_a_full_disk(backup.parent), zipfile.ZipFile(backup) as archive:
                _extract(store, archive, path)
            _check(rows, store)
        except _DAMAGE as error:
            cause = str(driver_error(error)).replace(str(path), "in it")
            raise TaskError(f"this is no usable backup, and nothing was restored: {cause}") from None
        yield rows


def require_unused(store: Store) -> None:
    with store.database.read() as connection:
        _require_unused(connection)


def restore(store: Store, rows: Database, *, replace: bool) -> None:
    """One transaction. Today's calls were paid for and stay counted, and no revoked token comes back."""
    with rows.read() as source, store.database.write() as target:
        if not replace:
            _require_unused(target)  # Here, as a submission may be acknowledged at any moment before.
        kept = [endpoint_calls.name, sessions.name]
        if not _empty(target, experiments, modules, schedules, tokens):
            kept.append(tokens.name)
        for table in replace_rows(source, target, kept):
            store.database.continue_numbering(target, table)


def _extract(store: Store, archive: zipfile.ZipFile, rows_path: Path) -> None:
    # In any folder, since a zip that was unpacked and packed again often gains one.
    members = {PurePosixPath(each.filename).name: each for each in archive.infolist() if not each.is_dir()}
    if _ROWS not in members:
        raise StoreError(f"it has no {_ROWS}")
    # The rows are on the disk three times: unpacked, in the database's log, and in the database.
    store.space.require(sum(each.file_size for each in members.values()) + 2 * members[_ROWS].file_size)
    with archive.open(members[_ROWS]) as member, rows_path.open("xb") as file:
        shutil.copyfileobj(member, file)
    names = list(filter(BLOB_NAME.fullmatch, members))
    for name, blob in zip(names, store.blobs.put_all(archive.read(members[name]) for name in names), strict=True):
        if blob != name:
            raise StoreError(f"its file {name} is damaged")


def _check(rows: Database, store: Store) -> None:
    with rows.write() as connection:
        if schema.revision(connection) is None:
            raise StoreError("its database is not evolutiond's")
        if (finding := connection.exec_driver_sql("PRAGMA quick_check(1)").scalar()) != "ok":
            raise StoreError(f"its database is damaged: {finding}")
        schema.migrate(connection)
        if missing := named_blobs(connection) - store.blobs.names():
            raise StoreError(f"it lacks {len(missing)} of its files, such as {min(missing)}")


def _require_unused(connection: sa.Connection) -> None:
    if not _empty(connection, experiments, modules, schedules):
        raise Conflict("the store has experiments, modules or schedules; `--replace` allows their loss")


def _empty(connection: sa.Connection, *tables: sa.Table) -> bool:
    return not any(connection.scalar(sa.select(sa.exists().select_from(table))) for table in tables)
