"""Sums, products and extremes along axes, and running sums and products."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ...tracer import Primitive
from .. import linear_core as core
from .. import numpy_jvps as table
from ..arrays import Array, ArrayLike, Axis, Operand
from ..linear_core import along_last_axis
from ..numpy_wrapper import asarray, composite
from .common import array_and_axis, axes_of, in_dtype


def selected(a: Array, where: Array | bool, neutral: Operand) -> Array:
    """``a``, with ``neutral`` for the entries that ``where=`` leaves out."""
    return a if where is True else np.where(mask_of(a, where), a, neutral)


def mask_of(a: Array, where: Array | bool) -> Array:
    """``where=`` as booleans in the shape of ``a``."""
    mask = asarray(where)
    if isinstance(where, np.ndarray):
        np.empty(0, mask.dtype).astype(bool, casting="safe")  # NumPy's error
    return np.broadcast_to(in_dtype(mask, np.dtype(bool)), a.shape)


def _accumulating(reduce: Primitive, ufunc: Any) -> Callable[..., Array]:
    def definition(
        a: ArrayLike,
        axis: Axis = None,
        dtype: DTypeLike | None = None,
        out: None = None,
        keepdims: bool = False,
        initial: ArrayLike | None = None,
        where: Array | bool = True,
    ) -> Array:
        terms = selected(in_dtype(a, dtype), where, bool(ufunc.identity))
        total = in_dtype(reduce(terms, axes_of(a, axis), bool(keepdims)), dtype)
        return total if initial is None else ufunc(_initial(initial, total.dtype), total)

    return definition


def _initial(initial: Array, dtype: np.dtype[Any]) -> Array:
    if initial.ndim:
        raise ValueError("setting an array element with a sequence.")
    return in_dtype(initial, dtype)


def _choosing(reduce: Primitive, worst: float) -> Callable[..., Array]:
    def definition(
        a: ArrayLike,
        axis: Axis = None,
        out: None = None,
        keepdims: bool = False,
        initial: ArrayLike | None = None,
        where: Array | bool = True,
    ) -> Array:
        axes = axes_of(a, axis)
        if initial is None:
            if where is not True:
                raise ValueError("To use a where mask one has to specify 'initial'.")
            return reduce(a, axes, bool(keepdims))
        # The initial value is one more entry, so that it has its equal share in a tie.
        initial = _initial(initial, a.dtype)
        rows = along_last_axis(selected(a, where, worst if a.dtype.kind in "fc" else initial), axes)
        rows = np.concatenate([np.broadcast_to(initial, (*rows.shape[:-1], 1)), rows], -1)
        best = reduce(rows, (rows.ndim - 1,), False)
        return np.expand_dims(best, axes) if keepdims else best

    return definition


total_of = composite(np.sum, integers=True)(_accumulating(core.reduce_sum, np.add))
composite(np.prod)(_accumulating(table.reduce_prod, np.multiply))
composite(np.max, np.amax)(_choosing(table.reduce_max, -math.inf))
composite(np.min, np.amin)(_choosing(table.reduce_min, math.inf))


@composite(np.cumsum)
def _cumsum(
    a: ArrayLike, axis: Axis = None, dtype: DTypeLike | None = None, out: None = None
) -> Array:
    return in_dtype(core.cumsum(*array_and_axis(in_dtype(a, dtype), axis)), dtype)


@composite(np.cumprod)
def _cumprod(
    a: ArrayLike, axis: Axis = None, dtype: DTypeLike | None = None, out: None = None
) -> Array:
    a, axis = array_and_axis(in_dtype(a, dtype), axis)
    return in_dtype(table.cumprod(a.swapaxes(axis, -1)).swapaxes(axis, -1), dtype)
