"""Reads Python without running it. Walks are loops, so no depth of nesting can overflow the daemon's stack."""

import ast
import threading
import warnings
from collections.abc import Callable, Iterable
from functools import cache
from operator import attrgetter

from evolutiond.programs.source import Refusal

DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_FILE_NAME = "<evolved>"
# Python 3.11 keeps the parser's depth count in state that all threads share.
_PARSER = threading.Lock()
warnings.filterwarnings("ignore", module=_FILE_NAME)


def parse(text: str, path: str) -> ast.Module:
    try:
        with _PARSER:
            return ast.parse(text, _FILE_NAME)
    except SyntaxError as error:
        line = f": {error.text.strip()[:200]}" if error.text else ""
        raise Refusal("syntax", f"{path}, line {error.lineno or 1}: {error.msg}{line}") from None
    except (RecursionError, MemoryError):
        raise Refusal("syntax", f"{path} is nested too deeply") from None
    except ValueError as error:
        raise Refusal("syntax", f"{path}: {error}") from None


def parse_or_none(text: str) -> ast.Module | None:
    try:
        return parse(text, _FILE_NAME)
    except Refusal:
        return None


def bound_by(node: ast.stmt) -> set[str]:
    if isinstance(node, DEFINITIONS):
        return {node.name}
    if isinstance(node, ast.Import | ast.ImportFrom):
        return {alias.asname or alias.name.partition(".")[0] for alias in node.names}
    if isinstance(node, ast.Assign | ast.AnnAssign):
        targets = node.targets if isinstance(node, ast.Assign) else [node.target]
        names = (part for target in targets for part in ast.walk(target) if isinstance(part, ast.Name))
        return {name.id for name in names if isinstance(name.ctx, ast.Store)}
    return set()


def canonical(tree: ast.AST) -> str:
    """A text that two trees share exactly when they are equal, whatever their comments and layout."""
    words: list[str] = []
    stack: list[object] = [tree]
    while stack:
        item = stack.pop()
        if type(item) is ast.Name:  # A third of all nodes, spared two more turns.
            words += ("Name", type(item.ctx).__name__, ascii(item.id))
            continue
        name, read_fields = _reader(type(item))  # type: ignore[arg-type]
        if name:
            words.append(name)
            if read_fields:
                stack += read_fields(item)
        elif type(item) is list:
            words.append(f"[{len(item)}")
            stack += item
        else:
            words.append(hex(item) if type(item) is int else ascii(item))  # Decimal output has a digit limit.
    return " ".join(words)


@cache
def _reader(kind: type) -> tuple[str | None, Callable[[object], Iterable[object]] | None]:
    """A node type's name, and what gives all its fields in one call. Neither for a value or a list."""
    if not issubclass(kind, ast.AST):
        return None, None
    if len(fields := kind._fields) == 1:
        return kind.__name__, lambda node: [getattr(node, fields[0])]
    return kind.__name__, attrgetter(*fields) if fields else None
