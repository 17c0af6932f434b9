"""Many tangents at once, stacked along a first axis that the rules do not see."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..containers import flatten, leaves_of, unflatten
from ..core import Rule
from ..numpy import linear_core as core
from ..numpy.arrays import Array
from ..numpy.indexing import is_basic
from ..numpy.linear_maps import Linearity
from ..numpy.numpy_wrapper import asarray
from ..tracer import Primitive, current, peek
from . import few_rows
from .batch_rules import batched, result_example
from .tangents import LinearTrace, TangentBox, example, keeps_type, not_linear

HEADROOM = 8  # a batch is sized for a limit this many times lower, so that it rarely has to shrink
_NEVER_WIDER = {core.reshape, core.transpose, core.roll, core.reduce_sum, core.copy}


class Batch(LinearTrace):
    """Before an array would pass ``limit`` elements, it drops its last tangents, and ``size`` falls."""

    def __init__(self, size: int, limit: float = math.inf) -> None:
        super().__init__()
        self.size, self.limit = size, limit
        self._has_shrunk = False

    def box(self, stack: Array) -> TangentBox:
        return TangentBox(example(stack.shape[1:], stack), self, stack)

    def apply(self, linearity: Linearity, argnums: list[int], args: Any, kwargs: Any) -> Any:
        op, tangent, nodes, in_rows = linearity.op, args[argnums[0]], list(args), False
        for i in argnums:
            nodes[i] = node = self._kept_rows(args[i]) if self._has_shrunk else args[i]._node
            in_rows |= type(node) is dict
        if not in_rows:  # most steps cannot grow, and so need no look at their size
            if linearity.elementwise and keeps_type(args, tangent):
                return TangentBox(tangent._value, self, op(*nodes, **kwargs))
            if op in _NEVER_WIDER or (op is core.getitem and is_basic(args[1:])):
                return self.box(batched(linearity, argnums, nodes, kwargs))
        bound = 0 if in_rows else _size_bound(op, args)
        may_spread = bound >= few_rows.LONG > tangent.size and self.size <= few_rows.MOST_ROWS
        if in_rows or may_spread or self.size * bound > self.limit:
            result = result_example(linearity, argnums, args, kwargs)
            if self.size * result.size > self.limit and self.size > 1:
                self.size = max(1, int(self.limit / HEADROOM / result.size))
                self._has_shrunk = True
                return self.apply(linearity, argnums, args, kwargs)
            tangents = [args[i] for i in argnums]
            if (in_rows or may_spread) and few_rows.suits_rows(linearity, tangents, result):
                rows = few_rows.row_by_row(linearity, argnums, args, kwargs, result)
                box = TangentBox(result, self, rows)
                return box if result.size >= few_rows.LONG else self.box(self.node_of(box))
            for i in argnums:
                nodes[i] = self.node_of(args[i])
        return self.box(batched(linearity, argnums, nodes, kwargs))

    def node_of(self, tangent: Any) -> Any:
        """All of a batch as one array, or None if it is zero."""
        if super().node_of(tangent := current(tangent)) is None:
            return None
        if type(node := self._kept_rows(tangent)) is dict:
            node = tangent._node = few_rows.stacked(node, self.size, tangent._value)
        return node

    def _kept_rows(self, tangent: TangentBox) -> Any:
        """Its node, without the tangents that were dropped after it was made."""
        node = tangent._node
        if type(node) is dict:
            tangent._node = {k: row for k, row in node.items() if k < self.size}
        elif len(node) > self.size:
            tangent._node = node[: self.size]
        return tangent._node

    def apply_opaque(self, op: Primitive, argnums: list[int], args: Any, kwargs: Any) -> Any:
        result = self.by_rows(functools.partial(op, **kwargs), args)
        _check_linear(op, argnums, args, kwargs, [x._node for x in leaves_of(result)])
        return result

    def by_rows(self, fun: Callable[..., Any], args: Sequence[Any]) -> Any:
        """Call ``fun`` on one tangent after another."""
        results = [
            flatten(fun(*[self.node_of(x)[k] if self.owns(x) else x for x in args]))
            for k in range(self.size)
        ]
        columns = zip(*[leaves for leaves, _ in results])
        return unflatten(
            results[0][1],
            [None if xs[0] is None else self.box(core.stack(*map(asarray, xs))) for xs in columns],
        )


def on_whole_batch(rule: Rule, argnums: list[int], gs: list[Any], ans: Array, args: Any) -> Any:
    """An elementwise rule broadcasts over a batch by itself, if it is given the batch's arrays."""
    batch, like, stacks = gs[0]._trace, gs[0]._value, []
    for g in gs:
        is_alike = type(g) is TangentBox and g._trace is batch and g._value is like
        if is_alike and type(g._node) is np.ndarray and len(g._node) == batch.size:
            stacks.append(g._node)
    # If nothing is broadcast, the axis of the batch meets no other, and no array grows.
    if len(stacks) == len(gs) and getattr(ans, "shape", ()) == gs[0].shape and not batch.ended:
        found = rule(argnums, stacks, ans, args, {})
        if type(found) is np.ndarray and found.dtype is like.dtype:
            return TangentBox(like, batch, found)
    return rule(argnums, gs, ans, args, {})


def _size_bound(op: Primitive, args: Sequence[Any]) -> int:
    """No less than the size of the result, and much quicker to find."""
    if op is core.broadcast_to:
        return math.prod(args[1])
    sizes = [math.prod(getattr(arg, "shape", ())) for arg in args]
    return sum(sizes) if op is core.concatenate or op is core.stack else math.prod(sizes)


def _check_linear(op: Primitive, argnums: list[int], args: Any, kwargs: Any, found: Any) -> None:
    """We cannot see inside ``op``, but it has to map one more tangent as linearity predicts."""

    def combined(rows: Array) -> Array:
        return -2 * peek(rows).sum(0)

    probe = [combined(x._node) if i in argnums else peek(x) for i, x in enumerate(args)]
    for result, rows in zip(leaves_of(op.fun(*probe, **kwargs)), found):
        size = np.abs(peek(rows)).sum() + 1e-6  # loosely, as an iterative solver is linear
        if np.abs(result - combined(rows)).sum() > 1e-2 * size:
            raise not_linear(f"applies {op.name} to its tangent")
