"""One experiment's jobs in the pool, and its share of the pool."""

import math
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from queue import Empty, SimpleQueue

from evolutiond.core.jobs import Job, Meter
from evolutiond.store.errors import StoreUnavailable
from evolutiond.store.ledger import Outcome
from evolutiond.store.space import Space
from evolutiond.workers.pool import Pool


class Shares:
    """Splits each resource among the experiments that are using it, in proportion to their priorities.

    The pool takes no worker away from a job, so without this an experiment with slow jobs could sit on them all.
    """

    def __init__(self, capacity: Callable[[], Mapping[str, int]]) -> None:
        self._capacity = capacity
        self._lock = threading.Lock()
        self._using: dict[str, dict[str, int]] = {}

    def record(self, experiment_id: str, resources: set[str], priority: int = 1) -> None:
        with self._lock:
            self._using[experiment_id] = dict.fromkeys(resources, priority)
            if not resources:
                del self._using[experiment_id]

    def limits(self, experiment_id: str, priority: int = 1) -> dict[str, int]:
        others: Counter[str] = Counter()
        with self._lock:
            for user, used in self._using.items():
                if user != experiment_id:
                    others.update(used)
        limits = {
            resource: math.ceil(slots * priority / (others[resource] + priority))
            for resource, slots in self._capacity().items()
        }
        if not others["cpu"]:
            limits["cpu"] *= 2  # An evaluation can be as short as a commit, so keep one waiting behind each worker.
        return limits


@dataclass(frozen=True)
class Flight:
    job_id: int
    job: Job
    future: Future[Outcome]
    sent_at: float
    meter: Meter = field(default_factory=Meter)

    @property
    def paid(self) -> bool:
        """Running it again would cost money, not only time."""
        return self.job.resource.startswith("llm:")


class Dispatcher:
    """For the runner's thread, except `wake`."""

    def __init__(self, experiment_id: str, pool: Pool, shares: Shares, space: Space) -> None:
        self._id = experiment_id
        self._pool = pool
        self._shares = shares
        self._space = space
        self.priority = 1
        self._inbox: SimpleQueue[Flight | None] = SimpleQueue()
        self.flights: dict[int, Flight] = {}
        """Sent, and not yet taken off by the runner."""

    def free(self, unfinished: Iterable[Job]) -> dict[str, int]:
        busy = Counter(job.resource for job in unfinished)
        limits = self._shares.limits(self._id, self.priority)
        return {resource: max(0, limit - busy[resource]) for resource, limit in limits.items()}

    def send(self, jobs: Mapping[int, Job]) -> None:
        """Below the floor of free space, each job lands at once with that as its outage."""
        in_flight = (flight.job for flight in self.flights.values())
        self._shares.record(self._id, {job.resource for job in (*in_flight, *jobs.values())}, self.priority)
        shortage = self.shortage() if jobs else None
        for job_id, job in jobs.items():
            sent_at, meter = time.time(), Meter()
            future = _failed(shortage) if shortage else self._pool.submit(self._id, job, meter, self.priority)
            self._track(Flight(job_id, job, future, sent_at, meter))

    def shortage(self) -> StoreUnavailable | None:
        try:
            self._space.require()
        except StoreUnavailable as shortage:
            return shortage
        return None

    def deliver(self, job_id: int, job: Job, outcome: Outcome) -> None:
        """Lands a job whose outcome is already known."""
        future: Future[Outcome] = Future()
        future.set_result(outcome)
        self._track(Flight(job_id, job, future, time.time()))

    def wait(self, timeout: float | None = None) -> list[Flight]:
        """Waits for a job to end or for `wake`, and returns all that have ended, in that order."""
        landed: list[Flight | None] = []
        with suppress(Empty):
            landed.append(self._inbox.get(timeout=timeout))
            while True:
                landed.append(self._inbox.get_nowait())
        return [flight for flight in landed if flight]

    def wake(self) -> None:
        self._inbox.put(None)

    def oldest(self) -> float:
        """When the oldest job in flight was sent; never, if there is none."""
        return min((flight.sent_at for flight in self.flights.values()), default=math.inf)

    def release(self) -> None:
        self._shares.record(self._id, set())
        self._pool.release(self._id)

    def _track(self, flight: Flight) -> None:
        self.flights[flight.job_id] = flight
        flight.future.add_done_callback(lambda _: self._inbox.put(flight))


def _failed(error: Exception) -> Future[Outcome]:
    future: Future[Outcome] = Future()
    future.set_exception(error)
    return future
