"""The daemon's data folder, through which local clients find its address and token."""

import fcntl
import json
import os
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from platformdirs import user_data_path

LOCK_NAME = "evolutiond.lock"


@dataclass(frozen=True)
class Address:
    url: str
    pid: int
    embedded: bool
    """The daemon lives inside a command such as `run`, and ends with it."""


class DataFolder:
    """The folder may be one that holds other things, so whatever the daemon deletes has its name in front."""

    def __init__(self, path: Path | str | None = None) -> None:
        self.path = Path(path or os.environ.get("EVOLUTIOND_DATA_DIR") or user_data_path("evolutiond"))
        self.path = self.path.expanduser().absolute()
        self.token_file = self.path / "token"
        self.address_file = self.path / "evolutiond.address"
        self.guest_lock = self.path / "evolutiond.guests"
        self.log_file = self.path / "evolutiond.log"
        self.runs = self.path / "evolutiond.runs"
        self.unconfined_demo = self.path / "evolutiond.demo"
        self.scratch = self.path / "evolutiond.scratch"

    def token(self) -> str | None:
        from evolutiond.documents import decode  # Late, since commands that need no token import this file too.

        with suppress(FileNotFoundError):
            return environment_token() or decode(self.token_file.read_bytes(), str(self.token_file)).strip() or None
        return None

    def ensure_token(self) -> str:
        """For the daemon, once it holds the folder's lock."""
        token = self.token()
        if token is None:
            token = secrets.token_urlsafe(32)
            with _replacing(self.token_file, token + "\n"):
                pass
        elif self.token_file.exists() and self.token_file.stat().st_mode & 0o077:
            self.token_file.chmod(0o600)
        return token

    def address(self) -> Address | None:
        """Where the daemon on this folder listens, if one does."""
        with suppress(FileNotFoundError), self.address_file.open() as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return Address(**json.load(file))
        return None  # A killed daemon leaves the file, but not its lock; its port may be anyone's by now.

    @contextmanager
    def announce(self, address: Address) -> Iterator[None]:
        with _replacing(self.address_file, json.dumps(asdict(address))):
            try:
                yield
            finally:
                self.address_file.unlink(missing_ok=True)


def environment_token() -> str | None:
    return os.environ.get("EVOLUTIOND_TOKEN", "").strip() or None


def make_private_folder(path: Path) -> None:
    """Makes a new or empty folder private to its owner. One that holds other things keeps its mode."""
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not any(path.iterdir()) and path.stat().st_uid == os.geteuid():
        path.chmod(0o700)


@contextmanager
def _replacing(path: Path, text: str) -> Iterator[None]:
    """Puts a whole, owner-only file in place, and holds a lock on it from before it can be seen."""
    descriptor, name = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}-")
    with os.fdopen(descriptor, "w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        file.write(text)
        file.flush()
        Path(name).replace(path)
        yield
