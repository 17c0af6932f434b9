"""Faster ways to NumPy's own results, for arrays long enough to repay a look at their layout."""

from __future__ import annotations

import functools

import numpy as np
from numpy import ndarray

from ... import speed_ups
from ...rule_types import Function, Value
from .. import linear_core as core
from ..arrays import Array, Shape, filled
from ..indexing import may_repeat
from ..partials import sech_squared
from . import recycling
from .attaching import kernel_of
from .blocks import by_rows
from .short_rows import is_short


def _is_long(x: object) -> bool:
    return type(x) is ndarray and x.size > speed_ups.long


@kernel_of(core.broadcast_to)
def _broadcast_to(otherwise: Function, x: Value, shape: Shape) -> Array:
    if type(x) is np.float64 and min(shape, default=0) >= 0 and speed_ups.are_on:
        return filled(shape, x)
    if _is_long(x) and x.shape[-1] == 1 and is_short(shape[-1]) and x.flags.c_contiguous:
        x = np.repeat(x, shape[-1], -1)  # else each later step would start a loop for each row
    return otherwise(x, shape)


@kernel_of(core.getitem)
def _gather(otherwise: Function, x: Array, *index: Value) -> Array:
    if type(x) is not ndarray:
        return otherwise(x, *index)
    if len(index) == 1 and type(places := index[0]) is ndarray and _is_long(places):
        is_flat = x.ndim == 1 and x.flags.c_contiguous and places.flags.c_contiguous
        if is_flat and places.dtype == np.intp:  # this takes half the time of a subscript
            return by_rows(x.take, places)
    return x[index]


@kernel_of(core.scatter)
def _scatter(
    otherwise: Function,
    base: Array,
    value: Array,
    *index: Value,
    accumulate: bool = False,
    in_place: bool = False,
) -> Array:
    if _is_long(base) and not any(base.strides) and not base.flat[0]:  # zeros need no reading
        base, in_place = recycling.zeros(base.shape, base.dtype), True
        accumulate = accumulate and may_repeat(index)
    return otherwise(base, value, *index, accumulate=accumulate, in_place=in_place)


@kernel_of(core.roll)
def _roll(otherwise: Function, x: Array, shift: int, axis: int) -> Array:
    if type(x) is not ndarray or not (speed_ups.are_on and x.flags.c_contiguous):
        return otherwise(x, shift, axis)
    if x.size < speed_ups.large:
        return _rolled(x, shift, axis)
    if axis == 0:
        return _rolled(x, shift, axis, recycling.empty(x.shape, x.dtype))
    return by_rows(_rolled, x, shift, axis, into=_rolled)


def _rolled(x: Array, shift: int, axis: int, out: Array | None = None) -> Array:
    before, cut = (slice(None),) * axis, x.shape[axis] - shift
    return np.concatenate((x[*before, cut:], x[*before, :cut]), axis, out)


@kernel_of(sech_squared)
def _sech_squared(otherwise: Function, x: Array, tanh: Array) -> Array:
    """The exponentials are needed only where ``1 - tanh**2`` cancels."""
    if type(x) is not ndarray or x.size < 4 * speed_ups.sizable or x.dtype.char != "d":
        return otherwise(x, tanh)
    result = np.square(tanh, order="C")
    np.subtract(1, result, out=result)
    tails = np.flatnonzero(result < 0.05)
    result.put(tails, otherwise(x.take(tails), None))
    return result


@kernel_of(core.reduce_sum)
def _reduce_sum(otherwise: Function, x: Array, axes: Shape, keepdims: bool) -> Array:
    if not _is_long(x):
        return otherwise(x, axes, keepdims)
    has_short_rows = x.dtype.char in "fd" and is_short(x.shape[-1]) and x.flags.c_contiguous
    if not (has_short_rows and axes in ((x.ndim - 2,), (x.ndim - 1,))):
        return otherwise(x, axes, keepdims)
    total = _sum_of_short_rows(x, axes[0])
    return np.expand_dims(total, axes) if keepdims else total


def _sum_of_short_rows(x: Array, axis: int) -> Array:
    """NumPy starts a loop for each row. This adds in the same order."""
    if axis == x.ndim - 1:
        return functools.reduce(np.add, np.moveaxis(x, -1, 0))
    total = np.einsum("...ij->...j", x)
    return total if np.isfinite(total).all() else np.add.reduce(x, axis)  # for its warning
