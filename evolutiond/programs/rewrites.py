"""Applies a reply that gives new code in full: whole files, or only their blocks, with or without the markers."""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import chain, dropwhile

from pygments.lexers import find_lexer_class_for_filename

from evolutiond.programs.edits import apply_edits, common_indent, reindent, trimmed
from evolutiond.programs.excerpts import GAP
from evolutiond.programs.omissions import lines_of, with_omissions_restored
from evolutiond.programs.program import Program
from evolutiond.programs.replies import Listing, find_hunks, find_unfenced_python
from evolutiond.programs.source import Refusal, Source, fixed_parts, join_lines, marked_blocks, marker
from evolutiond.programs.syntax import canonical, parse_or_none

_DEFINITION = re.compile(r"^[ \t]*(?:\w+ ){0,2}(?:def|class|fn|func|function|struct) +(\w+)", re.MULTILINE)
_C_FUNCTION = re.compile(r"^(?:[\w:<>*&]+ +){1,4}\*?(\w+)\([^;\n]*$", re.MULTILINE)
_ASSIGNMENT = re.compile(r"^(\w+) *(?:: [^=\n]{1,80})?=(?!=)", re.MULTILINE)
_OUTER_FUNCTION = re.compile(r"\n(?:async )?def (\w+)\((self\b|cls\b)?")
_INNER_FUNCTION = re.compile(r"[ \t]def (\w+)\(")
_NOT_PROGRAMS = ("bash", "sh", "shell", "console", "diff", "patch", "output")


def apply_listings(parent: Program, listings: Sequence[Listing]) -> Program:
    offers: dict[str, list[Listing]] = {}
    hunks = find_hunks(listings, parent.sources)
    patched = {hunk.path for hunk in hunks}
    for listing in listings:
        source = _owner(parent, listing)
        if source and (patched.isdisjoint({None, source.path}) or _is_new_version(source, listing)):
            offers.setdefault(source.path, []).append(listing)
    if not offers and hunks:
        return apply_edits(parent, hunks)
    if not offers:
        raise Refusal("no edit", "the reply holds neither a SEARCH/REPLACE edit nor new code in a fence")
    child = parent.with_sources(_rewritten(parent.sources[path], offered) for path, offered in offers.items())
    for path in offers:
        _refuse_loose_methods(parent.sources[path], child.sources[path])
    child = with_omissions_restored(parent, child)
    of_other_files = [hunk for hunk in hunks if hunk.path not in (None, *offers)]
    return apply_edits(child, of_other_files) if of_other_files else child


def apply_bare_code(parent: Program, lines: Sequence[str]) -> Program:
    """A reply with no fence counts only where it is plainly code: all of it, or whole functions amid prose."""
    if any(line.startswith("@@ ") for line in lines):
        diff = dropwhile(lambda line: not line.startswith(("--- ", "+++ ", "@@ ")), lines)  # A bullet is no removal.
        return apply_listings(parent, [Listing(None, "diff", list(diff))])
    whole = Listing(None, "", list(lines))
    if _is_code(parent, whole):
        return apply_listings(parent, [whole])
    runs = find_unfenced_python(lines)
    return apply_listings(
        parent, [run for run in runs if _defined_in(join_lines(run.lines), True) and _is_code(parent, run)]
    )


def _is_new_version(source: Source, listing: Listing) -> bool:
    """Beside a diff, a fence more often holds the old code or some output."""
    return _resemblance(source, listing) > 0 and join_lines(trimmed(listing.lines)) not in source.text


def _refuse_loose_methods(was: Source, now: Source) -> None:
    """A method or inner function that is given alone would stand beside the old one, and never be called."""
    old, new = (dict(_OUTER_FUNCTION.findall(f"\n{source.text}")) for source in (was, now))
    holds_old_code = bool(old.keys() & new) or "\nclass " in f"\n{now.text}"
    inner = set(_INNER_FUNCTION.findall(was.text))
    for name, takes_self in new.items():
        if old.get(name) != takes_self and (takes_self or not holds_old_code) and name in inner:
            raise Refusal("ambiguous", f"{name} is inside a class or function; give the whole of that, or an edit")


def _is_code(parent: Program, listing: Listing) -> bool:
    return any(
        parse_or_none(join_lines(listing.lines)) if source.is_python else any(map(marker, listing.lines))
        for source in parent.sources.values()
        if _resemblance(source, listing)
    )


def _owner(parent: Program, listing: Listing) -> Source | None:
    """The file that a listing is a new version of. None for a shell command, sample output or usage example."""
    sources = [s for s in parent.sources.values() if listing.path in (None, s.path) and _could_be(s, listing)]
    best = max((_resemblance(source, listing) for source in sources), default=0)
    sources = [source for source in sources if _resemblance(source, listing) == best]
    if len(sources) > 1:
        raise Refusal("ambiguous", "write the file's path on the line above each code fence")
    return sources[0] if sources else None


def _could_be(source: Source, listing: Listing) -> bool:
    if not trimmed(listing.lines):
        return False
    if listing.language and not _language_fits(listing.language, source.path):
        return listing.language not in _NOT_PROGRAMS and _resemblance(source, listing) > 0  # It may be mislabelled.
    if source.is_python and _defined(source, source.evolvable_lines):
        return bool(_defined(source, listing.lines) or _resemblance(source, listing))
    return True


@lru_cache(maxsize=256)
def _language_fits(language: str, path: str) -> bool:
    name = path.lower().rpartition("/")[2]
    if language.endswith(name) or language == name.rpartition(".")[2]:
        return True
    lexer = find_lexer_class_for_filename(name)
    return language in lexer.aliases if lexer else language not in _NOT_PROGRAMS


def _defined(source: Source, lines: Sequence[str]) -> frozenset[str]:
    """The functions and types that these lines, in the source's language, seem to define."""
    return _defined_in(join_lines(lines), source.is_python)


@lru_cache(maxsize=8)
def _defined_in(text: str, is_python: bool) -> frozenset[str]:
    return frozenset([*_DEFINITION.findall(text), *(() if is_python else _C_FUNCTION.findall(text))])


def _assigned(lines: Sequence[str]) -> set[str]:
    return set(_ASSIGNMENT.findall(join_lines(lines)))


def _resemblance(source: Source, listing: Listing) -> int:
    """How many of the block's own names the listing defines, or 1 if it has only the markers to show."""
    own = _defined(source, source.evolvable_lines)
    shared = (
        own & _defined(source, listing.lines) if own else _assigned(source.evolvable_lines) & _assigned(listing.lines)
    )
    return len(shared) or int(source.marked and any(map(marker, listing.lines)))


def _rewritten(source: Source, offers: Sequence[Listing]) -> Source:
    """Of several versions the last of the fullest counts, unless it only quotes the old code."""
    old = (trimmed(source.lines), trimmed(source.evolvable_lines))
    offers = [offer for offer in offers if trimmed(offer.lines) not in old] or offers
    chosen = max(reversed(offers), key=lambda offer: _resemblance(source, offer))
    lines = chosen.lines if _resemblance(source, chosen) else max((offer.lines for offer in offers), key=len)
    if not source.marked:
        return source.with_lines(lines)
    blocks = marked_blocks(lines)
    if blocks and not _only_quotes_fixed_code(source, lines, blocks):
        return source.with_lines(lines)
    contents = [lines[block.start : block.stop] for block in blocks] or [_without_fixed_code(source, lines)]
    if len(contents) != len(source.blocks):
        raise Refusal("ambiguous", f"{source.path} has {len(source.blocks)} blocks; give each between its markers")
    return source.with_blocks(
        [
            reindent(content, common_indent(content), common_indent(source.lines[block.start : block.stop]))
            for block, content in zip(source.blocks, contents, strict=True)
        ]
    )


def _only_quotes_fixed_code(source: Source, lines: Sequence[str], blocks: Sequence[range]) -> bool:
    """As does a reply that repeats an excerpt, or leaves out what it has not changed."""
    remaining = chain.from_iterable(fixed_parts(source.lines, source.blocks))
    quoted = chain.from_iterable(fixed_parts(lines, blocks))
    return all(line in remaining for line in quoted if not GAP.search(line))


def _without_fixed_code(source: Source, lines: Sequence[str]) -> list[str]:
    """The block within code that has no markers, and may repeat the code around it."""
    parts = fixed_parts(source.lines, source.blocks)
    lines = _without_opening(lines, parts[0])
    lines = _without_opening(lines[::-1], parts[-1][::-1])[::-1]
    if source.is_python:
        lines = _without_repeated_statements(source, lines)
    fixed = _outer_names(source, [line for part in parts for line in part])
    own = reindent(source.evolvable_lines, common_indent(source.evolvable_lines), "")
    if changed := (fixed - _outer_names(source, own)) & _outer_names(source, lines):
        raise Refusal("outside the block", f"{min(changed)} is outside the markers of {source.path} and may not change")
    # The blank lines at a block's edges are the file's layout, which a listing of the block alone leaves out.
    old = source.lines[source.blocks[0].start : source.blocks[0].stop]
    filled = [index for index, line in enumerate(old) if line.strip()] or [0, len(old)]
    return [*old[: filled[0]], *trimmed(lines), *old[filled[-1] + 1 :]]


def _outer_names(source: Source, lines: Sequence[str]) -> frozenset[str]:
    unindented = [line for line in lines if not line[:1].isspace()]
    return _defined(source, unindented) | _assigned(unindented)


def _without_opening(lines: Sequence[str], opening: Sequence[str]) -> list[str]:
    """Less any run of fixed lines that leads up to the block, such as the head of its function or class."""
    filled = [index for index, line in enumerate(lines) if line.strip()][: len(opening)]
    given = [lines[index].rstrip() for index in filled]
    for count in range(len(given), 0, -1):
        repeated = given[0] == opening[-count] and given[:count] == opening[-count:]
        # A lone closing bracket is as likely to be the block's own.
        if repeated and any(map(str.isalnum, "".join(given[:count]))):
            return list(lines[filled[count - 1] + 1 :])
    return list(lines)


def _without_repeated_statements(source: Source, lines: list[str]) -> list[str]:
    old, new = parse_or_none(source.text), parse_or_none(join_lines(lines))
    if old is None or new is None:
        return lines
    fixed = {canonical(node) for node in old.body if not source.may_change(node.lineno, node.lineno)}
    repeated = {line for node in new.body if canonical(node) in fixed for line in lines_of(node)}
    repeated -= {line for node in new.body if canonical(node) not in fixed for line in lines_of(node)}
    return [line for number, line in enumerate(lines, 1) if number not in repeated]
