"""Integrals of samples: the trapezoid rule and Simpson's."""

from __future__ import annotations

import numpy as np
from scipy import integrate

from fwdgrad.numpy.arrays import Array, ArrayLike
from fwdgrad.numpy.rules.twins import twin_of


def _trapezoids(y: Array, x: Array, dx: Array, axis: int) -> Array:
    """The area over each interval."""
    if x is not None and x.ndim == 1:
        dx = np.diff(x).reshape(-1, *[1] * (y.ndim - 1 - axis % y.ndim))
    elif x is not None:
        dx = np.diff(np.broadcast_to(x, np.broadcast_shapes(x.shape, y.shape)), axis=axis)
    before = (slice(None),) * (axis % y.ndim)
    return dx * (y[*before, 1:] + y[*before, :-1]) / 2


@twin_of(integrate.trapezoid)
def _trapezoid(
    ans: Array, y: ArrayLike, x: ArrayLike = None, dx: ArrayLike = 1.0, axis: int = -1
) -> Array:
    return np.sum(_trapezoids(y, x, dx, axis), axis)


@twin_of(integrate.cumulative_trapezoid)
def _cumulative_trapezoid(
    ans: Array,
    y: ArrayLike,
    x: ArrayLike = None,
    dx: ArrayLike = 1.0,
    axis: int = -1,
    initial: int | None = None,
) -> Array:
    sums = np.cumsum(_trapezoids(y, x, dx, axis), axis)
    return np.pad(sums, [(full - found, 0) for full, found in zip(ans.shape, sums.shape)])


def _ratio(a: Array, b: Array) -> Array:
    """SciPy leaves out a term that would divide by an empty interval."""
    return np.where(b == 0, 0, a / np.where(b == 0, 1, b))


@twin_of(integrate.simpson)
def _simpson(
    ans: Array, y: ArrayLike, x: ArrayLike = None, *, dx: ArrayLike = 1.0, axis: int = -1
) -> Array:
    n = y.shape[axis]
    if n <= 2:
        return _trapezoid(ans, y, x, dx, axis)
    if x is None:  # on a unit grid, so that a spacing of zero is like any other
        return dx * _simpson(ans, y, np.arange(n), axis=axis)
    y, h = np.moveaxis(y, axis, -1), np.diff(x if x.ndim == 1 else np.moveaxis(x, axis, -1))
    a, b = h[..., :-1:2], h[..., 1::2]  # a parabola spans each pair of intervals
    ends = y[..., :-2:2] * (2 - _ratio(b, a)) + y[..., 2::2] * (2 - _ratio(a, b))
    total = np.sum((a + b) * (ends + y[..., 1:-1:2] * _ratio((a + b) ** 2, a * b)), axis=-1)
    if n % 2 == 0:  # the interval left over lies under the parabola through the last three samples
        a, b = h[..., -2], h[..., -1]
        total = total + y[..., -1] * _ratio(b * (3 * a + 2 * b), a + b)
        total = total + y[..., -2] * _ratio(b * (3 * a + b), a)
        total = total - y[..., -3] * _ratio(b**3, a * (a + b))
    return total / 6
