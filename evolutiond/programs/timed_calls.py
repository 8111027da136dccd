"""Runs inside the sandbox: what a benchmark and a shadow trial both need to time a call and compare its result."""

import os
import re
import resource
from collections import deque
from collections.abc import Iterator, Mapping, Set, ValuesView
from typing import Any

from evolutiond.workers.processes import children

_ADDRESS = re.compile(r" at 0x[0-9a-f]+")


def own_time(nanoseconds: int, before: resource.struct_rusage, after: resource.struct_rusage) -> float:
    """A call that never waited, but had to give its core to another process, counts only its time on the core."""
    if after.ru_nvcsw > before.ru_nvcsw or after.ru_nivcsw == before.ru_nivcsw:
        return nanoseconds
    if resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss or children(os.getpid()):
        return nanoseconds  # That process may have been its own.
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
    value = opened(value)
    if isinstance(value, dict):
        return {key: comparable(item) for key, item in value.items()}
    return list(map(comparable, value)) if isinstance(value, list) else value


def opened(value: Any) -> Any:
    """As `comparable`, but only its outermost layer."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, bool | int | float | str | None):
        return value
    if isinstance(value, Mapping):
        return {str(comparable(key) if _ADDRESS.search(str(key)) else key): item for key, item in value.items()}
    if isinstance(value, Set):
        return sorted(map(comparable, value), key=repr)
    if isinstance(value, list | tuple | deque | ValuesView):
        return list(value)
    if isinstance(value, complex):
        return [value.real, value.imag]
    if names := getattr(value, "__dataclass_fields__", None):
        return {name: getattr(value, name) for name in names}
    if hasattr(value, "columns") and hasattr(value, "to_numpy"):  # A data frame's `repr` leaves most of it out.
        return {str(name): value[name].to_numpy() for name in value.columns}
    if (text := repr(value)) != object.__repr__(value):
        return _ADDRESS.sub("", text)
    state: Any = object.__getstate__(value)
    attributes, slots = state if isinstance(state, tuple) else (state, {})
    return {**(attributes or {}), **slots} or f"<{type(value).__name__}>"
