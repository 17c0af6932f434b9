"""Faster ways to NumPy's own results, for arrays long enough to repay a look at their layout."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from ..threads import in_threads
from .arrays import Array, Shape
from .blocks import LARGE, by_rows, is_in_c_order
from .indexing import is_basic
from .short_rows import is_short

LONG = 8192  # elements

# glibc hands free memory back to the system once it has twice the largest block it has seen freed.
# So freeing one large block, which is never touched, spares later temporaries their page faults.
np.empty(31 << 20, np.uint8)


def is_long(x: Any) -> bool:
    return type(x) is np.ndarray and x.size > LONG


def is_blank(x: Array) -> bool:
    """Whether it is one zero, broadcast."""
    return not any(x.strides) and not x.flat[0]


def broadcast_to(x: Array, shape: Shape) -> Array:
    """Short rows are written out: each later step would start a loop for every one of them."""
    if x.shape[-1] == 1 and is_short(shape[-1]) and x.flags.c_contiguous:
        x = np.repeat(x, shape[-1], -1)
    return np.broadcast_to(x, shape)


def gather(x: Array, index: Array) -> Array:
    is_flat = x.ndim == 1 and x.flags.c_contiguous and index.flags.c_contiguous
    if not (is_flat and index.dtype == np.intp):
        return x[index]
    return by_rows(lambda part: x[part.ravel()].reshape(part.shape), index)  # a flat one is fastest


def store(base: Array, index: Any, value: Array, accumulate: bool = False) -> None:
    """``base[index] = value``, or ``+=``, where the index names no place twice."""

    def write(target: Array, where: Any, part: Array) -> None:
        if accumulate:
            target[where] += part
        else:
            target[where] = part

    if type(value) is type(base) is np.ndarray and value.size >= LARGE // 2 and is_basic(index):
        target = base[index]
        if target.shape == value.shape and not np.may_share_memory(target, value):
            in_threads(lambda rows: write(target, rows, value[rows]), len(target))
            return
    write(base, index, value)


def reduce_sum(x: Array, axes: Shape, keepdims: bool) -> Array:
    if x.size >= LARGE and x.ndim > 1 and axes == (x.ndim - 1,) and is_in_c_order(x):
        return np.concatenate(in_threads(lambda rows: _sum(x[rows], axes, keepdims), len(x)))
    return _sum(x, axes, keepdims)


def _sum(x: Array, axes: Shape, keepdims: bool) -> Array:
    has_short_rows = x.dtype.char in "fd" and is_short(x.shape[-1]) and x.flags.c_contiguous
    if not (has_short_rows and axes in ((x.ndim - 2,), (x.ndim - 1,))):
        return np.add.reduce(x, axes, keepdims=keepdims)  # type: ignore[call-overload]
    total = _sum_of_short_rows(x, axes[0])
    return np.expand_dims(total, axes) if keepdims else total


def _sum_of_short_rows(x: Array, axis: int) -> Array:
    """NumPy starts a loop for each row. This adds in the same order."""
    if axis == x.ndim - 1:
        return functools.reduce(np.add, np.moveaxis(x, -1, 0))
    total = np.einsum("...ij->...j", x)
    return total if np.isfinite(total).all() else np.add.reduce(x, axis)  # for its warning
