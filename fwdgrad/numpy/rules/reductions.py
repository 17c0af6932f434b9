"""Sums, products, extremes and moments along axes, and sorting."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from ...core import defjvp
from ...tracer import Primitive, peek
from .. import linear_core as core
from .. import numpy_jvps as table
from ..devices import on_device
from ..moduli import as_root, squared_modulus
from ..numpy_wrapper import (
    Array,
    ArrayLike,
    Axis,
    Shape,
    array_module,
    asarray,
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


def along_last_axis(a: Array, axes: Shape) -> Array:
    """``a`` with ``axes`` merged into one, which comes last."""
    others = [axis for axis in range(a.ndim) if axis not in axes]
    shape = (*[a.shape[axis] for axis in others], math.prod(a.shape[axis] for axis in axes))
    return core.reshape(core.transpose(a, (*others, *axes)), shape)


def _selected(a: Array, where: Any, neutral: Any) -> Array:
    return a if where is True else np.where(_mask(a, where), a, neutral)


def _mask(a: Array, where: Any) -> Array:
    mask = asarray(where)
    if isinstance(where, np.ndarray):
        np.empty(0, mask.dtype).astype(bool, casting="safe")  # NumPy's error
    return np.broadcast_to(in_dtype(mask, np.dtype(bool)), a.shape)


def _accumulating(reduce: Primitive, ufunc: Any) -> Callable[..., Array]:
    def definition(
        a: ArrayLike,
        axis: Axis = None,
        dtype: Any = None,
        out: Any = None,
        keepdims: bool = False,
        initial: ArrayLike = None,
        where: Any = True,
    ) -> Array:
        refuse_out(out)
        terms = _selected(in_dtype(a, dtype), where, bool(ufunc.identity))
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
        out: Any = None,
        keepdims: bool = False,
        initial: ArrayLike = None,
        where: Any = True,
    ) -> Array:
        refuse_out(out)
        axes = axes_of(a, axis)
        if initial is None:
            if where is not True:
                raise ValueError("To use a where mask one has to specify 'initial'.")
            return reduce(a, axes, bool(keepdims))
        # The initial value is one more entry, so that it has its equal share in a tie.
        initial = _initial(initial, a.dtype)
        rows = along_last_axis(
            _selected(a, where, worst if a.dtype.kind in "fc" else initial), axes
        )
        rows = np.concatenate([np.broadcast_to(initial, (*rows.shape[:-1], 1)), rows], -1)
        best = reduce(rows, (rows.ndim - 1,), False)
        return np.expand_dims(best, axes) if keepdims else best

    return definition


_sum = composite(np.sum, integers=True)(_accumulating(core.reduce_sum, np.add))
composite(np.prod)(_accumulating(table.reduce_prod, np.multiply))
composite(np.max, np.amax)(_choosing(table.reduce_max, -math.inf))
composite(np.min, np.amin)(_choosing(table.reduce_min, math.inf))


def _count(a: Array, axis: Axis, keepdims: bool, where: Any) -> Any:
    """How many entries take part: a Python int, or with a mask an array of floats."""
    if where is True:
        return math.prod(a.shape[i] for i in axes_of(a, axis))
    precision = np.finfo(np.result_type(a.dtype, np.float32)).dtype
    return in_dtype(np.sum(_mask(a, where), axis, keepdims=keepdims), precision)


def _warn_if(condition: Any, message: str) -> None:
    if condition is not False and not on_device(condition) and np.any(peek(condition)):
        warnings.warn(message, RuntimeWarning, stacklevel=2)


@composite(np.mean)
def _mean(
    a: ArrayLike,
    axis: Axis = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    *,
    where: Any = True,
) -> Array:
    if dtype is None and a.dtype == np.float16:
        return _mean(a, axis, np.float32, out, keepdims, where=where).astype(np.float16)
    count = _count(a, axis, keepdims, where)
    _warn_if(count == 0, "Mean of empty slice.")
    return in_dtype(_sum(a, axis, dtype, out, keepdims, None, where) / count, dtype)


def _spread(finish: Callable[..., Array]) -> Callable[..., Array]:
    """``finish`` takes the deviations from the mean, and their degrees of freedom last."""

    def definition(
        a: ArrayLike,
        axis: Axis = None,
        dtype: Any = None,
        out: Any = None,
        ddof: int = 0,
        keepdims: bool = False,
        *,
        where: Any = True,
        mean: ArrayLike = None,
        correction: int | None = None,
    ) -> Array:
        refuse_out(out)
        if correction is not None and ddof != 0:
            raise ValueError("ddof and correction can't be provided simultaneously.")
        freedom = _count(a, axis, keepdims, where) - float(correction or ddof)
        _warn_if(freedom <= 0, "Degrees of freedom <= 0 for slice")
        freedom = max(freedom, 0.0) if where is True else np.maximum(freedom, 0)
        if mean is None:
            total = _sum(a, axis, dtype, None, True, None, where)
            mean = in_dtype(total / _count(a, axis, True, where), total.dtype)
        deviations = _selected(a - mean, where, False)
        result = finish(deviations, axes_of(a, axis), bool(keepdims), freedom)
        return in_dtype(result, dtype or np.finfo(deviations.dtype).dtype)

    return definition


def _mean_square(x: Array, axes: Shape, keepdims: bool, divisor: Array) -> Array:
    return core.reduce_sum(squared_modulus(x), axes, keepdims) / divisor


@inline_primitive
def euclidean(x: Array, axes: Shape, keepdims: bool, divisor: Array = 1.0) -> Array:
    """The root of the sum of squares over ``divisor``, whose slope at zero is zero in every mode."""
    squares = core.reduce_sum(squared_modulus(x), axes, keepdims)
    return np.sqrt(squares if type(divisor) is float and divisor == 1 else squares / divisor)


def _euclidean(
    g: Array, ans: Array, x: Array, axes: Shape, keepdims: bool, divisor: Array
) -> Array:
    along = np.real(core.scale(g, np.conj(x) if is_complex(x) else x))
    return core.scale(core.reduce_sum(along, axes, keepdims), direction(1, ans * divisor))


defjvp(euclidean, _euclidean)


def root_of_squares(x: Array, axes: Shape, keepdims: bool, divisor: Array = 1.0) -> Array:
    root = euclidean(x, axes, keepdims, divisor)
    return as_root(root, lambda x: _mean_square(x, axes, keepdims, divisor), x)


composite(np.var)(_spread(_mean_square))
composite(np.std)(_spread(root_of_squares))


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
    arange = array_module(a).arange
    starts = arange(math.prod(a.shape[:axis]))[:, None] * (a.shape[axis] * step) + arange(step)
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
