"""The few formulas of SciPy's whose values are good, but whose derivatives would not be.

They underflow in a tail, or take a logarithm of zero at an end of the support. `shortcuts` has more.
Each takes a point of the support, or the order of a moment, and then the shapes.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

import numpy as np
from scipy import special, stats

from fwdgrad.numpy.arrays import Array
from fwdgrad.numpy.linear_core import scale

from ..special.gamma import digamma_step
from ..special.incomplete import beta_density, gamma_density
from .tails import (
    FAR,
    far_log_betainc,
    log_betainc,
    log_betaincc,
    log_gammainc,
    log_gammaincc,
    log_tail,
)

Formula = Callable[..., Array]

# By the class of a distribution, and the name of its method. A mass counts as a density.
REFINED: dict[type, dict[str, Formula]] = {}


def refine(distribution: object, **formulas: Formula) -> dict[str, Formula]:
    if "logpdf" in formulas:
        formulas.setdefault("pdf", lambda *args: np.exp(formulas["logpdf"](*args)))
    REFINED[type(distribution)] = formulas
    return formulas


def _refine_symmetric(distribution: object, **formulas: Formula) -> dict[str, Formula]:
    formulas["sf"] = lambda z, *shapes: formulas["cdf"](-z, *shapes)
    formulas["logsf"] = lambda z, *shapes: formulas["logcdf"](-z, *shapes)
    return refine(distribution, **formulas)


# ----- Far tails -----

_normal = _refine_symmetric(
    stats.norm,
    logpdf=lambda z: -0.5 * (z * z + math.log(2 * math.pi)),
    cdf=special.ndtr,
    logcdf=special.log_ndtr,
)
_refine_symmetric(
    stats.logistic,
    logpdf=lambda z: special.log_expit(z) + special.log_expit(-z),
    cdf=special.expit,
    logcdf=special.log_expit,
)
_refine_symmetric(
    stats.laplace,
    logpdf=lambda z: -np.abs(z) - math.log(2),
    cdf=lambda z: np.where(z < 0, np.exp(z) / 2, 1 - np.exp(-z) / 2),
    logcdf=lambda z: np.where(z < 0, z - math.log(2), np.log1p(-np.exp(-z) / 2)),
)
refine(stats.cauchy, logpdf=lambda z: -2 * np.log(np.hypot(1, z)) - math.log(math.pi))


def _t_logcdf(z: Array, df: Array) -> Array:
    def far_form() -> Array:
        odds = z * z / df
        logs = -np.log1p(odds), -np.log1p(1 / odds)
        return far_log_betainc(df / 2, 0.5, 1 / (1 + odds), *logs) - math.log(2)

    return log_tail(special.stdtr(df, z), far_form)


_t = _refine_symmetric(
    stats.t,
    logpdf=lambda z, df: (
        -(df + 1) / 2 * np.log1p(z * z / df) - special.betaln(df / 2, 0.5) - np.log(df) / 2
    ),
    cdf=lambda z, df: special.stdtr(df, z),
    logcdf=_t_logcdf,
    entropy=lambda df: (
        (df + 1) / 2 * digamma_step(df / 2, 0.5) + special.betaln(df / 2, 0.5) + np.log(df) / 2
    ),
)


def _normal_in_the_limit(t: Formula, normal: Formula, *args: Array) -> Array:
    is_limit = args[-1] == np.inf
    return np.where(is_limit, normal(*args[:-1]), t(*args[:-1], np.where(is_limit, 3.0, args[-1])))


for _name in ("logpdf", "cdf", "logcdf"):
    _t[_name] = functools.partial(_normal_in_the_limit, _t[_name], _normal[_name])
_t["entropy"] = functools.partial(_normal_in_the_limit, _t["entropy"], lambda: np.zeros(()))

# ----- Tails too, and the ends, where a density may have a slope although its logarithm has none -----


def _refine_gamma(distribution: object, unit: int) -> None:
    """A chi-squared variate is a gamma variate with both the point and the shape doubled."""
    refine(
        distribution,
        pdf=lambda z, a: gamma_density(a / unit, z / unit) / unit,
        logcdf=lambda z, a: log_gammainc(a / unit, z / unit),
        logsf=lambda z, a: log_gammaincc(a / unit, z / unit),
    )


_refine_gamma(stats.gamma, 1)
_refine_gamma(stats.chi2, 2)
refine(stats.lognorm, var=lambda s: np.exp(s * s) * np.expm1(s * s))  # SciPy's cancels near 0
_weibull: dict[str, Formula] = refine(
    stats.weibull_min,
    logpdf=lambda z, c: np.log(c) + special.xlogy(c - 1, z) - z**c,
    pdf=lambda z, c: np.where(
        z == 0, scale(z ** (c - 1), c * np.exp(-(z**c))), np.exp(_weibull["logpdf"](z, c))
    ),
    logcdf=lambda z, c: np.where(z**c < FAR, c * np.log(z), np.log(-np.expm1(-(z**c)))),
)
refine(
    stats.beta,
    pdf=lambda z, a, b: beta_density(a, b, z, 1 - z),
    logcdf=lambda z, a, b: log_betainc(a, b, z),
    logsf=lambda z, a, b: log_betaincc(a, b, z),
    entropy=lambda a, b: (
        special.betaln(a, b) + (a - 1) * digamma_step(a, b) + (b - 1) * digamma_step(b, a)
    ),
)

refine(
    stats.poisson,
    logpdf=lambda k, mu: special.xlogy(k, mu) - mu - special.gammaln(k + 1),
    pdf=lambda k, mu: gamma_density(k + 1, mu),
    logcdf=lambda k, mu: log_gammaincc(k + 1, mu),
    logsf=lambda k, mu: log_gammainc(k + 1, mu),
)


def _below_n(fun: Formula) -> Formula:
    return lambda k, n, p: np.where(k < n, fun(k + 1, np.maximum(n - k, 1), p), 0)


refine(
    stats.binom,
    pdf=lambda k, n, p: np.where(k <= n, beta_density(k + 1, n - k + 1, p, 1 - p) / (n + 1), 0),
    cdf=_below_n(special.betaincc),
    sf=_below_n(special.betainc),
    logcdf=_below_n(log_betaincc),
    logsf=_below_n(log_betainc),
)
refine(
    stats.nbinom,
    logpdf=lambda k, n, p: (
        n * np.log(p) + special.xlog1py(k, -p) - special.betaln(n, k + 1) - np.log(n + k)
    ),
    pdf=lambda k, n, p: beta_density(n, k + 1, p, 1 - p) * p / (n + k),
    cdf=lambda k, n, p: special.betainc(n, k + 1, p),
    sf=lambda k, n, p: special.betaincc(n, k + 1, p),
    logcdf=lambda k, n, p: log_betainc(n, k + 1, p),
    logsf=lambda k, n, p: log_betaincc(n, k + 1, p),
)
