"""Takes a model's reply apart into edits and fenced code. Every scan is linear in the reply's length."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import pairwise

from evolutiond.programs.source import BOM, Refusal, split_lines
from evolutiond.workers.completions import FILTERED, OVERLONG

MAX_REPLY_CHARACTERS = 1_000_000
MAX_PARTS = 100
DECLINED = {
    FILTERED.finish_reason: ("filtered", "the endpoint's moderation stopped the prompt or its reply"),
    OVERLONG.finish_reason: ("too large", "the endpoint found the prompt too long; its context_size may be too high"),
}
"""The refusal for each finish reason that is no fault of the model's, and so nothing for it to repair."""
_CUT_OFF = {"length", "max_tokens"}
_REASONING_TAG = re.compile(r"<(/?)(?:think|thinking|reasoning)>", re.IGNORECASE)
_SEARCH = re.compile(r"(<{3,}) *SEARCH\b.*", re.IGNORECASE)
_DIVIDER = re.compile(r"={3,}")
_REPLACE = re.compile(r">{3,} *REPLACE\b.*", re.IGNORECASE)
_FENCE = re.compile(r"([ \t]*)(`{3,}+|~{3,}+)([^`]*+)")
_HUNK = re.compile(r"@@(?: |$)")
_TOP_LEVEL_PYTHON = re.compile(r"(?:async def|def|class|import) \w|from [\w.]+ import |@\w|\w+ = ")
_WORD = re.compile(r"[\w./+#-]+")


@dataclass(frozen=True)
class Edit:
    path: str | None
    search: list[str]
    replace: list[str]


@dataclass(frozen=True)
class Listing:
    """Fenced code."""

    path: str | None
    language: str
    lines: list[str]


def answer_lines(content: str | None, finish_reason: str) -> list[str]:
    """The reply without its reasoning."""
    if finish_reason.lower() in DECLINED:
        raise Refusal(*DECLINED[finish_reason.lower()])
    if finish_reason.lower() in _CUT_OFF:
        raise Refusal("truncated", f"the reply was cut off ({finish_reason}); make a shorter change")
    if len(content or "") > MAX_REPLY_CHARACTERS:
        raise Refusal("too large", f"the reply has more than {MAX_REPLY_CHARACTERS:,} characters")
    answer = _without_reasoning((content or "").removeprefix(BOM))
    if not answer.strip():
        raise Refusal("empty", "the reply holds no answer")
    return split_lines(answer)


def _without_reasoning(text: str) -> str:
    kept: list[str] = []
    position, depth = 0, 0
    for tag in _REASONING_TAG.finditer(text):
        before, after = text[tag.start() - 1 : tag.start()], text[tag.end() : tag.end() + 1]
        if before == after and before in ('"', "'", "`"):  # A string in the code.
            continue
        if not tag[1]:
            if depth == 0:
                kept.append(text[position : tag.start()])
            depth = 1
        elif depth:
            depth = 0
        else:
            kept = []  # The opening tag was part of the prompt's template.
        position = tag.end()
    return "".join(kept) + ("" if depth else text[position:])


def find_edits(lines: Sequence[str], paths: Collection[str]) -> list[Edit]:
    edits: list[Edit] = []
    path, opened, width = None, None, 0
    for index, line in enumerate(lines):
        if start := _SEARCH.fullmatch(line.strip()):
            if opened is not None:
                raise Refusal("malformed edit", "a SEARCH has no >>>>>>> REPLACE line")
            opened, width = index + 1, len(start[1])
            path = _named_above(lines, index + 1, paths) or path
        elif _REPLACE.fullmatch(line.strip()):
            if opened is None:
                raise Refusal("malformed edit", "a REPLACE has no <<<<<<< SEARCH line")
            edits.append(_edit(path, list(lines[opened:index]), width))
            opened = None
    if opened is not None:
        raise Refusal("malformed edit", "a SEARCH has no >>>>>>> REPLACE line")
    if len(edits) > MAX_PARTS:
        raise Refusal("too large", f"the reply has more than {MAX_PARTS} edits")
    return edits


def _edit(path: str | None, body: list[str], width: int) -> Edit:
    dividers = [index for index, line in enumerate(body) if _DIVIDER.fullmatch(line.strip())]
    if len(dividers) > 1:  # The others may be underlines in the code.
        dividers = [index for index in dividers if body[index].rstrip() == "=" * width]
    if len(dividers) != 1:
        raise Refusal("malformed edit", "an edit needs exactly one ======= line between its halves")
    return Edit(path, body[: dividers[0]], body[dividers[0] + 1 :])


def find_listings(lines: Sequence[str], paths: Collection[str]) -> list[Listing]:
    listings: list[Listing] = []
    opening, opened = None, 0
    for index, line in enumerate(lines):
        fence = _FENCE.fullmatch(line)
        if fence and opening is None:
            opening, opened = fence, index + 1
        elif (
            fence
            and opening
            and fence[2].startswith(opening[2])
            and not fence[3].strip()
            and len(fence[1]) < len(opening[1]) + 4  # A deeper fence is part of a docstring.
        ):
            body = [line.removeprefix(opening[1]) for line in lines[opened:index]]
            path = _named_above(lines, opened, paths) or (_named(body[0], paths) if body else None)
            language = _WORD.search(opening[3].lower())
            is_diff = any(_HUNK.match(line) for line in body[:5])
            listings.append(Listing(path, "diff" if is_diff else language[0] if language else "", body))
            opening = None
    # A reply that is code from its first line may close a fence that it never opened.
    stray = opening and not listings and not opening[3].strip() and not "".join(lines[opened:]).strip()
    if opening is not None and not stray:
        raise Refusal("truncated", "a code fence is never closed")
    if len(listings) > MAX_PARTS:
        raise Refusal("too large", f"the reply has more than {MAX_PARTS} code fences")
    return listings


def find_hunks(listings: Sequence[Listing], paths: Collection[str]) -> list[Edit]:
    """The hunks of unified diffs, as edits. Models miscount, so line numbers are ignored."""
    edits: list[Edit] = []
    for listing in (each for each in listings if each.language in ("diff", "patch")):
        path = listing.path
        hunks: list[tuple[str | None, list[str]]] = [(path, [])]
        for line, following in pairwise([*listing.lines, ""]):
            if line.startswith("+++ ") and not hunks[-1][1]:
                path = _named(line.replace(" b/", " "), paths)
            elif line[:1] in ("", " ", "-", "+") and not (line.startswith("--- ") and following.startswith("+++ ")):
                hunks[-1][1].append(line)
            elif not line.startswith("\\"):  # That only says that no newline ends the file.
                hunks.append((path, []))
        edits += [
            Edit(path, *([line[1:] for line in hunk if not line.startswith(sign)] for sign in "+-"))
            for path, hunk in hunks
            if any(line.startswith(("+", "-")) for line in hunk)
        ]
    if len(edits) > MAX_PARTS:
        raise Refusal("too large", f"the reply has more than {MAX_PARTS} edits")
    return edits


def find_unfenced_python(lines: Sequence[str]) -> list[Listing]:
    """Runs of definitions and imports, each of which ends at the first unindented line of prose."""
    runs: list[list[str]] = [[]]
    for line in lines:
        if _TOP_LEVEL_PYTHON.match(line) or (runs[-1] and (not line or line[0] in " \t#)]}")):
            runs[-1].append(line)
        elif runs[-1]:
            runs.append([])
    return [Listing(None, "python", run) for run in runs[:MAX_PARTS] if run]


def _named_above(lines: Sequence[str], stop: int, paths: Collection[str]) -> str | None:
    """The file named on the opening line of an edit or fence, or in the nearest line of prose above it."""
    for distance, line in enumerate(reversed(lines[max(0, stop - 4) : stop])):
        path = _named(line, paths)
        if path or (distance and line.strip() and not _FENCE.fullmatch(line)):
            return path
    return None


def _named(line: str, paths: Collection[str]) -> str | None:
    words = {word.rstrip(".").removeprefix("./") for word in _WORD.findall(line[:500])}
    named = [p for p in paths if p in words] or [p for p in paths if p.rpartition("/")[2] in words]
    return named[0] if len(named) == 1 else None
