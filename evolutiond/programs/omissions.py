"""Models that are asked for a whole Python program often give only the function that they changed."""

import ast
import re
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import takewhile

from evolutiond.programs.program import Program
from evolutiond.programs.source import Source
from evolutiond.programs.syntax import DEFINITIONS, bound_by, canonical

_WORD = re.compile(r"\w+")


def with_omissions_restored(parent: Program, child: Program) -> Program:
    """Puts back the parent's imports, constants and definitions that the child lacks and cannot do without."""
    restored = [
        mended
        for path, source in child.sources.items()
        if source is not parent.sources[path] and len(source.blocks) == 1 and _may_miss_a_name(parent, child, path)
        if (old := parent.trees[path]) and (new := child.trees[path])
        if (mended := _restored(parent.sources[path], old, source, new, parent.entries))
    ]
    return child.with_sources(restored) if restored else child


def lines_of(node: ast.stmt) -> range:
    """Counted from 1, with its decorators."""
    first = min(part.lineno for part in [node, *getattr(node, "decorator_list", [])])
    return range(first, (node.end_lineno or first) + 1)


def _may_miss_a_name(parent: Program, child: Program, path: str) -> bool:
    """A look at the text, which spares most children a parse of their parent and a walk over their own tree."""
    lost = parent.bound_names.get(path, set()) - child.bound_names.get(path, set())
    return bool(lost) and not (
        lost.isdisjoint(parent.entries) and lost.isdisjoint(_WORD.findall(child.sources[path].text))
    )


def _restored(was: Source, old: ast.Module, now: Source, new: ast.Module, entries: Collection[str]) -> Source | None:
    bound = {name for node in new.body for name in bound_by(node)}
    own = [node for node in old.body if was.may_change(lines_of(node)[0], lines_of(node)[-1])]
    left_out: dict[str, list[ast.stmt]] = {}
    repeated = {canonical(node) for node in new.body if not bound_by(node)}
    for node in own:
        for name in bound_by(node) - bound:
            left_out.setdefault(name, []).append(node)
        for name in _filled_by(node) & left_out.keys():
            if not is_import(left_out[name][0]) and canonical(node) not in repeated:
                left_out[name].append(node)
    # A word of the evaluator's may be a variable's name by chance, so only functions and classes are kept for it.
    needed = {name for name, nodes in left_out.items() if name in entries and isinstance(nodes[0], DEFINITIONS)}
    needed |= _free_names(new.body)
    kept: set[ast.stmt] = set()
    while needed:
        nodes = left_out.pop(needed.pop(), [])
        kept.update(nodes)
        needed |= _free_names(nodes)
    if not kept:
        return None
    given = [node for node in new.body if now.may_change(node.lineno, node.lineno) and not _is_docstring(node)]
    if not all(map(is_import, kept)) and all(map(bound_by, given)) and (spliced := _spliced(was, own, now, given)):
        return spliced
    # What stood before the first statement that the reply gives goes before it again, and the rest after.
    replaced = [node.lineno for node in own if bound_by(node) & bound and not is_import(node)]
    later = {node for node in kept if replaced and node.lineno > replaced[0]}
    block = now.blocks[0]
    starts = (lines_of(node).start - 1 for node in new.body if not _is_preamble(node))
    start = next((index for index in starts if index in block), block.stop)
    lines = [*now.lines[block.start : start], *_text_of(was, kept - later), *now.lines[start : block.stop]]
    return now.with_blocks([[*lines, "", *_text_of(was, later)[:-1]] if later else lines])


def _spliced(was: Source, own: Sequence[ast.stmt], now: Source, given: Sequence[ast.stmt]) -> Source | None:
    """For a reply that is only some definitions: each takes its namesake's place, and all else stays as it was."""
    named = [(name, node) for node in own if not is_import(node) for name in bound_by(node)]
    # A function takes the place of its `def`, and not of a later `f = cache(f)`.
    namesakes, alike = dict(named), {(name, type(node)): node for name, node in named}
    starts = Counter(node.lineno for node in own)
    names = set().union(*map(bound_by, given))
    unchanged = {canonical(node) for node in own if bound_by(node) & names}
    imports: list[ast.stmt] = []
    waiting: list[ast.stmt] = []  # What is new goes before the next statement that is not.
    replacements: dict[ast.stmt, list[ast.stmt]] = {}
    for node in (node for node in given if canonical(node) not in unchanged):
        known = sorted(name for name in bound_by(node) if name in namesakes)
        old = alike.get((known[0], type(node)), namesakes[known[0]]) if known else None
        (imports if is_import(node) and not old else waiting).append(node)
        if old:
            replacements.setdefault(old, []).extend(waiting)
            waiting = []
    if not replacements:
        return None
    replacements[next(reversed(replacements))] += waiting
    lines = was.lines.copy()
    for old in sorted(replacements, key=lambda node: -node.lineno):
        start, stop = lines_of(old).start - 1, lines_of(old).stop - 1
        # Lines that also do something else, as `A, B = 1, 2` does, stay and are overridden.
        shared = bound_by(old) - names or sum(starts[line] for line in lines_of(old)) > 1
        lines[stop if shared else start : stop] = _text_of(now, replacements[old])[:-1]
    top = max((lines_of(node)[-1] for node in takewhile(_is_preamble, own)), default=was.blocks[0].start)
    lines[top:top] = filter(None, _text_of(now, imports))
    return was.with_lines(lines)


def _filled_by(statement: ast.stmt) -> set[str]:
    """The variables that it may complete, as a loop does an empty table."""
    if bound_by(statement) or not isinstance(statement, ast.For | ast.While | ast.Assign | ast.AugAssign | ast.Expr):
        return set()
    names = set()
    for node in ast.walk(statement):
        match node:
            case (
                ast.Subscript(value=ast.Name(id=name), ctx=ast.Store())
                | ast.Call(func=ast.Attribute(value=ast.Name(id=name)))
                | ast.AugAssign(target=ast.Name(id=name))
            ):
                names.add(name)
    return names


def _text_of(source: Source, nodes: Collection[ast.stmt]) -> list[str]:
    spans = sorted({(lines_of(node).start, lines_of(node).stop) for node in nodes})
    return [line for start, stop in spans for line in [*source.lines[start - 1 : stop - 1], ""]]


def is_import(node: ast.stmt) -> bool:
    return isinstance(node, ast.Import | ast.ImportFrom)


def _is_preamble(node: ast.stmt) -> bool:
    return is_import(node) or _is_docstring(node)


def _is_docstring(node: ast.stmt) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _free_names(statements: Sequence[ast.stmt]) -> set[str]:
    """Those that a statement reads and binds nowhere within itself."""
    free: set[str] = set()
    for statement in statements:
        read: set[str] = set()
        written: set[str] = set()
        for node in ast.walk(statement):
            if isinstance(node, ast.Name):
                (read if isinstance(node.ctx, ast.Load) else written).add(node.id)
            elif isinstance(node, ast.arg):
                written.add(node.arg)
        free |= read - written
    return free
