"""Reads the settings that a Python script spells out, without running it."""

import ast
import textwrap
import warnings
from contextlib import suppress

_MAX_STEPS = 10_000
_MAX_CHARACTERS = 1_000_000


class _Unknown(Exception):
    """Only running the script would give this value."""


class Launcher:
    def __init__(self, source: bytes) -> None:
        self._nodes: list[ast.AST] = []
        self.fault: str | None = None
        """Why nothing could be read."""
        try:
            with warnings.catch_warnings(action="ignore"):
                self._nodes = list(ast.walk(ast.parse(source)))
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            self.fault = f"not valid Python: {error}".replace("<unknown>, ", "")
        self._variables: dict[str, ast.expr] = {}
        self._settings: dict[object, ast.expr] = {}
        self._steps = 0
        for node in self._nodes:
            match node:
                case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, ast.expr() as value):
                    self._variables[name] = value
                case ast.AugAssign(ast.Name(name), operator, value) if name in self._variables:
                    self._variables[name] = ast.BinOp(self._variables[name], operator, value)
                case ast.Assign([ast.Subscript(_, ast.Constant(key)) | ast.Attribute(_, key)], value):
                    self._settings[key] = value
                case ast.keyword(key, value):
                    self._settings[key] = value
                case ast.Dict(keys, values):
                    pairs = zip(keys, values, strict=True)
                    self._settings |= {each.value: item for each, item in pairs if isinstance(each, ast.Constant)}

    def mentions(self, text: str) -> bool:
        return any(isinstance(node, ast.Constant) and node.value == text for node in self._nodes)

    def value(self, name: str) -> object:
        """What is given as the keyword, key, attribute or else variable of this name; None if that is not plain."""
        self._steps = 0
        with suppress(_Unknown, RecursionError):
            return self._evaluate(self._settings.get(name) or self._variables.get(name))
        return None

    def _evaluate(self, node: ast.expr | None) -> object:
        self._steps += 1
        if self._steps > _MAX_STEPS:
            raise _Unknown
        match node:
            case ast.Constant(value):
                return value
            case ast.Name(name):
                return self._evaluate(self._variables.get(name))
            case ast.BinOp(left, ast.Add(), right):
                return self._text(left, right)
            case ast.JoinedStr(parts):
                return self._text(*parts)
            case ast.FormattedValue(inner, -1, None):
                return str(self._evaluate(inner))
            case ast.Call(ast.Attribute(inner, "strip" | "lstrip" | "rstrip"), [], []):
                return self._text(inner).strip()
            case ast.Call(ast.Name("dedent") | ast.Attribute(_, "dedent"), [inner], []):
                return textwrap.dedent(self._text(inner))
            case ast.Call(ast.Name("dict"), [], keywords) if all(each.arg for each in keywords):
                return {each.arg: self._evaluate(each.value) for each in keywords}
            case ast.Dict(keys, values):
                return {self._text(key): self._evaluate(item) for key, item in zip(keys, values, strict=True)}
        raise _Unknown

    def _text(self, *nodes: ast.expr | None) -> str:
        text = ""
        for node in nodes:
            part = self._evaluate(node)
            if not isinstance(part, str) or len(text) + len(part) > _MAX_CHARACTERS:
                raise _Unknown
            text += part
        return text
