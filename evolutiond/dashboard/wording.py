"""Numbers, times and names as people read them."""

import json
from datetime import UTC, datetime

from evolutiond.protocol import Experiment

NOTHING = "\N{EN DASH}"
_UNITS = (("d", 86_400), ("h", 3_600), ("min", 60), ("s", 1))


def number(value: float | None, digits: int = 5) -> str:
    if value is None:
        return NOTHING
    if value == 0:  # Minus zero too.
        return "0"
    return f"{value:,.0f}" if 10 ** (digits - 1) <= abs(value) < 1e12 or _is_count(value) else f"{value:.{digits}g}"


def signed(value: float) -> str:
    return ("+" if value > 0 else "") + number(value, 3)


def duration(seconds: float) -> str:
    """In its two largest units."""
    if seconds < 10:
        return f"{seconds:.2g} s"
    rest = round(seconds)
    parts: list[str] = []
    for unit, size in _UNITS:
        count, rest = divmod(rest, size)
        if count or parts:
            parts.append(f"{count} {unit}" if count else "")
    return " ".join(parts[:2]).strip()


def relative(moment: datetime) -> str:
    ahead = (moment - datetime.now(UTC)).total_seconds()
    if abs(ahead) < 60:
        return "within a minute" if ahead > 0 else "just now"
    span = duration(abs(ahead) // 60 * 60)
    return f"in {span}" if ahead > 0 else f"{span} ago"


def timestamp(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%d %H:%M} UTC"


def budget_used(experiment: Experiment) -> float:
    """The share of the limit that is nearest to being reached."""
    if experiment.state == "succeeded":
        return 1.0
    limits = experiment.spec["budget"]
    return min(1.0, max((used / limits[name] for name, used in experiment.usage if limits.get(name)), default=0.0))


def spaced(name: str) -> str:
    return name.replace("_", " ")


def readable(value: object) -> str:
    """Any piece of JSON, on as few lines as it has."""
    if isinstance(value, str):
        return value
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int):
        return str(value)
    if value is None or isinstance(value, float):
        return number(value)
    if isinstance(value, list):
        return ", ".join(map(readable, value))
    return json.dumps(value, ensure_ascii=False)


def _is_count(value: float) -> bool:
    return abs(value) < 1e12 and value == int(value)
