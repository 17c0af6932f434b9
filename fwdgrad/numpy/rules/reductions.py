"""Sums, products, extremes and moments along axes, and sorting."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from ...core import defjvp
from ...tracer import Primitive
from .. import linear_core as core
from .. import numpy_jvps as table
from ..moduli import as_root, squared_modulus
from ..numpy_wrapper import (
    Array,
    ArrayLike,
    Axis,
    Shape,
    composite,
    inline_primitive,
    is_complex,
    refuse_out,
)
from ..ordering import stable_order
from ..partials import direction


def axes_of(a: Array, axis: Axis) -> Shape:
    """The axes that ``axis`` names, counted from zero and in order."""
    if axis is None or (a.ndim == 0 and axis in (0, -1)):
        return tuple(range(a.ndim))
    if type(axis) is not int:
        np.add.reduce(np.empty((0,) * a.ndim), axis)  # NumPy's errors
    return tuple(sorted(normalize_axis_tuple(axis, a.ndim)))


def in_dtype(a: Array, dtype: Any) -> Array:
    return a if dtype is None or a.dtype == dtype else a.astype(dtype)


def _accumulating(reduce: Primitive) -> Callable[..., Array]:
    def definition(
        a: ArrayLike, axis: Axis = None, dtype: Any = None, out: Any = None, keepdims: bool = False
    ) -> Array:
        refuse_out(out)
        return in_dtype(reduce(in_dtype(a, dtype), axes_of(a, axis), bool(keepdims)), dtype)

    return definition


def _choosing(reduce: Primitive) -> Callable[..., Array]:
    def definition(
        a: ArrayLike, axis: Axis = None, out: Any = None, keepdims: bool = False
    ) -> Array:
        refuse_out(out)
        return reduce(a, axes_of(a, axis), bool(keepdims))

    return definition


_sum = composite(np.sum, integers=True)(_accumulating(core.reduce_sum))
composite(np.prod)(_accumulating(table.reduce_prod))
composite(np.max, np.amax)(_choosing(table.reduce_max))
composite(np.min, np.amin)(_choosing(table.reduce_min))


def _count(a: Array, axis: Axis) -> int:
    return math.prod(a.shape[i] for i in axes_of(a, axis))


@composite(np.mean)
def _mean(
    a: ArrayLike, axis: Axis = None, dtype: Any = None, out: Any = None, keepdims: bool = False
) -> Array:
    if not _count(a, axis):
        warnings.warn("Mean of empty slice.", RuntimeWarning, stacklevel=2)
    if dtype is None and a.dtype == np.float16:
        return _mean(a, axis, np.float32, out, keepdims).astype(np.float16)
    return in_dtype(_sum(a, axis, dtype, out, keepdims) / _count(a, axis), dtype)


def _deviations(a: Array, axis: Axis, dtype: Any, ddof: Any, correction: Any) -> tuple[Array, Any]:
    """The deviations from the mean, and their degrees of freedom."""
    if correction is not None:
        if ddof != 0:
            raise ValueError("ddof and correction can't be provided simultaneously.")
        ddof = correction
    freedom = _count(a, axis) - ddof
    if freedom <= 0:
        warnings.warn("Degrees of freedom <= 0 for slice", RuntimeWarning, stacklevel=2)
    return a - np.mean(a, axis, dtype, keepdims=True), float(max(freedom, 0))


@composite(np.var)
def _var(
    a: ArrayLike,
    axis: Axis = None,
    dtype: Any = None,
    out: Any = None,
    ddof: int = 0,
    keepdims: bool = False,
    *,
    correction: int | None = None,
) -> Array:
    deviations, freedom = _deviations(a, axis, dtype, ddof, correction)
    return in_dtype(_sum(squared_modulus(deviations), axis, dtype, out, keepdims) / freedom, dtype)


@inline_primitive
def euclidean(x: Array, axes: Shape, keepdims: bool, divisor: float = 1.0) -> Array:
    """The root of the sum of squares over ``divisor``, whose slope at zero is zero in every mode."""
    squares = core.reduce_sum(squared_modulus(x), axes, keepdims)
    return np.sqrt(squares if divisor == 1 else squares / divisor)


def _euclidean(
    g: Array, ans: Array, x: Array, axes: Shape, keepdims: bool, divisor: float
) -> Array:
    along = np.real(core.scale(g, np.conj(x) if is_complex(x) else x))
    return core.scale(core.reduce_sum(along, axes, keepdims), direction(1, ans * divisor))


defjvp(euclidean, _euclidean)


def root_of_squares(x: Array, axes: Shape, keepdims: bool, divisor: float = 1.0) -> Array:
    def square(x: Array) -> Array:
        return core.reduce_sum(squared_modulus(x), axes, keepdims) / divisor

    return as_root(euclidean(x, axes, keepdims, divisor), square, x)


@composite(np.std)
def _std(
    a: ArrayLike,
    axis: Axis = None,
    dtype: Any = None,
    out: Any = None,
    ddof: int = 0,
    keepdims: bool = False,
    *,
    correction: int | None = None,
) -> Array:
    refuse_out(out)
    deviations, freedom = _deviations(a, axis, dtype, ddof, correction)
    return in_dtype(root_of_squares(deviations, axes_of(a, axis), bool(keepdims), freedom), dtype)


def along_axis(a: Array, axis: int | None) -> tuple[Array, int]:
    """The array and axis of a function that works on the flattened array if given no axis."""
    if axis is None or a.ndim == 0:
        a = np.ravel(a)
    return a, normalize_axis_index(axis or 0, a.ndim)


@composite(np.cumsum)
def _cumsum(a: ArrayLike, axis: Axis = None, dtype: Any = None, out: Any = None) -> Array:
    refuse_out(out)
    return in_dtype(core.cumsum(*along_axis(in_dtype(a, dtype), axis)), dtype)


@composite(np.cumprod)
def _cumprod(a: ArrayLike, axis: Axis = None, dtype: Any = None, out: Any = None) -> Array:
    refuse_out(out)
    a, axis = along_axis(in_dtype(a, dtype), axis)
    return in_dtype(table.cumprod(a.swapaxes(axis, -1)).swapaxes(axis, -1), dtype)


@composite(np.sort)
def _sort(
    a: ArrayLike, axis: Axis = -1, kind: Any = None, order: Any = None, *, stable: Any = None
) -> Array:
    np.sort(np.empty((0,) * a.ndim), axis, kind, order, stable=stable)  # NumPy's errors
    a, axis = along_axis(a, axis)
    # One flat index is faster than an index for each axis.
    step = math.prod(a.shape[axis + 1 :])
    starts = np.arange(math.prod(a.shape[:axis]))[:, None] * (a.shape[axis] * step) + np.arange(
        step
    )
    starts = starts.reshape(*a.shape[:axis], 1, *a.shape[axis + 1 :])
    order = stable_order(a, axis)
    return core.getitem(core.reshape(a, (a.size,)), (order if step == 1 else order * step) + starts)


@composite(np.partition)
def _partition(
    a: ArrayLike, kth: Axis, axis: Axis = -1, kind: Any = "introselect", order: Any = None
) -> Array:
    np.partition(np.empty((1,) * a.ndim), 0, axis, kind, order)  # NumPy's errors
    a, axis = along_axis(a, axis)
    return table.partition(a, kth, axis)
