"""Outlines a tree-sitter tree, by rules that hold across the grammars."""

import re
from bisect import bisect_right
from dataclasses import dataclass

from tree_sitter import Node, Tree

from evolutiond.programs.outlines import node_types as types
from evolutiond.programs.outlines.outline import OWN_NAME, ROOT, Outline, Part
from evolutiond.programs.source import Source

_NUMBER = re.compile(r"-?(?:0x[0-9a-f]{1,16}|[0-9]+\.?[0-9]*(?:e[-+]?[0-9]+)?|\.[0-9]+)")
_MACRO_TOKEN = re.compile(r"(\w+)|[^\s()\\]")
_PUNCTUATION = frozenset("(){}[];,.:=\"'`|")


@dataclass(slots=True)
class _Frame:
    """An open node."""

    type: str
    field: str | None
    index: int
    part: Part
    function: Part | None
    """The outermost one, whose local names all share one set of keys."""
    naming: Part | None = None
    """The definition that a name here would name."""
    calling: bool = False
    inherits: bool = False
    ended: bool = False
    """A block in which a jump has been passed."""


def add_tree(outline: Outline, source: Source, tree: Tree) -> None:
    walk, cursor = _Walk(outline, source), tree.walk()
    entered = cursor.goto_first_child()
    while entered and (node := cursor.node):
        if (frame := walk.visit(node, cursor.field_name)) and cursor.goto_first_child():
            walk.frames.append(frame)
            continue
        while entered and not cursor.goto_next_sibling():
            entered = cursor.goto_parent() and len(walk.frames) > 1
            walk.frames.pop()


class _Walk:
    def __init__(self, outline: Outline, source: Source) -> None:
        self.outline = outline
        self.text = source.encoded
        self.line_starts = [0, *(end.end() for end in re.finditer(b"\n", self.text))]
        self.frames = [_Frame("", None, ROOT, outline.parts[0], None)]
        self.variables: dict[tuple[Part | None, str], tuple[str, int]] = {}

    def visit(self, node: Node, field: str | None) -> _Frame | None:
        """Returns the frame for the node's children, if they are to be read."""
        outline, above, kind = self.outline, self.frames[-1], node.type
        if not node.is_named:  # A keyword says what its parent's type says.
            is_sign = not (kind in _PUNCTUATION or kind[:1].isalpha() or kind.isspace())
            if (is_sign or field == "operator") and above.type not in types.LAYOUT and above.index:
                outline.add(kind, above.index, above.part, bisect_right(self.line_starts, node.start_byte))
            return None
        if kind in types.UNREAD:
            return None
        line, part = bisect_right(self.line_starts, node.start_byte), above.part
        field = above.field if above.type in types.WRAPPERS else field
        if above.ended and kind in types.REACHED_ANYWAY:
            above.ended = False
        if above.ended or (kind in types.BRANCHES and self.never_taken(node)):
            part = outline.add_part(part, "unreachable")
        if kind in types.VARIABLES or kind in types.OTHER_NAMES:
            self.name(self.spelling(node), kind, field, part, line)
        elif kind in types.NUMBERS or (kind == "unary_expression" and self.is_negative_number(node)):
            outline.add_literal(_number(self.spelling(node)), above.index, part, line)
        elif kind in types.TEXTS:
            outline.add_literal(self.spelling(node).strip("\"'`"), above.index, part, line)
        elif kind == "preproc_arg":
            self.macro_body(self.spelling(node), part, line)
        elif kind in types.LAYOUT:
            return _Frame(kind, field, above.index, part, above.function)
        else:
            return self.open(node, kind, field, part, line)
        return None

    def open(self, node: Node, kind: str, field: str | None, part: Part, line: int) -> _Frame:
        outline, above = self.outline, self.frames[-1]
        naming = above.naming if field in types.NAMING_FIELDS or above.type in types.NAMED_BELOW else None
        function, inherits = above.function, above.inherits
        if kind in types.DEFINITIONS and above.type not in types.NAMED_BY_CONTENT and not _is_mention(node, kind):
            part = naming = outline.add_part(part, types.DEFINITIONS[kind])
            part.needed = inherits  # Perhaps called by the base class.
            inherits = kind == "impl_item" and node.child_by_field_name("trait") is not None
            if inherits:
                part.constructs.add("trait")
        if kind in types.FUNCTION_VALUES and part.kind == "value":
            part.kind = "function"
        if kind in types.FUNCTION_VALUES or types.DEFINITIONS.get(kind) == "function":
            function = function or part
        if kind in types.EFFECTS:
            part.has_effect()
        elif kind in types.HEIRS:
            above.inherits = True
        elif kind in types.JUMPS:
            block = self.frames[-2] if above.type == "expression_statement" else above
            block.ended = block.type in types.BLOCKS
        if kind in types.CONSTRUCTS:
            part.constructs.add(types.CONSTRUCTS[kind])
        label = self.spelling(node) if kind == "primitive_type" else kind
        calling = field in ("function", "macro") or (above.calling and field == "name")
        return _Frame(
            kind, field, outline.add(label, above.index, part, line), part, function, naming, calling, inherits
        )

    def name(self, name: str, kind: str, field: str | None, part: Part, line: int) -> None:
        outline, above = self.outline, self.frames[-1]
        member = field in types.MEMBER_FIELDS
        invoked = field == "name" and above.type == "method_invocation"
        if invoked or field in ("function", "macro") or (above.calling and (member or field == "name")):
            if member or (above.function, name) not in self.variables:
                if len(outline.labels) - 1 == above.index or outline.labels[-1] in ("this", "self"):
                    part.calls.add(name)  # Nothing stands before the name, or only the caller's own object.
                part.uses.add(name)
                outline.outside_names.append(outline.add(name, above.index, part, line))
                return
        elif self.declares(field):
            self.declare(name, kind, part, line)
            return
        if kind in types.VARIABLES and (variable := self.variables.get((above.function, name))):
            outline.bindings.append((outline.add(variable[0], above.index, part, line), variable[1]))
            part.calls.add((above.function, name))
        else:
            outline.add(OWN_NAME, above.index, part, line)
            part.uses.add(name)

    def declares(self, field: str | None) -> bool:
        above = self.frames[-1]
        outer = self.frames[-2] if above.type in types.WRAPPERS else above
        if field == "type":
            return above.type == "impl_item"
        if field == "left":
            return outer.type in types.LEFT_BINDERS
        if above.type in types.PATHS:
            return field == "name" and above.naming is not None
        return field in types.NAMING_FIELDS or above.type in types.BINDERS

    def declare(self, name: str, kind: str, part: Part, line: int) -> None:
        outline, above = self.outline, self.frames[-1]
        named = above.naming
        # A function's own name is declared outside it.
        function = None if named is above.function else above.function
        if function and kind in types.VARIABLES:
            self.variables[function, name] = outline.add_variable(above.index, part, line)
        else:
            outline.add(OWN_NAME, above.index, part, line)
            outline.declared.add(name)
        if named:
            named.keys.append((function, name) if function and kind in types.VARIABLES else name)

    def macro_body(self, text: str, part: Part, line: int) -> None:
        """The C grammars leave it as text."""
        for token in _MACRO_TOKEN.finditer(text.partition("//")[0]):
            if token[0][0].isdigit():
                self.outline.add_literal(_number(token[0]), self.frames[-1].index, part, line)
            else:
                self.outline.add(OWN_NAME if token[1] else token[0], self.frames[-1].index, part, line)
                part.uses.add(token[0])

    def is_negative_number(self, node: Node) -> bool:
        return [child.type in types.NUMBERS or child.type for child in node.children] == ["-", True]

    def never_taken(self, node: Node) -> bool:
        condition = node.child_by_field_name("condition")
        if condition is None or condition.end_byte - condition.start_byte > 16:
            return False
        return self.spelling(condition).strip("( )") in ("0", "false") and not node.child_by_field_name("alternative")

    def spelling(self, node: Node) -> str:
        return self.text[node.start_byte : node.end_byte].decode(errors="replace")


def _is_mention(node: Node, kind: str) -> bool:
    """As in C's `struct point p`."""
    return kind.endswith("_specifier") and node.child_by_field_name("body") is None


def _number(spelling: str) -> float | str:
    found = _NUMBER.match(spelling.lower().replace("_", "").replace("'", "").replace(" ", ""))
    return spelling if not found else int(found[0], 16) if "x" in found[0] else float(found[0])
