"""`BSpline`, and the functions that fit one."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.interpolate import BSpline, make_interp_spline, make_lsq_spline

from fwdgrad.checked import holds_box
from fwdgrad.library.numpy_calls import replaces
from fwdgrad.mutable.opening import opened, wrapped
from fwdgrad.numpy.arrays import Array, Unconverted
from fwdgrad.numpy.numpy_wrapper import asarray, converted, static
from fwdgrad.numpy.rules.twins import twinned
from fwdgrad.numpy.signatures import Parameters
from fwdgrad.rewriting.calls import call
from fwdgrad.rule_types import Function, Value

from ..inner_calls import attributes, def_plain_only, inner_twin, members, private_module
from ..tensor_products import per_row
from . import basis
from .fitpack import FIXED_KNOTS

Extrapolate = bool | str | None
_KERNELS = private_module("scipy.interpolate._dierckx")


def _values(ans: Array, t: Array, c: Array, k: int, x: Array, nu: int, how: Extrapolate) -> Array:
    x = basis.in_first_period(t, k, x)[0] if how == "periodic" else x
    values = basis.spline_at(t, c, k, x, nu)
    return values if how else np.where(per_row(basis.is_inside(t, k, x), c.ndim - 1), values, 0)


def _area(ans: Array, t: Array, c: Array, k: int, a: Array, b: Array, how: Extrapolate) -> Array:
    if not how:
        return basis.area_inside(t, c, k, a, b)
    ends, whole_periods = asarray([a, b]), np.zeros(())
    if how == "periodic":
        ends, counts = basis.in_first_period(t, k, ends)
        whole_periods = (counts[1] - counts[0]) * basis.area_inside(t, c, k, t[k], t[-k - 1])
    areas = basis.spline_at(*basis.antiderivative(t, c, k), ends)
    return areas[1] - areas[0] + whole_periods


def _from_scipy(self: BSpline, method: Function, twin: Function, *args: object) -> Array:
    def value(t: Array, c: Array, k: int, *args: object) -> Array:
        return method(BSpline.construct_fast(t, np.ascontiguousarray(c), k), *args)

    return twinned(value, twin)(*attributes(self, "t c k"), *opened(args))


@replaces(BSpline.__call__)
def _call(self: BSpline, x: Unconverted, nu: int = 0, extrapolate: Extrapolate = None) -> Array:
    x, how = asarray(opened(x)), self.extrapolate if extrapolate is None else extrapolate
    values = _from_scipy(self, BSpline.__call__, _values, x, static(opened(nu), "nu="), how)
    return wrapped(np.moveaxis(values, range(x.ndim), range(self.axis, self.axis + x.ndim)))


@replaces(BSpline.integrate)
def _integrate(self: BSpline, a: Array, b: Array, extrapolate: Extrapolate = None) -> Array:
    how = self.extrapolate if extrapolate is None else extrapolate
    return wrapped(_from_scipy(self, BSpline.integrate, _area, a, b, how))


@inner_twin(*members(_KERNELS, "data_matrix"))
def _design_matrix(ans: object, x: Array, t: Array, k: int, w: Array, *options: object) -> Array:
    return basis.basis(t, k, x).weights * w[:, None]


@inner_twin(*members(_KERNELS, "find_interval"))
def _interval(ans: int, *args: object) -> int:
    return ans


# ----- Fitting -----


def _conditions(side: Any, shape: tuple[int, ...]) -> basis.Conditions:
    if isinstance(side, str):
        return [({"clamped": 1, "natural": 2}[side], np.zeros(shape))]
    return [] if side is None else [(int(order), value) for order, value in side]


def _interpolating(
    x: Array, y: Array, k: int, t: Array | None, bc_type: Any, **options: object
) -> tuple[Array, Array]:
    if t is None and k <= 1:
        return basis.interpolation_knots(x, k), y
    if bc_type == "periodic":
        t = basis.periodic_knots(x, k)
        return t, basis.fit(t, k, x, y, periodic=True)
    bc_type = None if bc_type == "not-a-knot" else bc_type
    sides = [bc_type] * 2 if isinstance(bc_type, str | None) else bc_type
    if t is None and all(side is None for side in sides):
        t = basis.interpolation_knots(x, k)
    elif t is None:
        t = basis.with_ends(x[1:-1], k, x[0], x[-1])
    return t, basis.interpolate(t, k, x, y, *[_conditions(side, y.shape[1:]) for side in sides])


def _nearest(
    x: Array, y: Array, t: Array, k: int, w: Array | None, **options: object
) -> tuple[Array, Array]:
    return t, basis.fit(t, k, x, y, w)


def _def_fit(func: Function, knots_and_coefficients: Function) -> None:
    parameters = Parameters(func)

    def value(**given: object) -> tuple[Array, Array]:
        return func(**given).tck[:2]

    def twin(ans: tuple[Array, Array], x: Array, y: Array, axis: int, **given: Value) -> Any:
        y = np.moveaxis(y, axis, 0).astype(ans[1].dtype)
        return knots_and_coefficients(x.astype(np.float64), y, **given)

    @replaces(func)
    def definition(*args: object, **kwargs: object) -> BSpline:
        given = parameters.by_name(args, kwargs, defaults=True)
        given = {name: opened(x) for name, x in given.items()}
        if not holds_box(given):
            return func(**given)
        given = converted(given, ("x", "y", "t", "w"), ("bc_type",))
        t, c = wrapped(twinned(value, twin)(**given))
        how = "periodic" if given.get("bc_type") == "periodic" and given["k"] > 1 else True
        return call(BSpline.construct_fast, t, c, given["k"], how, given["axis"] % c.ndim)


_def_fit(make_interp_spline, _interpolating)
_def_fit(make_lsq_spline, _nearest)
def_plain_only(
    members(_KERNELS, "qr_reduce qr_reduce_periodic fpback fpbacp fpknot data_matrix_periodic"),
    "make_splrep, make_splprep or generate_knots with s > 0, where smoothing moves the knots",
    FIXED_KNOTS,
)
def_plain_only(
    members(private_module("scipy.interpolate._bspl"), "insert"),
    "BSpline.insert_knot in this version of SciPy",
    "Upgrade it",
)
