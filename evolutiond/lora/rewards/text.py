"""Rewards that need only a completion's text. Each is between 0 and 1."""

import json
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import Any

_FENCE = re.compile(r"```\w*\s*\n(.*?)```|<tool_call>(.*?)</tool_call>", re.DOTALL)
_INVALID = object()


def _normalised(text: str) -> str:
    """Case, spacing, enclosing quotes and a closing full stop do not change an answer; a sign or a point does."""
    words = unicodedata.normalize("NFKC", text).casefold().split()
    return " ".join(words).rstrip(".!。").strip("\"'`“” ").rstrip(".!。") or " ".join(words)


def exact_match(completion: str, reference: str) -> float:
    return float(_normalised(completion) == _normalised(reference))


def constant_match(references: Sequence[str]) -> float | None:
    """The mean exact match of giving the commonest reference to every prompt."""
    return max(Counter(map(_normalised, references)).values()) / len(references) if references else None


def contains(completion: str, wanted: str) -> float:
    """Not inside a longer Latin word or number, so that 17 does not hold 7."""
    pattern = rf"(?<![a-z0-9]){re.escape(_normalised(wanted))}(?![a-z0-9])"
    return float(re.search(pattern, _normalised(completion)) is not None)


def length(size: int, least: int | None, most: int | None) -> float:
    """1 inside the range, falling with the ratio outside it, so that getting nearer is rewarded."""
    if least and size < least:
        return size / least
    return 1.0 if most is None or size <= most else max(most, 0.5) / size


def json_valid(completion: str, keys: Sequence[str] | None) -> float:
    """An object or a list, as a bare number is JSON too. With `keys`, half of the reward is for having them."""
    value = _parse(completion)
    if not isinstance(value, dict | list):
        return 0.0
    return 0.5 + 0.5 * sum(isinstance(value, dict) and key in value for key in keys) / len(keys) if keys else 1.0


def tool_call(completion: str, reference: str | None) -> float:
    """A third each for a well-formed call, the reference's tool and its arguments.

    With no reference only the form counts, and a reference that is no call asks for none.
    """
    call = parse_call(completion)
    if reference is None:
        return float(call is not None)
    expected = parse_call(reference)
    if call is None or expected is None:
        return float(call is expected)
    if call[0] != expected[0]:
        return 1 / 3
    names = call[1].keys() | expected[1].keys()
    right = sum(call[1].get(name, _INVALID) == expected[1].get(name, _INVALID) for name in names)
    return (2 + (right / len(names) if names else 1)) / 3


def parse_call(text: str) -> tuple[str, dict[str, Any]] | None:
    value = _parse(text)
    if not isinstance(value, dict) or not isinstance(value.get("name"), str):
        return None
    arguments = value.get("arguments", value.get("parameters"))
    arguments = _parse(arguments) if isinstance(arguments, str) else arguments
    return (value["name"], arguments) if isinstance(arguments, dict) else None


def _parse(text: str) -> Any:
    if fenced := _FENCE.fullmatch(text.strip()):
        text = fenced[1] or fenced[2] or ""
    try:
        return json.loads(text, parse_constant=int)  # int() refuses NaN and Infinity, as JSON does
    except (ValueError, RecursionError):
        return _INVALID
