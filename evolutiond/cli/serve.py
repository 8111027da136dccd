"""The command that runs the daemon."""

import time
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from evolutiond.cli.guests import guest_lock
from evolutiond.cli.options import AsJson, Config, DataDir
from evolutiond.data_folder import DataFolder, environment_token

DEFAULT_PORT = 8750


def serve(
    config: Config = None,
    data_dir: DataDir = None,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")] = DEFAULT_PORT,
    link: Annotated[bool, typer.Option(help="Print a link that signs a browser in, once.")] = True,
    as_json: AsJson = False,
) -> None:
    """Run the daemon, and go on with the experiments that were running."""
    # Before the slow imports, so that a command typed right after `serve &` finds the lock, and waits.
    with guest_lock(folder := DataFolder(data_dir)):
        from evolutiond.cli.launcher import DaemonExists

        with suppress(DaemonExists):
            return _serve(config, folder, host, port, link, as_json)
    _wait_for_commands(folder)  # Without the lock, for which a command's daemon waits before it ends.
    with guest_lock(folder):
        return _serve(config, folder, host, port, link, as_json)


def _wait_for_commands(folder: DataFolder) -> None:
    """One such as `ls` may have a daemon of its own on the folder for a moment."""
    from evolutiond.cli.output import note
    from evolutiond.client.discovery import START_SECONDS, daemon_expected

    def is_borrowed() -> bool:
        return daemon_expected(folder) and ((address := folder.address()) is None or address.embedded)

    if is_borrowed():
        note(f"Waiting for another command to let go of {folder.path}")
    deadline = time.monotonic() + START_SECONDS
    while is_borrowed() and time.monotonic() < deadline:
        time.sleep(0.05)


def _serve(config: Path | None, folder: DataFolder, host: str, port: int, link: bool, as_json: bool) -> None:
    from evolutiond.cli.launcher import choose_config, started, stop_on_signals
    from evolutiond.cli.links import note_link
    from evolutiond.cli.output import note, out, print_json
    from evolutiond.client import Client

    stop_on_signals()
    config = choose_config(config)
    with suppress(KeyboardInterrupt), started(config, folder, host, port, embedded=False) as address:
        note(f"evolutiond is listening on {address.url} (API docs at /docs)", "bold")
        note(f"Data in {folder.path}; settings from {config or 'the defaults'}")
        note(f"Token in {'EVOLUTIOND_TOKEN' if environment_token() else folder.token_file}")
        if as_json:
            print_json({"url": address.url, "pid": address.pid, "data_dir": folder.path})
        elif link:
            with Client.connect(folder.path) as client:
                note_link(client, console=out)  # Standard error is the daemon's log.
        while True:
            time.sleep(0.2)  # Not one long sleep: a signal that another thread caught is only handled on waking.
