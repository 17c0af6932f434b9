"""Interpolation of scattered data: by radial bases, on triangles, and by one polynomial."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.interpolate import BarycentricInterpolator, LinearNDInterpolator, NearestNDInterpolator
from scipy.spatial import Delaunay

from fwdgrad.checked import holds_box
from fwdgrad.core import detach
from fwdgrad.library.numpy_calls import own_code, replaces
from fwdgrad.mutable.opening import opened, wrapped
from fwdgrad.names import dotted_name
from fwdgrad.numpy.arrays import Array, Operand, Unconverted
from fwdgrad.numpy.linear_core import getitem
from fwdgrad.numpy.numpy_wrapper import asarray
from fwdgrad.numpy.rules.twins import constant_call, twinned
from fwdgrad.rewriting.calls import callee
from fwdgrad.rewriting.choosers import chooses_for
from fwdgrad.rule_types import Function, Value

from ..inner_calls import attributes, fixed, initialises, inner_twin, members, private_module
from ..spatial.hulls import plain_copy
from ..tensor_products import Stencil, per_row, weighted_sum
from .grids import as_points

# ----- RBFInterpolator -----

_RADIAL = private_module("scipy.interpolate._rbfinterp_np", "scipy.interpolate._rbfinterp")

# Where r is squared first, a kernel is smooth at its centre.
_KERNELS: dict[str, Callable[[Array], Array]] = {
    "linear": lambda r: -r,
    "thin_plate_spline": lambda r: r * (r * np.log(np.where(r == 0, 1, r))),
    "cubic": lambda r: r**3,
    "quintic": lambda r: -(r**5),
    "multiquadric": lambda r: -np.sqrt(1 + r**2),
    "inverse_multiquadric": lambda r: 1 / np.sqrt(1 + r**2),
    "inverse_quadratic": lambda r: 1 / (1 + r**2),
    "gaussian": lambda r: np.exp(-(r**2)),
}


@inner_twin(*members(_RADIAL, "_build_evaluation_coefficients"))
def _terms(
    ans: object,
    x: Array,
    sites: Array,
    kernel: str,
    epsilon: Operand,
    powers: Array,
    shift: Array,
    scale: Array,
    *namespace: object,
) -> Array:
    """At each point, the radial function of each site and then each monomial."""
    radial = _KERNELS[kernel](np.linalg.norm((x[:, None] - sites) * epsilon, axis=-1))
    scaled, monomials = (x - shift) / scale, np.ones((len(x), len(powers)))
    for axis, exponents in enumerate(powers.T):
        for count in range(np.max(exponents, initial=0)):
            monomials = monomials * np.where(exponents > count, scaled[:, axis, None], 1)
    return np.concatenate([radial, monomials], 1)


@inner_twin(*members(_RADIAL, "_build_and_solve_system"))
def _coefficients(
    ans: tuple[Array, ...], sites: Array, data: Array, smoothing: Array, *options: Value
) -> tuple[Array, ...]:
    """The shift and scale of the monomials do not change their span, so they stay constant."""
    shift, scale, n = *ans[:2], len(sites)
    kernel, epsilon, powers = options[:3]
    upper = _terms(None, sites, sites, kernel, epsilon, powers, shift, scale)
    upper = upper + smoothing[:, None] * np.eye(*upper.shape)
    lower = np.pad(upper[:, n:].T, [(0, 0), (0, len(powers))])
    right = np.pad(data, [(0, len(powers)), (0, 0)])
    return shift, scale, np.linalg.solve(np.concatenate([upper, lower]), right)


# ----- LinearNDInterpolator. The triangulation is constant, and its corners move -----


@initialises(LinearNDInterpolator)
def _init(
    self: Any,
    points: Unconverted,
    values: Unconverted,
    fill_value: Operand = np.nan,
    rescale: bool = False,
) -> None:
    points, values, fill_value = given = opened((points, values, fill_value))
    if isinstance(points, Delaunay):
        given, points = (plain_copy(points), *given[1:]), opened(points.points)
    LinearNDInterpolator.__init__(self, *fixed(given, "LinearNDInterpolator"), rescale)
    if holds_box(points):
        self.points = wrapped(_rescaled(self, as_points(points)))
    if holds_box(values):
        self.values = wrapped(asarray(values).astype(self.values.dtype).reshape(self.values.shape))
    if holds_box(fill_value):
        self.fill_value = wrapped(fill_value)


def _rescaled(self: Any, points: Array) -> Array:
    """The map may stay constant, since barycentric coordinates do not depend on it."""
    return points.astype(np.float64) if self.scale is None else (points - self.offset) / self.scale


@replaces(LinearNDInterpolator.__call__)
def _call(self: Any, *args: Unconverted, **options: float) -> Array:
    def value(xi: Array, sites: Array, values: Array, fill_value: Operand) -> Array:
        plain = copy.copy(self)
        plain.points, plain.values, plain.fill_value = self.tri.points, values, fill_value
        return LinearNDInterpolator.__call__(plain, tuple(np.moveaxis(xi, -1, 0)), **options)

    def twin(ans: Array, xi: Array, sites: Array, values: Array, fill_value: Operand) -> Array:
        x = _rescaled(self, xi.reshape(-1, xi.shape[-1]))
        tolerance = 100 * np.finfo(float).eps * options.get("simplex_tolerance", 1)
        found = constant_call(self.tri.find_simplex, x, tol=tolerance)
        # For a point outside, any simplex that has a volume will do.
        spare = np.argmax(np.isfinite(self.tri.transform[:, 0, 0]))
        indices = getitem(self.tri.simplices, np.where(found < 0, spare, found))
        corners = getitem(sites, indices)
        edges = np.swapaxes(corners[:, 1:] - corners[:, :1], 1, 2)
        shares = np.linalg.solve(edges, (x - corners[:, 0])[..., None])[..., 0]
        weights = np.concatenate([1 - np.sum(shares, 1, keepdims=True), shares], 1)
        inside = weighted_sum(values, [Stencil(indices, weights)])
        return np.where(per_row(found < 0, 1), fill_value, inside)

    xi = as_points(opened(args), self.tri.ndim)
    return wrapped(twinned(value, twin)(xi, *attributes(self, "points values fill_value")))


@chooses_for(dotted_name(LinearNDInterpolator))
def _choose_for_instance(f: Function, args: tuple[object, ...]) -> Function:
    """Its ``__call__`` is compiled, and so is not looked for as a Python method is."""
    return callee(f.__call__, *args)  # type: ignore[operator]


# ----- NearestNDInterpolator, which is constant in the sites and the query -----


@replaces(NearestNDInterpolator.__init__)
def _init_nearest(self: Any, x: Unconverted, y: Unconverted, *args: Any, **kwargs: Any) -> None:
    NearestNDInterpolator.__init__(self, *fixed((x, y), "NearestNDInterpolator"), *args, **kwargs)
    if holds_box(sites := opened(x)):
        self.points = wrapped(_rescaled(self, as_points(sites)))
    if holds_box(values := opened(y)):
        self.values = wrapped(asarray(values))


@replaces(NearestNDInterpolator.__call__)
def _call_nearest(self: Any, *args: Unconverted, **options: object) -> Array:
    args = fixed(args, "NearestNDInterpolator")
    return own_code(NearestNDInterpolator.__call__)(self, *args, **options)


# ----- BarycentricInterpolator -----


@replaces(*members(BarycentricInterpolator, "_evaluate"))
def _barycentric(self: Any, points: Array) -> Array:
    """Both sums are multiplied by the gap to the nearest node, which removes their poles there."""
    x, nodes, weights, values = opened(points), *attributes(self, "xi wi yi")
    if not x.size or not holds_box((x, nodes)):
        return own_code(BarycentricInterpolator._evaluate)(self, points)
    gaps = x[:, None] - nodes
    nearest = np.argmin(np.abs(detach(gaps)), axis=1)
    is_nearest = nearest[:, None] == np.arange(len(nodes))
    least = (x - getitem(nodes, nearest))[:, None]
    terms = asarray(weights) * np.where(is_nearest, 1, least / np.where(is_nearest, 1, gaps))
    return wrapped(terms @ values / np.sum(terms, 1, keepdims=True))
