"""`scipy.interpolate.interp1d`. Its code is followed, except for the B-splines of its smooth kinds."""

from __future__ import annotations

import types
from typing import Any

import numpy as np
from scipy.interpolate import BSpline, interp1d, make_interp_spline

from fwdgrad.checked import holds_box
from fwdgrad.library.numpy_calls import def_helper, replaces
from fwdgrad.mutable.opening import opened, wrapped
from fwdgrad.numpy.arrays import Array
from fwdgrad.numpy.linear_core import getitem
from fwdgrad.numpy.rules.twins import twinned
from fwdgrad.rule_types import Value

from .cubic_splines import solve_banded


def _basis(t: Array, k: int, points: Array) -> tuple[Array, list[Array]]:
    """At each point, the index of the first B-spline that reaches it, and the ``k + 1`` values."""
    last = np.clip(np.searchsorted(t, points, "right") - 1, k, len(t) - k - 2)
    values = [np.ones(points.shape)]
    for degree in range(1, k + 1):  # each is shared between two splines of the next degree
        raised: list[Value] = [0.0]
        for j, value in enumerate(values):
            left, right = getitem(t, last + j + 1 - degree), getitem(t, last + j + 1)
            share = value * (points - left) / (right - left)
            raised[-1:] = [raised[-1] + value - share, share]
        values = raised
    return last - k, values


def _values(ans: Array, t: Array, c: Array, k: int, points: Array) -> Array | float:
    first, values = _basis(t, k, points)
    return sum(value[:, None] * getitem(c, first + j) for j, value in enumerate(values))


def _knots_and_coefficients(
    ans: tuple[Array, Array], x: Array, y: Array, k: int
) -> tuple[Array, Array]:
    x, n = x.astype(np.float64), len(x)
    if k == 0:
        return np.concatenate([x, x[-1:]]), y
    inner = (x if k % 2 else (x[:-1] + x[1:]) / 2)[(k + 1) // 2 : -((k + 1) // 2)]
    t = np.concatenate([x[:1]] * (k + 1) + [inner] + [x[-1:]] * (k + 1))
    if k == 1:
        return t, y
    first, values = _basis(t, k, x)
    column = np.arange(n)
    row = np.clip(column + np.arange(-k, k + 1)[:, None], 0, n - 1)  # of each entry of the bands
    j = column - getitem(first, row)
    bands = np.where((j >= 0) & (j <= k), getitem(np.stack(values), np.clip(j, 0, k), row), 0)
    return t, solve_banded(bands, y)


def _fit(x: Array, y: Array, k: int, check_finite: bool) -> Any:
    def scipys_fit(x: Array, y: Array, k: int) -> tuple[Array, Array]:
        return make_interp_spline(x, y, k, check_finite=check_finite).tck[:2]

    x, y = opened((x, y))
    if not holds_box((x, y)):
        return make_interp_spline(x, y, k, check_finite=check_finite)
    t, c = twinned(scipys_fit, _knots_and_coefficients)(x, y, k)
    return types.SimpleNamespace(t=t, c=c, k=k)


def _scipys_values(t: Array, c: Array, k: int, points: Array) -> Array:
    return BSpline.construct_fast(t, np.ascontiguousarray(c), k)(points)


@replaces(interp1d._call_spline)
def _call_spline(self: interp1d, points: Array) -> Array:
    spline = self._spline
    return wrapped(twinned(_scipys_values, _values)(spline.t, spline.c, spline.k, opened(points)))


def_helper(make_interp_spline, _fit, within=interp1d.__module__)
