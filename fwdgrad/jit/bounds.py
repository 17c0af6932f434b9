"""What is known of an integer before it is computed. That spares a loop most of its checks."""

from __future__ import annotations

import itertools
import operator
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from .graph import Node

_ARITHMETIC = {"add": operator.add, "subtract": operator.sub, "multiply": operator.mul}
_DEEPEST = 50


class Bounds(NamedTuple):
    low: int
    high: int

    def within(self, low: int, high: int) -> bool:
        return low <= self.low and self.high <= high


ANY = Bounds(-(2**63), 2**63 - 1)


def bounds_of(node: Node, known: dict[Node, Bounds], depth: int = 0) -> Bounds:
    """``known`` has those of the loops' indices, and keeps those that are found."""
    if node not in known:
        if node.dtype != "int64" or depth > _DEEPEST:
            return ANY
        found = exact_bounds(node, known, depth)
        known[node] = found if found.within(*ANY) else ANY
    return known[node]


def exact_bounds(node: Node, known: dict[Node, Bounds], depth: int = 0) -> Bounds:
    """As if integers never overflowed."""
    if node.is_uniform:
        return Bounds(int(node.attr), int(node.attr))
    if node.op == "steps":
        return Bounds(0, max(bounds_of(node.inputs[0].inputs[0], known).high, 0))
    if node.op not in (*_ARITHMETIC, "where", "maximum", "minimum", "remainder", "floor_divide"):
        return bounds_of(node.inputs[0], known, depth + 1) if node.op in ("view", "copy") else ANY
    x, y = [bounds_of(operand, known, depth + 1) for operand in node.inputs[-2:]]
    if node.op == "where":
        return Bounds(min(x.low, y.low), max(x.high, y.high))
    if node.op in ("remainder", "floor_divide") and y.low <= 0:
        return ANY
    if node.op == "remainder":
        return Bounds(0, y.high - 1)
    step: dict[str, Callable[[int, int], int]] = {
        "maximum": max,
        "minimum": min,
        "floor_divide": operator.floordiv,
        **_ARITHMETIC,
    }
    corners = [step[node.op](a, b) for a, b in itertools.product(x, y)]
    return Bounds(min(corners), max(corners))


def constant_difference(x: Node, y: Node) -> int | None:
    """``x - y`` if that is always the same, as it is for ``2 * (i + 1)`` and ``2 * i``."""
    terms = _terms(x)
    terms.subtract(_terms(y))
    return None if any(n for node, n in terms.items() if node is not None) else terms[None]


def _terms(node: Node, depth: int = 0) -> Counter[Node | None]:
    """It as a sum of multiples of other nodes, and under None a constant."""
    if node.is_uniform:
        return Counter({None: int(node.attr)})
    if node.op in _ARITHMETIC and depth < 8:
        x, y = (_terms(operand, depth + 1) for operand in node.inputs)
        if node.op != "multiply":
            (x.update if node.op == "add" else x.subtract)(y)
            return x
        for factor, other in (x, y), (y, x):
            if factor.keys() == {None}:
                return Counter({term: n * factor[None] for term, n in other.items()})
    return Counter({node: 1})
