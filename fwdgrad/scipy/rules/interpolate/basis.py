"""The calculus of splines with knots ``t``, coefficients ``c`` and degree ``k``.

The coefficients run along the first axis. Any of the arrays may be traced.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from fwdgrad.core import detach
from fwdgrad.errors import refusal
from fwdgrad.numpy.arrays import Array
from fwdgrad.numpy.linear_core import getitem
from fwdgrad.numpy.numpy_wrapper import asarray
from fwdgrad.rule_types import Value

from ..inner_calls import newton_steps
from ..linalg.banded import banded_solve
from ..tensor_products import Stencil, clamped, per_row, weighted_sum

Conditions = Sequence[tuple[int, Value]]  # at one end: the order of a derivative, and its value


def basis(t: Array, k: int, points: Array, nu: int = 0) -> Stencil:
    """The ``k + 1`` B-splines that reach each point, or their derivatives of order ``nu``."""
    x = per_row(points, 1)
    last = np.clip(np.searchsorted(t, x, "right") - 1, k, len(t) - k - 2)
    values, zero = np.full(x.shape, float(nu <= k)), np.zeros(x.shape)
    for degree in range(1, k + 1):  # each is shared between two splines of the next degree
        ends = last + np.arange(1, degree + 1)
        left, right = getitem(t, ends - degree), getitem(t, ends)
        if degree > k - nu:
            upper = values * degree / (right - left)
            lower = -upper
        else:
            upper = values * ((x - left) / (right - left))
            lower = values - upper
        values = np.concatenate([lower, zero], -1) + np.concatenate([zero, upper], -1)
    return Stencil(last + np.arange(-k, 1), values)


def spline_at(t: Array, c: Array, k: int, points: Array, nu: int = 0) -> Array:
    return weighted_sum(c, [basis(t, k, points, nu)])


def inside(t: Array, k: int, points: Array) -> Array:
    """The nearest points of the interval on which the spline is defined."""
    return clamped(points, t[k], t[-k - 1])


def is_inside(t: Array, k: int, points: Array) -> Array:
    return (points >= t[k]) & (points <= t[-k - 1])


def in_first_period(t: Array, k: int, points: Array) -> tuple[Array, Array]:
    """The points, and by how many periods they were moved back."""
    period = t[-k - 1] - t[k]
    count = detach(points - t[k]) // detach(period)
    return points - count * period, count


def derivative(t: Array, c: Array, k: int) -> tuple[Array, Array, int]:
    t = t[1:-1]
    return t, np.diff(c, axis=0) * k / per_row(t[k:] - t[:-k], c.ndim - 1), k - 1


def antiderivative(t: Array, c: Array, k: int) -> tuple[Array, Array, int]:
    widths = per_row(t[k + 1 :] - t[: -k - 1], c.ndim - 1)
    totals = np.cumsum(c[: len(widths)] * widths / (k + 1), axis=0)
    totals = np.concatenate([np.zeros((1, *c.shape[1:])), totals])
    return np.concatenate([t[:1], t, t[-1:]]), totals, k + 1


def area_inside(t: Array, c: Array, k: int, a: Value, b: Value) -> Array:
    areas = spline_at(*antiderivative(t, c, k), inside(t, k, asarray([a, b])))
    return areas[1] - areas[0]


def roots_near(roots: Array, curve: Callable[[Array, int], Array], *operands: Value) -> Array:
    """The twin of the ``roots`` of ``curve(points, nu)``, which depends on the operands."""
    for _ in newton_steps(*operands):
        roots = roots - curve(roots, 0) / curve(roots, 1)
    return roots


# ----- Knots that follow the sites x -----


def with_ends(inner: Array, k: int, start: Value, end: Value) -> Array:
    return np.concatenate([start * np.ones(k + 1), inner, end * np.ones(k + 1)])


def interpolation_knots(x: Array, k: int, start: Value = None, end: Value = None) -> Array:
    """As many as leave one coefficient for each site, with no condition at the ends."""
    skipped = (k + 1) // 2
    inner = (x if k % 2 else (x[:-1] + x[1:]) / 2)[skipped:-skipped] if k else x[1:]
    return with_ends(inner, k, x[0] if start is None else start, x[-1] if end is None else end)


def periodic_knots(x: Array, k: int, inner: Array | None = None) -> Array:
    if inner is None:
        inner = x[1:-1] if k % 2 else (x[:-2] + x[1:-1]) / 2
    count = len(inner) + 1
    turns, index = np.divmod(np.arange(-k, count + k + 1), count)
    return np.concatenate([x[:1], inner])[index] + turns * (x[-1] - x[0])


# ----- Coefficients -----


def interpolate(
    t: Array, k: int, x: Array, y: Array, start: Conditions = (), end: Conditions = ()
) -> Array:
    """Of the spline through the data. The equations are banded."""
    rows = [basis(t, k, x[:1], nu) for nu, _ in start] + [basis(t, k, x)]
    rows += [basis(t, k, x[-1:], nu) for nu, _ in end]
    before, after = (
        [np.reshape(asarray(value), (1, *y.shape[1:])) for _, value in side]
        for side in (start, end)
    )
    right = np.concatenate([*before, y, *after])
    first = np.concatenate([row.indices[:, 0] for row in rows])
    weights = np.concatenate([row.weights for row in rows])
    column = np.arange(len(right))
    row = np.clip(column + np.arange(-k, k + 1)[:, None], 0, len(right) - 1)  # of each entry
    j = column - getitem(first, row)
    bands = np.where((j >= 0) & (j <= k), getitem(weights, row, np.clip(j, 0, k)), 0)
    return banded_solve(right.reshape(len(right), -1), bands, k).reshape(right.shape)


def interpolate_grid(
    knots: Sequence[Array], degrees: Sequence[int], sites: Sequence[Array], values: Array
) -> Array:
    for axis, (t, k, x) in enumerate(zip(knots, degrees, sites)):
        values = np.moveaxis(interpolate(t, k, x, np.moveaxis(values, axis, 0)), 0, axis)
    return values


def fit(t: Array, k: int, x: Array, y: Array, w: Value = None, periodic: bool = False) -> Array:
    """Of the spline that is nearest to the data, by least squares."""
    count = len(t) - k - 1
    free = count - k if periodic else count
    used = slice(-1 if periodic else None)  # the last site is the first once more
    matrix, w = design_matrix(t, k, x[used], free), None if w is None else asarray(w)[used]
    c = least_squares(matrix, y[used].reshape(len(matrix), -1), w)
    return c[np.arange(count) % free].reshape(count, *y.shape[1:])


def design_matrix(t: Array, k: int, x: Array, count: int) -> Array:
    """A column for each of so many B-splines. Any further ones wrap around to the first."""
    indices, weights = basis(t, k, x)
    matrix = np.zeros((len(x), count))
    for j in range(k + 1):
        is_column = indices[:, j, None] % count == np.arange(count)
        matrix = matrix + np.where(is_column, weights[:, j, None], 0)
    return matrix


def least_squares(matrix: Array, right: Array, w: Array | None) -> Array:
    if len(matrix) != matrix.shape[1]:
        adjoint = matrix.T if w is None else matrix.T * np.square(w)
        matrix, right = adjoint @ matrix, adjoint @ right
    try:
        return np.linalg.solve(matrix, right)
    except np.linalg.LinAlgError:
        raise refusal("a spline that its data do not determine", "Use fewer knots") from None
