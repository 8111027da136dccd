"""Finds a daemon's address and token."""

import fcntl
import os
import time
from contextlib import suppress
from urllib.parse import urlsplit

from evolutiond.client.errors import Unreachable
from evolutiond.data_folder import Address, DataFolder, environment_token

START_SECONDS = 60


def environment_url() -> str | None:
    return os.environ.get("EVOLUTIOND_URL", "").strip() or None


def discover(folder: DataFolder, url: str | None, patience: float = START_SECONDS) -> tuple[str, str]:
    """The daemon at this URL, or else the folder's. The folder's token goes to the folder's daemon and no other."""
    local = address_once_started(folder, min(patience, START_SECONDS))
    if url is None:
        if local is None:
            raise Unreachable(
                f"no daemon is running on {folder.path}; start one with `evolutiond serve`, "
                "or name one with --data-dir or EVOLUTIOND_URL"
            )
        url = local.url
    token = folder.token() if local and _place(url) == _place(local.url) else environment_token()
    if token is None:
        raise Unreachable(f"there is no token for the daemon at {url}; set EVOLUTIOND_TOKEN")
    return url, token


def address_once_started(folder: DataFolder, patience: float = START_SECONDS) -> Address | None:
    deadline = time.monotonic() + patience
    while folder.address() is None and daemon_expected(folder) and time.monotonic() < deadline:
        time.sleep(0.05)
    return folder.address()


def daemon_expected(folder: DataFolder) -> bool:
    """`serve`, `run` and `demo` hold this lock from before their daemon listens."""
    with suppress(FileNotFoundError), folder.guest_lock.open() as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def _place(url: str) -> str:
    return urlsplit(url).netloc.lower().replace("localhost:", "127.0.0.1:")
