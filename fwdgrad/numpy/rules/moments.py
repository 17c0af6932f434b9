"""Means, variances and standard deviations."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable

import numpy as np
from numpy.typing import DTypeLike

from ...core import defjvp
from ...tracer import peek
from .. import linear_core as core
from ..arrays import Array, ArrayLike, Axis, Shape
from ..devices import can_read_without_waiting
from ..moduli import as_root, squared_modulus
from ..numpy_wrapper import composite, inline_primitive
from ..partials import direction
from .common import axes_of, conjugated, in_dtype
from .reductions import mask_of, selected, total_of


def _count(a: Array, axis: Axis, keepdims: bool, where: Array | bool) -> Array | int:
    """How many entries take part: a Python int, or with a mask an array of floats."""
    if where is True:
        return math.prod(a.shape[i] for i in axes_of(a, axis))
    precision = np.finfo(np.result_type(a.dtype, np.float32)).dtype
    return in_dtype(np.sum(mask_of(a, where), axis, keepdims=keepdims), precision)


def _warn_if(condition: Array | bool, message: str) -> None:
    if condition is not False and can_read_without_waiting(condition) and np.any(peek(condition)):
        warnings.warn(message, RuntimeWarning, stacklevel=2)


@composite(np.mean)
def _mean(
    a: ArrayLike,
    axis: Axis = None,
    dtype: DTypeLike | None = None,
    out: None = None,
    keepdims: bool = False,
    *,
    where: Array | bool = True,
) -> Array:
    if dtype is None and a.dtype == np.float16:
        return _mean(a, axis, np.float32, out, keepdims, where=where).astype(np.float16)
    count = _count(a, axis, keepdims, where)
    _warn_if(count == 0, "Mean of empty slice.")
    return in_dtype(total_of(a, axis, dtype, out, keepdims, None, where) / count, dtype)


def _spread(finish: Callable[..., Array]) -> Callable[..., Array]:
    """``finish`` takes the deviations from the mean, and their degrees of freedom last."""

    def definition(
        a: ArrayLike,
        axis: Axis = None,
        dtype: DTypeLike | None = None,
        out: None = None,
        ddof: int = 0,
        keepdims: bool = False,
        *,
        where: Array | bool = True,
        mean: ArrayLike | None = None,
        correction: int | None = None,
    ) -> Array:
        if correction is not None and ddof != 0:
            raise ValueError("ddof and correction can't be provided simultaneously.")
        freedom = _count(a, axis, keepdims, where) - float(correction or ddof)
        _warn_if(freedom <= 0, "Degrees of freedom <= 0 for slice")
        freedom = max(freedom, 0.0) if where is True else np.maximum(freedom, 0)
        if mean is None:
            total = total_of(a, axis, dtype, None, True, None, where)
            mean = in_dtype(total / _count(a, axis, True, where), total.dtype)
        deviations = selected(a - mean, where, False)
        result = finish(deviations, axes_of(a, axis), bool(keepdims), freedom)
        return in_dtype(result, dtype or np.finfo(deviations.dtype).dtype)

    return definition


def _mean_square(x: Array, axes: Shape, keepdims: bool, divisor: Array | float) -> Array:
    return core.reduce_sum(squared_modulus(x), axes, keepdims) / divisor


@inline_primitive
def euclidean(x: Array, axes: Shape, keepdims: bool, divisor: Array | float = 1.0) -> Array:
    """The root of the sum of squares over ``divisor``, whose slope at zero is zero in every mode."""
    squares = core.reduce_sum(squared_modulus(x), axes, keepdims)
    return np.sqrt(squares if type(divisor) is float and divisor == 1 else squares / divisor)


def _euclidean(
    g: Array, ans: Array, x: Array, axes: Shape, keepdims: bool, divisor: Array | float
) -> Array:
    along = np.real(core.scale(g, conjugated(x)))
    return core.scale(core.reduce_sum(along, axes, keepdims), direction(1, ans * divisor))


defjvp(euclidean, _euclidean)


def root_of_squares(x: Array, axes: Shape, keepdims: bool, divisor: Array | float = 1.0) -> Array:
    root = euclidean(x, axes, keepdims, divisor)
    return as_root(root, lambda x: _mean_square(x, axes, keepdims, divisor), x)


composite(np.var)(_spread(_mean_square))
composite(np.std)(_spread(root_of_squares))
