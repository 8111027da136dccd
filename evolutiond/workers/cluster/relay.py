"""The actor on a node. It starts one worker process, and passes its messages on without reading them."""

import os
import threading
from contextlib import ExitStack, suppress
from importlib.metadata import version

from evolutiond.workers.channel import encode
from evolutiond.workers.child import start_worker
from evolutiond.workers.hardware import usable_cores
from evolutiond.workers.temporary import claimed_folder


class Relay:
    """`read`, `write` and `stop` are called on threads of their own."""

    def __init__(self, release: str, threads: int, key_names: list[str]) -> None:
        if release != version("evolutiond"):
            raise RuntimeError(f"the node has evolutiond {version('evolutiond')}, and the daemon {release}")
        self._held = ExitStack()
        folder = self._held.enter_context(claimed_folder("evolutiond-worker-"))
        os.environ.pop("OMP_NUM_THREADS", None)  # Ray sets it to 1 for an actor that has less than two CPUs.
        self._child = start_worker(min(threads, usable_cores()), key_names)
        self._lines = self._child.channel.socket.makefile("rb")
        self._stopping = threading.Lock()
        self.write(encode({"scratch": str(folder)}))
        threading.Thread(target=self._watch, daemon=True).start()

    def read(self) -> bytes:
        """The worker's next message, or nothing once it has gone."""
        with suppress(OSError):
            if (line := self._lines.readline()).endswith(b"\n"):
                return line
        return b""

    def write(self, line: bytes) -> None:
        with suppress(OSError, ValueError):  # `read` tells of the end.
            self._child.channel.socket.sendall(line)
            self._child.trim_log()

    def stop(self) -> str:
        with self._stopping:
            ending = self._child.stop()
            self._held.close()
            return ending

    def _watch(self) -> None:
        """A child of the worker may hold its socket open."""
        self._child.process.wait()
        self._child.channel.hang_up()
