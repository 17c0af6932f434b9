"""The noncentral distributions, as mixtures of central ones."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy import special

from fwdgrad.numpy.arrays import Array
from fwdgrad.numpy.rules.twins import twin_of

from .incomplete import gamma_density
from .partials import double
from .quadrature import integral, series

Real = Array | float  # a Python number is left as it is, and so does not raise the precision


def poisson_mixture(central: Callable[[Array], Array], nc: Real, ans: Array, what: str) -> Array:
    """The mean of ``central(j)``, where ``j`` is a Poisson count whose mean is ``nc / 2``."""

    def term(j: Array) -> Array:
        return gamma_density(j + 1, double(nc) / 2) * central(j)

    return series(term, np.ndim(ans), what, may_start_late=(ans > 1e-290) & (ans != 1))


def chi_mixture(normal: Callable[[Array], Array], df: Real, ans: Array, what: str) -> Array:
    """The mean of ``normal(s)``, where ``s * s`` is a chi-squared variate over its ``df``."""

    def weighted(s: Array) -> Array:
        return normal(s) * df * s * gamma_density(double(df) / 2, df * s * s / 2)

    middle = np.ones(np.shape(ans))
    return integral(weighted, middle, np.inf, what) + integral(weighted, 0 * middle, 1.0, what)


def _by_smaller_tail(ans: Array, lower: Array, upper: Array) -> Array:
    """Near 1, the slopes of the terms of a distribution function would cancel."""
    return np.where(ans < 0.5, lower, -upper)


@twin_of(special.chndtr)
def _chndtr(ans: Array, x: Real, df: Real, nc: Real, out: None = None) -> Array:
    def central(j: Array) -> Array:
        shape = df / 2 + j
        return _by_smaller_tail(
            ans, special.gammainc(shape, x / 2), special.gammaincc(shape, x / 2)
        )

    return poisson_mixture(central, nc, ans, "scipy.special.chndtr")


@twin_of(special.ncfdtr)
def _ncfdtr(ans: Array, dfn: Real, dfd: Real, nc: Real, f: Real, out: None = None) -> Array:
    def central(j: Array) -> Array:
        args = dfn + 2 * j, dfd, f * dfn / (dfn + 2 * j)
        return _by_smaller_tail(ans, special.fdtr(*args), special.fdtrc(*args))

    return poisson_mixture(central, nc, ans, "scipy.special.ncfdtr")


@twin_of(special.nctdtr)
def _nctdtr(ans: Array, df: Real, nc: Real, t: Real, out: None = None) -> Array:
    side = np.where(ans < 0.5, 1, -1)
    return side * chi_mixture(
        lambda s: special.ndtr(side * (t * s - nc)), df, ans, "scipy.special.nctdtr"
    )
