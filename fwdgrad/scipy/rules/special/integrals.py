"""Exponential, trigonometric and elliptic integrals, and Lambert's function."""

from __future__ import annotations

import math

import numpy as np
from scipy import special

from fwdgrad.numpy.arrays import Array, ArrayLike
from fwdgrad.numpy.linear_core import scale
from fwdgrad.numpy.numpy_wrapper import composite
from fwdgrad.numpy.partials import sinc_derivative
from fwdgrad.tracer import Primitive

from .cupy_gaps import dispatching, ellipe, elliptic_hyp2f1
from .partials import def_partials, power_series

_SINH_OVER_X = [1 / math.factorial(2 * k + 1) for k in range(10)]
_LOG_OVER_X = [-1 / (k + 1) for k in range(20)]

# ----- Exponential and trigonometric -----


def _expn_slope(ans: Array, n: Array, x: Array) -> Array:
    return -np.where(n < 1, ans * (1 + 1 / x), special.expn(np.floor(n) - 1, x))


def _shichi_slopes(ans: tuple[Array, ...], x: Array) -> tuple[Array, Array]:
    near = power_series(_SINH_OVER_X, x * x)
    return np.where(np.abs(x) < 1, near, np.sinh(x) / x), np.cosh(x) / x


def _spence_slope(ans: Array, x: Array) -> Array:
    return np.where(np.abs(1 - x) < 0.1, power_series(_LOG_OVER_X, 1 - x), np.log(x) / (1 - x))


def_partials(special.exp1, lambda ans, x: -np.exp(-x) / x)
def_partials(special.expi, lambda ans, x: np.exp(x) / x)
def_partials(special.expn, "n", _expn_slope)
def_partials(special.sici, lambda ans, x: (sinc_derivative(x, 0), np.cos(x) / x))
def_partials(special.shichi, _shichi_slopes)
def_partials(special.spence, _spence_slope)

# ----- Lambert -----

lambertw = Primitive(dispatching(special.lambertw))
def_partials(lambertw, lambda w, *_: np.exp(-w) / (1 + w), "k", "tol")
def_partials(
    special.wrightomega, lambda w, z: np.where(np.abs(w) < 1, w / (1 + w), 1 / (1 + 1 / w))
)


@composite(special.lambertw)
def _lambertw(z: ArrayLike, k: ArrayLike = 0, tol: float = 1e-8) -> Array:  # type: ignore[assignment]
    return lambertw(z, k, tol)


# ----- Elliptic. The closed forms of the slopes in m are 0 / 0 at m = 0 -----


def _ellipk_slope(k: Array, m: Array, complement: Array) -> Array:
    far = (ellipe(m) / complement - k) / (2 * m)
    return np.where(np.abs(m) < 0.5, np.pi / 8 * elliptic_hyp2f1(1.5, m), far)


def _ellipe_slope(e: Array, m: Array) -> Array:
    far = (e - special.ellipk(m)) / (2 * m)
    return np.where(np.abs(m) < 0.5, -np.pi / 8 * elliptic_hyp2f1(0.5, m), far)


def_partials(special.ellipk, lambda ans, m: _ellipk_slope(ans, m, 1 - m))
def_partials(special.ellipkm1, lambda ans, p: -_ellipk_slope(ans, 1 - p, p))
def_partials(special.ellipe, _ellipe_slope)

_GAUSS = list(zip(*(column.tolist() for column in special.roots_sh_legendre(20))))


def _delta(phi: Array, m: Array) -> Array:
    return np.sqrt(np.square(np.cos(phi)) + (1 - m) * np.square(np.sin(phi)))


def _incomplete_slope(far: Array, complete: Array, phi: Array, m: Array, power: float) -> Array:
    """In ``m``, of the integral of ``(1 - m sin(t)**2) ** power``: by quadrature while that is mild."""
    turns = np.rint(phi / np.pi)
    rest, mean = phi - np.pi * turns, 0
    for node, weight in _GAUSS:
        square = np.square(np.sin(node * rest))
        mean = mean + weight * square * (1 - m * square) ** (power - 1)
    near = scale(2 * turns, complete) - power * rest * mean
    return np.where(np.abs(m) * np.square(np.sin(rest)) < 0.5, near, far)


def _ellipkinc_in_m(ans: Array, phi: Array, m: Array) -> Array:
    edge = m * np.sin(phi) * np.cos(phi) / _delta(phi, m)
    far = ((special.ellipeinc(phi, m) - edge) / (1 - m) - ans) / (2 * m)
    return _incomplete_slope(far, _ellipk_slope(special.ellipk(m), m, 1 - m), phi, m, -0.5)


def _ellipeinc_in_m(ans: Array, phi: Array, m: Array) -> Array:
    far = (ans - special.ellipkinc(phi, m)) / (2 * m)
    return _incomplete_slope(far, _ellipe_slope(ellipe(m), m), phi, m, 0.5)


def _ellipj_in_u(ans: tuple[Array, ...], u: Array, m: Array) -> tuple[Array, ...]:
    sn, cn, dn, _ = ans
    return cn * dn, -sn * dn, -m * sn * cn, dn


def _ellipj_in_m(ans: tuple[Array, ...], u: Array, m: Array) -> tuple[Array, ...]:
    """The amplitude is the inverse of `ellipkinc`, and the other three are functions of it."""
    sn, cn, dn, phi = ans
    turn = -dn * _ellipkinc_in_m(u, phi, m)
    return cn * turn, -sn * turn, -sn * (sn / 2 + m * cn * turn) / dn, turn


def_partials(special.ellipkinc, lambda ans, phi, m: 1 / _delta(phi, m), _ellipkinc_in_m)
def_partials(special.ellipeinc, lambda ans, phi, m: _delta(phi, m), _ellipeinc_in_m)
def_partials(special.ellipj, _ellipj_in_u, _ellipj_in_m)
