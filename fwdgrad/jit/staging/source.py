"""The syntax tree of a function, if there is a source that still compiles to its very code."""

from __future__ import annotations

import ast
import contextlib
import functools
import linecache
import warnings
import weakref
from collections.abc import Iterator
from types import CodeType, FunctionType
from typing import TypeAlias

Definition: TypeAlias = ast.FunctionDef | ast.Lambda

# The functions inside one that we have compiled ourselves, from a source that was checked.
trusted: weakref.WeakSet[CodeType] = weakref.WeakSet()


def definition_of(function: FunctionType) -> Definition | None:
    code = function.__code__
    text = "".join(linecache.getlines(code.co_filename, function.__globals__))
    if (module := _parsed(text)) is None:
        return None
    for statement in module.body:
        if code.co_firstlineno <= (statement.end_lineno or 0):
            # A notebook compiles each statement by itself, which can give other code.
            is_same = code in trusted or code in _compiled(module) or code in _compiled(statement)
            return _find(statement, code) if is_same else None
    return None


def nested_code(code: CodeType) -> Iterator[CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield constant
            yield from nested_code(constant)


@functools.lru_cache(maxsize=32)
def _parsed(text: str) -> ast.Module | None:
    with contextlib.suppress(SyntaxError, ValueError), warnings.catch_warnings(action="ignore"):
        return ast.parse(text)
    return None


@functools.lru_cache(maxsize=32)
def _compiled(tree: ast.Module | ast.stmt) -> set[CodeType]:
    module = tree if isinstance(tree, ast.Module) else ast.Module([tree], [])
    with contextlib.suppress(SyntaxError), warnings.catch_warnings(action="ignore"):
        return set(nested_code(compile(module, "", "exec", dont_inherit=True)))
    return set()


def _find(statement: ast.stmt, code: CodeType) -> Definition | None:
    """Of the lambdas on one line, it is the one whose body ends where the code does."""
    found = [
        node
        for node in ast.walk(statement)
        if isinstance(node, Definition)
        and getattr(node, "name", "<lambda>") == code.co_name
        and [*getattr(node, "decorator_list", []), node][0].lineno == code.co_firstlineno
    ]
    if len(found) > 1:
        places = {(line, column, end) for line, _, column, end in code.co_positions() if end}
        found = [node for node in found if places & _places_in(node)]
    return found[0] if len(found) == 1 else None


def _places_in(node: Definition) -> set[tuple[int, int, int | None]]:
    """Those of the names in a lambda, but not in the lambdas inside it."""
    places, pending = set(), [node.body] if isinstance(node, ast.Lambda) else []
    while pending:
        if isinstance(part := pending.pop(), ast.Name):
            places.add((part.lineno, part.col_offset, part.end_col_offset))
        elif not isinstance(part, ast.Lambda):
            pending += ast.iter_child_nodes(part)  # type: ignore[arg-type]
    return places
