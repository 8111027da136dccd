"""Whether a workload gave the candidate what it gave the starting program. Tests rarely cover all that it does."""

import math
import zlib
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from evolutiond.programs.timed_calls import opened

Leaf = tuple[str, Any]
"""Where in the result, and what is there."""

_MOST_LEAVES = 20_000
_LONGEST_TEXT = 200
_DEEPEST = 100
_WIDEST_INTEGER_BITS = 256


def leaves(result: Any) -> list[Leaf]:
    """The start of a result, of bounded size."""
    try:
        return list(islice(_walk("result", result, ()), _MOST_LEAVES))
    except Exception:  # Its `repr` fails, or a member of a set holds itself.
        return [("result", "<not comparable>")]


def difference(own: Sequence[Leaf], reference: Sequence[Leaf]) -> str | None:
    """The first. A container's leaf comes before its items, so until then the places agree."""
    for (_, value), (where, expected) in zip(own, reference, strict=False):
        if not _same(value, expected):
            return f"{where} is {value!r} where the starting program gives {expected!r}"
    return None


def _walk(where: str, whole: Any, holders: tuple[int, ...]) -> Iterator[Leaf]:
    where = where[-_LONGEST_TEXT:]
    if id(whole) in holders or len(holders) > _DEEPEST:  # As a tree's nodes hold their parents.
        yield where, "<...>"
        return
    value, holders = opened(whole), (*holders, id(whole))
    if isinstance(value, dict):
        yield from _walk(f"sorted({where})", keys := sorted(value), holders)
        for key in keys:
            yield from _walk(f"{where}[{key!r}]", value[key], holders)
    elif isinstance(value, list):
        yield where, f"<{len(value)} items>"
        for index, item in enumerate(value):
            yield from _walk(f"{where}[{index}]", item, holders)
    elif isinstance(value, int) and value.bit_length() > _WIDEST_INTEGER_BITS:
        yield from _walk(where, hex(value), holders)  # Decimal output has a digit limit.
    elif isinstance(value, str) and len(value) > _LONGEST_TEXT:
        yield where, f"{value[:_LONGEST_TEXT]}... (checksum {zlib.crc32(value.encode(errors='surrogatepass')):x})"
    else:
        yield where, value


def _same(value: Any, expected: Any) -> bool:
    """A sum taken in another order differs in its last digits."""
    if isinstance(value, int | float) and isinstance(expected, float):
        return math.isclose(value, expected, rel_tol=1e-6, abs_tol=1e-12) or (
            math.isnan(value) and math.isnan(expected)
        )
    return bool(value == expected)
