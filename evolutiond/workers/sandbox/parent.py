"""The fork parent: confines itself, imports libraries once, and forks a process for each run.

It never sees a run's arguments, files or result, so no run can find another's in its memory.
"""

from __future__ import annotations

import gc
import importlib
import json
import os
import resource
import signal
import socket
import sys
import traceback
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from evolutiond.workers.channel import encode
from evolutiond.workers.processes import adopt_orphans, kill_and_reap_descendants, signal_when_orphaned
from evolutiond.workers.sandbox.call import serve_calls
from evolutiond.workers.sandbox.folder import Folder
from evolutiond.workers.sandbox.policy import MEGABYTE, PACKAGE, Policy

if TYPE_CHECKING:
    from evolutiond.workers.sandbox.confine import Confinement

_ALL_REAPED = encode({"all_reaped": True})


def main(policy: Policy, folder: Folder, control: socket.socket) -> None:
    adopt_orphans()
    # No run is sent this signal, so none has to spend time on taking the handler away.
    signal.signal(signal.SIGIO, _end_everything)
    signal_when_orphaned(signal.SIGIO)
    _set_limits(policy)
    try:
        confinement, listeners = _confine(policy, folder)
    except Exception as error:
        control.sendall(encode({"error": f"{type(error).__name__}: {error}"}))
        return
    socket.send_fds(control, [encode({})], listeners)
    for listener in listeners:
        os.close(listener)

    task = str(folder.task)
    while True:
        # The warden sends an order only when the last one is done, so one read is one order.
        order, descriptors, _, _ = socket.recv_fds(control, 4096, 2)
        if not order:
            return
        if not descriptors:
            _preload(json.loads(order)["import"])
            control.sendall(encode({}))
            continue
        if confinement:
            confinement.before_fork()
        pid = os.fork()
        if pid == 0:
            control.close()
            _become_run(*descriptors, task=task, confinement=confinement)
        for descriptor in descriptors:
            os.close(descriptor)
        _reap(pid, control)


def _set_limits(policy: Policy) -> None:
    with suppress(ValueError):  # The daemon's own limit is 0.
        # At 0 the kernel still starts the host's crash reporter and pipes the dump to it. At 1 it does neither.
        resource.setrlimit(resource.RLIMIT_CORE, (1, 1))
    with suppress(ValueError):  # The daemon's own limit is lower still.
        resource.setrlimit(resource.RLIMIT_FSIZE, (policy.file_mb * MEGABYTE,) * 2)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    with suppress(OSError):  # Should the machine run out of memory first, the kernel kills a run and not the daemon.
        Path("/proc/self/oom_score_adj").write_text("1000")


def _confine(policy: Policy, folder: Folder) -> tuple[Confinement | None, list[int]]:
    """Also returns the descriptors that the broker needs."""
    if not policy.landlock_abi:
        return None, []
    # These import only on Linux.
    from evolutiond.workers.sandbox.confine import Confinement, drop_capabilities
    from evolutiond.workers.sandbox.syscalls import install_filter

    confinement = Confinement(policy, folder)
    drop_capabilities()
    # Root may have reached its own installation only through its capabilities.
    for installed in (PACKAGE, Path(os.__file__), Path(sys.executable)):
        installed.stat()
    confinement.enter_as_parent()
    # Last, because a call that the filter sends to the broker would block until the warden has the listener.
    with install_filter(policy) as listener:
        return confinement, [os.dup(listener.fileno())]


def _preload(module: str) -> None:
    with suppress(BaseException):
        importlib.import_module(module)
    if "numpy" in sys.modules:  # It loads this lazily, which would be after the run has been seeded.
        importlib.import_module("numpy.random")
    gc.freeze()  # A collection in a run would otherwise copy every page of the parent.


def _become_run(connection: int, output: int, *, task: str, confinement: Confinement | None) -> NoReturn:
    status = 1
    try:
        signal_when_orphaned(signal.SIGKILL)
        os.dup2(output, 1)
        os.dup2(output, 2)
        os.close(output)
        os.set_inheritable(connection, False)
        os.setsid()
        if confinement:
            confinement.enter_as_run()
        sys.argv = ["sandbox"]
        serve_calls(connection, task)
        status = 0
    except SystemExit as stop:
        if isinstance(stop.code, int | None):
            status = (stop.code or 0) & 0xFF
        else:
            print(stop.code, file=sys.stderr)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(status)


def _reap(run: int, control: socket.socket) -> None:
    with suppress(ChildProcessError):
        while True:
            pid, status = os.wait()
            if pid == run:
                control.sendall(b'{"exit": %d}\n' % os.waitstatus_to_exitcode(status))
    control.sendall(_ALL_REAPED)


def _end_everything(*_: object) -> NoReturn:
    """The warden was killed."""
    kill_and_reap_descendants()
    os._exit(1)
