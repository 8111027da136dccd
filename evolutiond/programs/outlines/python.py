"""Outlines Python from the tree that the duplicate check has parsed already."""

import ast
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

from evolutiond.programs.outlines.outline import ROOT, Outline, Part

_PURE = {"abs", "all", "any", "bool", "dict", "enumerate", "float", "int", "len", "list", "max", "min", "pow", "range"}
_PURE |= {"reversed", "round", "set", "sorted", "str", "sum", "tuple", "zip"}
_JUMPS = (ast.Return, ast.Raise, ast.Break, ast.Continue)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_EFFECTS = {ast.Yield: "generator", ast.YieldFrom: "generator", ast.Await: "coroutine", ast.NamedExpr: None}
_UNREAD_FIELDS = {"ctx", "op", "ops", "annotation", "returns", "type_comment", "type_params"}
# A value is read before the name that it is bound to, as it is at run time.
_EARLY_FIELDS = {"generators": 0, "iter": 1, "value": 2}


class _Variable(NamedTuple):
    label: str
    binder: int | None = None
    local: bool = False


@dataclass(slots=True)
class _Scope:
    function: Part | None
    """The outermost function, whose local names all share one set of keys."""
    shadowed: list[tuple[str, _Variable | None]]
    """What to put back at its end."""
    in_class: bool = False
    inherits: bool = False

    def key(self, name: str) -> Hashable:
        return (self.function, name) if self.function and not self.in_class else name


def add_tree(outline: Outline, tree: ast.Module) -> None:
    _Walk(outline).run(tree)


class _Walk:
    """Each handler adds its node and stacks the children, so no depth of nesting can overflow the stack."""

    def __init__(self, outline: Outline) -> None:
        self.outline = outline
        self.stack: list[tuple[Any, int, Part, _Scope]] = []
        self.line = 0
        self.variables: dict[str, _Variable | None] = {}

    def run(self, tree: ast.Module) -> None:
        self.push_block(tree.body, ROOT, self.outline.parts[0], _Scope(None, []))
        stack, handler_of, plain = self.stack, _HANDLERS.get, _Walk.plain
        while stack:
            node, parent, part, scope = stack.pop()
            self.line = getattr(node, "lineno", self.line)
            handler_of(type(node), plain)(self, node, parent, part, scope)

    def push_block(self, statements: Sequence[ast.stmt], parent: int, part: Part, scope: _Scope) -> None:
        items = []
        for statement in statements:
            items.append((statement, parent, part, scope))
            if isinstance(statement, _JUMPS) and statement is not statements[-1]:
                part = self.outline.add_part(part, "unreachable")
        self.stack += reversed(items)

    def push_children(self, node: ast.AST, index: int, part: Part, scope: _Scope) -> None:
        for name in _in_stacking_order(type(node)):  # type: ignore[arg-type]
            if not (value := getattr(node, name)):
                continue
            if type(value) is not list:
                if isinstance(value, ast.AST):
                    self.stack.append((value, index, part, scope))
            elif isinstance(value[0], ast.stmt):
                under = index if name == "body" else self.outline.add(name, index, part, self.line)
                self.push_block(value, under, part, scope)
            else:
                for each in reversed(value):
                    if isinstance(each, ast.AST):
                        self.stack.append((each, index, part, scope))

    def plain(self, node: ast.AST, parent: int, part: Part, scope: _Scope) -> None:
        self.push_children(node, self.outline.add(type(node).__name__, parent, part, self.line), part, scope)

    def operation(self, node: Any, parent: int, part: Part, scope: _Scope) -> None:
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
            operand = node.operand
            if isinstance(operand, ast.Constant) and isinstance(operand.value, int | float):
                return self.outline.add_literal(-operand.value, parent, part, self.line)
        operators = node.ops if isinstance(node, ast.Compare) else [node.op]
        label = type(node).__name__ + " ".join([type(operator).__name__ for operator in operators])
        return self.push_children(node, self.outline.add(label, parent, part, self.line), part, scope)

    def constant(self, node: ast.Constant, parent: int, part: Part, scope: _Scope) -> None:
        value = node.value
        self.outline.add_literal(
            value if isinstance(value, int | float | str) else repr(value), parent, part, self.line
        )

    def name(self, node: ast.Name, parent: int, part: Part, scope: _Scope) -> None:
        outline, name = self.outline, node.id
        if type(node.ctx) is ast.Store and not outline.labels[parent].startswith("AugAssign"):
            return self.bind(name, parent, part, scope)
        label, binder, local = self.variables.get(name) or (name, None, False)
        index = outline.add(label, parent, part, self.line)
        if binder is None:
            outline.outside_names.append(index)
        else:
            outline.bindings.append((index, binder))
        part.calls.add((scope.function, name))
        if not local:
            part.calls.add(name)
        return None

    def bind(self, name: str, parent: int, part: Part, scope: _Scope) -> None:
        local = scope.function is not None and not scope.in_class
        variable = _Variable(*self.outline.add_variable(parent, part, self.line), local)
        if not local:
            self.declare(name, scope)
        if not (scope.in_class or part.unreachable):
            self.shadow(name, variable, scope)

    def shadow(self, name: str, variable: _Variable | None, scope: _Scope) -> None:
        scope.shadowed.append((name, self.variables.get(name)))
        self.variables[name] = variable

    def within(self, node: ast.AST, parent: int, part: Part, scope: _Scope) -> None:
        self.stack.append((scope, parent, part, scope))
        self.plain(node, parent, part, scope)

    def leave(self, ended: _Scope, parent: int, part: Part, scope: _Scope) -> None:
        self.variables.update(reversed(ended.shadowed))

    def declare(self, name: str, scope: _Scope) -> None:
        if not scope.in_class:
            self.outline.declared.add(name)
        if scope.in_class or self.outline.several_files:
            self.outline.declared.add(f".{name}")

    def parameter(self, node: ast.arg, parent: int, part: Part, scope: _Scope) -> None:
        self.bind(node.arg, parent, part, scope)

    def capture(self, node: Any, parent: int, part: Part, scope: _Scope) -> None:
        """An `except` clause or a pattern, which hold the name that they bind as plain text."""
        index = self.outline.add(type(node).__name__, parent, part, self.line)
        if name := getattr(node, "name", None) or getattr(node, "rest", None):
            self.bind(name, index, part, scope)
        self.push_children(node, index, part, scope)

    def attribute(self, node: ast.Attribute, parent: int, part: Part, scope: _Scope) -> None:
        index = self.outline.add(f".{node.attr}", parent, part, self.line)
        self.outline.outside_names.append(index)
        if type(node.ctx) is ast.Store:
            self.outline.declared.add(f".{node.attr}")
        part.uses.add(node.attr)
        if isinstance(node.value, ast.Name) and node.value.id in ("self", "cls"):
            part.calls.add(node.attr)
        self.stack.append((node.value, index, part, scope))

    def call(self, node: ast.Call, parent: int, part: Part, scope: _Scope) -> None:
        if not (isinstance(node.func, ast.Name) and node.func.id in _PURE):
            part.has_effect()
        self.plain(node, parent, part, scope)

    def effect(self, node: ast.expr, parent: int, part: Part, scope: _Scope) -> None:
        part.has_effect()
        if construct := _EFFECTS[type(node)]:
            part.constructs.add(construct)
        self.plain(node, parent, part, scope)

    def closure(self, node: ast.expr, parent: int, part: Part, scope: _Scope) -> None:
        self.within(node, parent, part, _Scope(scope.function or part, []))

    def assignment(self, node: ast.Assign | ast.AnnAssign, parent: int, part: Part, scope: _Scope) -> None:
        targets = node.targets if isinstance(node, ast.Assign) else [node.target]
        keys = [scope.key(target.id) for target in targets if isinstance(target, ast.Name)]
        if len(keys) == len(targets) and not scope.in_class:
            part = self.outline.add_part(part, "function" if isinstance(node.value, ast.Lambda) else "value", *keys)
        self.push_children(node, self.outline.add("Assign", parent, part, self.line), part, scope)

    def expression(self, node: ast.Expr, parent: int, part: Part, scope: _Scope) -> None:
        if not isinstance(node.value, ast.Constant):  # A docstring is a comment.
            self.stack.append((node.value, parent, self.outline.add_part(part, "value"), scope))

    def branch(self, node: ast.If | ast.IfExp | ast.While, parent: int, part: Part, scope: _Scope) -> None:
        if not isinstance(node.test, ast.Constant) or (node.test.value and isinstance(node, ast.While)):
            return self.plain(node, parent, part, scope)
        taken, skipped = (node.body, node.orelse) if node.test.value else (node.orelse, node.body)
        for branch, owner in ((skipped, self.outline.add_part(part, "unreachable")), (taken, part)):
            if isinstance(branch, list):
                self.push_block(branch, parent, owner, scope)
            else:
                self.stack.append((branch, parent, owner, scope))
        return None

    def definition(self, node: ast.FunctionDef | ast.ClassDef, parent: int, part: Part, scope: _Scope) -> None:
        part = self.outline.add_part(
            part, "type" if isinstance(node, ast.ClassDef) else "function", scope.key(node.name)
        )
        if not scope.in_class:
            self.shadow(node.name, None, scope)
        self.declare(node.name, scope)
        special = scope.in_class and node.name.startswith("__") and node.name.endswith("__")
        part.needed = special or scope.inherits  # Called by Python itself, or perhaps by the base class.
        if special and node.name not in ("__init__", "__post_init__", "__repr__"):
            part.constructs.add("protocol")
        if node.decorator_list:
            part.constructs.add("decorator")
        if isinstance(node, ast.ClassDef):
            bases = {getattr(base, "id", None) or getattr(base, "attr", None) for base in node.bases}
            part.constructs.add("protocol" if bases & {"Protocol", "ABC"} else "class")
            self.within(node, parent, part, _Scope(scope.function, [], in_class=True, inherits=bool(bases)))
        else:
            self.within(node, parent, part, _Scope(scope.function or part, []))

    def imports(self, node: ast.Import | ast.ImportFrom, parent: int, part: Part, scope: _Scope) -> None:
        """An import shows only where it is used, under the name that its library gave it."""
        for alias in node.names:
            self.shadow(alias.asname or alias.name, _Variable(alias.name), scope)
            if alias.asname:
                self.outline.add_part(part, "value", alias.asname).uses.add(alias.name)

    def shared_names(self, node: ast.Global | ast.Nonlocal, parent: int, part: Part, scope: _Scope) -> None:
        part.uses.update(key for name in node.names for key in (name, scope.key(name)))

    def nothing(self, node: ast.Pass, parent: int, part: Part, scope: _Scope) -> None:
        pass


@cache
def _in_stacking_order(kind: type[ast.AST]) -> list[str]:
    names = [name for name in kind._fields if name not in _UNREAD_FIELDS]
    return sorted(names, key=lambda name: _EARLY_FIELDS.get(name, len(_EARLY_FIELDS)))[::-1]


_HANDLERS: dict[type, Callable[[_Walk, Any, int, Part, _Scope], None]] = {
    _Scope: _Walk.leave,
    ast.Name: _Walk.name,
    ast.Constant: _Walk.constant,
    ast.Attribute: _Walk.attribute,
    ast.Call: _Walk.call,
    ast.arg: _Walk.parameter,
    ast.Expr: _Walk.expression,
    ast.Pass: _Walk.nothing,
    **dict.fromkeys((ast.BinOp, ast.BoolOp, ast.UnaryOp, ast.Compare, ast.AugAssign), _Walk.operation),
    **dict.fromkeys((ast.Assign, ast.AnnAssign), _Walk.assignment),
    **dict.fromkeys((ast.If, ast.IfExp, ast.While), _Walk.branch),
    **dict.fromkeys((ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef), _Walk.definition),
    **dict.fromkeys((ast.Lambda, *_COMPREHENSIONS), _Walk.closure),
    **dict.fromkeys((ast.ExceptHandler, ast.MatchAs, ast.MatchStar, ast.MatchMapping), _Walk.capture),
    **dict.fromkeys((ast.Import, ast.ImportFrom), _Walk.imports),
    **dict.fromkeys((ast.Global, ast.Nonlocal), _Walk.shared_names),
    **dict.fromkeys(_EFFECTS, _Walk.effect),
}
