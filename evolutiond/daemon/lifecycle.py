"""Opens the daemon's parts in order, and closes them in reverse."""

import fcntl
import logging
import os
import shutil
import sys
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Any

from evolutiond.core.errors import Unavailable
from evolutiond.core.kind import Kind
from evolutiond.core.settings import Settings
from evolutiond.daemon.doctor import examine
from evolutiond.daemon.service import Service
from evolutiond.data_folder import LOCK_NAME, DataFolder, make_private_folder
from evolutiond.store.errors import StoreError, StoreUnavailable
from evolutiond.store.store import Store
from evolutiond.workers.pool import Pool

log = logging.getLogger(__name__)

COLLECT_SECONDS = 0.5
SWEEP_SECONDS = 600
SWITCH_SECONDS = 0.0005


class FolderInUse(StoreError):
    """Another daemon holds the folder."""


@contextmanager
def open_service(settings: Settings, folder: DataFolder, kinds: Mapping[str, Kind[Any]]) -> Iterator[Service]:
    """Raises StoreError if the data folder or the database cannot be used."""
    store_folder = settings.telemetry.db_path or folder.path
    with ExitStack() as stack:
        for path in dict.fromkeys([folder.path.resolve(), store_folder.resolve()]):
            stack.enter_context(_exclusive(path))
        store = stack.enter_context(closing(Store(folder.path, settings.telemetry)))
        store.blobs.delete_partial_files()
        stack.enter_context(_scratch(folder.scratch))
        stack.enter_context(_scratch(store.transfers))
        stack.enter_context(_tending(store))
        count_call = partial(_count_call, settings, store)
        pool = stack.enter_context(Pool(settings, store.blobs.folder, folder.scratch, count_call))
        doctor = partial(examine, settings, folder, count_call)
        service = stack.enter_context(closing(Service(settings, kinds, store, pool, doctor)))
        store.database.stopping = service.stopping
        stack.enter_context(_short_pauses())
        yield service


@contextmanager
def _exclusive(folder: Path) -> Iterator[None]:
    with ExitStack() as stack:
        try:
            make_private_folder(folder)
            stack.callback(os.close, lock := os.open(folder / LOCK_NAME, os.O_RDWR | os.O_CREAT, 0o600))
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise FolderInUse(f"another evolutiond is already running on {folder}") from None
        except OSError as error:
            raise StoreError(f"cannot keep data in {folder}: {error.strerror}") from None
        yield


@contextmanager
def _short_pauses() -> Iterator[None]:
    """A request gives up the GIL at every socket call and row, and by default then waits 5 ms for a busy thread."""
    before = sys.getswitchinterval()
    sys.setswitchinterval(SWITCH_SECONDS)
    try:
        yield
    finally:
        sys.setswitchinterval(before)


@contextmanager
def _scratch(folder: Path) -> Iterator[None]:
    shutil.rmtree(folder, ignore_errors=True)  # What a killed daemon left.
    folder.mkdir(mode=0o700, exist_ok=True)
    try:
        yield
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def _tending(store: Store) -> Iterator[None]:
    """Does the database's chores and deletes unused blobs, on a thread of its own so that no experiment waits."""
    done, collector = threading.Event(), store.collector

    def tend_until_done() -> None:
        sweep_at = 0.0
        while not done.wait(COLLECT_SECONDS):
            try:
                store.database.tend()
                if time.monotonic() >= sweep_at:
                    sweep_at = time.monotonic() + SWEEP_SECONDS
                    collector.sweep()
                collector.collect()
            except StoreUnavailable:
                sweep_at = 0.0  # What had been released is forgotten.
            except Exception:
                log.exception("could not tend the store")

    thread = threading.Thread(target=tend_until_done, name="store", daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
        with suppress(StoreUnavailable):
            collector.collect()


def _count_call(settings: Settings, store: Store, endpoint: str) -> None:
    cap = settings.llm.available()[endpoint].daily_calls
    now = datetime.now(UTC)
    if not store.calls.take(endpoint, now.date(), cap):
        midnight = (now + timedelta(days=1)).replace(hour=0, minute=0, second=0, microsecond=0)
        reason = f"endpoint {endpoint!r} has reached its cap of {cap} calls a day (daily_calls), until midnight UTC"
        raise Unavailable(reason, retry_seconds=(midnight - now).total_seconds())
