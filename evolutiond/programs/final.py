"""The final: whether the search's leader is really better than the start, and who is champion if it is not.

Of many challengers one can win by luck, or by fitting the evaluator. The final is a single test on scores that
chose nothing.
"""

from typing import NamedTuple

from evolutiond.evolution.verdict import chance
from evolutiond.programs.context import START, Context
from evolutiond.programs.outcome import Outcome
from evolutiond.programs.state import Final

_FEWEST_PAIRS = 10
_SECOND_LOOK = 3
"""The factor on the pairs, for a lead that is promising and not yet shown."""
_SIGNIFICANCE = 0.005
"""At each of the two looks, so that luck passes once in a hundred at most."""
_PROMISING = 0.25


class Champion(NamedTuple):
    id: int
    score: float
    check: Outcome | None


def next_to_play(final: Final, repeats: int) -> int | None:
    """Whose turn it is in the rematch; None once it is decided. They go first in turn."""
    played, first_look = len(final.own), max(_FEWEST_PAIRS, repeats)
    if None in final.own:
        return None
    if played != len(final.start):
        return START if played > len(final.start) else final.entrant.id
    if played >= _SECOND_LOOK * first_look or (played == first_look and not _SIGNIFICANCE < _luck(final) < _PROMISING):
        return None
    return START if played % 2 else final.entrant.id


def objection(context: Context, final: Final) -> str | None:
    """What completes "it ..." where the entrant may not be champion."""
    if None in final.own:
        return "fails when it is scored again"
    if final.own and _luck(final) > _SIGNIFICANCE:
        return "is not clearly better when both are scored again"
    before, after = context.state.title.start_check, final.check
    if after and after.score is None:
        return f"fails the held-back check ({after.cause})"
    gain = held_back_gain(context, after)
    if before and after and gain is not None and gain < 0:
        return f"is worse on the held-back check ({after.score:.6g} against {before.score:.6g})"
    return None


def held_back_gain(context: Context, after: Outcome | None) -> float | None:
    before = context.state.title.start_check
    if before is None or before.score is None or after is None or after.score is None:
        return None
    return context.spec.merit(after.score - before.score)


def champion(context: Context) -> Champion | None:
    """The leader; or, after an objection, the last program that was upheld, or else a start that has a score."""
    title, score = context.state.title, context.spec.merit
    if title.leader is None:
        return None
    overruled = title.final and title.final.objection
    if overruled and title.upheld:
        return Champion(title.upheld.entrant.id, score(title.upheld.entrant.merit), title.upheld.check)
    if (overruled or title.leader.id == START) and title.baseline is not None:
        return Champion(START, title.baseline, title.start_check)
    return Champion(title.leader.id, score(title.leader.merit), title.final.check if title.final else None)


def _luck(final: Final) -> float:
    """The chance of such a lead by luck. A failure of the start counts as the largest gain."""
    pairs = zip(final.own, final.start, strict=True)
    gains = [own / 2 - start / 2 for own, start in pairs if own is not None and start is not None]  # Cannot overflow.
    return chance(gains + [max(map(abs, gains), default=0) or 1] * final.start.count(None))
