"""Norms, each with slope zero at zero, and condition numbers."""

from __future__ import annotations

import math
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ...core import defjvp, detach
from .. import linear_core as core
from ..arrays import Array, ArrayLike, Axis, Shape
from ..moduli import as_root, squared_modulus, with_tangent_of
from ..numpy_wrapper import composite, inline_primitive, static
from ..partials import direction
from .common import conjugated, placeholder, reshaped
from .degeneracy import undefined_at
from .linalg import inverse_or_nan
from .moments import root_of_squares
from .singular_values import svdvals


@inline_primitive
def p_norm(x: Array, p: float, axes: Shape) -> Array:
    return core.reduce_sum(np.abs(x) ** p, axes, True) ** (1 / p)


def _p_norm(g: Array, ans: Array, x: Array, p: float, axes: Shape) -> Array:
    unit = direction(x, ans)  # no power of this overflows unless the slope does
    if p > 2:
        slope = unit * np.abs(unit) ** (p - 2)  # for an even p, smooth through zero
    else:
        slope = np.sign(unit) * np.where(unit == 0, 1, np.abs(unit)) ** (p - 1)
    return core.reduce_sum(np.real(core.scale(g, conjugated(slope))), axes, True)


defjvp(p_norm, _p_norm)

Ord: TypeAlias = float | Literal["fro", "nuc"] | None


def _of_vectors(x: Array, ord: Any, axes: Shape) -> Array:
    if ord == 0:
        return np.sum((x != 0).astype(np.finfo(x.dtype).dtype), axes, keepdims=True)
    if ord in (1, np.inf, -np.inf):
        reduce: Any = np.sum if ord == 1 else np.max if ord > 0 else np.min
        return reduce(np.abs(x), axes, keepdims=True)
    return p_norm(x, float(ord), axes)


def _of_matrices(x: Array, ord: Any, axes: Shape) -> Array:
    if ord in (2, -2, "nuc"):
        s = svdvals(np.moveaxis(x, axes, (-2, -1)))
        reduce: Any = np.sum if ord == "nuc" else np.max if ord > 0 else np.min
        return np.expand_dims(reduce(np.abs(s), -1), axes)  # abs gives a zero its slope
    summed, compared = axes if abs(ord) == 1 else axes[::-1]
    extreme: Any = np.max if ord > 0 else np.min
    return extreme(np.sum(np.abs(x), summed, keepdims=True), compared, keepdims=True)


def _finished(norms: Array, x: Array, ord: Ord, axes: Shape, keepdims: bool) -> Array:
    """Norms that have kept their axes, in the form that the caller asked for."""
    if not keepdims:
        norms = norms[tuple(0 if axis in axes else slice(None) for axis in range(x.ndim))]
    if ord == 0 or math.prod(x.shape[axis] for axis in axes) > 1:
        return norms
    # Every norm of a single number is its modulus, whose square is smooth.
    return as_root(norms, lambda x: np.sum(squared_modulus(x), axes, keepdims=keepdims), x)


@composite(np.linalg.norm)
def _norm(x: ArrayLike, ord: Ord | None = None, axis: Axis = None, keepdims: bool = False) -> Array:
    ord, axes = static(ord, "ord="), tuple(range(x.ndim))
    if not x.size:
        return np.linalg.norm(placeholder(x), ord, axis, keepdims)
    if ord is not None or axis is not None:
        np.linalg.norm(np.ones((1,) * x.ndim), ord, axis)  # NumPy's errors
    if axis is not None:
        axes = normalize_axis_tuple(axis if isinstance(axis, tuple) else int(axis), x.ndim)
    is_vector = len(axes) == 1 or 1 in [x.shape[axis] for axis in axes]
    euclidean = (2,) if len(axes) == 1 else (2, -2, "nuc")
    if ord in (None, "fro", "f") or (is_vector and ord in euclidean):
        return root_of_squares(reshaped(x, x.shape), tuple(sorted(axes)), bool(keepdims))
    norms = _of_vectors(x, ord, axes) if len(axes) == 1 else _of_matrices(x, ord, axes)
    return _finished(norms, x, ord, axes, keepdims)


@composite(np.linalg.vector_norm)
def _vector_norm(
    x: ArrayLike, /, *, axis: Axis = None, keepdims: bool = False, ord: Ord = 2
) -> Array:
    ord = static(ord, "ord=")
    if not x.size or isinstance(ord, str):  # a constant, or NumPy's error
        return np.linalg.vector_norm(placeholder(x), axis=axis, keepdims=keepdims, ord=ord)
    axes = tuple(range(x.ndim) if axis is None else sorted(normalize_axis_tuple(axis, x.ndim)))
    if ord in (None, 2):
        return root_of_squares(reshaped(x, x.shape), axes, bool(keepdims))
    return _finished(_of_vectors(x, ord, axes), x, ord, axes, keepdims)


@composite(np.linalg.cond)
def _cond(x: ArrayLike, p: Ord | None = None) -> Array:
    p = static(p, "p=")
    if not x.size:
        return np.linalg.cond(placeholder(x), p)
    with np.errstate(all="ignore"):
        if p in (None, 2, -2):
            s = svdvals(x)
            largest, smallest = np.max(s, -1), np.min(np.abs(s), -1)
            ratio = smallest / largest if p == -2 else largest / smallest
        else:
            inverse = inverse_or_nan(x)
            ratio = _norm(x, p, (-2, -1)) * _norm(inverse, p, (-2, -1))
        singular = ~np.isfinite(ratio) & ~np.any(np.isnan(x), (-2, -1))
        pole = np.sum(np.real(undefined_at(x, singular[..., None, None], 0)), (-2, -1))
        value = np.where(singular, np.inf, detach(ratio))[()]
        dtype = np.linalg.cond(np.ones((1, 1), x.dtype), p).dtype  # complex in older NumPy
        return with_tangent_of(value, ratio + pole).astype(dtype, copy=False)
