"""Small matrices inside loops become routines of matrices.c. Elsewhere LAPACK is worth its call."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

import numpy as np

from ..numpy import solves
from ..numpy.arrays import Array, Shape
from ..numpy.rules import determinants, linalg
from ..rule_types import Function, Value
from ..tracer import Primitive
from .graph import BOOL, DOUBLE, Node
from .lower import node_of
from .simplify import Builder

_LARGEST = 24  # rows

matrix_rules: dict[Primitive, Callable[..., Value]] = {}


def _lowers_small(op: Primitive) -> Callable[[Function], Function]:
    def register(rule: Function) -> Function:
        @functools.wraps(rule)
        def if_small(graph: Builder, ans: Value, a: Array, *rest: Value, **named: Value) -> Value:
            matrices = [a, *[x for x in rest if type(x) is not bool]]
            are_small = all(x.ndim == 2 and x.size and x.dtype == DOUBLE for x in matrices)
            return rule(graph, a, *rest, **named) if are_small and len(a) <= _LARGEST else None

        matrix_rules[op] = if_small
        return rule

    return register


def _routine(
    graph: Builder, call: tuple[str | int, ...], operands: list[Node], shape: Shape
) -> tuple[Node, Node]:
    """Its result, and the number after that."""
    size = math.prod(shape)
    node = graph.add("routine", operands, (size + 1,), DOUBLE, call)
    result = graph.viewed(node, lambda view: view.indexed((slice(size),)))
    return graph.reshape(result, shape), graph.viewed(node, lambda view: view.indexed((size,)))


def _or_raising(graph: Builder, result: Node, status: Node) -> Node:
    graph.guard(graph.cast(status, BOOL))
    return result


def _solution(graph: Builder, a: Array, b: Array) -> tuple[Node, Node]:
    return _routine(graph, ("solve", *b.shape), [node_of(graph, a), node_of(graph, b)], b.shape)


@_lowers_small(solves.solve)
def _solve(graph: Builder, a: Array, b: Array) -> Node:
    return _or_raising(graph, *_solution(graph, a, b))


@_lowers_small(linalg.inv)
def _inv(graph: Builder, a: Array) -> Node:
    return _solve(graph, a, np.eye(len(a)))


@_lowers_small(linalg.inverse_or_nan)
def _inverse_or_nan(graph: Builder, a: Array) -> Node:
    inverse, status = _solution(graph, a, np.eye(len(a)))
    nan = graph.literal(np.nan, (), DOUBLE)
    return graph.apply("where", DOUBLE, graph.cast(status, BOOL), inverse, nan)


@_lowers_small(solves.solve_triangular)
def _solve_triangular(graph: Builder, a: Array, b: Array, lower: bool) -> Node:
    call, operands = ("solve_triangular", *b.shape, int(lower)), [a, b]
    return _or_raising(
        graph, *_routine(graph, call, [node_of(graph, x) for x in operands], b.shape)
    )


@_lowers_small(solves.invert_lower)
def _invert_lower(graph: Builder, a: Array) -> Node:
    return _solve_triangular(graph, a, np.eye(len(a)), True)


@_lowers_small(linalg.cholesky)
def _cholesky(graph: Builder, a: Array, upper: bool) -> Node | None:
    if upper:
        return None
    return _or_raising(graph, *_routine(graph, ("cholesky", len(a)), [node_of(graph, a)], a.shape))


def _pivots(graph: Builder, a: Array) -> tuple[Node, Node]:
    return _routine(graph, ("pivots", len(a)), [node_of(graph, a)], (len(a),))


def _signed_product(graph: Builder, factors: Node, sign: Node) -> Node:
    return graph.apply("scale", DOUBLE, sign, graph.reduce("multiply", factors, (0,)))


@_lowers_small(determinants.det)
def _det(graph: Builder, a: Array) -> Node:
    return _signed_product(graph, *_pivots(graph, a))


@_lowers_small(determinants.slogdet)
def _slogdet(graph: Builder, a: Array) -> Value:
    pivots, sign = _pivots(graph, a)
    logs = graph.apply("log", DOUBLE, graph.apply("absolute", DOUBLE, pivots))
    signs = graph.apply("sign", DOUBLE, pivots)
    return [_signed_product(graph, signs, sign), graph.reduce("add", logs, (0,))]
