"""The Ray driver. For each socket that the daemon hands it, it starts a relay and joins the two.

On its own socket it reports the cluster's nodes, or why it cannot. A worker's socket begins with what the worker needs,
and from here come its `node` first and its `ended` last. All between is the worker's own talk.
"""

import json
import os
import select
import signal
import socket
import threading
import time
import traceback
from contextlib import suppress
from typing import Any

import ray
from ray.exceptions import OutOfMemoryError, RayError

from evolutiond.workers.channel import Channel, encode, ready
from evolutiond.workers.child import parent_socket
from evolutiond.workers.cluster.relay import Relay
from evolutiond.workers.processes import signal_when_orphaned

_REPORT_SECONDS = 1
_STOP_SECONDS = 2
_CAUSE_CHARACTERS = 600
# The pool runs a lost job again and counts the attempts, so Ray must repeat nothing behind its back.
_ACTOR_OPTIONS = {"max_restarts": 0, "max_task_retries": 0, "max_concurrency": 3, "enable_task_events": False}


class PlacedRelay(Relay):
    def node(self) -> str:
        return f"{socket.gethostname()}/{ray.get_runtime_context().get_node_id()[:8]}"


class Tunnel:
    def __init__(self, actor_class: Any, daemon: socket.socket) -> None:
        self._actor_class = actor_class
        self._daemon = daemon

    def run(self) -> None:
        with self._daemon, self._daemon.makefile("rb") as lines:
            if not (first := lines.readline()):
                return
            need = json.loads(first)
            relay = self._actor_class.options(**_ACTOR_OPTIONS, **need["options"]).remote(**need["arguments"])
            node = relay.node.remote()
            while not ray.wait([node], timeout=_REPORT_SECONDS)[0]:
                if ready([self._daemon.fileno()], 0).get(self._daemon.fileno(), 0) & select.POLLHUP:
                    ray.kill(relay)  # Or it would go on asking the autoscaler for a node.
                    return
            reader = threading.Thread(target=self._pass_back, args=[relay, node], daemon=True)
            reader.start()
            with suppress(RayError, OSError):
                self._pass_on(relay, lines)
            with suppress(RayError):
                ray.get(relay.stop.remote(), timeout=_STOP_SECONDS)
            ray.kill(relay)
            reader.join()

    def _pass_on(self, relay: Any, lines: Any) -> None:
        for line in lines:
            if not line.endswith(b"\n"):
                return
            ray.get(relay.write.remote(line))  # One at a time: Ray keeps no order among the calls to a threaded actor.

    def _pass_back(self, relay: Any, node: Any) -> None:
        with suppress(OSError):
            try:
                self._daemon.sendall(encode({"node": ray.get(node)}))
                while line := ray.get(relay.read.remote()):
                    self._daemon.sendall(line)
                ending = ray.get(relay.stop.remote())
            except RayError as error:
                ending = f"was lost. Ray says: {_cause(error)}"
            self._daemon.sendall(encode({"ended": ending}))


def _cause(error: BaseException) -> str:
    """Its last line. Before that come a traceback in colours, or Ray's own identifiers."""
    if isinstance(error, OutOfMemoryError):  # This one ends in a page of advice.
        return "its memory monitor killed the worker, because the node was running out of memory."
    return str(error).strip().rpartition("\n")[2].strip()[:_CAUSE_CHARACTERS]


def _report(daemon: Channel) -> None:
    try:
        while True:
            alive = [node["Resources"] for node in ray.nodes() if node["Alive"]]  # type: ignore[no-untyped-call]
            daemon.send({"nodes": [{name: int(each.get(name, 0)) for name in ("CPU", "GPU")} for each in alive]})
            time.sleep(_REPORT_SECONDS)
    except EOFError:
        return
    except Exception:
        traceback.print_exc()
        os._exit(1)  # The daemon starts another bridge.


def main() -> None:
    signal_when_orphaned(signal.SIGKILL)
    daemon = Channel(parent_socket())
    address = daemon.receive()["address"]
    os.chdir("/")  # Ray puts a driver's folder on its workers' import path, and the daemon's may be a stranger's task.
    try:
        ray.init(address, log_to_driver=False, configure_logging=False)
    except Exception as error:
        daemon.send({"problem": _cause(error.__cause__ or error)})
        os._exit(1)
    threading.Thread(target=_report, args=[daemon], daemon=True).start()
    actor_class = ray.remote(PlacedRelay)
    tunnels: list[threading.Thread] = []
    while descriptors := socket.recv_fds(daemon.socket, 1, 1)[1]:
        thread = threading.Thread(target=Tunnel(actor_class, socket.socket(fileno=descriptors[0])).run, daemon=True)
        thread.start()
        tunnels = [*(each for each in tunnels if each.is_alive()), thread]
    for thread in tunnels:  # So that relays clear their folders away. The daemon does not wait long for that.
        thread.join()
    os._exit(0)
