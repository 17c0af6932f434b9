"""What a line of source is for. That decides whether a warning or a guard is needed, and no value."""

from __future__ import annotations

import ast
import functools
import linecache
import warnings
from typing import NamedTuple

_SHOWING = {"print", "warn", "warning", "info", "debug", "error", "critical", "exception"}


class Line(NamedTuple):
    file: str
    number: int


def only_validates(line: Line) -> bool:
    """Whether it is an ``assert``, or the test of an ``if`` that does nothing but raise or report."""
    return line.number in _lines_by_purpose("".join(linecache.getlines(line.file)))[0]


def only_shows(line: Line) -> bool:
    """Whether it is part of a statement that prints, logs, warns or raises."""
    return line.number in _lines_by_purpose("".join(linecache.getlines(line.file)))[1]


@functools.lru_cache(maxsize=32)
def _lines_by_purpose(source: str) -> tuple[set[int], set[int]]:
    try:
        with warnings.catch_warnings(action="ignore"):
            nodes = list(ast.walk(ast.parse(source)))
    except SyntaxError:
        nodes = []
    tests = [x.test for x in nodes if isinstance(x, ast.Assert | ast.If) and _is_a_check(x)]
    return _numbers(tests), _numbers([x for x in nodes if isinstance(x, ast.stmt) and _shows(x)])


def _numbers(nodes: list[ast.expr] | list[ast.stmt]) -> set[int]:
    return {n for x in nodes for n in range(x.lineno, (x.end_lineno or 0) + 1)}


def _is_a_check(statement: ast.Assert | ast.If) -> bool:
    if isinstance(statement, ast.Assert) or isinstance(statement.body[-1], ast.Raise):
        return True
    return not statement.orelse and all(map(_shows, statement.body))


def _shows(statement: ast.stmt) -> bool:
    match statement:
        case ast.Expr(ast.Call(ast.Name(name) | ast.Attribute(attr=name))):
            return name in _SHOWING
    return isinstance(statement, ast.Raise)
