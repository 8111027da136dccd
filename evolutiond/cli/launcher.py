"""The one place where a command starts a daemon. After that it talks to it through the client, like any other."""

import fcntl
import gc
import signal
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from evolutiond.cli.guests import guest_lock
from evolutiond.cli.output import note
from evolutiond.client import Client, Unreachable
from evolutiond.config import load_settings
from evolutiond.core.errors import TaskError
from evolutiond.core.settings import Settings
from evolutiond.data_folder import Address, DataFolder
from evolutiond.logs import configure_logging
from evolutiond.protocol import Finding

DEFAULT_CONFIG = Path("evolutiond.toml")
JOIN_SECONDS = 30
COLLECTION_THRESHOLDS = (5_000, 2, 100)
"""With larger young generations, one collection holds up requests for 50 ms."""


class DaemonExists(TaskError):
    """Another daemon is running, starting or stopping on the folder."""


def stop_on_signals() -> None:
    """Makes SIGTERM and a closed terminal stop a command as Ctrl-C does."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # Respect nohup.
            signal.signal(number, signal.default_int_handler)


def choose_config(config: Path | None, task: Path | None = None) -> Path | None:
    """A task folder may be a stranger's, so an evolutiond.toml inside it is not picked up unasked."""
    if config is not None or not DEFAULT_CONFIG.is_file():
        return config
    if task is not None and Path.cwd().is_relative_to((task if task.is_dir() else task.parent).resolve()):
        note(f"Not using ./{DEFAULT_CONFIG}, which is inside the task folder; --config would.", "yellow")
        return None
    return DEFAULT_CONFIG


def note_settings(settings: Settings) -> None:
    """What a reader of the settings file might not expect."""
    from evolutiond.daemon.doctor import section_of, uncalled_models

    if settings.telemetry.db_path:
        note(f"Database in {settings.telemetry.db_path}")
    for name, model in uncalled_models(settings).items():
        note(f"The model {model!r} will not be called: {section_of(name)} has no base_url", "yellow")


def examine_here(settings: Settings, folder: DataFolder) -> list[Finding]:
    """With no daemon there is no store to count the endpoints' calls in."""
    from evolutiond.daemon.doctor import examine

    return examine(settings, folder, count_call=lambda _: None)


def demo_needs_no_sandbox(config: Path | None) -> bool:
    """True where there can be none, and no LLM would add to the project's own code."""
    from evolutiond.workers.sandbox import platform_can_confine

    settings = load_settings(config)
    return settings.sandbox.enabled and not settings.llm.available() and not platform_can_confine()


@contextmanager
def started(
    config: Path | None, folder: DataFolder, host: str, port: int, *, embedded: bool, confined: bool = True
) -> Iterator[Address]:
    settings = load_settings(config)
    if not confined:  # Such a daemon keeps away from the operator's database, and so from all other experiments.
        settings.sandbox.enabled = False
        settings.telemetry.db_path = settings.telemetry.database_url = None

    from evolutiond.api.server import serving
    from evolutiond.daemon.lifecycle import FolderInUse
    from evolutiond.kinds import load_kinds
    from evolutiond.store.errors import StoreError

    configure_logging(settings, folder, embedded=embedded)
    try:
        with serving(settings, folder, load_kinds(), host, port, embedded=embedded) as address:
            # A candidate's syntax tree is thousands of objects. By default each would set off the cycle collector,
            # and now and then a walk over all that the libraries have loaded.
            gc.freeze()
            gc.set_threshold(*COLLECTION_THRESHOLDS)
            if not embedded:
                note_settings(settings)
            yield address
    except FolderInUse as error:
        raise DaemonExists(str(error)) from None
    except StoreError as error:
        raise TaskError(str(error)) from None


@contextmanager
def local_client(config: Path | None, folder: DataFolder, *, confined: bool = True) -> Iterator[Client]:
    """Joins the folder's daemon, or runs one inside this process for as long as any command needs it.

    Every such command holds a shared lock on one file. The host takes it for itself before it stops the daemon.
    """
    stop_on_signals()
    with guest_lock(folder) as guests, ExitStack() as stack:
        address, hosting = _join_or_start(config, folder, stack, confined)
        if not hosting:
            note(f"Joined the daemon at {address.url}" + (f"; its settings apply, not {config}" if config else ""))
        elif config:
            note(f"Settings from {config}")
        interrupted = False
        try:
            yield stack.enter_context(Client.connect(folder.path))
        except KeyboardInterrupt:
            interrupted = True
            raise
        finally:
            if hosting:
                _see_guests_out(guests, wait=not interrupted)


def require_store(config: Path | None, folder: DataFolder) -> None:
    """A command that only reads must neither make a store nor migrate one, as its daemon would."""
    from evolutiond.store.errors import StoreError
    from evolutiond.store.store import configured_database

    try:
        with closing(configured_database(folder.path, load_settings(config).telemetry)) as database:
            current = database.is_current()
    except StoreError as error:
        raise TaskError(str(error)) from None
    if not current:
        cause = "has nothing stored" if current is None else "is from an earlier release"
        remedy = "start one with `evolutiond serve`" + ("" if current is None else ", which migrates it")
        raise Unreachable(f"no daemon is running on {folder.path}, and {database.name} {cause}; {remedy}")


def _join_or_start(config: Path | None, folder: DataFolder, stack: ExitStack, confined: bool) -> tuple[Address, bool]:
    """The daemon's address, and whether this process is its host."""
    deadline = time.monotonic() + JOIN_SECONDS
    while (address := folder.address()) is None:
        try:
            return stack.enter_context(started(config, folder, "127.0.0.1", 0, embedded=True, confined=confined)), True
        except DaemonExists:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.1)
    return address, False


def _see_guests_out(lock: int, *, wait: bool) -> None:
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        if not wait:
            note("Stopping the daemon that other commands had joined. Run them again to resume them.", "yellow")
            return
        note("Waiting for the other commands that joined this daemon. Ctrl-C stops them; they can be resumed.", None)
        fcntl.flock(lock, fcntl.LOCK_EX)
