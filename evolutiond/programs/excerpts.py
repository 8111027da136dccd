"""What a prompt shows of a file whose fixed code is long: the blocks, and the code that bears on them."""

import ast
import re
from collections.abc import Iterator
from itertools import groupby

from evolutiond.programs.omissions import is_import, lines_of
from evolutiond.programs.source import Source, join_lines
from evolutiond.programs.syntax import bound_by

GAP = re.compile(r"\.\.\. \(\d+ lines not shown\)")
_NEAR_LINES = 40


def excerpt(source: Source, tree: ast.Module | None, characters: int) -> str:
    """With about that many characters of fixed code at most."""
    shown = {index for block in source.blocks for index in range(block.start - 1, block.stop + 1)}
    for span in _related(source, tree) if tree else _nearest(source):
        length = sum(len(source.lines[index]) + 1 for index in span if index not in shown)
        if length <= characters:
            shown.update(span)
            characters -= length
    lines: list[str] = []
    for is_shown, run in groupby(enumerate(source.lines), lambda entry: entry[0] in shown):
        texts = [text for _, text in run]
        lines += texts if is_shown or not any(texts) else [f"... ({len(texts)} lines not shown)"]
    return join_lines(lines)


def _related(source: Source, tree: ast.Module) -> Iterator[range]:
    """Most useful first: what holds the blocks, the imports, what the blocks use, and what uses them."""
    holders = [node for node in tree.body if any(_overlaps(_span(node), block) for block in source.blocks)]
    yield from map(_span, holders)
    if any(len(_span(node)) > _NEAR_LINES for node in holders):  # It may not have fitted.
        yield from (span for span in _nearest(source, _NEAR_LINES) if any(span.start in _span(n) for n in holders))
    yield from (_span(node) for node in tree.body if is_import(node))
    used = {node.id for holder in holders for node in ast.walk(holder) if isinstance(node, ast.Name)}
    yield from (_span(node) for node in tree.body if bound_by(node) & used)
    if names := sorted(name for holder in holders for name in bound_by(holder)):
        use = re.compile(rf"\b(?:{'|'.join(names)})[(.\[]")
        spans = map(_span, tree.body)
        yield from (span for span in spans if use.search(join_lines(source.lines[span.start : span.stop])))


def _nearest(source: Source, reach: int = 5 * _NEAR_LINES) -> Iterator[range]:
    for distance in range(1, reach):
        for block in source.blocks:
            for index in (block.start - 1 - distance, block.stop + distance):
                if 0 <= index < len(source.lines):
                    yield range(index, index + 1)


def _span(node: ast.stmt) -> range:
    lines = lines_of(node)
    return range(lines.start - 1, lines.stop - 1)


def _overlaps(one: range, other: range) -> bool:
    return one.start < other.stop and other.start < one.stop
