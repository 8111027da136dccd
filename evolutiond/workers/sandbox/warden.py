"""The trusted process above a fork parent. It serves one run at a time, and clears up when the daemon goes."""

from __future__ import annotations

import json
import os
import select
import signal
import socket
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import psutil

from evolutiond.core.errors import TaskError
from evolutiond.workers.channel import Channel, Message, encode, ready
from evolutiond.workers.processes import (
    adopt_orphans,
    descendants,
    describe_exit,
    kill_and_reap_descendants,
    kill_descendants,
)
from evolutiond.workers.sandbox.faults import TICK_SECONDS, Faults, Saboteur, build_clock_library, no_clock_skew
from evolutiond.workers.sandbox.folder import Folder
from evolutiond.workers.sandbox.launch import launch
from evolutiond.workers.sandbox.policy import PACKAGE, Policy, refusal
from evolutiond.workers.sandbox.run import CHECK_SECONDS, Run

if TYPE_CHECKING:
    from evolutiond.workers.sandbox.broker import Broker

_START_SECONDS = 30
_IMPORT_SECONDS = 120
_IDLE_SECONDS = 0.5
_SWEEP_SECONDS = 0.005


class ForkParent:
    def __init__(self, policy: Policy, folder: Folder) -> None:
        self.process, self.channel = launch("parent", policy, folder, None)
        self.imported: set[str] = set()
        self.broker: Broker | None = None
        self.alive = True
        if not ready([self.channel.fileno()], _START_SECONDS):
            raise TimeoutError(f"its interpreter did not start within {_START_SECONDS} s")
        greeting, listeners, _, _ = socket.recv_fds(self.channel.socket, 4096, 1)
        if not greeting and self.process.wait() == -signal.SIGSYS:
            raise refusal("the container's own filter forbids Landlock or seccomp")
        if not greeting:
            raise OSError(f"its interpreter {describe_exit(self.process.wait())} as it started")
        if error := json.loads(greeting).get("error"):
            raise refusal(error)
        if listeners:
            from evolutiond.workers.sandbox import broker  # It imports only on Linux.

            self.broker = broker.Broker(listeners[0], folder, self.process.pid)

    def read(self, timeout: float | None = None) -> None:
        try:
            self.channel.fill(timeout)
        except EOFError:
            self.alive = False

    def close(self) -> None:
        kill_and_reap_descendants()
        self.process.poll()
        self.channel.close()
        if self.broker:
            self.broker.listener.close()


class Warden:
    def __init__(self, policy: Policy, folder: Folder, daemon: Channel) -> None:
        self._policy = policy
        self._folder = folder
        self._daemon = daemon
        self._daemon_pid = os.getppid()
        self._preload = dict.fromkeys(["random", *policy.preload], True)
        """Whether each module is safe to import before a fork."""
        self._parent = ForkParent(policy, folder)
        self._run: Run | None = None
        self._can_skew_clock = False

    def serve(self) -> None:
        self._daemon.send({"started": True})
        while True:
            while not self._daemon.inbox:
                self._wait(5 * CHECK_SECONDS if self._run else _IDLE_SECONDS)
                if self._run and self._run.failure():  # A session's threads go on between its calls.
                    self._end(self._run)
                    self._folder.reset()
            self._daemon.send(self._call(self._daemon.inbox.popleft()))
            if not self._run:
                self._folder.reset()

    def _call(self, request: Message) -> Message:
        faults = Faults(**request["faults"]) if request["faults"] else None
        if faults and faults.clock_seconds:
            self._preload_clock_library()
        run = self._run or self._start(request)
        saboteur = Saboteur(faults, self._parent.process.pid) if faults else None
        started = time.monotonic()
        deadline = started + request["timeout"]
        run.begin_call(request["call"].encode())
        failure = None
        while run.answer is None and not (failure := run.failure()) and time.monotonic() < deadline:
            if saboteur:
                saboteur.tick()
            self._wait(min(TICK_SECONDS if saboteur else CHECK_SECONDS, deadline - time.monotonic()))
        if run.answer is None and not self._parent.alive:  # It took the run with it, so nothing is known of that.
            raise OSError(f"its fork parent {describe_exit(self._parent.process.wait())}")
        reply = {"answer": run.answer, "failure": failure, "seconds": time.monotonic() - started}
        if request["lasting"] and run.answer is not None:
            return {**reply, "output": run.output(), "detached": False}
        return {**reply, **self._end(run)}

    def _preload_clock_library(self) -> None:
        """It stays in the fork parent, and does nothing in runs that do not ask for it."""
        if self._can_skew_clock:
            return
        library = str(build_clock_library(self._folder.library))
        os.environ["LD_PRELOAD"] = f"{library} {os.environ.get('LD_PRELOAD', '')}".strip()
        self._replace_parent()
        if library not in Path(f"/proc/{self._parent.process.pid}/maps").read_text():
            raise no_clock_skew("a TMPDIR that is not `noexec`, with no space or colon in its path")
        self._can_skew_clock = True

    def _replace_parent(self) -> None:
        self._parent.close()
        self._parent = ForkParent(self._policy, self._folder)

    def _start(self, request: Message) -> Run:
        if request["module"].startswith(f"{PACKAGE.name}."):
            self._preload.setdefault(request["module"], True)
        self._warm_up()
        ours, theirs = socket.socketpair()
        output, their_output = os.pipe()
        with suppress(ConnectionError):  # `_call` finds out if the parent has just died.
            socket.send_fds(self._parent.channel.socket, [encode({})], [theirs.fileno(), their_output])
        theirs.close()
        os.close(their_output)
        self._run = Run(self._policy, self._folder, self._parent.process.pid, ours, output)
        self._run.task_bytes = self._folder.copy_task(self._policy.task, request["files"], request["hidden"])
        return self._run

    def _warm_up(self) -> None:
        while True:
            if not self._parent.alive:
                self._replace_parent()
            missing = [name for name, safe in self._preload.items() if safe and name not in self._parent.imported]
            if not missing:
                return
            self._preload[missing[0]] = self._parent.alive = self._import(missing[0])
            self._parent.imported.add(missing[0])
            self._folder.reset()

    def _import(self, module: str) -> bool:
        """False if the import ended, hung, or left a thread or a process, which a fork would not have."""
        parent = self._parent
        with suppress(EOFError):
            parent.channel.send({"import": module})
        deadline = time.monotonic() + _IMPORT_SECONDS
        while parent.alive and not parent.channel.inbox and time.monotonic() < deadline:
            self._wait(_IDLE_SECONDS)
        if not parent.channel.inbox:
            return False
        parent.channel.inbox.clear()
        pid = parent.process.pid
        return psutil.Process(pid).num_threads() == 1 and not any(descendants(pid))

    def _wait(self, timeout: float) -> None:
        """Serves every stream that is ready. Raises `EOFError` when the daemon has gone."""
        parent, run = self._parent, self._run
        listener = parent.broker.listener.fileno() if parent.broker else -1
        streams = [self._daemon.fileno(), *(run.open_streams if run else ())]
        if parent.alive:
            streams += [parent.channel.fileno(), listener] if parent.broker else [parent.channel.fileno()]
        events = ready(streams, timeout, run.writers() if run else ())
        if os.getppid() != self._daemon_pid:  # A fork of the daemon may still hold the socket open.
            raise EOFError
        if self._daemon.fileno() in events:
            self._daemon.fill()
        if parent.broker and events.get(listener, 0) & select.POLLIN:
            parent.broker.answer()
        if parent.channel.fileno() in events:
            parent.read()
        if run:
            run.transfer(events)
            if parent.channel.inbox:
                run.exit_code = parent.channel.inbox[0]["exit"]
            elif not parent.alive:
                run.exit_code = -signal.SIGKILL

    def _end(self, run: Run) -> Message:
        """Returns its part of the reply, once the last of the run's processes is gone."""
        parent, detached = self._parent, run.kill()
        while parent.alive and {"all_reaped": True} not in parent.channel.inbox:
            if ready([parent.channel.fileno()], _SWEEP_SECONDS):
                parent.read()
            else:
                kill_descendants(parent.process.pid)
        if not parent.alive:
            kill_and_reap_descendants()
        parent.channel.inbox.clear()
        output = run.output()
        run.close()
        self._run = None
        return {"output": output, "detached": detached}


def main(policy: Policy, folder: Folder, connection: socket.socket) -> None:
    adopt_orphans()
    for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
        signal.signal(number, lambda *_: sys.exit(1))
    daemon = Channel(connection)
    try:
        with suppress(EOFError):
            try:
                Warden(policy, folder, daemon).serve()
            except TaskError as error:
                daemon.send({"refused": str(error)})
            except OSError as error:
                daemon.send({"unable": str(error), "errno": error.errno})
    finally:
        kill_and_reap_descendants()
        folder.delete()
