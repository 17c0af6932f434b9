"""Building the pieces of syntax that the transformed code is made of."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Sequence

STATEMENTS = "<fwdgrad's statements>"  # a constant, which becomes that module once it is compiled


def load(name: str) -> ast.Name:
    return ast.Name(name, ast.Load())


def assign(name: str, value: ast.expr | bool) -> ast.stmt:
    return ast.Assign(
        [ast.Name(name, ast.Store())], ast.Constant(value) if isinstance(value, bool) else value
    )


def ours(name: str) -> ast.expr:
    return ast.Attribute(ast.Constant(STATEMENTS), name, ast.Load())


def call(name: str, *args: ast.expr) -> ast.expr:
    return ast.Call(ours(name), list(args), [])


def parameters(names: Sequence[str] = ()) -> ast.arguments:
    return ast.arguments([], [ast.arg(name) for name in names], None, [], [], None, [])


def thunk(value: ast.expr) -> ast.expr:
    return ast.Lambda(parameters(), value)


def cells(names: Iterable[str]) -> ast.expr:
    """A function whose closure holds those variables."""
    return thunk(ast.Tuple([load(name) for name in sorted(names)], ast.Load()))


def function(name: str, args: ast.arguments, body: list[ast.stmt]) -> ast.FunctionDef:
    node = ast.parse("def f(): pass").body[0]  # its fields differ between versions of Python
    assert isinstance(node, ast.FunctionDef)
    node.name, node.args, node.body = name, args, body or [ast.Pass()]
    for place in node._attributes:
        delattr(node, place)
    return node


def located(nodes: list[ast.stmt], origin: ast.stmt) -> list[ast.stmt]:
    """What has no place in the source yet gets the start of that statement."""
    for part in (part for node in nodes for part in ast.walk(node)):
        if "lineno" in part._attributes and not hasattr(part, "lineno"):
            for name in ("lineno", "col_offset"):
                setattr(part, name, getattr(origin, name))
                setattr(part, f"end_{name}", getattr(origin, name))
    return nodes
