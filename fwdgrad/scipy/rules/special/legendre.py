"""Legendre functions and spherical harmonics, in their continuous arguments."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import special

from fwdgrad.containers import map_leaves
from fwdgrad.errors import refusal
from fwdgrad.library.numpy_calls import replaces
from fwdgrad.mutable.opening import opened, wrapped
from fwdgrad.numpy.arrays import Array, is_complex
from fwdgrad.numpy.linear_core import scale
from fwdgrad.numpy.numpy_wrapper import asarray
from fwdgrad.numpy.rules.twins import twinned
from fwdgrad.rule_types import Function
from fwdgrad.tracer import Primitive

from .cupy_gaps import has_gegenbauer
from .partials import GIVE_A_RULE, def_partials, double

# ----- In the cosine -----


def _lpmv_slope(ans: Array, m: Array, v: Array, x: Array) -> Array:
    """It is a multiple of ``sine**order`` times a Gegenbauer function, which is smooth at x = 1."""
    order, v = np.abs(m), np.maximum(v, -v - 1)
    size = (-2.0) ** order * special.poch(0.5, order)
    size = np.where(m < 0, size * (-1.0) ** order / special.poch(v - order + 1, 2 * order), size)
    square, degree = (1 - x) * (1 + x), v - order
    by_recurrence = ((v + 1) * x * ans - (v - m + 1) * special.lpmv(m, v + 1, x)) / square
    if not has_gegenbauer(x):
        return by_recurrence
    inner = special.eval_gegenbauer(degree, order + 0.5, x)
    inner_slope = (2 * order + 1) * special.eval_gegenbauer(degree - 1, order + 1.5, x)
    outer_slope = np.where(order == 0, 0, -order * x * square ** (order / 2 - 1))
    inner_slope = np.where(degree == 0, 0, inner_slope)
    of_polynomial = size * (square ** (order / 2) * inner_slope + outer_slope * inner)
    is_whole = v % 1 == 0
    return np.where(is_whole & (degree < 0), 0, np.where(is_whole, of_polynomial, by_recurrence))


def_partials(special.lpmv, "m", "v", _lpmv_slope)

# ----- In the angle. SciPy has these from version 1.15 on -----


def _polar(n: Array, m: Array, theta: Array) -> Array:
    return special.sph_legendre_p(n, m, theta)[0]


polar = Primitive(_polar, "sph_legendre_p")


def _polar_derivative(order: int, n: Array, m: Array, theta: Array) -> Array:
    """By the ladder operators. For an odd ``m`` SciPy takes the absolute value of the sine."""
    if order == 0:
        return polar(n, m, theta)
    up, down = (np.sqrt(np.maximum((n - k) * (n + k + 1.0), 0)) for k in (m, -m))
    above, below = (_polar_derivative(order - 1, n, k, theta) for k in (m + 1, m - 1))
    return np.where(np.sin(theta) < 0, -0.5, 0.5) * (up * above - down * below)


def_partials(polar, "n", "m", lambda ans, *args: _polar_derivative(1, *args), analytic=False)


def _sph_legendre_p(ans: Array, n: Array, m: Array, theta: Array, diff_n: int = 0) -> Array:
    return np.stack([_polar_derivative(k, n, m, theta) for k in range(diff_n + 1)])


def _sph_harm_y(ans: Any, n: Array, m: Array, theta: Array, phi: Array, diff_n: int = 0) -> Any:
    """The gradient and the Hessian that ``diff_n`` asks for are along the last axes."""

    def derivative(in_theta: int, in_phi: int) -> Array:
        return _polar_derivative(in_theta, n, m, theta) * (1j * m) ** in_phi * np.exp(1j * m * phi)

    def gradient(in_theta: int, in_phi: int) -> Array:
        return np.stack([derivative(in_theta + 1, in_phi), derivative(in_theta, in_phi + 1)], -1)

    results = [derivative(0, 0)]
    if diff_n >= 1:
        results.append(gradient(0, 0))
    if diff_n >= 2:
        results.append(np.stack([gradient(1, 0), gradient(0, 1)], -1))
    return results


def _legendre_p(ans: Array, n: Array, z: Array, diff_n: int = 0) -> Array:
    def derivative(k: int) -> Array:
        polynomial = special.eval_gegenbauer(np.maximum(n - k, 0), k + 0.5, double(z))
        return scale(polynomial, np.where(n < k, 0, 2**k * special.poch(0.5, k)), either=True)

    n = np.maximum(n, -n - 1)
    return np.stack([derivative(k) for k in range(diff_n + 1)])


def _assoc_legendre_p(
    ans: Array,
    n: Array,
    m: Array,
    z: Array,
    branch_cut: int = 2,
    norm: bool = False,
    diff_n: int = 0,
) -> Array:
    if diff_n or is_complex(z) or np.any(branch_cut != 2) or np.any(np.abs(z) > 1):
        raise refusal(
            "scipy.special.assoc_legendre_p with diff_n or branch_cut, or outside [-1, 1]",
            GIVE_A_RULE,
        )
    size = np.sqrt((n + 0.5) / special.poch(n - m + 1, 2 * m)) if norm else 1
    return np.where(np.abs(m) > n, 0, size * special.lpmv(m, n, z))


def _tabulated(twin: Function, has_orders: bool) -> Function:
    """The twin for all degrees up to ``n`` and orders up to ``m``. Negative orders come last."""

    def for_all(ans: Any, n: int, *args: Any, **kwargs: Any) -> Any:
        points = args[has_orders:]
        new_axes = [1] * max(map(np.ndim, points))
        grid = [np.arange(n + 1).reshape(-1, *[1] * has_orders, *new_axes)]
        if has_orders:
            grid.append(np.r_[: args[0] + 1, -args[0] : 0].reshape(-1, *new_axes))
        return twin(ans, *grid, *points, **kwargs)

    return for_all


_TWINS: dict[str, Function] = {
    "legendre_p": _legendre_p,
    "assoc_legendre_p": _assoc_legendre_p,
    "sph_legendre_p": _sph_legendre_p,
    "sph_harm_y": _sph_harm_y,
}
_TWINS |= {f"{name}_all": _tabulated(twin, name != "legendre_p") for name, twin in _TWINS.items()}


def _call(function: Any, /, *args: object, **kwargs: object) -> Any:
    """These functions are all objects of one class."""
    twin = next((x for name, x in _TWINS.items() if getattr(special, name) is function), None)
    if twin is None:
        raise refusal(f"scipy.special.{function.__name__}", GIVE_A_RULE)
    arrays = [x if type(x) is int else asarray(x) for x in map_leaves(opened, args)]
    return wrapped(twinned(function, twin)(*arrays, **kwargs))


if hasattr(special, "sph_harm_y"):
    replaces(type(special.sph_harm_y).__call__)(_call)
