"""FITPACK's routines in two variables, beneath the `BivariateSpline` classes and `bisplev`."""

from __future__ import annotations

from typing import Any

import numpy as np

from fwdgrad.core import detach
from fwdgrad.errors import refusal
from fwdgrad.numpy.arrays import Array
from fwdgrad.rule_types import Value
from fwdgrad.tracer import is_differentiated

from ..tensor_products import weighted_sum
from . import basis
from .fitpack import floats, padded, require_interpolation, routine


def _matrix(tx: Array, ty: Array, c: Array, kx: int, ky: int) -> Array:
    rows, columns = len(tx) - kx - 1, len(ty) - ky - 1
    return floats(c)[: rows * columns].reshape(rows, columns)


@routine("bispeu pardeu")
def _at_points(ans: object, tx: Array, ty: Array, c: Array, kx: int, ky: int, *rest: Any) -> Array:
    """The coordinates come last, after the orders of a derivative if there are any."""
    axes = zip((floats(tx), floats(ty)), (kx, ky), rest[-2:], rest[:-2] or (0, 0))
    stencils = [basis.basis(t, k, basis.inside(t, k, floats(x)), nu) for t, k, x, nu in axes]
    return weighted_sum(_matrix(tx, ty, c, kx, ky), stencils)


@routine("bispev parder")
def _on_grid(ans: object, *args: Any) -> Array:
    x, y = (np.ravel(floats(z)) for z in args[-2:])
    return _at_points(ans, *args[:-2], x[:, None], y[None])


@routine("dblint")
def _volume(ans: object, tx: Array, ty: Array, c: Array, kx: int, ky: int, *ends: Array) -> Array:
    strips = basis.area_inside(floats(tx), _matrix(tx, ty, c, kx, ky), kx, *ends[:2])
    return basis.area_inside(floats(ty), strips, ky, *ends[2:])


@routine("pardtc")
def _partial_derivative(
    ans: tuple[Array, int], tx: Array, ty: Array, c: Array, kx: int, ky: int, *orders: int
) -> Array:
    c = _matrix(tx, ty, c, kx, ky)
    for t, k, nu in zip((tx, ty), (kx, ky), orders):
        for _ in range(nu):
            t, c, k = basis.derivative(t, c, k)
        c = c.T
    return padded(np.ravel(c), ans[0])


@routine("regrid_smth")
def _interpolate_grid(ans: Any, x: Array, y: Array, z: Array, *options: Value) -> tuple[Any, ...]:
    xb, xe, yb, ye, kx, ky, s = options[:7]
    require_interpolation(s, "RectBivariateSpline")
    x, y = floats(x), floats(y)
    tx, ty = basis.interpolation_knots(x, kx, xb, xe), basis.interpolation_knots(y, ky, yb, ye)
    c = basis.interpolate_grid((tx, ty), (kx, ky), (x, y), floats(z).reshape(len(x), len(y)))
    return ans[0], padded(tx, ans[1]), ans[2], padded(ty, ans[3]), padded(np.ravel(c), ans[4])


def _knots(found: Array, given: Array, k: int, sites: Array, start: Value, end: Value) -> Array:
    """An end that is not given lies on the outermost site, or else follows from the inner knots."""

    def default(value: Array, outermost: Array) -> Array:
        if is_differentiated(given) and value != detach(outermost):
            raise refusal("LSQBivariateSpline in its knots, with its default ends", "Pass bbox=")
        return np.where(value == detach(outermost), outermost, value)

    start = default(found[0], np.min(sites)) if start is None else start
    end = default(found[-1], np.max(sites)) if end is None else end
    return basis.with_ends(given[k + 1 : -k - 1], k, start, end)


@routine("surfit_lsq")
def _fit(ans: Any, x: Array, y: Array, z: Array, *given: Value, lwrk2: int = 1) -> tuple[Any, ...]:
    nx, tx, ny, ty, w, xb, xe, yb, ye, kx, ky = given[:11]
    if ans[4] > 10:  # SciPy is about to try again, with more memory
        return ()
    if not -2 <= ans[4] <= 0:
        raise refusal("an LSQBivariateSpline that its data do not determine", "Use fewer knots")
    x, y = floats(x), floats(y)
    knots = _knots(ans[0][:nx], tx[:nx], kx, x, xb, xe), _knots(ans[1][:ny], ty[:ny], ky, y, yb, ye)
    axes = zip(knots, (kx, ky), (x, y))
    factors = [basis.design_matrix(t, k, sites, len(t) - k - 1) for t, k, sites in axes]
    matrix = (factors[0][:, :, None] * factors[1][:, None]).reshape(len(x), -1)
    c = basis.least_squares(matrix, floats(z), w)
    misfit = np.sum(np.square((z - matrix @ c) * (1 if w is None else w)))
    return *map(padded, knots, ans), c, misfit
