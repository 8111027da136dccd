"""The one loop, a round at a time: tell what has come in, ask for more, commit, and only then dispatch."""

import time

from evolutiond.core.errors import Unavailable
from evolutiond.core.kind import Search
from evolutiond.daemon.dispatch import Dispatcher, Flight
from evolutiond.store.experiments import Standing
from evolutiond.store.ledger import BufferedLedger

RUNNING = Standing("running")


class Rounds:
    """During an outage the experiment stays paused while one job tries again, and the others wait for its news."""

    def __init__(self, search: Search, ledger: BufferedLedger, dispatcher: Dispatcher) -> None:
        self._search = search
        self._ledger = ledger
        self._dispatcher = dispatcher
        self._clock = time.monotonic()
        self._probe: int | None = None
        self._retry_at: float | None = None
        ledger.standing = RUNNING
        for job_id, outcome in ledger.saved_outcomes.items():
            if job_id not in dispatcher.flights:
                dispatcher.deliver(job_id, ledger.jobs[job_id], outcome)

    @property
    def over(self) -> bool:
        return self._ledger.standing != RUNNING and not self._ledger.standing.retrying

    def patience(self) -> float | None:
        """How long the next round can wait if no job ends."""
        return None if self._retry_at is None else max(0.0, self._retry_at - time.monotonic())

    def play(self, landed: list[Flight]) -> None:
        """Empties `landed` once that is committed. Raises what a job, the search or the store raised.

        The last commit is then a state that can be resumed.
        """
        self._count_seconds()
        failure = self._tell(landed)
        if failure is None and self._ledger.standing == RUNNING:
            self._ask()
        self._ledger.commit(self._search.state())
        while landed:  # Only now: had the commit failed, the runner would tell them again, or save their outcomes.
            del self._dispatcher.flights[landed.pop().job_id]
        if failure is not None:
            raise failure
        self._dispatch()

    def _count_seconds(self) -> None:
        before, self._clock = self._clock, time.monotonic()
        if self._ledger.standing == RUNNING:
            self._ledger.usage.seconds += self._clock - before

    def _tell(self, landed: list[Flight]) -> BaseException | None:
        failure = None
        # A candidate that has met a full disk looks as if it had crashed, so what costs no money is run again.
        shortage = self._dispatcher.shortage() if landed else None
        for flight in landed:
            error = shortage if shortage and not flight.paid else flight.future.exception()
            flight.meter.charge(self._ledger.usage, told=error is None)
            if error is None:
                if flight.job_id == self._probe and not self.over:
                    self._ledger.standing, self._probe = RUNNING, None
                self._search.tell(flight.job, *flight.future.result())
                self._ledger.end_job(flight.job_id)
                continue
            if isinstance(error, Unavailable):
                self._pause(flight.job_id, error)
            else:
                failure = failure or error
        return failure

    def _pause(self, job_id: int, outage: Unavailable) -> None:
        if outage.retry_seconds is None:
            self._ledger.pause(str(outage))
        elif self._probe in (None, job_id) and not self.over:
            self._ledger.standing = Standing("paused", str(outage), retrying=True)
            self._probe, self._retry_at = job_id, time.monotonic() + outage.retry_seconds

    def _ask(self) -> None:
        for job in self._search.ask(self._dispatcher.free(self._ledger.jobs.values())):
            self._ledger.add_job(job)
        if not self._ledger.jobs and self._ledger.standing == RUNNING:
            self._ledger.standing = Standing("succeeded")

    def _dispatch(self) -> None:
        jobs = self._ledger.jobs
        if self._ledger.standing == RUNNING:
            self._dispatcher.send({each: job for each, job in jobs.items() if each not in self._dispatcher.flights})
        elif self._probe is not None and self.patience() == 0 and not self.over:
            self._retry_at = None
            self._dispatcher.send({self._probe: jobs[self._probe]})
        else:
            self._dispatcher.send({})
