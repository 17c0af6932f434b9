"""`scipy.interpolate.CubicSpline`: its coefficients, from the slopes at the knots."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import linalg
from scipy.interpolate import CubicSpline

from fwdgrad.checked import holds_box
from fwdgrad.definitions import load_definitions
from fwdgrad.library.numpy_calls import replaces
from fwdgrad.mutable.opening import opened
from fwdgrad.numpy.arrays import Array, Unconverted
from fwdgrad.numpy.dispatch import dispatch
from fwdgrad.numpy.numpy_wrapper import asarray
from fwdgrad.numpy.rules.twins import twinned

from .piecewise import per_row, set_polynomial

_NAMED = {"clamped": (1, 0.0), "natural": (2, 0.0)}


def solve_banded(bands: Array, right: Array) -> Array:
    """For as many bands above the diagonal as below it."""
    load_definitions("scipy.linalg")
    width = len(bands) // 2
    args = ((width, width), bands, right.reshape(len(right), -1))
    return dispatch(linalg.solve_banded, args, {"check_finite": False}).reshape(right.shape)


def _end_row(
    condition: Any, h: Array, m: Array, outward: int
) -> tuple[Array | float, Array | float, Array]:
    """``a, b, r`` in ``a s[0] + b s[1] = r``. Widths ``h`` and secants ``m`` count from that end."""
    if condition == "parabola":
        return 1.0, 1.0, 2 * m[0]
    if condition == "not-a-knot" and len(h) == 1:
        return 1.0, 0.0, m[0]
    if condition == "not-a-knot":
        both = h[0] + h[1]
        return h[1], both, ((h[0] + 2 * both) * h[1] * m[0] + h[0] ** 2 * m[1]) / both
    order, given = _NAMED[condition] if isinstance(condition, str) else condition
    if order == 1:
        return 1.0, 0.0, asarray(given) + np.zeros(m.shape[1:])
    return 2.0, 1.0, 3 * m[0] + outward * asarray(given) * h[0] / 2


def _slopes(h: Array, m: Array, start: object, end: object) -> Array:
    """The slopes that make the curvature continuous and meet the conditions at the ends."""
    if start == "periodic":  # find the slope at both ends that gives them the same curvature
        level = _slopes(h, m, "clamped", "clamped")
        unit = _slopes(h, np.zeros(m.shape), (1, 1.0), (1, 1.0))
        missing = (3 * m[0] - level[1]) / h[0] + (3 * m[-1] - level[-2]) / h[-1]
        return level + unit * missing / ((2 + unit[1]) / h[0] + (2 + unit[-2]) / h[-1])
    if len(h) == 2 and start == end == "not-a-knot":  # the two would be one condition
        start = end = "parabola"
    first, last = _end_row(start, h, m, -1), _end_row(end, h[::-1], m[::-1], 1)
    above = np.hstack([0.0, first[1], h[:-1]])
    diagonal = np.hstack([first[0], 2 * (h[:-1] + h[1:]), last[0]])
    below = np.hstack([h[1:], last[1], 0.0])
    h = per_row(h, m.ndim - 1)
    right = np.concatenate([first[2][None], 3 * (h[1:] * m[:-1] + h[:-1] * m[1:]), last[2][None]])
    return solve_banded(np.stack([above, diagonal, below]), right)


def _coefficients(ans: Array, x: Array, y: Array, axis: int, bc_type: Any) -> Array:
    y, widths = np.moveaxis(y, axis, 0).astype(ans.dtype), np.diff(x)
    h = per_row(widths, y.ndim - 1)
    m = np.diff(y, axis=0) / h
    s = _slopes(widths, m, *([bc_type] * 2 if isinstance(bc_type, str) else bc_type))
    cubic, quadratic = s[:-1] + s[1:] - 2 * m, 3 * m - 2 * s[:-1] - s[1:]
    return np.stack([cubic / h**2, quadratic / h, s[:-1], y[:-1]])


def _scipys_coefficients(x: Array, y: Array, axis: int, bc_type: object) -> Array:
    return CubicSpline(x, y, axis, bc_type).c


@replaces(CubicSpline.__init__)
def _init(
    self: CubicSpline,
    x: Unconverted,
    y: Unconverted,
    axis: int = 0,
    bc_type: object = "not-a-knot",
    extrapolate: bool | str | None = None,
) -> None:
    x, y, bc_type = opened((x, y, bc_type))
    if not holds_box((x, y, bc_type)):
        return CubicSpline.__init__(self, x, y, axis, bc_type, extrapolate)
    x, y = asarray(x).astype(np.float64), asarray(y)
    c = twinned(_scipys_coefficients, _coefficients)(x, y, axis, bc_type)
    if extrapolate is None:
        extrapolate = "periodic" if bc_type == "periodic" else True
    set_polynomial(self, c, x, extrapolate, axis % y.ndim)
