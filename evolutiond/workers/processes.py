"""Finding and ending the processes below one of ours."""

import ctypes
import os
import signal
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress

libc = ctypes.CDLL(None, use_errno=True)

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36

KERNEL_LISTS_CHILDREN = os.access("/proc/thread-self/children", os.R_OK)


def checked(result: int) -> None:
    if result == -1:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        checked(libc.prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0))))


def signal_when_orphaned(number: int) -> None:
    """The kernel sends it when the *thread* that started this process ends."""
    _prctl(_PR_SET_PDEATHSIG, number)


def adopt_orphans() -> None:
    """From now on no process can leave the tree below this one, however it detaches."""
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)


def descendants(root: int) -> Iterator[int]:
    return families(children(root))


def families(heads: Iterable[int]) -> Iterator[int]:
    pending = list(heads)
    while pending:
        pid = pending.pop()
        pending += children(pid)
        yield pid


def children(pid: int) -> list[int]:
    if not KERNEL_LISTS_CHILDREN:
        import psutil  # It reads the whole process table, which takes longer than a small evaluation.

        with suppress(psutil.Error):
            return [child.pid for child in psutil.Process(pid).children()]
    found: list[int] = []
    with suppress(OSError):
        for thread in os.listdir(f"/proc/{pid}/task"):  # noqa: PTH208
            with suppress(OSError):
                found += map(int, _read(f"/proc/{pid}/task/{thread}/children").split())
    return found


def _read(path: str) -> bytes:
    """With half the system calls of `open`, since this is done for every run."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        return b"".join(iter(lambda: os.read(descriptor, 4096), b""))
    finally:
        os.close(descriptor)


def kill_descendants(root: int, found: Iterable[int] | None = None) -> None:
    """One sweep below `root`, which must lead a session. Killing whole groups outruns processes that keep forking."""
    for pid in descendants(root) if found is None else found:
        with suppress(ProcessLookupError, PermissionError):
            group = os.getpgid(pid)
            if group not in (root, 0):
                os.killpg(group, signal.SIGKILL)
            os.kill(pid, signal.SIGKILL)


def kill_and_reap_descendants() -> None:
    with suppress(ChildProcessError):
        while True:
            kill_descendants(os.getpid())
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass


def describe_exit(code: int) -> str:
    """`code` is as `subprocess` gives it: negative for a signal."""
    if code >= 0:
        return f"exited with status {code}"
    names = {member.value: member.name for member in signal.Signals}
    return f"was killed by {names.get(-code, f'signal {-code}')}"
