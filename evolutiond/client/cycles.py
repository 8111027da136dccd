"""The routes of sleep cycles and schedules as typed calls: `client.cycles` and `client.schedules`."""

import time
from collections.abc import Iterator, Mapping, Sequence

from evolutiond.client.connection import Connection, path_of
from evolutiond.core.cycles import Cycle, Schedule
from evolutiond.core.records import Json
from evolutiond.protocol import Page

_CYCLES = "/sleep-cycles"
_SCHEDULES = "/sleep-cycles/schedules"


class Cycles:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def __iter__(self) -> Iterator[Cycle]:
        return self._connection.items(_CYCLES, Page[Cycle])

    def start(self, modules: Sequence[str] | None = None, budget: Mapping[str, float | None] | None = None) -> Cycle:
        """By default over every active module, each with its own budget."""
        return self._connection.call(Cycle, "POST", _CYCLES, json=_request(modules, budget))

    def get(self, cycle_id: str) -> Cycle:
        return self._connection.call(Cycle, "GET", path_of(_CYCLES, cycle_id))

    def newest(self) -> Cycle | None:
        page = self._connection.call(Page[Cycle], "GET", _CYCLES, params={"order": "newest", "limit": 1})
        return next(iter(page.items), None)

    def cancel(self, cycle_id: str) -> Cycle:
        return self._connection.call(Cycle, "POST", path_of(_CYCLES, cycle_id, "cancel"))

    def wait(self, cycle_id: str, *, timeout: float | None = None) -> Cycle:
        """Until its last run has been consolidated. Raises TimeoutError."""
        started = time.monotonic()
        while (cycle := self.get(cycle_id)).finished_at is None:
            if timeout is not None and time.monotonic() - started > timeout:
                raise TimeoutError(f"sleep cycle {cycle_id} is still {cycle.state} after {timeout:g} s")
            time.sleep(0.1)
        return cycle


class Schedules:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def __iter__(self) -> Iterator[Schedule]:
        return self._connection.items(_SCHEDULES, Page[Schedule])

    def put(
        self,
        name: str,
        *,
        cron: str | None = None,
        every_seconds: float | None = None,
        timezone: str = "UTC",
        modules: Sequence[str] | None = None,
        budget: Mapping[str, float | None] | None = None,
    ) -> Schedule:
        """Adds the schedule, or replaces the one of this name."""
        document = {"cron": cron, "every_seconds": every_seconds, "timezone": timezone, **_request(modules, budget)}
        return self._connection.call(Schedule, "PUT", path_of(_SCHEDULES, name), json=document)

    def get(self, name: str) -> Schedule:
        return self._connection.call(Schedule, "GET", path_of(_SCHEDULES, name))

    def delete(self, name: str) -> None:
        self._connection.send("DELETE", path_of(_SCHEDULES, name))


def _request(modules: Sequence[str] | None, budget: Mapping[str, float | None] | None) -> Json:
    return {"modules": modules, "budget": dict(budget or {})}
