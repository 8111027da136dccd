"""Schedules' rows: what was asked for, as JSON, and when it is next due."""

import logging
from collections.abc import Mapping, Sequence
from datetime import datetime

import sqlalchemy as sa

from evolutiond.core.cycles import Schedule, ScheduleRequest
from evolutiond.protocol import Page
from evolutiond.store.cycles import insert_cycle, read_cycle
from evolutiond.store.database import Database
from evolutiond.store.errors import NotFound
from evolutiond.store.paging import read_page
from evolutiond.store.tables import schedules

log = logging.getLogger(__name__)


class ScheduleRows:
    def __init__(self, database: Database) -> None:
        self._database = database

    def put(self, name: str, request: ScheduleRequest, next_at: datetime) -> Schedule:
        """A schedule whose timing is unchanged stays due when it was, or a script could put it off for ever."""
        values = {"request": request.model_dump(), "next_at": next_at.timestamp()}
        with self._database.write() as connection:
            if (old := _find(connection, name)) is None:
                connection.execute(schedules.insert(), {"name": name, "skipped": 0, **values})
            else:
                if _timing(old) == _timing(request):
                    del values["next_at"]
                _update(connection, name, values)
            return _read(connection, name)

    def get(self, name: str) -> Schedule:
        with self._database.read() as connection:
            return _read(connection, name)

    def page(self, after: int | None, limit: int) -> Page[Schedule]:
        with self._database.read() as connection:
            return read_page(connection, sa.select(schedules), schedules.c.position, after, limit, _schedule)

    def delete(self, name: str) -> None:
        with self._database.write() as connection:
            _read(connection, name)
            connection.execute(schedules.delete().where(schedules.c.name == name))

    def all(self) -> list[Schedule]:
        with self._database.read() as connection:
            return list(map(_schedule, connection.execute(sa.select(schedules)).mappings()))

    def move(self, schedule: Schedule, next_at: datetime) -> None:
        with self._database.write() as connection:
            if _find(connection, schedule.name) == schedule:
                _update(connection, schedule.name, {"next_at": next_at.timestamp()})

    def due(self, now: datetime) -> list[Schedule]:
        query = sa.select(schedules).where(schedules.c.next_at <= now.timestamp()).order_by(schedules.c.next_at)
        with self._database.read() as connection:
            return [_schedule(row) for row in connection.execute(query).mappings()]

    def fire(self, schedule: Schedule, modules: Sequence[str], next_at: datetime) -> None:
        """Queues a cycle and moves the schedule on at once, so that a crash neither doubles nor loses a firing."""
        values: dict[str, object] = {"next_at": next_at.timestamp()}
        with self._database.write() as connection:
            if _find(connection, schedule.name) != schedule:
                return
            if schedule.last_cycle and read_cycle(connection, schedule.last_cycle).finished_at is None:
                values["skipped"] = schedule.skipped + 1
                log.warning("schedule %s skips a turn: cycle %s has not ended", schedule.name, schedule.last_cycle)
            elif modules:
                values["last_cycle"] = insert_cycle(connection, modules, schedule.budget, schedule.name)
            else:
                log.warning("schedule %s starts no cycle: none of its modules is active", schedule.name)
            _update(connection, schedule.name, values)


def _update(connection: sa.Connection, name: str, values: Mapping[str, object]) -> None:
    connection.execute(schedules.update().where(schedules.c.name == name), values)


def _timing(request: ScheduleRequest) -> tuple[object, ...]:
    return request.cron, request.every_seconds, request.timezone


def _find(connection: sa.Connection, name: str) -> Schedule | None:
    row = connection.execute(sa.select(schedules).where(schedules.c.name == name)).mappings().first()
    return None if row is None else _schedule(row)


def _read(connection: sa.Connection, name: str) -> Schedule:
    if schedule := _find(connection, name):
        return schedule
    raise NotFound(f"there is no schedule {name[:200]!r}")


def _schedule(row: sa.RowMapping) -> Schedule:
    return Schedule(**row["request"], **{key: row[key] for key in ("name", "next_at", "last_cycle", "skipped")})
