"""Crontab lines, with the meaning that cron gives them.

APScheduler's `from_crontab` counts weekdays from Monday, wants both day fields to match, and fires twice in the hour
that repeats in autumn. So each field is spelt out here, and APScheduler only finds the next time on a steady clock.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

from apscheduler.triggers.combining import OrTrigger
from apscheduler.triggers.cron import CronTrigger

from evolutiond.core.suggest import did_you_mean

_HORIZON = timedelta(days=41 * 366)  # 29 February comes back to a weekday within 40 years.
LONGEST_SHIFT = timedelta(hours=3)
"""To cron, a larger change of the clock is a correction."""
_MINUTE = timedelta(minutes=1)
_TERM = re.compile(r"(?:\*|(?P<first>\w+)(?:-(?P<last>\w+))?)(?:/(?P<step>\d+))?", re.ASCII)
_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}


class _Field(NamedTuple):
    title: str
    lowest: int
    highest: int
    names: str = ""


_FIELDS = (
    _Field("minute", 0, 59),
    _Field("hour", 0, 23),
    _Field("day of the month", 1, 31),
    _Field("month", 1, 12, "jan feb mar apr may jun jul aug sep oct nov dec"),
    _Field("day of the week", 0, 7, "sun mon tue wed thu fri sat"),
)


@dataclass(frozen=True)
class Cron:
    """Raises ValueError, with the cause, for a line that is wrong or names no date that exists."""

    line: str
    zone: ZoneInfo

    @property
    def is_fixed(self) -> bool:
        """It names times of day, and so does not simply follow the clock when that is changed."""
        return not any(field.startswith("*") for field in _split(self.line)[:2])

    def next_after(self, moment: datetime) -> datetime:
        fields, fixed = _split(self.line), self.is_fixed
        # Near a change of the clocks, a later moment can show an earlier time.
        moment = moment.astimezone(UTC)
        earliest = min(
            (moment + shift).astimezone(self.zone).replace(tzinfo=UTC) - shift for shift in (timedelta(), LONGEST_SHIFT)
        )
        best = None
        for wall in _wall_times(fields, earliest):
            instants = self._instants(wall, fixed=fixed)
            if best and instants and instants[0] >= best:
                break
            best = min(filter(None, [best, *(each for each in instants if each > moment)]), default=None)
        if best is None:
            raise ValueError("it would never fire: none of its months has such a day")
        return best

    def _instants(self, wall: datetime, *, fixed: bool) -> list[datetime]:
        """A fixed time of day comes once whatever the clocks do. With `*` in it, it comes whenever they show it."""
        readings = {wall.replace(tzinfo=self.zone, fold=fold).astimezone(UTC) for fold in (0, 1)}
        shown = sorted(each for each in readings if each.astimezone(self.zone).replace(tzinfo=None) == wall)
        while fixed and not shown:
            wall += _MINUTE
            shown = self._instants(wall, fixed=False)
        return shown[:1] if fixed else shown


def _wall_times(fields: list[str], earliest: datetime) -> Iterator[datetime]:
    minutes, hours, days, months, weekdays = map(_values, fields, _FIELDS)
    by_date = {"day": _listed(days)}
    by_weekday = {"day_of_week": _listed({(weekday - 1) % 7 for weekday in weekdays})}
    either = not (fields[2].startswith("*") or fields[4].startswith("*"))
    times = {"minute": _listed(minutes), "hour": _listed(hours), "month": _listed(months)}
    trigger = OrTrigger(
        [
            CronTrigger(**times, **which_days, timezone=UTC, end_date=earliest + _HORIZON)
            for which_days in ([by_date, by_weekday] if either else [by_date | by_weekday])
        ]
    )
    while found := trigger.get_next_fire_time(None, earliest):
        yield found.replace(tzinfo=None)
        earliest = found + _MINUTE


def _split(line: str) -> list[str]:
    line = line.strip().lower()
    if line.startswith("@") and line not in _NICKNAMES:
        hint = did_you_mean(line, _NICKNAMES) or f"; the known ones are {', '.join(_NICKNAMES)}"
        raise ValueError(f"{line[:40]!r} is unknown{hint}")
    fields = _NICKNAMES.get(line, line).split()
    if len(fields) != len(_FIELDS):
        raise ValueError(f"it has {len(fields)} fields, and needs 5: {', '.join(each.title for each in _FIELDS)}")
    return fields


def _values(text: str, field: _Field) -> set[int]:
    values: set[int] = set()
    for term in text.split(","):
        if not (match := _TERM.fullmatch(term)):
            raise ValueError(f"the {field.title} {term[:40]!r} must look like *, 5, 1-5, */2 or 1-9/2")
        first = _value(match["first"], field) if match["first"] else field.lowest
        open_ended = match["step"] or not match["first"]
        last = _value(match["last"], field) if match["last"] else field.highest if open_ended else first
        if match["last"] == "sun" and first:
            last = 7
        if first > last:
            raise ValueError(f"the {field.title} {term[:40]!r} runs backwards; write it as two ranges")
        step = int(match["step"] or 1)
        if not 1 <= step <= field.highest + 1:
            raise ValueError(f"the step of the {field.title} {term[:40]!r} must be from 1 to {field.highest + 1}")
        values.update(range(first, last + 1, step))
    return values


def _value(text: str, field: _Field) -> int:
    names = field.names.split()
    if text in names:
        return field.lowest + names.index(text)
    if text.isdigit() and field.lowest <= int(text) <= field.highest:
        return int(text)
    also = f", or from {names[0]} to {names[-1]}" if names else ""
    raise ValueError(f"the {field.title} {text[:40]!r} must be from {field.lowest} to {field.highest}{also}")


def _listed(values: set[int]) -> str:
    return ",".join(map(str, sorted(values)))
