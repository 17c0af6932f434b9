"""A function's place, and its source as one expression, with only the branch that a call took."""

from __future__ import annotations

import ast
import copy
import functools
import inspect
import linecache
import os
from collections.abc import Callable
from types import CodeType
from typing import Any

from ..numpy.arrays import is_complex
from ..rewriting import running

_LONGEST = 72  # characters; the name of a rule says more than a longer formula
_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep

# Our rules take care over dtypes, signed zeros and rounding, which would hide their calculus.
_TEXTBOOK: dict[str, Callable[..., str]] = {
    "like": lambda x, ans: x,
    "unless_vanishing": lambda quotient, divisor, g: quotient,
    "inverse": lambda x, numerator="1": f"{numerator} / {x}",
    "np.reciprocal": lambda x: f"1 / {x}",
    "along_base": lambda g, ans, x, y: f"scale({g}, {y} * {x} ** ({y} - 1))",
    "sech_squared": lambda x, tanh: f"1 - {tanh} ** 2",
    "arcsin_slope": lambda x: f"1 / np.sqrt(1 - {x} ** 2)",
}


def code_of(function: Any) -> CodeType | None:
    code = getattr(function, "__code__", None)
    is_followed_rule = code is not None and code.co_filename == running.__file__
    return code_of(function.__wrapped__) if is_followed_rule else code


def parameters(function: object) -> tuple[str, ...]:
    code = code_of(function)
    return code.co_varnames[inspect.ismethod(function) : code.co_argcount] if code else ()


def location(function: object) -> str:
    code = code_of(getattr(function, "func", function))
    return place(code.co_filename, code.co_firstlineno) if code else ""


def place(file: str, line: int) -> str:
    if file.startswith(_PACKAGE):
        return f"fwdgrad/{file.removeprefix(_PACKAGE)}:{line}"
    return f"{os.path.basename(file)}:{line}"


def expression(function: object, spelled: dict[str, Any], values: dict[str, object]) -> str:
    """What it returns, or else its name. Parameters are renamed as ``spelled``, and have ``values``."""
    if code := code_of(function):
        node = copy.deepcopy(_definition(code))
        folder = _Folder(spelled, values, code.co_filename.startswith(_PACKAGE))
        if isinstance(node, ast.Lambda):
            return ast.unparse(folder.visit(node.body))
        if node and (result := folder.returned(node.body)) and len(ast.unparse(result)) <= _LONGEST:
            return ast.unparse(result)
    function = getattr(function, "func", function)
    return f"{getattr(function, '__name__', type(function).__name__)}(...)"


@functools.lru_cache(maxsize=256)
def _definitions(source: str) -> list[Any]:
    try:
        nodes = ast.walk(ast.parse(source))
    except SyntaxError:  # the file has changed since it was run
        return []
    return [node for node in nodes if isinstance(node, ast.Lambda | ast.FunctionDef)]


def _definition(code: CodeType) -> Any:
    """Several lambdas may share a line. The right one is the innermost to span all of the code."""
    spans = [
        ((line, start), (last, end))
        for line, last, start, end in code.co_positions()
        if start is not None and (line, start) != (last, end)
    ]
    found = None
    for node in _definitions("".join(linecache.getlines(code.co_filename))):
        if isinstance(node, ast.FunctionDef):
            first = min([node.lineno, *[part.lineno for part in node.decorator_list]])
            if (node.name, first) == (code.co_name, code.co_firstlineno):
                return node
        elif (code.co_name, code.co_firstlineno) == ("<lambda>", node.lineno) and spans:
            begins, ends = (node.lineno, node.col_offset), (node.end_lineno, node.end_col_offset)
            if all(begins <= start and end <= ends for start, end in spans):
                found = node
    return found


class _Folder(ast.NodeTransformer):
    """Writes a function as one expression: it inlines variables and decides the simple tests."""

    def __init__(self, spelled: dict[str, Any], values: dict[str, object], is_ours: bool) -> None:
        self._is_ours = is_ours
        self._spelled = spelled  # a new name for a parameter, or a list of names or numbers
        self._known = {"__builtins__": {"len": len}, "is_complex": is_complex, **spelled, **values}
        self._variables: dict[str, ast.expr] = {}

    def returned(self, body: list[ast.stmt]) -> ast.expr | None:
        for i, statement in enumerate(body):
            match statement:
                case ast.Expr(ast.Constant()):
                    pass  # a docstring
                case ast.Assign([ast.Name(name)], value) if len(self._variables) < 4:
                    self._variables[name] = self.visit(value)
                    self._known.pop(name, None)
                case ast.If(test, then, otherwise) if (holds := self._decide(test)) is not None:
                    return self.returned((then if holds else otherwise) + body[i + 1 :])
                case ast.Return(ast.expr() as result):
                    return self.visit(result)
                case _:
                    break
        return None

    def _decide(self, node: ast.expr) -> Any:
        """The truth or the number that ``node`` stands for, or None. It runs no code of the rule's."""
        for part in ast.walk(node):
            is_call = isinstance(part, ast.Call)
            if isinstance(part, ast.Attribute) or (
                is_call and ast.unparse(part.func) not in ("len", "is_complex")  # type: ignore[attr-defined]
            ):
                return None
        try:
            found = eval(ast.unparse(node), dict(self._known))
        except Exception:  # it depends on something that we do not know
            return None
        return found if isinstance(found, int) else None

    def visit_IfExp(self, node: ast.IfExp) -> ast.AST:
        if (holds := self._decide(node.test)) is None:
            return self.generic_visit(node)
        return self.visit(node.body if holds else node.orelse)

    def visit_Subscript(self, node: ast.Subscript) -> Any:
        entries = self._spelled.get(getattr(node.value, "id", ""))
        index = self._decide(node.slice) if isinstance(entries, list) else None
        if entries and index is not None and index < len(entries):
            return ast.Name(str(entries[index]))
        return self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        if not self._is_ours:
            return node
        node.keywords = [keyword for keyword in node.keywords if keyword.arg != "either"]
        if textbook := _TEXTBOOK.get(ast.unparse(node.func)):
            operands = [f"({ast.unparse(x).removesuffix(' + 0.0')})" for x in node.args]
            return ast.parse(textbook(*operands), mode="eval").body
        return node

    def visit_Name(self, node: ast.Name) -> ast.AST:
        if node.id in self._variables:
            return self._variables[node.id]
        name = self._spelled.get(node.id)
        return ast.Name(name) if isinstance(name, str) else node
