"""The warden's view of one confined process: its two streams, and the limits on all that it starts."""

import os
import select
import signal
import socket
import stat
import time
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from pathlib import Path

import psutil

from evolutiond.workers.processes import children, descendants, describe_exit, families, kill_descendants
from evolutiond.workers.sandbox.folder import Folder
from evolutiond.workers.sandbox.policy import MEGABYTE, Policy

CHECK_SECONDS = 0.02
_DISK_CHECK_SECONDS = 0.2
_OUTPUT_TAIL = 16_000
_RESULT_MB = 64


class Run:
    def __init__(
        self, policy: Policy, folder: Folder, fork_parent: int, connection: socket.socket, output: int
    ) -> None:
        self._policy = policy
        self._folder = folder
        self._fork_parent = fork_parent
        self._connection = connection
        self._output = output
        connection.setblocking(False)
        os.set_blocking(output, False)
        self.open_streams = [connection.fileno(), output]
        self.task_bytes = 0
        self.exit_code: int | None = None
        self._next_check = time.monotonic() + CHECK_SECONDS
        self._next_disk_check = time.monotonic() + _DISK_CHECK_SECONDS
        self._unmeasured = False
        self.begin_call(b"")

    def begin_call(self, request: bytes) -> None:
        self._unsent = memoryview(request)
        self._received = bytearray()
        self._tail = b""
        self._output_bytes = 0
        self.answer: str | None = None

    def writers(self) -> list[int]:
        return [self._connection.fileno()] if self._unsent else []

    def transfer(self, events: dict[int, int]) -> None:
        """Never blocks, whatever the process does with its ends."""
        if self._output in events:
            self._read_output()
        connection = self._connection.fileno()
        if events.get(connection, 0) & select.POLLOUT:
            with suppress(BlockingIOError, ConnectionError):
                self._unsent = self._unsent[self._connection.send(self._unsent) :]
        if events.get(connection, 0) & ~select.POLLOUT:
            data = self._read(connection)
            self._received += data
            if b"\n" in data:
                self.answer = self._received.partition(b"\n")[0].decode(errors="replace")

    def output(self) -> str:
        for _ in range(16):  # What the pipe holds, without chasing a thread that goes on writing.
            if not self._read_output():
                break
        return self._tail.decode(errors="replace")

    def _read_output(self) -> bool:
        data = self._read(self._output)
        self._output_bytes += len(data)
        self._tail = (self._tail + data)[-_OUTPUT_TAIL:]
        return bool(data)

    def _read(self, stream: int) -> bytes:
        try:
            data = os.read(stream, 1 << 18)
        except BlockingIOError:
            return b""
        except ConnectionError:
            data = b""
        if not data and stream in self.open_streams:
            self.open_streams.remove(stream)
        return data

    def failure(self) -> str | None:
        """Why the run cannot go on."""
        policy = self._policy
        if self.exit_code == -signal.SIGXFSZ:
            return f"passed the file-size limit of {policy.file_mb} MB (sandbox.file_mb)"
        if self.exit_code is not None:
            return f"the process {describe_exit(self.exit_code)} before it returned a result"
        if self._output_bytes > policy.output_mb * MEGABYTE:
            return f"passed the output limit of {policy.output_mb} MB (sandbox.output_mb)"
        if len(self._received) > _RESULT_MB * MEGABYTE:
            return f"returned more than the result limit of {_RESULT_MB} MB"
        if time.monotonic() < self._next_check:
            return None
        breach = self._measure()
        self._next_check = time.monotonic() + CHECK_SECONDS
        return breach

    def kill(self) -> bool:
        """One sweep. Returns whether it met processes that had left the run's family or its session."""
        heads = children(self._fork_parent)
        found, detached = list(families(heads)), len(heads) > 1
        with suppress(ProcessLookupError):
            detached = detached or any(os.getsid(pid) != heads[0] for pid in found[1:])
        kill_descendants(self._fork_parent, found)
        return detached

    def _measure(self) -> str | None:
        policy = self._policy
        pids = list(islice(descendants(self._fork_parent), policy.processes + 1))
        threads, resident = 0, {}
        for pid in pids:
            with suppress(psutil.Error):
                process = psutil.Process(pid)
                threads += process.num_threads()
                if not (size := process.memory_info().rss):  # Its first thread has ended; others may go on.
                    process = psutil.Process(next((each.id for each in process.threads() if each.id != pid), pid))
                    size = process.memory_info().rss
                resident[process] = size
        if max(threads, len(pids)) > policy.processes:
            return f"passed the process limit of {policy.processes} processes and threads (sandbox.processes)"
        limit = policy.memory_mb * MEGABYTE
        # The plain sum is cheap, but counts a page once for each fork that shares it.
        if sum(resident.values()) > limit and sum(_share(*item) for item in resident.items()) > limit:
            return f"passed the memory limit of {policy.memory_mb} MB (sandbox.memory_mb)"
        if (started := time.monotonic()) >= self._next_disk_check:
            try:
                unlinked = _unlinked_bytes(resident, confined=bool(policy.landlock_abi))
                written = self._folder.bytes_used() + unlinked - self.task_bytes
            except OSError as error:
                if self._unmeasured:
                    return f"made a folder or a process that the disk limit cannot measure ({error.strerror})"
                self._unmeasured = True  # A process can be closed to view for a moment as it starts a program.
                return None
            self._unmeasured = False
            now = time.monotonic()
            self._next_disk_check = now + max(_DISK_CHECK_SECONDS, 10 * (now - started))
            if written > policy.disk_mb * MEGABYTE:
                return f"passed the disk limit of {policy.disk_mb} MB (sandbox.disk_mb)"
        return None

    def close(self) -> None:
        self._connection.close()
        os.close(self._output)


def _share(process: psutil.Process, resident: int) -> int:
    try:
        return int(getattr(process.memory_full_info(), "pss", resident))
    except psutil.NoSuchProcess:
        return 0
    except psutil.AccessDenied:
        return resident


def _unlinked_bytes(processes: Iterable[psutil.Process], *, confined: bool) -> int:
    """Open files that no folder lists: temporary and in-memory ones. Raises if a confined process hides its own."""
    sizes = {}
    for process in processes:
        with suppress(FileNotFoundError, ProcessLookupError, psutil.Error):
            try:
                for descriptor in Path(f"/proc/{process.pid}/fd").iterdir():
                    with suppress(FileNotFoundError):
                        file = descriptor.stat()
                        if stat.S_ISREG(file.st_mode) and not file.st_nlink:
                            sizes[file.st_dev, file.st_ino] = file.st_blocks * 512
            except PermissionError:
                if confined and process.memory_info().rss:  # One that is ending is closed to view too.
                    raise
    return sum(sizes.values())
