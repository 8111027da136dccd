"""Checks schedules, and queues a sleep cycle for each that comes due."""

from datetime import UTC, datetime, timedelta
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from apscheduler.triggers.interval import IntervalTrigger

from evolutiond.core.cycles import Schedule, ScheduleRequest
from evolutiond.core.suggest import did_you_mean
from evolutiond.daemon.admission import check_name, invalid
from evolutiond.daemon.cron import LONGEST_SHIFT, Cron
from evolutiond.daemon.modules import active_modules, require_modules
from evolutiond.store.store import Store

_JITTER = timedelta(minutes=1)
"""A clock that is kept in step goes back by less, and that repeats no turn."""


def put_schedule(store: Store, name: str, request: ScheduleRequest) -> Schedule:
    check_name(name)
    if (request.cron is None) == (request.every_seconds is None):
        raise invalid("cron", "give either cron or every_seconds")
    require_modules(store, request.modules)
    request = request.model_copy(update={"timezone": _zone_name(request.timezone)})
    now = datetime.now(UTC)
    try:
        next_at = _next_after(request, now, now)
    except ValueError as error:
        raise invalid("cron", str(error)) from None
    return store.schedules.put(name, request, next_at)


def fire_due(store: Store, due: list[Schedule], now: datetime) -> None:
    """However many firings were missed, there is one, and the next is the first after now."""
    for schedule in due:
        next_at = _next_after(schedule, schedule.next_at, now)
        store.schedules.fire(schedule, active_modules(store, schedule.modules), next_at)


def follow_clock_back(store: Store, now: datetime) -> None:
    """A schedule that was timed by a clock which ran ahead would otherwise be silent until that time came again.

    As in cron, a fixed time of day does not fire a second time for a step of under three hours.
    """
    for schedule in store.schedules.all():
        fixed = schedule.cron is not None and Cron(schedule.cron, ZoneInfo(schedule.timezone)).is_fixed
        later = now + (LONGEST_SHIFT if fixed else _JITTER)
        if _next_after(schedule, later, later) < schedule.next_at:
            store.schedules.move(schedule, _next_after(schedule, now, now))


def _next_after(request: ScheduleRequest, previous: datetime, now: datetime) -> datetime:
    if request.cron is not None:
        return Cron(request.cron, ZoneInfo(request.timezone)).next_after(now)
    trigger = IntervalTrigger(seconds=request.every_seconds, start_date=previous, timezone=UTC)
    next_at: datetime = trigger.get_next_fire_time(None, now + datetime.resolution)
    return next_at


def _zone_name(given: str) -> str:
    zones = _zones()
    if name := zones.get(given.strip().lower()):
        return name
    cities = [name for key, name in zones.items() if key.endswith("/" + given.strip().lower().replace(" ", "_"))]
    hint = f"; did you mean {min(cities)!r}?" if cities else did_you_mean(given, zones.values())
    raise invalid("timezone", f"{given!r} is not an IANA time zone{hint or ', such as Europe/Paris'}")


@cache
def _zones() -> dict[str, str]:
    return {name.lower(): name for name in available_timezones()}
