"""FITPACK's routines, beneath `UnivariateSpline`, `splrep`, `splev` and their kin.

A fit is differentiated if it interpolates or is given its knots. One that smooths chooses its
knots from the data, and stops at a loose tolerance, so it is refused.
"""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
from scipy import interpolate

from fwdgrad.errors import refusal
from fwdgrad.numpy.arrays import Array, Unconverted
from fwdgrad.numpy.numpy_wrapper import asarray
from fwdgrad.rule_types import Function, Value
from fwdgrad.tracer import is_differentiated

from ..inner_calls import def_plain_only, inner_twin, members, private_module
from ..tensor_products import per_row
from . import basis

# SciPy 1.18 has the routines in C, and a Python function in the place of each old wrapper for a fit.
_CLASSES = private_module("scipy.interpolate._fitpack2")
_FITPACK = getattr(_CLASSES, "dfitpack", None) or getattr(_CLASSES, "_fitpack", None)
_WRAPPERS = private_module("scipy.interpolate._fitpack_impl")
FIXED_KNOTS = "Pass s=0, or fit with given knots, as make_lsq_spline does"


def _routines(names: str) -> list[Function]:
    found = [members(_CLASSES, f"_{name}") or members(_FITPACK, name) for name in names.split()]
    return [func for funcs in found for func in funcs]


def routine(names: str) -> Function:
    return inner_twin(*_routines(names))


def floats(x: Unconverted) -> Array:
    return np.atleast_1d(asarray(x)).astype(np.float64, copy=False)


def require_interpolation(s: Value, what: str) -> None:
    if s is None or is_differentiated(s) or s != 0:
        raise refusal(f"{what} in its data or in s, since smoothing moves the knots", FIXED_KNOTS)


# ----- Evaluation -----


def _parts(tck: Value) -> tuple[Array, Array, int]:
    """A parametric curve has a row of coefficients for each coordinate. These become columns."""
    return floats(tck[0]), floats(tck[1]).T, tck[2]


def _by_coordinate(values: Array, c: Array) -> Array | list[Array]:
    return values if c.ndim == 1 else list(np.moveaxis(values, -1, 0))


@inner_twin(*members(_WRAPPERS, "splev"))
def _splev(ans: object, x: Unconverted, tck: Value, der: int = 0, ext: int = 0) -> Value:
    (t, c, k), x = _parts(tck), floats(x)
    # FITPACK holds only the value constant outside, and extrapolates its derivatives.
    values = basis.spline_at(t, c, k, basis.inside(t, k, x) if ext == 3 and not der else x, der)
    if ext == 1:
        values = np.where(per_row(basis.is_inside(t, k, x), c.ndim - 1), values, 0)
    return _by_coordinate(values, c)


@inner_twin(*members(_WRAPPERS, "spalde"))
def _spalde(ans: object, x: Unconverted, tck: Value) -> list[Array]:
    t, c, k = _parts(tck)
    values = np.stack([basis.spline_at(t, c, k, floats(x), nu).T for nu in range(k + 1)], -1)
    return list(values.reshape(-1, k + 1))


@inner_twin(*members(_WRAPPERS, "splint"))
def _splint(ans: Value, a: Array, b: Array, tck: Value, full_output: bool = False) -> Value:
    t, c, k = _parts(tck)
    area = _by_coordinate(basis.area_inside(t, c, k, a, b), c)
    if not full_output or c.ndim > 1 or ans[1] is None:
        return area
    return area, basis.area_inside(t, np.eye(len(t) - k - 1, len(ans[1])), k, a, b)


@inner_twin(*members(_WRAPPERS, "sproot"))
def _sproot(ans: Value, tck: Value, mest: int = 10) -> Value:
    t, c, k = _parts(tck)
    if c.ndim > 1:
        return [_sproot(roots, (t, row, k)) for roots, row in zip(ans, c.T)]
    return basis.roots_near(ans, functools.partial(basis.spline_at, t, c, k), t, c)


@inner_twin(*members(_WRAPPERS, "splder"))
def _derivative(ans: Value, tck: Value, n: int = 1, **namespace: object) -> Value:
    """SciPy's own code has NumPy raise on a division by zero, which `jit` cannot record."""
    t, c, k = floats(tck[0]), asarray(tck[1]), tck[2]
    c = c[: len(t) - k - 1]
    for _ in range(abs(n)):
        t, c, k = (basis.derivative if n > 0 else basis.antiderivative)(t, c, k)
    spare = np.repeat(c[-1:] * (n < 0), len(ans[1]) - len(c), axis=0)
    return t, np.concatenate([c, spare]) if n else asarray(tck[1])


# ----- Fitting -----


def _curve(
    t: Array, k: int, x: Array, y: Array, w: Value, periodic: bool = False
) -> tuple[Array, Value]:
    """The coefficients, and the sum of the squared misfits."""
    if not periodic and len(t) - k - 1 == len(x):
        return basis.interpolate(t, k, x, y), 0.0
    c = basis.fit(t, k, x, y, w, periodic)
    misfits = (y - basis.spline_at(t, c, k, x)).T * (1 if w is None else asarray(w))
    return c, np.sum(np.square(misfits[..., : -1 if periodic else None]))


def padded(x: Array, like: Array) -> Array:
    return np.pad(x, (0, len(like) - len(x)))


def _state(ans: tuple[Any, ...], t: Array, k: int, x: Array, y: Array, w: Value) -> tuple[Any, ...]:
    """What a `UnivariateSpline` keeps: the arguments, the knots, the coefficients and the misfit."""
    c, misfit = _curve(t, k, x, y, w)
    arguments = x, y, ans[2] if w is None else floats(w), t[0], t[-1], *ans[5:8]
    return *arguments, padded(t, ans[8]), padded(c, ans[9]), misfit


@routine("fpcurf0")
def _interpolate(
    ans: tuple[Any, ...], x: Array, y: Array, k: int, w: Value, xb: Value, xe: Value, s: Value
) -> tuple[Any, ...]:
    require_interpolation(s, "UnivariateSpline")
    x = floats(x)
    return _state(ans, basis.interpolation_knots(x, k, xb, xe), k, x, floats(y), w)


@routine("fpcurfm1")
def _fit(
    ans: tuple[Any, ...], x: Array, y: Array, k: int, t: Array, w: Value, xb: Value, xe: Value
) -> tuple[Any, ...]:
    return _state(ans, floats(t), k, floats(x), floats(y), w)


@inner_twin(*members(_CLASSES, "_curfit"))
def _interpolate_or_fit(
    ans: tuple[Any, ...], x: Array, y: Array, k: int, iopt: int, **given: Value
) -> tuple[Any, ...]:
    ends = given["xb"], given["xe"]
    if iopt == -1:
        return _fit(ans, x, y, k, given["t"], given["w"], *ends)
    return _interpolate(ans, x, y, k, given["w"], *ends, given["s"])


@routine("fpchec")
def _check_knots(ans: int, *args: object) -> int:
    return ans


@inner_twin(interpolate.splrep)
def _splrep(
    ans: object,
    x: Unconverted,
    y: Unconverted,
    w: Value = None,
    xb: Value = None,
    xe: Value = None,
    k: int = 3,
    task: int = 0,
    s: Value = None,
    t: Value = None,
    full_output: bool = False,
    per: bool = False,
    quiet: bool = True,
) -> tuple[Any, ...]:
    x, inner = floats(x), None if t is None else floats(t)
    if inner is None:
        require_interpolation(0 if s is None and w is None else s, "splrep")
    if per:
        t = basis.periodic_knots(x, k, inner)
    elif inner is None:
        t = basis.interpolation_knots(x, k, xb, xe)
    else:
        t = basis.with_ends(inner, k, x[0] if xb is None else xb, x[-1] if xe is None else xe)
    c, misfit = _curve(t, k, x, floats(y), w, per)
    return (t, padded(c, t), k, misfit)[: 4 if full_output else 2]


@inner_twin(interpolate.splprep)
def _splprep(
    ans: object,
    x: Unconverted,
    w: Value = None,
    u: Value = None,
    ub: Value = None,
    ue: Value = None,
    k: int = 3,
    task: int = 0,
    s: Value = None,
    t: Value = None,
    full_output: bool = False,
    nest: int | None = None,
    per: bool = False,
    quiet: bool = True,
) -> tuple[Any, ...]:
    require_interpolation(None if task else s, "splprep")
    points = floats(x).T
    points = np.concatenate([points[:-1], points[:1]]) if per else points
    if u is None:  # the distance along the polygon, from 0 to 1
        lengths = np.cumsum(np.linalg.norm(np.diff(points, axis=0), axis=1))
        u, ub, ue = np.concatenate([np.zeros(1), lengths / lengths[-1]]), None, None
    u = floats(u)
    t = basis.periodic_knots(u, k) if per else basis.interpolation_knots(u, k, ub, ue)
    return t, *_curve(t, k, u, points, None, per)[0].T, k, u


# ----- Refusals -----

def_plain_only(members(_FITPACK, "fpcurf1"), "UnivariateSpline.set_smoothing_factor", FIXED_KNOTS)
def_plain_only(
    _routines("surfit_smth spherfit_smth spherfit_lsq regrid_smth_spher"),
    "SmoothBivariateSpline, or a spline on a sphere, in its data",
    "Use LSQBivariateSpline, RectBivariateSpline or RBFInterpolator",
)
