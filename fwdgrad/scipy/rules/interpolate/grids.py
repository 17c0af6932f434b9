"""`NdBSpline`, and what `RegularGridInterpolator` and `interpn` call."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.interpolate import NdBSpline, RegularGridInterpolator, interp1d

from fwdgrad.checked import holds_box
from fwdgrad.library.numpy_calls import replaces
from fwdgrad.mutable.opening import opened, wrapped
from fwdgrad.numpy.arrays import Array, Unconverted
from fwdgrad.numpy.linear_core import getitem
from fwdgrad.numpy.numpy_wrapper import asarray
from fwdgrad.numpy.rules.twins import twinned
from fwdgrad.rewriting.calls import call
from fwdgrad.rule_types import Value

from ..inner_calls import attributes, def_quiet, inner_twin, members, private_module, stands_for
from ..tensor_products import Stencil, per_row, weighted_sum
from . import basis

_GRIDS = private_module("scipy.interpolate._rgi")

# A point on the edge of the data has the slope from inside.
def_quiet(*members(RegularGridInterpolator, "_prepare_xi"), *members(interp1d, "_check_bounds"))


@stands_for(*members(_GRIDS, "_ndim_coords_from_arrays"))
def as_points(points: Unconverted, ndim: int | None = None) -> Array:
    """With the coordinates along the last axis. A tuple has an array for each coordinate."""
    if isinstance(points, tuple) and len(points) == 1:
        points = points[0]
    if isinstance(points, tuple):
        return np.stack(np.broadcast_arrays(*map(asarray, points)), -1).astype(np.float64)
    points = asarray(points)
    return points.reshape(-1, ndim or 1) if points.ndim == 1 else points


@inner_twin(*members(_GRIDS, "find_indices"))
def _cells(ans: tuple[Array, Array], grid: Sequence[Array], xi: Array) -> tuple[Array, Array]:
    """The cell of each point along each axis, and how far across it the point is."""

    def fraction(sites: Array, cell: Array, x: Array) -> Array:
        if len(sites) == 1:
            return np.zeros(x.shape)
        start = getitem(sites, cell)
        return (x - start) / (getitem(sites, cell + 1) - start)

    return ans[0], np.stack(list(map(fraction, grid, ans[0], xi)))


@stands_for(*members(_GRIDS, "evaluate_linear_2d"))
def _bilinear(values: Array, cells: Array, fractions: Array, grid: object, out: Array) -> Array:
    stencils = [
        Stencil(np.stack([cell, cell + 1], -1) % n, np.stack([1 - part, part], -1))
        for cell, part, n in zip(cells, fractions, values.shape)
    ]
    return weighted_sum(values, stencils)


def _scipys_values(t: Value, c: Array, k: Value, xi: Array, nu: Value, extrapolate: bool) -> Array:
    return NdBSpline(t, c, k)(xi, nu=nu, extrapolate=extrapolate)


def _values(
    ans: Array, t: Value, c: Array, k: Value, xi: Array, nu: Value, extrapolate: bool
) -> Array:
    orders = [0] * len(t) if nu is None else nu
    axes = [(t[i], int(k[i]), xi[..., i]) for i in range(len(t))]
    values = weighted_sum(c, [basis.basis(*axis, order) for axis, order in zip(axes, orders)])
    for axis in [] if extrapolate else axes:
        values = np.where(per_row(basis.is_inside(*axis), c.ndim - len(t)), values, 0)
    return values


@replaces(NdBSpline.__call__)
def _call(self: NdBSpline, xi: Unconverted, *, nu: Value = None, extrapolate: Value = None) -> Any:
    extrapolate = self.extrapolate if extrapolate is None else extrapolate
    given = *attributes(self, "t c k"), asarray(opened(xi)), nu, extrapolate
    return wrapped(twinned(_scipys_values, _values)(*given))


@replaces(*(_fits := members(_GRIDS, "make_ndbspl")))
def _interpolate(points: Value, values: Array, k: Value = 3, **solver: object) -> NdBSpline:
    """SciPy solves for all axes at once, by iteration. The twin takes one axis after another."""
    points, values = opened((points, values))
    if not holds_box((points, values)):
        return _fits[0](points, values, k, **solver)
    degrees = tuple(np.broadcast_to(k, len(points)).tolist())

    def value(points: Sequence[Array], values: Array) -> tuple[Value, Array]:
        spline = _fits[0](points, values, k, **solver)
        return spline.t, spline.c

    def twin(ans: tuple[Value, Array], points: Sequence[Array], values: Array) -> Any:
        knots = tuple(map(basis.interpolation_knots, points, degrees))
        return knots, basis.interpolate_grid(knots, degrees, points, values.astype(ans[1].dtype))

    return call(NdBSpline, *wrapped(twinned(value, twin)(points, values)), degrees)
