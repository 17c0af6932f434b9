"""The univariate distributions, with location 0 and scale 1.

A family is a log-density and a distribution function. The other formulas have defaults, which a
family replaces where they would lose accuracy. Each takes a point of the support, then the shapes.
"""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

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


@dataclasses.dataclass(frozen=True)
class Family:
    shapes: list[str]
    support: tuple[float, float]
    formulas: dict[str, Formula]  # by the name of SciPy's method


FAMILIES: dict[str, Family] = {}
LINE, HALF_LINE, UNIT = (-np.inf, np.inf), (0.0, np.inf), (0.0, 1.0)


def define(signature: str, support: tuple[float, float], **given: object) -> dict[str, Formula]:
    """``signature`` is the name and the shapes. The families on the whole line are symmetric."""
    f: dict[str, Any] = {key: x if callable(x) else lambda x=x: x for key, x in given.items()}
    f.setdefault("pdf", lambda *args: np.exp(f["logpdf"](*args)))
    f.setdefault("logcdf", lambda *args: np.log(f["cdf"](*args)))
    if support == LINE:
        f["sf"] = lambda z, *shapes: f["cdf"](-z, *shapes)
        f["logsf"] = lambda z, *shapes: f["logcdf"](-z, *shapes)
        f["isf"] = lambda q, *shapes: -f["ppf"](q, *shapes)
        f["mean"] = lambda *shapes: 0.0
    f.setdefault("logsf", lambda *args: np.log(f["sf"](*args)))
    name, *shapes = signature.split()
    FAMILIES[name] = Family(shapes, support, f)
    return f


# ----- On the whole line -----

_normal = define(
    "norm",
    LINE,
    logpdf=lambda z: -0.5 * (z * z + math.log(2 * math.pi)),
    cdf=special.ndtr,
    logcdf=special.log_ndtr,
    ppf=special.ndtri,
    var=1.0,
    entropy=0.5 * math.log(2 * math.pi * math.e),
)
define(
    "logistic",
    LINE,
    logpdf=lambda z: special.log_expit(z) + special.log_expit(-z),
    cdf=special.expit,
    logcdf=special.log_expit,
    ppf=special.logit,
    var=math.pi**2 / 3,
    entropy=2.0,
)
define(
    "laplace",
    LINE,
    logpdf=lambda z: -np.abs(z) - math.log(2),
    cdf=lambda z: np.where(z < 0, np.exp(z) / 2, 1 - np.exp(-z) / 2),
    logcdf=lambda z: np.where(z < 0, z - math.log(2), np.log1p(-np.exp(-z) / 2)),
    ppf=lambda q: np.where(q < 0.5, np.log(2 * q), -np.log(2 - 2 * q)),
    var=2.0,
    entropy=1 + math.log(2),
)
define(
    "cauchy",
    LINE,
    logpdf=lambda z: -2 * np.log(np.hypot(1, z)) - math.log(math.pi),
    cdf=lambda z: np.arctan2(1, -z) / math.pi,
    ppf=lambda q: -np.cos(math.pi * q) / np.sin(math.pi * np.where(q < 0.5, q, 1 - q)),
    var=np.nan,
    entropy=math.log(4 * math.pi),
)


def _t_logcdf(z: Array, df: Array) -> Array:
    def far_form() -> Array:
        odds = z * z / df
        logs = -np.log1p(odds), -np.log1p(1 / odds)
        return far_log_betainc(df / 2, 0.5, 1 / (1 + odds), *logs) - math.log(2)

    return log_tail(special.stdtr(df, z), far_form)


_t = define(
    "t df",
    LINE,
    logpdf=lambda z, df: (
        -(df + 1) / 2 * np.log1p(z * z / df) - special.betaln(df / 2, 0.5) - np.log(df) / 2
    ),
    cdf=lambda z, df: special.stdtr(df, z),
    logcdf=_t_logcdf,
    ppf=lambda q, df: special.stdtrit(df, q),
    var=lambda df: 1 + 2 / (df - 2),
    entropy=lambda df: (
        (df + 1) / 2 * digamma_step(df / 2, 0.5) + special.betaln(df / 2, 0.5) + np.log(df) / 2
    ),
)


def _normal_in_the_limit(t: Formula, normal: Formula, *args: Array) -> Array:
    is_limit = args[-1] == np.inf
    return np.where(is_limit, normal(*args[:-1]), t(*args[:-1], np.where(is_limit, 3.0, args[-1])))


for _name in ("logpdf", "cdf", "logcdf", "ppf", "var", "entropy"):
    _t[_name] = functools.partial(_normal_in_the_limit, _t[_name], _normal[_name])

# ----- On the half line. At 0 a density may have a slope although its logarithm has none -----

define(
    "expon",
    HALF_LINE,
    logpdf=lambda z: -z,
    cdf=lambda z: -np.expm1(-z),
    sf=lambda z: np.exp(-z),
    logsf=lambda z: -z,
    ppf=lambda q: -np.log1p(-q),
    isf=lambda q: -np.log(q),
    mean=1.0,
    var=1.0,
    entropy=1.0,
)


def _define_gamma(signature: str, unit: int) -> None:
    """A chi-squared variate is a gamma variate with both the point and the shape doubled."""

    def of_point(fun: Formula) -> Formula:
        return lambda z, a: fun(a / unit, z / unit)

    def logpdf(a: Array, z: Array) -> Array:
        return special.xlogy(a - 1, z) - z - special.gammaln(a) - math.log(unit)

    def entropy(a: Array) -> Array:
        return a + special.gammaln(a) + (1 - a) * special.psi(a) + math.log(unit)

    define(
        signature,
        HALF_LINE,
        logpdf=of_point(logpdf),
        pdf=of_point(lambda a, z: gamma_density(a, z) / unit),
        cdf=of_point(special.gammainc),
        sf=of_point(special.gammaincc),
        logcdf=of_point(log_gammainc),
        logsf=of_point(log_gammaincc),
        ppf=lambda q, a: unit * special.gammaincinv(a / unit, q),
        isf=lambda q, a: unit * special.gammainccinv(a / unit, q),
        mean=lambda a: a,
        var=lambda a: unit * a,
        entropy=lambda a: entropy(a / unit),
    )


_define_gamma("gamma a", 1)
_define_gamma("chi2 df", 2)

define(
    "lognorm s",
    (math.ulp(0.0), np.inf),  # at 0 it is flat to every order
    logpdf=lambda z, s: _normal["logpdf"](np.log(z) / s) - np.log(z) - np.log(s),
    **{
        name: lambda z, s, name=name: _normal[name](np.log(z) / s)
        for name in ("cdf", "sf", "logcdf", "logsf")
    },
    ppf=lambda q, s: np.exp(s * special.ndtri(q)),
    isf=lambda q, s: np.exp(-s * special.ndtri(q)),
    mean=lambda s: np.exp(s * s / 2),
    var=lambda s: np.exp(s * s) * np.expm1(s * s),
    entropy=lambda s: _normal["entropy"]() + np.log(s),
)
_weibull: dict[str, Formula] = define(
    "weibull_min c",
    HALF_LINE,
    logpdf=lambda z, c: np.log(c) + special.xlogy(c - 1, z) - z**c,
    pdf=lambda z, c: np.where(
        z == 0, scale(z ** (c - 1), c * np.exp(-(z**c))), np.exp(_weibull["logpdf"](z, c))
    ),
    cdf=lambda z, c: -np.expm1(-(z**c)),
    sf=lambda z, c: np.exp(-(z**c)),
    logcdf=lambda z, c: np.where(z**c < FAR, c * np.log(z), np.log(-np.expm1(-(z**c)))),
    logsf=lambda z, c: -(z**c),
    ppf=lambda q, c: (-np.log1p(-q)) ** (1 / c),
    isf=lambda q, c: (-np.log(q)) ** (1 / c),
    mean=lambda c: special.gamma(1 + 1 / c),
    var=lambda c: special.gamma(1 + 2 / c) - special.gamma(1 + 1 / c) ** 2,
    entropy=lambda c: 1 + np.euler_gamma * (1 - 1 / c) - np.log(c),
)

# ----- On the unit interval -----

define(
    "uniform",
    UNIT,
    logpdf=lambda z: 0.0,
    cdf=lambda z: z,
    sf=lambda z: 1 - z,
    ppf=lambda q: q,
    isf=lambda q: 1 - q,
    mean=0.5,
    var=1 / 12,
    entropy=0.0,
)
define(
    "beta a b",
    UNIT,
    logpdf=lambda z, a, b: (
        special.xlogy(a - 1, z) + special.xlog1py(b - 1, -z) - special.betaln(a, b)
    ),
    pdf=lambda z, a, b: beta_density(a, b, z, 1 - z),
    cdf=lambda z, a, b: special.betainc(a, b, z),
    sf=lambda z, a, b: special.betaincc(a, b, z),
    logcdf=lambda z, a, b: log_betainc(a, b, z),
    logsf=lambda z, a, b: log_betaincc(a, b, z),
    ppf=lambda q, a, b: special.betaincinv(a, b, q),
    isf=lambda q, a, b: special.betainccinv(a, b, q),
    mean=lambda a, b: a / (a + b),
    var=lambda a, b: a * b / ((a + b) ** 2 * (a + b + 1)),
    entropy=lambda a, b: (
        special.betaln(a, b) + (a - 1) * digamma_step(a, b) + (b - 1) * digamma_step(b, a)
    ),
)

# ----- On the counts, where the density is the mass -----

define(
    "poisson mu",
    HALF_LINE,
    logpdf=lambda k, mu: special.xlogy(k, mu) - mu - special.gammaln(k + 1),
    pdf=lambda k, mu: gamma_density(k + 1, mu),
    cdf=lambda k, mu: special.gammaincc(k + 1, mu),
    sf=lambda k, mu: special.gammainc(k + 1, mu),
    logcdf=lambda k, mu: log_gammaincc(k + 1, mu),
    logsf=lambda k, mu: log_gammainc(k + 1, mu),
    mean=lambda mu: mu,
    var=lambda mu: mu,
)


def _below_n(fun: Formula) -> Formula:
    return lambda k, n, p: np.where(k < n, fun(k + 1, np.maximum(n - k, 1), p), 0)


def _binomial_logpmf(k: Array, n: Array, p: Array) -> Array:
    ways = -special.betaln(k + 1, n - k + 1) - np.log1p(n)
    return np.where(k <= n, ways + special.xlogy(k, p) + special.xlog1py(n - k, -p), -np.inf)


define(
    "binom n p",
    HALF_LINE,
    logpdf=_binomial_logpmf,
    pdf=lambda k, n, p: np.where(k <= n, beta_density(k + 1, n - k + 1, p, 1 - p) / (n + 1), 0),
    cdf=_below_n(special.betaincc),
    sf=_below_n(special.betainc),
    logcdf=_below_n(log_betaincc),
    logsf=_below_n(log_betainc),
    mean=lambda n, p: n * p,
    var=lambda n, p: n * p * (1 - p),
)
define(
    "nbinom n p",
    HALF_LINE,
    logpdf=lambda k, n, p: (
        n * np.log(p) + special.xlog1py(k, -p) - special.betaln(n, k + 1) - np.log(n + k)
    ),
    pdf=lambda k, n, p: beta_density(n, k + 1, p, 1 - p) * p / (n + k),
    cdf=lambda k, n, p: special.betainc(n, k + 1, p),
    sf=lambda k, n, p: special.betaincc(n, k + 1, p),
    logcdf=lambda k, n, p: log_betainc(n, k + 1, p),
    logsf=lambda k, n, p: log_betaincc(n, k + 1, p),
    mean=lambda n, p: n * (1 - p) / p,
    var=lambda n, p: n * (1 - p) / (p * p),
)
