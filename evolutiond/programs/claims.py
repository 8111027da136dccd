"""What must be proved for two versions of a Python file to be equal."""

import ast
from collections import Counter
from dataclasses import dataclass

from evolutiond.programs.pure_functions import BUILTINS, NotProved
from evolutiond.programs.syntax import canonical

# Even where it never runs, a `yield` or a `global` changes what a function means.
_ALLOWED = (
    *(ast.Return, ast.Assign, ast.AnnAssign, ast.AugAssign, ast.If, ast.For, ast.Pass, ast.Expr),
    *(ast.Constant, ast.Name, ast.Tuple, ast.UnaryOp, ast.BinOp, ast.BoolOp, ast.IfExp, ast.Compare, ast.Call),
    *(ast.operator, ast.unaryop, ast.boolop, ast.cmpop, ast.expr_context),
)


@dataclass(frozen=True)
class Claim:
    functions: dict[str, list[bool]]
    """Those that changed, and those that call them. For each parameter, whether it is a bool and not an int."""
    before: dict[str, ast.AST]
    after: dict[str, ast.AST]


def has_pure_function(module: ast.Module) -> bool:
    """Most files have none, and then nothing about them can be proved."""
    return any(isinstance(node, ast.FunctionDef) and _is_pure(node) for node in module.body)


def claim_of(before: ast.Module, after: ast.Module) -> Claim:
    """Raises `NotProved` unless the two differ only in the bodies of pure functions."""
    if len(before.body) != len(after.body):
        raise NotProved("a definition came or went")
    changed = set()
    for old, new in zip(before.body, after.body, strict=True):
        if canonical(old) == canonical(new):
            continue
        if not (isinstance(old, ast.FunctionDef) and isinstance(new, ast.FunctionDef) and _is_pure(new)):
            raise NotProved("more than the bodies of pure functions changed")
        if (old.name, canonical(old.args)) != (new.name, canonical(new.args)):
            raise NotProved("a signature changed")
        changed.add(new.name)
    old_names, new_names = _fixed_names(before), _fixed_names(after)
    functions = {}
    for name in sorted(_with_callers(changed, after)):
        function = new_names.get(name)
        if not isinstance(function, ast.FunctionDef) or name not in old_names:
            raise NotProved(f"{name} is not a pure function of integers and booleans")
        functions[name] = [getattr(each.annotation, "id", None) == "bool" for each in function.args.args]
    return Claim(functions, old_names, new_names)


def _with_callers(changed: set[str], module: ast.Module) -> set[str]:
    """A caller may pass what the proof does not cover, such as a float, so it has to be proved too."""
    users: dict[str, list[ast.stmt]] = {}
    for statement in module.body:
        for name in {node.id for node in ast.walk(statement) if isinstance(node, ast.Name)}:
            users.setdefault(name, []).append(statement)
    affected, queue = set(changed), list(changed)
    while queue:
        for user in users.get(queue.pop(), ()):
            if not isinstance(user, ast.FunctionDef):
                raise NotProved("a changed function is used outside any function")
            if user.name not in affected:
                affected.add(user.name)
                queue.append(user.name)
    return affected


def _fixed_names(module: ast.Module) -> dict[str, ast.AST]:
    """The pure functions and the constants whose names are bound nowhere else in the file."""
    bound: Counter[object] = Counter()
    for node in ast.walk(module):
        if isinstance(node, ast.Name):
            bound[node.id] += not isinstance(node.ctx, ast.Load)
        elif isinstance(node, ast.alias):
            bound[node.asname or node.name.partition(".")[0]] += 1
        else:
            bound.update(getattr(node, field, None) for field in ("name", "arg", "rest"))
    if any(bound[name] for name in (*BUILTINS, "*")):
        raise NotProved("the name of a built-in function may be bound to something else")
    names: dict[str, ast.AST] = {}
    for statement in module.body:
        match statement:
            case ast.FunctionDef(name=name) if _is_pure(statement):
                names[name] = statement
            case ast.Assign(targets=[ast.Name(id=name)], value=value):
                names[name] = value
    return {name: node for name, node in names.items() if bound[name] == 1}


def _is_pure(function: ast.FunctionDef) -> bool:
    signature = function.args
    if function.decorator_list or signature.posonlyargs or signature.kwonlyargs or signature.vararg or signature.kwarg:
        return False
    types = [getattr(each.annotation, "id", None) for each in signature.args if each.annotation]
    return (
        all(name in ("int", "bool") for name in types)
        and all(isinstance(each, ast.Constant) and type(each.value) in (int, bool) for each in signature.defaults)
        and all(isinstance(statement, _ALLOWED) for statement in function.body)  # Spares most functions the walk.
        and all(isinstance(node, _ALLOWED) for statement in function.body for node in ast.walk(statement))
    )
