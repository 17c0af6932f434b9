"""The error function, the normal distribution and their relatives."""

from __future__ import annotations

import math

import numpy as np
from scipy import special

from fwdgrad.core import defjvp
from fwdgrad.numpy.arrays import Array
from fwdgrad.numpy.linear_core import fades, scale
from fwdgrad.numpy.numpy_wrapper import inline_primitive

from .partials import def_partials, double, power_series

ERF_SLOPE, ROOT_2, ROOT_2PI = 2 / math.sqrt(math.pi), math.sqrt(2), math.sqrt(2 * math.pi)
_ODD_FACTORIALS = [0.0, *[float(math.prod(range(1, 2 * k, 2))) for k in range(1, 21)]]


@inline_primitive
def bell(x: Array, rate: float) -> Array:
    return np.exp(-rate * x * x)


def _levelling(g: Array, slope: Array) -> Array:
    """An infinite bound of a distribution adds nothing, even though its tangent is infinite."""
    return scale(g, slope, either=fades())


defjvp(bell, lambda g, ans, x, rate: _levelling(g, np.where(ans == 0, 0, -2 * rate * x * ans)))


def _density(x: Array) -> Array:
    return bell(x, 0.5) / ROOT_2PI


def _erfcx_slope(ans: Array, x: Array) -> Array:
    """The two terms cancel far to the right, where the asymptotic series takes over."""
    far = ERF_SLOPE * power_series(_ODD_FACTORIALS, -0.5 / x / x)
    return np.where((np.abs(x) > 8) & (np.real(x) >= 0), far, 2 * x * ans - ERF_SLOPE)


def _dawsn_slope(ans: Array, x: Array) -> Array:
    is_far = np.abs(np.real(x)) > np.hypot(8, np.imag(x))  # where exp(-x**2) is negligible
    return np.where(is_far, -power_series(_ODD_FACTORIALS, 0.5 / x / x), 1 - 2 * x * ans)


def _log_ndtr_slope(x: Array) -> Array:
    """The density over the distribution function. Both underflow on the left."""
    left = 2 / ROOT_2PI / special.erfcx(-x / ROOT_2)
    return np.where(np.real(x) < 0, left, _density(x) / special.ndtr(x))


defjvp(special.erf, lambda g, ans, x: _levelling(g, ERF_SLOPE * bell(x, 1.0)))
defjvp(special.erfc, lambda g, ans, x: _levelling(g, -ERF_SLOPE * bell(x, 1.0)))
defjvp(special.erfi, lambda g, ans, x: scale(g, ERF_SLOPE * np.exp(x * x)))
defjvp(special.ndtr, lambda g, ans, x: _levelling(g, _density(x)))
def_partials(special.erfinv, lambda ans, y: np.exp(ans * ans) / ERF_SLOPE)
def_partials(special.erfcinv, lambda ans, y: -np.exp(ans * ans) / ERF_SLOPE)
def_partials(special.ndtri, lambda ans, p: ROOT_2PI * np.exp(0.5 * ans * ans))
defjvp(special.log_ndtr, lambda g, ans, x: _levelling(g, _log_ndtr_slope(double(x))))
def_partials(special.ndtri_exp, lambda ans, y: ROOT_2PI / 2 * special.erfcx(-ans / ROOT_2))
def_partials(special.erfcx, _erfcx_slope)
def_partials(special.wofz, lambda ans, z: -1j * _erfcx_slope(ans, -1j * z))
def_partials(special.dawsn, _dawsn_slope)
def_partials(
    special.owens_t,
    lambda ans, h, a: -0.5 * _density(h) * special.erf(a * h / ROOT_2),
    lambda ans, h, a: _density(h) * _density(a * h) / (1 + a * a),
)
def_partials(special.fresnel, lambda ans, x: (np.sin(np.pi / 2 * x * x), np.cos(np.pi / 2 * x * x)))


def _voigt_slopes(x: Array, sigma: Array, gamma: Array) -> tuple[Array, Array, Array]:
    """The profile is the real part of ``wofz(z) / (sigma * ROOT_2PI)``."""
    z, size = (x + 1j * gamma) / (ROOT_2 * sigma), 1 / (ROOT_2PI * sigma * sigma)
    w = special.wofz(z)
    slope = -1j * _erfcx_slope(w, -1j * z)
    along = size / ROOT_2 * slope
    series = power_series([k * c for k, c in enumerate(_ODD_FACTORIALS)], 0.5 / z / z)
    spread = np.where(np.abs(z) > 8, -1j * ERF_SLOPE * series / z, w + z * slope)
    return np.real(along), -size * np.real(spread), -np.imag(along)


def_partials(
    special.voigt_profile, *[lambda ans, *args, i=i: _voigt_slopes(*args)[i] for i in range(3)]
)
