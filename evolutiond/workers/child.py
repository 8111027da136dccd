"""Starts and ends a worker process on this machine, for the daemon or for its relay on a node."""

import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Collection
from contextlib import suppress

from evolutiond.workers.channel import Channel
from evolutiond.workers.processes import describe_exit

_LOG_BYTES = 1 << 20
_LAST_WORDS_BYTES = 2000
_START = (
    "import importlib, json, sys; sys.path[:] = json.loads(sys.argv[1]); importlib.import_module(sys.argv[3]).main()"
)


class Child:
    """The process runs `module.main()`, finds its socket with `parent_socket`, and should not outlive its parent."""

    def __init__(self, module: str, environment: dict[str, str]) -> None:
        ours, theirs = socket.socketpair()
        self._log = tempfile.TemporaryFile("a+b", buffering=0)  # noqa: SIM115
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-u", "-c", _START, json.dumps(sys.path), str(theirs.fileno()), module],
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
                pass_fds=[theirs.fileno()],
                env=environment,
                start_new_session=True,  # Ctrl-C is for the daemon, which stops its workers in order.
            )
        self.channel = Channel(ours)
        self._ending: str | None = None

    def alive(self) -> bool:
        """Its socket cannot tell: a child of the process may hold that open."""
        return self.process.poll() is None

    def trim_log(self) -> None:
        if os.fstat(self._log.fileno()).st_size > _LOG_BYTES:
            self._log.truncate(0)

    def stop(self) -> str:
        """Returns what completes "the process ..."."""
        self._ending = self._ending or self._end()
        return self._ending

    def _end(self) -> str:
        self.channel.hang_up()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(1)
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.channel.close()
        code = self.process.wait()
        with self._log as log:
            log.seek(max(0, log.seek(0, os.SEEK_END) - _LAST_WORDS_BYTES))
            output = log.read().decode(errors="replace").replace("\0", "").strip()
        hint = ", which usually means that memory ran out" if code == -signal.SIGKILL else ""
        return f"{describe_exit(code)}{hint}." + (f" Its output ended:\n{output}" if output else "")


def parent_socket() -> socket.socket:
    return socket.socket(fileno=int(sys.argv[2]))


def public_environment(key_names: Collection[str]) -> dict[str, str]:
    """This process's environment, less the endpoints' keys, the database's password and the daemon's own variables."""
    hidden = {*key_names, "PGPASSWORD"}
    return {
        name: value
        for name, value in os.environ.items()
        if name not in hidden and not name.upper().startswith("EVOLUTIOND_") and not name.endswith("_API_KEY")
    }


def start_worker(threads: int, key_names: Collection[str]) -> Child:
    # By default an idle OpenMP thread spins for milliseconds, on cores that evaluations need.
    pools = {"OMP_NUM_THREADS": str(threads), "GOMP_SPINCOUNT": "10000"}
    return Child("evolutiond.workers.worker_main", pools | public_environment(key_names))
