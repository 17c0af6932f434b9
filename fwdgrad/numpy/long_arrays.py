"""Faster ways to NumPy's own results, for arrays long enough to repay a look at their layout."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from .arrays import Array, Shape

LONG = 8192  # elements

# glibc hands free memory back to the system once it has twice the largest block it has seen freed.
# So freeing one large block, which is never touched, spares later temporaries their page faults.
np.empty(31 << 20, np.uint8)


def is_long(x: Any) -> bool:
    return type(x) is np.ndarray and x.size > LONG


def is_blank(x: Array) -> bool:
    """Whether it is one zero, broadcast."""
    return not any(x.strides) and not x.flat[0]


def gather(x: Array, index: Array) -> Array:
    is_flat = x.ndim == 1 and x.flags.c_contiguous and index.flags.c_contiguous
    return x.take(index) if is_flat and index.dtype == np.intp else x[index]  # in half the time


def reduce_sum(x: Array, axes: Shape, keepdims: bool) -> Array:
    has_short_rows = x.dtype.char in "fd" and 1 < x.shape[-1] < 8 and x.flags.c_contiguous
    if not (has_short_rows and axes in ((x.ndim - 2,), (x.ndim - 1,))):
        return np.add.reduce(x, axes, keepdims=keepdims)  # type: ignore[call-overload]
    total = _sum_of_short_rows(x, axes[0])
    return np.expand_dims(total, axes) if keepdims else total


def _sum_of_short_rows(x: Array, axis: int) -> Array:
    """NumPy starts a loop for each row, as of three coordinates. This adds in the same order."""
    if axis == x.ndim - 1:
        return functools.reduce(np.add, np.moveaxis(x, -1, 0))
    total = np.einsum("...ij->...j", x)
    return total if np.isfinite(total).all() else np.add.reduce(x, axis)  # for its warning
