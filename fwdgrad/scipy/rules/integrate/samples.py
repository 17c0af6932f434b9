"""Simpson's rule. Following SciPy's own code would give a wrong derivative at ``dx=0``."""

from __future__ import annotations

import numpy as np
from scipy import integrate

from fwdgrad.numpy.arrays import Array, ArrayLike
from fwdgrad.numpy.rules.twins import twin_of


def _ratio(a: Array, b: Array) -> Array:
    """SciPy leaves out a term that would divide by an empty interval."""
    return np.where(b == 0, 0, a / np.where(b == 0, 1, b))


@twin_of(integrate.simpson)
def _simpson(
    ans: Array,
    y: ArrayLike,
    x: ArrayLike | None = None,
    *,
    dx: ArrayLike = 1.0,  # type: ignore[assignment]
    axis: int = -1,
) -> Array:
    n = y.shape[axis]
    if n <= 2:
        return np.trapezoid(y, x, dx, axis)  # type: ignore[call-overload]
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
