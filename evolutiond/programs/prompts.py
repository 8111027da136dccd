"""Writes the mutator's prompt, and fits it to an endpoint's context by dropping the least useful parts."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from enum import IntEnum, auto
from typing import Literal, NamedTuple

from evolutiond.core.records import GenomeDetail, Json
from evolutiond.programs.excerpts import excerpt
from evolutiond.programs.program import Program
from evolutiond.programs.source import Refusal, fixed_parts
from evolutiond.programs.spec import CodeSpec

Form = Literal["edit", "rewrite", "crossover", "repair"]

SYSTEM = "You are an expert programmer. You improve a program one step at a time, and always answer with code."
REFINING_HINTS = (
    "Make one small, targeted change.",
    "Adjust a threshold, weight or other constant.",
    "Find the case that the program handles worst, and treat it better.",
    "Remove or simplify whatever holds the score back.",
    "Add one term or condition that the program is missing.",
)
EXPLORATORY_HINTS = (
    "Try a different algorithm.",
    "Question the program's main assumption, and try its opposite.",
    "Use information that the program now ignores.",
    "Split the problem into cases, and treat each in its own way.",
    "Borrow a technique from a related problem.",
)
SPEED_HINTS = (
    "Move work that is repeated out of its loop or function.",
    "Let a built-in or library function do the work of an inner loop.",
    "Add a fast path for the common case.",
    "Avoid a copy, a conversion or a call that is not needed.",
    "Use a data structure that makes the commonest operation cheaper.",
)
"""In place of the refining ones, which ask for other results where the same are wanted."""
RADICAL_HINTS = (
    "Throw the present approach away, and solve the problem in a wholly different way.",
    "Rebuild the program around a construct that it does not use, such as recursion, a generator or a table.",
    "Write the solution that an expert from another field would, however unlike this one it is.",
    "Divide the work among new functions, and change the order in which it is done.",
)
PLACEHOLDER = "lines copied from the current program"
_EDIT_FORMAT = f"""Answer with one or more edits in exactly this form. The SEARCH lines must fit one place only.

<<<<<<< SEARCH
{PLACEHOLDER}
=======
the lines to put in their place
>>>>>>> REPLACE"""
# Beyond this many characters, writing everything again costs more than an edit and risks being cut off.
_LONGEST_REWRITE = 8000
# Below this many, an edit is no shorter than the code, and small models fail at its format.
_SHORTEST_EDIT = 400
# Beyond this many characters, code that cannot change costs every call more than it tells the model.
_LONGEST_FIXED_CODE = 16_000
_FAILURE_TOKENS = 100
_MOST_REMEMBERED = 3
_REMEMBERED_CHARACTERS = 600


class Use(IntEnum):
    """The kinds of part, most useful first."""

    REQUIRED = auto()
    ADVICE = auto()
    CHALLENGE = auto()
    SCORES = auto()
    FEEDBACK = auto()
    MATE = auto()
    FAILED_REPLY = auto()
    LESSON = auto()
    TELEMETRY = auto()
    KNOWN_ERROR = auto()
    RELATIVE = auto()


class Part(NamedTuple):
    use: Use
    text: str


@dataclass
class Brief:
    """What there is to say. Nothing from the held-back check is in a genome, so none of it can get here."""

    form: Form
    parent: Program
    hint: str = ""
    record: GenomeDetail | None = None
    mate: tuple[GenomeDetail, Program] | None = None
    relatives: list[tuple[GenomeDetail, Program]] = field(default_factory=list)
    telemetry: str = ""
    failure: str = ""
    """What went wrong with the last attempt, for a repair."""
    failed_reply: str = ""
    challenge: str = ""
    advice: str = ""
    """The operator's hint. It takes the place of `hint`, which might contradict it."""
    lessons: Sequence[str] = ()
    """From the module's earlier runs, best first; so are `known_errors`."""
    known_errors: Sequence[str] = ()
    number: int = 0
    """Makes each prompt differ, since some endpoints give one prompt only one reply."""
    plain: bool = False
    """For a model that copies what it is shown: one program, no figures, and the goal where it is read last."""


@dataclass(frozen=True)
class Prompt:
    messages: list[Json]
    tokens: int
    has_mate: bool
    has_advice: bool


def estimate_tokens(text: str) -> int:
    """On the high side for code and prose, since an endpoint's tokenizer is not known."""
    return len(text.encode()) // 3 + 4


def form_for(parent: Program, exploratory: bool) -> Form:
    return "edit" if parent.length > (_LONGEST_REWRITE if exploratory else _SHORTEST_EDIT) else "rewrite"


def check_fit(spec: CodeSpec, parent: Program, context_size: int) -> None:
    hint = max(REFINING_HINTS + SPEED_HINTS + EXPLORATORY_HINTS + RADICAL_HINTS, key=len)
    write(spec, Brief("edit", parent, hint, number=10**6), context_size)


def write(spec: CodeSpec, brief: Brief, context_size: int) -> Prompt:
    """Raises `Refusal` when the goal and the parent alone are too long."""
    parts = _parts(spec, brief, context_size)
    required = [SYSTEM, *(part.text for part in parts if part.use == Use.REQUIRED)]
    room = context_size - sum(map(estimate_tokens, required))
    if room < 0:
        needed = f"the goal and the program take about {context_size - room:,} tokens"
        raise Refusal("too large", f"{needed}, which does not fit the context_size of {context_size:,}")
    failure = _failure(brief.failure, room)
    failed_reply = Part(Use.FAILED_REPLY, brief.failed_reply)
    kept = fitted([*parts, failed_reply], room - estimate_tokens(failure))
    *shown, request = [part.text for part in kept if part is not failed_reply]
    if failure and failed_reply in kept:
        turns = [("user", "\n\n".join([*shown, request])), ("assistant", brief.failed_reply), ("user", failure)]
    else:  # The request stays last: a small model echoes whatever else a prompt ends with.
        turns = [("user", "\n\n".join(filter(None, [*shown, failure, request])))]
    return as_prompt([("system", SYSTEM), *turns], {part.use for part in kept})


def fitted(parts: Sequence[Part], room: int) -> list[Part]:
    """The required parts, and the most useful of the others that fit `room` tokens, in the order given."""
    kept = []
    for index, part in sorted(enumerate(parts), key=lambda entry: entry[1].use):
        tokens = 0 if part.use == Use.REQUIRED else estimate_tokens(part.text)
        if part.text and tokens <= max(room, 0):
            kept.append(index)
            room -= tokens
    return [parts[index] for index in sorted(kept)]


def as_prompt(turns: Sequence[tuple[str, str]], uses: Collection[Use] = ()) -> Prompt:
    messages = [{"role": role, "content": content} for role, content in turns]
    return Prompt(messages, sum(estimate_tokens(content) for _, content in turns), Use.MATE in uses, Use.ADVICE in uses)


def goal(spec: CodeSpec) -> str:
    return f"{spec.goal.strip()} A {'higher' if spec.direction == 'maximize' else 'lower'} score is better."


def lesson_parts(lessons: Sequence[str]) -> list[Part]:
    return _remembered(Use.LESSON, "An earlier run found", lessons)


def _parts(spec: CodeSpec, brief: Brief, context_size: int) -> list[Part]:
    """What changes least comes first, for the endpoint's prefix cache.

    There are no headings, since a small model goes on writing a document where it would have answered a request.
    """
    # Three characters are a token, so a challenge gets a sixth of the context, as does the feedback.
    challenge = brief.challenge[: context_size // 2]
    fixed = min(_LONGEST_FIXED_CODE, 3 * context_size // 2) // len(brief.parent.sources)
    program = listing(brief.parent, fixed if _has_fixed_code(brief.parent) else None)
    feedback = Part(Use.FEEDBACK, _feedback(spec, brief.record, context_size // 2) if brief.record else "")
    request = [
        Part(Use.CHALLENGE, challenge and f"Take on this challenge, even if the score drops at first: {challenge}"),
        Part(Use.ADVICE, brief.advice and f"Follow this advice: {brief.advice}"),
        Part(Use.REQUIRED, f"{'' if brief.advice else brief.hint} {_instructions(brief)}".strip()),
    ]
    number = f"Request {brief.number}. " if brief.number else ""
    if brief.plain:
        shown = Part(Use.REQUIRED, f"{number}This program falls short.\n{program}")
        return [*lesson_parts(brief.lessons[:1]), shown, feedback, Part(Use.REQUIRED, spec.goal.strip()), *request]
    return [
        Part(Use.REQUIRED, goal(spec)),
        *lesson_parts(brief.lessons),
        *_remembered(Use.KNOWN_ERROR, "Earlier runs often failed with", brief.known_errors),
        Part(Use.TELEMETRY, brief.telemetry),
        *(Part(Use.RELATIVE, _relative("Here is a related program, for ideas", *each)) for each in brief.relatives),
        Part(
            Use.MATE, _relative("Combine the current program with this second one", *brief.mate) if brief.mate else ""
        ),
        Part(Use.REQUIRED, f"{number}This is the current program.\n{program}"),
        Part(Use.SCORES, _scores(brief.record) if brief.record else ""),
        feedback,
        *request,
    ]


def _remembered(use: Use, opening: str, texts: Sequence[str]) -> list[Part]:
    distinct = list(dict.fromkeys(texts))[:_MOST_REMEMBERED]
    return [Part(use, f"{opening}: {text[:_REMEMBERED_CHARACTERS]}") for text in distinct]


def _failure(reason: str, room: int) -> str:
    if not reason or room <= 20:
        return ""
    # A traceback ends with what matters most.
    tokens = max(room // 2, _FAILURE_TOKENS)
    detail = reason.encode()[-3 * min(tokens, room - 20) :].decode(errors="ignore")
    return f"Your last attempt failed:\n{detail}\nCorrect it."


def _instructions(brief: Brief) -> str:
    sources = list(brief.parent.sources.values())
    marked = _has_fixed_code(brief.parent)
    rules = ["Only the lines between EVOLVE-BLOCK-START and EVOLVE-BLOCK-END may change."] if marked else []
    if len(sources) > 1:
        rules.append("Put the file's path on the line above each edit or code fence.")
    if brief.form == "edit" or brief.parent.length > _LONGEST_REWRITE:
        rules.append(_EDIT_FORMAT)
    elif any(len(source.blocks) > 1 for source in sources):
        rules.append("Answer with the new version in a code fence: every block in order, each between its markers.")
    else:
        what = "those lines" if marked else "the program"
        rules.append(f"Write a changed, better version of {what}, with the same names, in a code fence.")
    return " ".join(rules)


def _has_fixed_code(program: Program) -> bool:
    """Markers around everything tell a model nothing, so it is not shown them."""
    return any(len(s.blocks) > 1 or any(fixed_parts(s.lines, s.blocks)) for s in program.sources.values())


def listing(program: Program, fixed: int | None = None) -> str:
    """The code that may change; or, with the markers, also up to `fixed` characters of each file's other code."""
    listings = []
    for path, source in program.sources.items():
        text = source.evolvable_text if fixed is None else source.text
        if fixed is not None and len(text) - len(source.evolvable_text) > fixed:
            text = excerpt(source, program.trees[path], fixed)
        fence = "`" * max([3, *(len(run) + 1 for run in re.findall("```+", text))])
        language = "python" if source.is_python else path.rpartition(".")[2]
        listings.append(f"{path}\n{fence}{language}\n{text.rstrip()}\n{fence}")
    return "\n".join(listings)


def _relative(title: str, record: GenomeDetail, program: Program) -> str:
    return f"{title}. It scores {record.score!r}.\n{listing(program)}"


def _scores(record: GenomeDetail) -> str:
    if record.score is None:
        return ""
    return "\n".join([f"Its score is {record.score!r}.", *(f"{k}: {v!r}" for k, v in record.metrics.items())])


def _feedback(spec: CodeSpec, record: GenomeDetail, characters: int) -> str:
    entries: Sequence[tuple[str, str]] = list(record.notes.get("feedback", {}).items())
    if spec.shinka and record.status in ("crashed", "timeout"):
        entries = []  # This is the script's output, and such scripts print their private metrics.
    if record.reason and record.score is None and record.operator == "start":
        entries = [("it fails with", record.reason), *entries]
    lines = [f"{name}: {text[: characters // len(entries)]}" for name, text in entries]
    return "\n".join(["The evaluator says:", *lines]) if lines else ""
