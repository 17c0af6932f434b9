"""Distribution functions. The slopes of one give those of its complement and of both inverses."""

from __future__ import annotations

import functools

import numpy as np
from scipy import special

from fwdgrad.core import defjvp
from fwdgrad.library.sampling import gamma_variate
from fwdgrad.numpy.arrays import Array
from fwdgrad.numpy.linear_core import scale

from .gamma import digamma_step
from .incomplete import beta_density, betainc_in_a, gamma_density, gammainc_in_a
from .partials import Partial, def_partials, double, ratio


def implicit_slope(partial: Partial, density: Partial, *args: Array) -> Array:
    """How a quantile, the last of ``args``, moves with a parameter at a fixed probability."""
    return -ratio(partial(*args), density(*args))


def def_distribution(names: str, *partials: Partial | str, density: Partial) -> None:
    """``names`` are a function, its complement and their inverses, with a dash for any that SciPy
    lacks. ``partials`` are the function's in its parameters, and ``density`` in its last argument.
    """

    def direct(partial: Partial, sign: int, ans: Array, *args: Array) -> Array:
        return sign * partial(*args)

    def inverse(partial: Partial, sign: int, ans: Array, *args: Array) -> Array:
        if partial is density:
            return sign / density(*args[:-1], ans)
        return implicit_slope(partial, density, *args[:-1], ans)

    forms = [(direct, 1), (direct, -1), (inverse, 1), (inverse, -1)]
    for name, (form, sign) in zip(names.split(), forms):
        if name != "-":
            rules = [
                p if isinstance(p, str) else functools.partial(form, p, sign)
                for p in (*partials, density)
            ]
            def_partials(getattr(special, name), *rules)


def _flat(*args: Array) -> float:
    return 0.0  # in a count, which SciPy rounds down


# ----- From the incomplete gamma function -----

def_distribution(
    "gammainc gammaincc gammaincinv gammainccinv", gammainc_in_a, density=gamma_density
)
def_distribution(
    "chdtr chdtrc - chdtri",
    lambda v, x: gammainc_in_a(v / 2, x / 2) / 2,
    density=lambda v, x: gamma_density(v / 2, x / 2) / 2,
)
def_distribution(
    "gdtr gdtrc gdtrix",
    lambda rate, a, x: scale(gamma_density(a, rate * x), x, either=True),
    lambda rate, a, x: gammainc_in_a(a, rate * x),
    density=lambda rate, a, x: rate * gamma_density(a, rate * x),
)
def_distribution("pdtr pdtrc pdtri", _flat, density=lambda k, m: -gamma_density(np.floor(k) + 1, m))


def gamma_quantile_in_a(a: Array, x: Array) -> Array:
    return implicit_slope(gammainc_in_a, gamma_density, double(a), double(x))


# ----- From the incomplete beta function -----

def_distribution(
    "betainc betaincc betaincinv betainccinv",
    lambda a, b, x: betainc_in_a(a, b, x, 1 - x),
    lambda a, b, x: -betainc_in_a(b, a, 1 - x, x),
    density=lambda a, b, x: beta_density(a, b, x, 1 - x),
)


def _binomial_in_p(k: Array, n: Array, p: Array) -> Array:
    k, n = np.floor(k), np.floor(n)
    return np.where((k < 0) | (k >= n), 0, -beta_density(k + 1, n - k, p, 1 - p))


def_distribution("bdtr bdtrc bdtri", _flat, "n", density=_binomial_in_p)
def_distribution(
    "nbdtr nbdtrc nbdtri",
    _flat,
    "n",
    density=lambda k, n, p: beta_density(np.floor(n), np.floor(k) + 1, p, 1 - p),
)


def _split(odds: Array) -> tuple[Array, Array]:
    """The probabilities for and against, each to full precision."""
    return np.where(odds == np.inf, 1, odds / (1 + odds)), 1 / (1 + odds)


def _f_density(m: Array, n: Array, f: Array) -> Array:
    x, y = _split(m * f / n)
    return scale(y * y, m / n * beta_density(m / 2, n / 2, x, y))


def _f_in_m(m: Array, n: Array, f: Array) -> Array:
    x, y = _split(m * f / n)
    inside = betainc_in_a(m / 2, n / 2, x, y) / 2 + x * y * beta_density(m / 2, n / 2, x, y) / m
    return np.where(x * y == 0, 0, inside)


def_distribution(
    "fdtr fdtrc fdtri", _f_in_m, lambda m, n, f: -_f_in_m(n, m, 1 / f), density=_f_density
)


def _t_density(df: Array, t: Array | float) -> Array:
    falloff = (df + 1) / 2 * np.log1p(t * t / df)
    return np.exp(-falloff - special.betaln(df / 2, 0.5)) / np.sqrt(df)


def _t_in_df(df: Array, t: Array) -> Array:
    """By the incomplete beta function of ``t**2``, and by a series where that is not smooth."""
    y, x = _split(t * t / df)
    far = -np.sign(t) * betainc_in_a(df / 2, 0.5, x, y) / 4 - t * _t_density(df, t) / (2 * df)
    growth = (digamma_step(df / 2, 0.5) - 1 / df) / 2
    near = _t_density(df, 0.0) * t * (growth + t * t * (1 / df - growth * (df + 1)) / (6 * df))
    return np.where(t * t < 1e-7 * df / (1 + df), near, np.where(x == 0, 0, far))


def_distribution("stdtr - stdtrit", _t_in_df, density=_t_density)

defjvp(gamma_variate, lambda g, ans, shape, draw: scale(g, gamma_quantile_in_a(shape, ans)))
