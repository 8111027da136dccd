"""The queue of one resource and the slots that serve it. The experiment that has had the least time goes next."""

import threading
import time
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass, field
from queue import SimpleQueue

from evolutiond.core.errors import Cancelled, TaskError, WorkerLost
from evolutiond.core.jobs import Job, Meter
from evolutiond.core.records import Json
from evolutiond.workers.worker import Holdings, describe_error, rebuild_error

ATTEMPTS = 3
LINGER_SECONDS = 0.25


class NeverStarted(Exception):
    """The slot's worker had died before it got the job, so the job is not to blame."""


@dataclass(eq=False)
class Experiment:
    """An experiment from its first job until it is released."""

    id: str
    holdings: Holdings
    priority: int = 1
    cancelled: threading.Event = field(default_factory=threading.Event)
    served: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    """By resource: the seconds that it has held slots for, over its priority."""


@dataclass
class Ticket:
    experiment: Experiment
    job: Job
    meter: Meter
    future: Future[tuple[Json, float]]
    losses: int = 0
    """How many workers have died under it."""

    def begin(self) -> bool:
        """False if its future was cancelled."""
        return self.future.running() or self.future.set_running_or_notify_cancel()


class Slot:
    """Runs one job at a time. Its own thread calls `run` and `stop`, and any thread the rest."""

    def __init__(self) -> None:
        self.ticket: Ticket | None = None
        self.last_experiment: str | None = None
        self.last_used = time.monotonic()
        self.spent = False
        """It can run no more jobs, and leaves its lane."""
        self.inbox: SimpleQueue[Ticket | None] = SimpleQueue()
        self.thread: threading.Thread | None = None
        """It lasts as long as the slot, because a worker process dies with the thread that started it."""

    def run(self, ticket: Ticket) -> Json:
        raise NotImplementedError

    def wake(self) -> None:
        """Its job has been cancelled."""

    def release(self, experiment: Experiment) -> None:
        pass

    def stop(self) -> object:
        return None

    def describe(self) -> Json:
        return {}


class Lane:
    def __init__(self, resource: str, slots: Iterable[Slot] = ()) -> None:
        self.resource = resource
        self.slots = list(slots)
        """Replaced and never changed, so that it can be read without the lock."""
        self.capacity = max(1, len(self.slots))
        """The slots that it has, or could get."""
        self._idle = list(self.slots)
        self._queues: dict[Experiment, deque[Ticket]] = {}
        self._clock = 0.0
        self._changed = threading.Condition()

    def submit(self, ticket: Ticket) -> None:
        with self._changed:
            # Time in which an experiment asked for nothing earns it no credit.
            served = ticket.experiment.served
            served[self.resource] = max(served[self.resource], self._clock)
            self._queues.setdefault(ticket.experiment, deque()).append(ticket)
            self._assign()

    def waiting(self) -> int:
        with self._changed:
            return sum(map(len, self._queues.values()))

    def add(self, slot: Slot) -> None:
        with self._changed:
            self.slots = [*self.slots, slot]
            self._idle.append(slot)
            self._assign()

    def retire(self, slot: Slot) -> None:
        """Does nothing to a slot that is at work."""
        with self._changed:
            if slot not in self._idle:
                return
            self._idle.remove(slot)
            self._remove(slot)
        _dismiss(slot)

    def fail_queued(self, error: Exception, only: Experiment | None = None) -> None:
        with self._changed:
            experiments = [only] if only else list(self._queues)
            dropped = [ticket for each in experiments for ticket in self._queues.pop(each, ())]
            self._changed.notify_all()
        for ticket in dropped:
            if ticket.begin():
                ticket.future.set_exception(error)

    def cancel(self, experiment: Experiment) -> None:
        self.fail_queued(Cancelled(), experiment)
        for slot in self._running(experiment):
            slot.wake()

    def wait_for(self, experiment: Experiment, timeout: float) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not any(self._running(experiment)), timeout)

    def close(self) -> None:
        slots = self.slots
        for slot in slots:
            _dismiss(slot)
        for slot in slots:
            if slot.thread:
                slot.thread.join()

    def _running(self, experiment: Experiment) -> Iterator[Slot]:
        return (slot for slot in self.slots if (ticket := slot.ticket) and ticket.experiment is experiment)

    def _assign(self) -> None:
        while self._queues and self._idle:
            experiment = self._next_in_turn()
            ticket = self._queues[experiment].popleft()
            if not self._queues[experiment]:
                del self._queues[experiment]
            self._clock = max(self._clock, experiment.served[self.resource])
            slot = self._warmest(experiment)
            self._idle.remove(slot)
            slot.ticket, slot.last_experiment = ticket, experiment.id
            slot.inbox.put(ticket)
            if not slot.thread:
                name = f"worker-{self.resource}"
                slot.thread = threading.Thread(target=self._serve, args=[slot], name=name, daemon=True)
                slot.thread.start()
        self._changed.notify_all()

    def _next_in_turn(self) -> Experiment:
        return min(self._queues, key=lambda experiment: experiment.served[self.resource])

    def _warmest(self, experiment: Experiment) -> Slot:
        """The slot that ran this experiment last still has its model; the one used most lately may have it too."""
        return next((slot for slot in reversed(self._idle) if slot.last_experiment == experiment.id), self._idle[-1])

    def _remove(self, slot: Slot) -> None:
        self.slots = [each for each in self.slots if each is not slot]

    def _serve(self, slot: Slot) -> None:
        while not slot.spent and (ticket := slot.inbox.get()):
            experiment, started = ticket.experiment, time.monotonic()
            outcome = _run(slot, ticket) if ticket.begin() else None
            # The slot is free before anyone hears of the outcome, so that the next job can prefer it.
            with self._changed:
                slot.ticket, slot.last_used = None, time.monotonic()
                experiment.served[self.resource] += (slot.last_used - started) / experiment.priority
                if isinstance(outcome, WorkerLost | NeverStarted):
                    outcome = self._try_again(ticket, outcome)
                lingers = not slot.spent and self._would_lose_its_turn(experiment)
                if not lingers:
                    self._free(slot)
            if isinstance(outcome, Exception):
                ticket.future.set_exception(outcome)
            elif outcome:
                ticket.future.set_result(outcome)
            if lingers:
                self._linger(slot, experiment)
        slot.stop()

    def _try_again(self, ticket: Ticket, loss: Exception) -> tuple[Json, float] | Exception | None:
        """Queues the ticket, or returns how it ends."""
        if ticket.experiment.cancelled.is_set():
            return Cancelled()
        ticket.meter.write_off()
        ticket.losses += isinstance(loss, WorkerLost)
        if ticket.losses < ATTEMPTS:
            self._queues.setdefault(ticket.experiment, deque()).appendleft(ticket)
            return None
        reason = f"The job killed its worker {ATTEMPTS} times in a row. {loss}"
        return TaskError(reason) if ticket.job.if_lost is None else ({**ticket.job.if_lost, "reason": reason}, 0.0)

    def _free(self, slot: Slot) -> None:
        if slot.spent:
            self._remove(slot)
        else:
            self._idle.append(slot)
        self._assign()

    def _would_lose_its_turn(self, experiment: Experiment) -> bool:
        if not self._queues or experiment in self._queues or experiment.cancelled.is_set():
            return False
        return experiment.served[self.resource] < self._next_in_turn().served[self.resource]

    def _linger(self, slot: Slot, experiment: Experiment) -> None:
        """A search that runs one job at a time has none queued when a slot comes free, whatever its priority."""
        with self._changed:
            self._changed.notify_all()
            self._changed.wait_for(lambda: not self._would_lose_its_turn(experiment), LINGER_SECONDS)
            experiment.served[self.resource] += (time.monotonic() - slot.last_used) / experiment.priority
            self._free(slot)


def _dismiss(slot: Slot) -> None:
    if slot.thread:
        slot.inbox.put(None)
    else:
        slot.stop()


def _run(slot: Slot, ticket: Ticket) -> tuple[Json, float] | Exception:
    cancelled, started = ticket.experiment.cancelled, time.monotonic()
    try:
        if cancelled.is_set():
            raise Cancelled
        return slot.run(ticket), time.monotonic() - started
    except NeverStarted as error:
        return error
    except BaseException as error:
        # After a release a job may trip over what was closed under it.
        return Cancelled() if cancelled.is_set() else rebuild_error(describe_error(error))
