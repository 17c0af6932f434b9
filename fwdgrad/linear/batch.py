"""Many tangents at once, stacked along a first axis that the rules do not see."""

from __future__ import annotations

import functools
import math

import numpy as np

from .. import speed_ups
from ..containers import flatten, leaves_of, unflatten
from ..numpy import linear_core as core
from ..numpy.arrays import Array
from ..numpy.devices import ARRAY_TYPES
from ..numpy.indexing import is_basic
from ..numpy.numpy_wrapper import asarray
from ..rule_types import Arguments, Function, Keywords, Tangent, Value
from ..tracer import Primitive, current, peek
from . import few_rows
from .few_rows import Rows
from .tangents import LinearTrace, TangentBox, example, keeps_type, not_linear, result_example

HEADROOM = 8  # a batch is sized for a limit this many times lower, so that it rarely has to shrink
_NEVER_WIDER = {core.reshape, core.transpose, core.roll, core.reduce_sum, core.copy}


class BatchBox(TangentBox):
    """``_rows`` has the tangents: stacked in one array, or as `few_rows` keeps them."""

    __slots__ = ("_rows",)
    _trace: Batch

    def __init__(self, example: Array, trace: Batch, rows: Array | Rows) -> None:
        self._value, self._trace, self._rows = example, trace, rows
        self.shape, self.dtype = example.shape, example.dtype  # type: ignore[misc]

    def _through(
        self, rule: Function, argnums: list[int], gs: list[Tangent], ans: Array, args: Arguments
    ) -> Tangent:
        """If no tangent has to be broadcast, the rule does for a stack what it does for one.

        So it gets the stacks themselves, where otherwise each of its steps would pass `Batch.apply`.
        """
        batch, like, stacks = self._trace, self._value, []
        for g in gs:
            if type(g) is BatchBox and g._trace is batch and g._value is like:  # noqa: SIM102
                if type(g._rows) in ARRAY_TYPES and len(g._rows) == batch.size:
                    stacks.append(g._rows)
        if len(stacks) == len(gs) and getattr(ans, "shape", ()) == self.shape and not batch.ended:
            found = rule(argnums, stacks, ans, args, {})
            if type(found) in ARRAY_TYPES and found.dtype is like.dtype:
                return BatchBox(like, batch, found)
        return rule(argnums, gs, ans, args, {})


class Batch(LinearTrace):
    """Before an array would pass ``limit`` elements, it drops its last tangents, and ``size`` falls."""

    box_type = BatchBox

    def __init__(self, size: int, limit: float = math.inf) -> None:
        super().__init__()
        self.size, self.limit = size, limit
        self._has_shrunk = False

    def box(self, stack: Array) -> BatchBox:
        return BatchBox(example(stack.shape[1:], stack), self, stack)

    def apply(self, op: Primitive, argnums: list[int], args: Arguments, kwargs: Keywords) -> Value:
        linearity, tangent, stacks, in_rows = (
            op.rules.linearity,
            args[argnums[0]],
            list(args),
            False,
        )
        assert linearity is not None
        for i in argnums:
            stacks[i] = rows = self._kept_rows(args[i]) if self._has_shrunk else args[i]._rows
            in_rows |= type(rows) is dict
        if not in_rows and speed_ups.are_on:  # most steps cannot grow, so they skip the looks below
            if linearity.elementwise and keeps_type(args, tangent):
                return BatchBox(tangent._value, self, op(*stacks, **kwargs))
            if op in _NEVER_WIDER or (op is core.getitem and is_basic(args[1:])):
                return self.box(linearity.batch(argnums, *stacks, **kwargs))
        if self._shrinks_for(op, argnums, args, kwargs, in_rows):
            return self.apply(op, argnums, args, kwargs)
        if (box := self._by_few_rows(op, argnums, args, kwargs, in_rows)) is not None:
            return box
        for i in argnums if in_rows else ():
            stacks[i] = self.stack_of(args[i])
        return self.box(linearity.batch(argnums, *stacks, **kwargs))

    def _shrinks_for(
        self, op: Primitive, argnums: list[int], args: Arguments, kwargs: Keywords, in_rows: bool
    ) -> bool:
        """Drop tangents if the result would pass the limit."""
        if self.size == 1 or (not in_rows and self.size * _size_bound(op, args) <= self.limit):
            return False
        width = result_example(op, argnums, args, kwargs).size
        if self.size * width <= self.limit:
            return False
        self.size, self._has_shrunk = max(1, int(self.limit / HEADROOM / width)), True
        return True

    def _by_few_rows(
        self, op: Primitive, argnums: list[int], args: Arguments, kwargs: Keywords, in_rows: bool
    ) -> BatchBox | None:
        """The result, if the tangents are in rows already or are about to become long."""
        is_few = self.size <= few_rows.MOST_ROWS and args[argnums[0]].size < speed_ups.long
        if not (in_rows or (is_few and _size_bound(op, args) >= speed_ups.long)):
            return None
        result = result_example(op, argnums, args, kwargs)
        if not few_rows.suits_rows(op, [args[i] for i in argnums], result):
            return None
        box = BatchBox(result, self, few_rows.row_by_row(op, argnums, args, kwargs, result))
        return box if result.size >= speed_ups.long else self.box(self.stack_of(box))

    def stack_of(self, tangent: Value) -> Value:
        """All of a batch as one array, or None if it is zero."""
        if self.is_zero(tangent := current(tangent)):
            return None
        if type(rows := self._kept_rows(tangent)) is dict:
            rows = tangent._rows = few_rows.stacked(rows, self.size, tangent._value)
        return rows

    def _kept_rows(self, tangent: BatchBox) -> Array | Rows:
        """Without the tangents that were dropped after the box was made."""
        rows = tangent._rows
        if isinstance(rows, dict):
            tangent._rows = {k: row for k, row in rows.items() if k < self.size}
        elif len(rows) > self.size:
            tangent._rows = rows[: self.size]
        return tangent._rows

    def apply_opaque(
        self, op: Primitive, argnums: list[int], args: Arguments, kwargs: Keywords
    ) -> Value:
        result = self.one_by_one(functools.partial(op, **kwargs), args)
        _check_linear(op, argnums, args, kwargs, [x._rows for x in leaves_of(result)])
        return result

    def one_by_one(self, fun: Function, args: Arguments) -> Value:
        """Call ``fun`` on one tangent after another."""
        stacks = {i: self.stack_of(x) for i, x in enumerate(args) if self.owns(x)}
        results = [
            flatten(
                fun(
                    *[x if (rows := stacks.get(i)) is None else rows[k] for i, x in enumerate(args)]
                )
            )
            for k in range(self.size)
        ]
        columns = zip(*[leaves for leaves, _ in results])
        return unflatten(
            results[0][1],
            [None if xs[0] is None else self.box(core.stack(*map(asarray, xs))) for xs in columns],
        )


def _size_bound(op: Primitive, args: Arguments) -> int:
    """No less than the size of the result, and much quicker to find."""
    if op is core.broadcast_to:
        return math.prod(args[1])
    sizes = [math.prod(getattr(arg, "shape", ())) for arg in args]
    return sum(sizes) if op is core.concatenate or op is core.stack else math.prod(sizes)


def _check_linear(
    op: Primitive, argnums: list[int], args: Arguments, kwargs: Keywords, found: list[Array]
) -> None:
    """We cannot see inside ``op``, but it has to map one more tangent as linearity predicts."""

    def combined(rows: Array) -> Array:
        return -2 * peek(rows).sum(0)

    probe = [combined(x._rows) if i in argnums else peek(x) for i, x in enumerate(args)]
    for result, rows in zip(leaves_of(op.kernel(*probe, **kwargs)), found):
        size = np.abs(peek(rows)).sum() + 1e-6  # loosely, as an iterative solver is linear
        if np.abs(result - combined(rows)).sum() > 1e-2 * size:
            raise not_linear(f"applies {op.name} to its tangent")
