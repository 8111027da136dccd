"""Keeps the `cpu` and `device` lanes supplied from the cluster: hires for jobs that wait, and lets idle workers go."""

import logging
import threading
import time
from collections import Counter
from contextlib import suppress
from importlib.metadata import version
from typing import cast

from evolutiond.core.errors import Unavailable
from evolutiond.core.records import Json
from evolutiond.workers.channel import ready
from evolutiond.workers.cluster.connection import RETRY_SECONDS, Bridge, Tunnel, require_ray
from evolutiond.workers.cluster.needs import Need, Plan, plan_workers
from evolutiond.workers.lane import Lane, NeverStarted, Ticket
from evolutiond.workers.slots import ProcessSlot, Services

log = logging.getLogger(__name__)

IDLE_SECONDS = 300
PLACEMENT_SECONDS = 120
"""With no worker for this long, jobs give up waiting, so that their experiment says why it stands still."""
_TICK_SECONDS = 0.1


class NodeSlot(ProcessSlot):
    """One worker on a node, for as long as it lives. It joins its lane once it has answered."""

    check_seconds = 30  # A thousand threads that keep waking would fight for the interpreter, so `wake` does it.

    def __init__(self, need: Need, plan: Plan, services: Services, tunnel: Tunnel) -> None:
        super().__init__(need.device, services)
        self.need = need
        self._link = self.tunnel = tunnel
        arguments = {"release": version("evolutiond"), "threads": plan.threads, "key_names": services.key_names}
        with suppress(EOFError):  # Reading the tunnel tells of that.
            tunnel.send({"options": need.options, "arguments": arguments})
            tunnel.send(self._setup())
            tunnel.ping()

    def wake(self) -> None:
        with suppress(EOFError):
            self.tunnel.ping()

    def stop(self) -> str:
        self.spent = True
        return super().stop()

    def describe(self) -> Json:
        return {**self._in_use, "node": self.tunnel.node}

    def _place(self) -> str:
        return f"{super()._place()} of node {self.tunnel.node}"

    def _connect(self, ticket: Ticket) -> Tunnel:
        """A node takes all its workers with it, and Ray needs seconds to notice. That must cost a job one attempt."""
        if ticket.losses:
            with suppress(EOFError):
                self.tunnel.ping()
                while self.tunnel.alive() and not (self.tunnel.answered or ticket.experiment.cancelled.is_set()):
                    self.tunnel.fill(self.check_seconds)
            if not self.tunnel.answered:
                self.stop()
                raise NeverStarted
        return self.tunnel


class Staffing:
    """The workers of one lane."""

    def __init__(self, resource: str, services: Services) -> None:
        self.lane = Lane(resource)
        self.hiring: list[NodeSlot] = []
        self._services = services
        self._served_at = time.monotonic()
        self._hire_after = 0.0

    def review(self, bridge: Bridge, plan: Plan) -> None:
        self.lane.capacity = len(plan.needs)
        self._let_go()
        self._take_on(plan)
        now, waiting = time.monotonic(), self.lane.waiting()
        if self.lane.slots or not waiting:
            self._served_at = now
        elif now > self._served_at + PLACEMENT_SECONDS:
            wanted = "GPU" if plan.needs[0].gpus else "CPU"
            self.lane.fail_queued(Unavailable(f"The Ray cluster has no free {wanted}.", RETRY_SECONDS))
        if waiting > len(self.hiring) and now >= self._hire_after:
            open_places = Counter(plan.needs) - Counter(slot.need for slot in (*self._working(), *self.hiring))
            for need in list(open_places.elements())[: waiting - len(self.hiring)]:
                self.hiring.append(NodeSlot(need, plan, self._services, bridge.open_tunnel()))

    def hang_up(self) -> None:
        while self.hiring:
            self.hiring.pop().stop()
        for slot in self._working():
            slot.tunnel.hang_up()

    def without_cluster(self, outage: Unavailable) -> None:
        self._let_go()
        self.lane.fail_queued(outage)

    def _working(self) -> list[NodeSlot]:
        return cast(list[NodeSlot], self.lane.slots)

    def _let_go(self) -> None:
        """An idle worker has nothing to say, but that it has ended."""
        idle = {slot.tunnel.fileno(): slot for slot in self._working() if not slot.ticket}
        ended = ready([descriptor for descriptor in idle if descriptor >= 0], 0)
        for descriptor, slot in idle.items():
            if descriptor in ended or not slot.tunnel.alive() or _long_idle(slot):
                self.lane.retire(slot)

    def _take_on(self, plan: Plan) -> None:
        for slot in list(self.hiring):
            try:
                slot.tunnel.fill(0)
                failed = not slot.tunnel.alive()
            except EOFError:
                failed = True
            if failed:
                self.hiring.remove(slot)
                self._could_not_start(slot.stop())
            elif slot.tunnel.answered:
                self.hiring.remove(slot)
                slot.last_used = time.monotonic()
                self.lane.add(slot)
            elif slot.need not in plan.needs or (_long_idle(slot) and not self.lane.waiting()):
                self.hiring.remove(slot)
                slot.stop()

    def _could_not_start(self, ending: str) -> None:
        problem = f"A worker could not start on the Ray cluster: it {ending}"
        log.warning("%s", problem)
        self._hire_after = time.monotonic() + RETRY_SECONDS
        if not (self.lane.slots or self.hiring):
            self.lane.fail_queued(Unavailable(problem, RETRY_SECONDS))


def _long_idle(slot: NodeSlot) -> bool:
    return slot.last_used < time.monotonic() - IDLE_SECONDS


class Crew:
    def __init__(self, services: Services) -> None:
        require_ray()
        self._services = services
        self._staffings = [Staffing(resource, services) for resource in ("cpu", "device")]
        self.lanes = [each.lane for each in self._staffings]
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, name="ray-crew", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._closing.set()
        self._thread.join()

    def _run(self) -> None:
        said = None
        while not self._closing.is_set():
            try:
                self._serve(Bridge(self._services.settings.workers.ray_address, self._services.key_names))
            except Exception as error:  # Were this thread to end, jobs would wait for ever without a word.
                outage = Unavailable(str(error), RETRY_SECONDS)
                if str(outage) != said:
                    log.warning("%s", said := str(outage), exc_info=not isinstance(error, Unavailable))
                for staffing in self._staffings:
                    staffing.without_cluster(outage)
                self._closing.wait(RETRY_SECONDS)

    def _serve(self, bridge: Bridge) -> None:
        nodes, plans = None, {}
        try:
            while not self._closing.is_set():
                bridge.listen(_TICK_SECONDS)
                if bridge.nodes is None:
                    continue
                if bridge.nodes != nodes:
                    nodes, plans = bridge.nodes, plan_workers(self._services.settings, bridge.nodes)
                    totals = [sum(node[name] for node in nodes) for name in ("CPU", "GPU")]
                    log.info("the Ray cluster has %d nodes, %d CPUs and %d GPUs", len(nodes), *totals)
                for staffing in self._staffings:
                    staffing.review(bridge, plans[staffing.lane.resource])
        finally:
            for staffing in self._staffings:
                staffing.hang_up()
            bridge.stop()
