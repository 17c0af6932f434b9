"""Ufuncs on large arrays: their values, and their built-in rules, block by block.

On a GPU, such a rule is one launch.
"""

from __future__ import annotations

import dataclasses
import functools

import numpy as np
from numpy import float64, ndarray

from ... import speed_ups
from ...core import CONSTANT
from ...definitions import table
from ...rule_types import Arguments, Function, Keywords, Tangent, Value
from ...tracer import Box, Primitive
from .. import linear_core as core
from .. import numpy_jvps as numpy_jvps  # whose rules are sped up here
from ..arrays import Array
from ..devices import DEVICE_TYPES
from ..numpy_boxes import ArrayBox
from ..operators import BINARY, UNARY
from .blocks import by_rows, may_be_large
from .fusing import rule_in_one_launch
from .short_rows import by_columns, forms_all_pairs

_SUMS = np.add, np.subtract, np.negative


def _on_sizable_arrays(ufunc: np.ufunc, otherwise: Function, *args: Array) -> Array:
    if ufunc in _SUMS and forms_all_pairs(*args):
        return by_columns(ufunc, *args)
    if not may_be_large(*args):
        return otherwise(*args)
    if ufunc is not np.power:
        return by_rows(otherwise, *args, into=ufunc)
    # ** has ways of its own for some exponents, which np.power lacks.
    is_square = type(args[1]) is int and args[1] == 2 and args[0].dtype.kind == "f"
    return by_rows(otherwise, *args, into=_square if is_square else None)


def _square(x: Array, two: int, out: Array) -> None:
    np.square(x, out=out)


def _compute_in_blocks(op: Primitive, ufunc: np.ufunc) -> None:
    otherwise = op.kernel  # most steps are on scalars, so these two spare them `kernel_of`

    def unary(x: Array) -> Array:
        if type(x) is ndarray and x.size >= speed_ups.sizable:
            return _on_sizable_arrays(ufunc, otherwise, x)
        return otherwise(x)

    def binary(x: Array, y: Array) -> Array:
        if (type(x) is ndarray and x.size >= speed_ups.sizable) or (
            type(y) is ndarray and y.size >= speed_ups.sizable
        ):
            return _on_sizable_arrays(ufunc, otherwise, x, y)
        return otherwise(x, y)

    many = functools.partial(_on_sizable_arrays, ufunc, otherwise)
    op.kernel = {1: unary, 2: binary}.get(ufunc.nin, many)  # type: ignore[assignment]


class _EntrywiseRule:
    """A rule of ours treats each entry by itself, which the user's rule in its place need not."""

    def __init__(self, op: Primitive, ufunc: np.ufunc, whole: Function) -> None:
        self.op, self.ufunc, self.whole = op, ufunc, whole
        self.fused = functools.partial(rule_in_one_launch, ufunc, whole)

    def apply(
        self, argnums: list[int], gs: list[Tangent], ans: Value, args: Arguments, kwargs: Keywords
    ) -> Array:
        rule, g = self.whole, gs[0]
        if type(g) is float64 and type(ans) is float64:  # as in most steps of a simulation
            return rule(argnums, gs, ans, args, kwargs)
        if isinstance(g, ArrayBox):
            if not speed_ups.are_on or isinstance(ans, Box):
                return rule(argnums, gs, ans, args, kwargs)
            rule = self.fused if type(ans) in DEVICE_TYPES else rule
            return g._through(rule, argnums, gs, ans, args)
        if type(ans) is ndarray and ans.size >= speed_ups.sizable:
            rule = self._on_sizable_arrays
        elif type(ans) in DEVICE_TYPES:
            rule = self.fused
        return rule(argnums, gs, ans, args, kwargs)

    def _on_sizable_arrays(
        self, argnums: list[int], gs: list[Tangent], ans: Array, args: Arguments, kwargs: Keywords
    ) -> Array:
        ufunc, whole = self.ufunc, self.whole
        if ufunc in _SUMS and len(gs) == len(args):
            return self.op(*gs)
        if ans.size < speed_ups.large:
            return whole(argnums, gs, ans, args, kwargs)
        # The steps of these rules have kernels of their own, and are too quick to repay small blocks.
        if ufunc is np.subtract and argnums == [1]:
            return core.negative(gs[0])
        if ufunc in _SUMS or ufunc is np.multiply:
            terms = [whole([i], [g], ans, args, kwargs) for i, g in zip(argnums, gs)]
            return functools.reduce(core.add, terms)

        def on_block(ans: Array, *blocks: Array) -> Array:
            return whole(argnums, list(blocks[: len(gs)]), ans, blocks[len(gs) :], kwargs)

        return by_rows(on_block, ans, *gs, *args)


def speed_up_ufunc(op: Primitive) -> None:
    """For the primitive of a ufunc, once it has our rule."""
    ufunc, rule = op.fun, op.rules.jvp
    if isinstance(ufunc, np.ufunc) and ufunc.nout == 1 and not ufunc.signature:  # noqa: SIM102
        if rule is not None and rule is not CONSTANT:
            faster = _EntrywiseRule(op, ufunc, rule.apply)
            op.rules.jvp = dataclasses.replace(rule, apply=faster.apply)
            for spelling in [op, *[x for x in (*BINARY, *UNARY) if x.rules is op.rules]]:
                _compute_in_blocks(spelling, ufunc)


for _definition in table.values():
    if _definition.primitive is not None:
        speed_up_ufunc(_definition.primitive)
