"""More refinements, where SciPy has a shortcut for one value of a shape, or compiled code."""

from __future__ import annotations

import math

import numpy as np
from scipy import special, stats

from fwdgrad.numpy.arrays import Array

from ..special.partials import power_series
from ..special.quadrature import integral
from .refinements import refine

# Within this distance of zero, SciPy's code no longer depends on the first shape.
FLAT_NEAR_ZERO = {"pearson3": 1.6e-5}

# ----- A shortcut where a shape is zero, which is where a fit often starts -----

_LOG1P_OVER_X = [(-1) ** k / (k + 1) for k in range(20)]


def _hazard(z: Array, c: Array) -> Array:
    """``log1p(c * z) / c``."""
    t = c * z
    return np.where(np.abs(t) < 0.1, z * power_series(_LOG1P_OVER_X, t), np.log1p(t) / c)


def _extreme_moment(n: int, c: Array) -> Array:
    """Near ``c = 0``, from the Gumbel variate ``g`` of which the variate is a smooth function."""
    is_near = np.abs(c) * n < 0.3
    near, far = np.where(is_near, c, 0), np.where(is_near, 1, c)
    g = np.arange(-5, 70, 0.2).reshape(-1, *[1] * np.ndim(c))
    weights = 0.2 * np.exp(-g - np.exp(-g))
    summed = np.sum(weights * (g * special.exprel(-near * g)) ** n, axis=0)
    closed = sum(math.comb(n, k) * (-1) ** k * special.gamma(1 + k * far) for k in range(n + 1))
    return np.where(is_near, summed, closed / far**n)


refine(
    stats.genpareto,
    logpdf=lambda z, c: -(1 + c) * _hazard(z, c),
    logsf=lambda z, c: -_hazard(z, c),
)
refine(
    stats.genextreme,
    logpdf=lambda z, c: (1 - c) * _hazard(-z, c) - np.exp(_hazard(-z, c)),
    cdf=lambda z, c: np.exp(-np.exp(_hazard(-z, c))),
    sf=lambda z, c: -np.expm1(-np.exp(_hazard(-z, c))),
    logcdf=lambda z, c: -np.exp(_hazard(-z, c)),
    moment=_extreme_moment,
)


def _kappa4_logcdf(z: Array, h: Array, k: Array) -> Array:
    return _hazard(-np.exp(_hazard(-z, k)), h)


def _kappa4_moment(n: int, h: Array, k: Array) -> Array:
    def power_of_quantile(log_q: Array) -> Array:
        log = np.log(-log_q * special.exprel(h * log_q))
        return (-log * special.exprel(k * log)) ** n

    def both_halves(q: Array) -> Array:
        return power_of_quantile(np.log(q)) + power_of_quantile(np.log1p(-q))

    return integral(both_halves, np.zeros(np.shape(h + k)), 0.5, "scipy.stats.kappa4")


refine(
    stats.kappa4,
    moment=_kappa4_moment,
    logpdf=lambda z, h, k: (1 - k) * _hazard(-z, k) + (1 - h) * _kappa4_logcdf(z, h, k),
    cdf=lambda *args: np.exp(_kappa4_logcdf(*args)),
    sf=lambda *args: -np.expm1(_kappa4_logcdf(*args)),
    logcdf=_kappa4_logcdf,
)


def _tukey_logpdf(z: Array, power: Array) -> Array:
    p = special.tklmbda(np.where(z > 0, -z, z), power)
    return -np.log(p ** (power - 1) + (1 - p) ** (power - 1))


def _tukey_entropy(power: Array) -> Array:
    """By the slope of its quantile function, since its CDF loses digits near a power of 0."""

    def log_slope(p: Array) -> Array:
        return np.logaddexp((power - 1) * np.log(p), (power - 1) * np.log1p(-p))

    return 2 * integral(log_slope, np.zeros(np.shape(power)), 0.5, "scipy.stats.tukeylambda")


refine(stats.tukeylambda, logpdf=_tukey_logpdf, entropy=_tukey_entropy)
refine(stats.truncpareto, moment=lambda n, b, c: special.boxcox(c, n - b) / special.boxcox(c, -b))
refine(
    stats.skewnorm,
    logpdf=lambda z, a: -0.5 * (z * z + math.log(math.pi / 2)) + special.log_ndtr(a * z),
)

# ----- A periodic density, which has no tail to integrate -----


def _von_mises_cdf(z: Array, kappa: Array) -> Array:
    turns = np.rint(z / (2 * np.pi))
    z = z - 2 * np.pi * turns
    side = np.where(z > 0, 1.0, -1.0) + np.zeros(np.shape(kappa))

    def density(t: Array) -> Array:
        return np.exp(-2 * kappa * np.sin(t / 2) ** 2) / (2 * np.pi * special.i0e(kappa))

    return turns + (side > 0) + integral(density, side * np.pi, z, "scipy.stats.vonmises.cdf")


refine(stats.vonmises, cdf=_von_mises_cdf, sf=lambda z, kappa: _von_mises_cdf(-z, kappa))

# ----- Formulas that end in compiled code, for which we have no rule -----


def _log_bessel_k(v: Array, x: Array) -> Array:
    return np.log(special.kve(v, x)) - x


def _hyperbolic_logpdf(x: Array, p: Array, a: Array, b: Array) -> Array:
    gamma, radius = np.sqrt(a * a - b * b), np.hypot(1, x)
    size = p * np.log(gamma) - _log_bessel_k(p, gamma) - math.log(2 * math.pi) / 2
    return size + b * x + _log_bessel_k(p - 0.5, a * radius) + (p - 0.5) * np.log(radius / a)


def _inverse_gaussian_logpdf(x: Array, p: Array, b: Array) -> Array:
    return (p - 1) * np.log(x) - b * (x + 1 / x) / 2 - _log_bessel_k(p, b) - math.log(2)


def _gauss_hypergeometric_logpdf(x: Array, a: Array, b: Array, c: Array, z: Array) -> Array:
    def log_weight(t: Array, rest: Array) -> Array:
        return special.xlogy(a - 1, t) + special.xlogy(b - 1, rest) - c * np.log1p(z * t)

    def both_halves(t: Array) -> Array:
        return np.exp(log_weight(t, 1 - t)) + np.exp(log_weight(1 - t, t))

    start = np.zeros(np.shape(a + b + c + z))
    return log_weight(x, 1 - x) - np.log(
        integral(both_halves, start, 0.5, "scipy.stats.gausshyper")
    )


refine(stats.gausshyper, logpdf=_gauss_hypergeometric_logpdf)
refine(stats.genhyperbolic, logpdf=_hyperbolic_logpdf)
refine(stats.geninvgauss, logpdf=_inverse_gaussian_logpdf)


def _inverse_chi_moment(n: float, df: Array) -> Array:
    """The mean of ``(df / chi2) ** n``."""
    return (df / 2) ** n / special.poch(df / 2 - n, n)


def _ncf_moment(n: int, dfn: Array, dfd: Array, nc: Array) -> Array:
    terms = (
        math.comb(n, k) * (nc / 2) ** k * special.poch(dfn / 2 + k, n - k) for k in range(n + 1)
    )
    return sum(terms) * (2 / dfn) ** n * _inverse_chi_moment(n, dfd)


def _nct_moment(n: int, df: Array, nc: Array) -> Array:
    terms = (
        math.comb(n, k) * math.prod(range(1, k, 2)) * nc ** (n - k) for k in range(0, n + 1, 2)
    )
    return sum(terms) * _inverse_chi_moment(n / 2, df)


refine(stats.ncf, moment=_ncf_moment)
refine(stats.nct, moment=_nct_moment)
