"""Runs inside the sandbox: what a benchmark and a shadow trial both need to time a call and compare its result."""

import re
import resource
from collections.abc import Iterator, Mapping
from typing import Any

_ADDRESS = re.compile(r" at 0x[0-9a-f]+")


def own_time(nanoseconds: int, before: resource.struct_rusage, after: resource.struct_rusage) -> float:
    """A call that never waited, but had to give its core to another process, counts only its time on the core."""
    if after.ru_nvcsw > before.ru_nvcsw or after.ru_nivcsw == before.ru_nivcsw:
        return nanoseconds
    on_core = (after.ru_utime - before.ru_utime + after.ru_stime - before.ru_stime) * 1e9
    return min(nanoseconds, max(on_core, 1000))  # The kernel counts whole microseconds.


def finished(value: Any) -> Any:
    """Work that is put off must be timed too."""
    if hasattr(value, "__await__"):
        import asyncio  # Late, since all that the fork parent has imported makes every fork dearer.

        return asyncio.run(value)
    return list(value) if isinstance(value, Iterator) else value


def comparable(value: Any) -> Any:
    """Plain data that is the same for equal results from two processes."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, bool | int | float | str | None):
        return value
    if isinstance(value, Mapping):
        return {str(key): comparable(item) for key, item in value.items()}
    if isinstance(value, set | frozenset):
        return sorted(map(comparable, value), key=repr)
    if isinstance(value, list | tuple):
        return list(map(comparable, value))
    if names := getattr(value, "__dataclass_fields__", None):
        return {name: comparable(getattr(value, name)) for name in names}
    text = repr(value)
    if text == object.__repr__(value) and hasattr(value, "__dict__"):
        return comparable(vars(value))
    return _ADDRESS.sub("", text)
