"""Has the LLM write a grand challenge from a search's history."""

import re
from collections.abc import Sequence

from evolutiond.core.jobs import Reply
from evolutiond.core.records import GenomeDetail
from evolutiond.programs.program import Program
from evolutiond.programs.prompts import (
    Part,
    Prompt,
    Use,
    as_prompt,
    estimate_tokens,
    fitted,
    goal,
    lesson_parts,
    listing,
)
from evolutiond.programs.replies import answer_lines
from evolutiond.programs.source import Refusal, join_lines
from evolutiond.programs.spec import CodeSpec

MAX_CHALLENGE_CHARACTERS = 800
_SYSTEM = "You direct a search for better programs."
_REQUEST = (
    "The search needs a new direction. In two or three sentences and without code, set it an ambitious challenge: "
    "an approach to this goal that is unlike the programs above."
)
_FENCED = re.compile(r"```.*?(?:```|\Z)", re.DOTALL)


def write(
    spec: CodeSpec,
    best: Sequence[tuple[GenomeDetail, Program]],
    telemetry: str,
    lessons: Sequence[str],
    context_size: int,
) -> Prompt | None:
    """None when not even the goal fits."""
    programs = [
        Part(
            Use.RELATIVE if rank else Use.SCORES,
            f"This program, from generation {record.generation}, scores {record.score!r}.\n" + listing(program),
        )
        for rank, (record, program) in enumerate(best)
    ]
    opening, closing = Part(Use.REQUIRED, goal(spec)), Part(Use.REQUIRED, _REQUEST)
    room = context_size - sum(map(estimate_tokens, (_SYSTEM, opening.text, closing.text)))
    parts = [opening, *lesson_parts(lessons), Part(Use.TELEMETRY, telemetry), *programs, closing]
    request = "\n\n".join(part.text for part in fitted(parts, room))
    return as_prompt([("system", _SYSTEM), ("user", request)]) if room >= 0 else None


def read(reply: Reply) -> str | None:
    """The reply's prose. Code is left out, or every child of the side experiment would be a copy of it."""
    try:
        answer = join_lines(answer_lines(reply.content, reply.finish_reason))
    except Refusal:
        return None
    return " ".join(_FENCED.sub(" ", answer).split())[:MAX_CHALLENGE_CHARACTERS] or None
