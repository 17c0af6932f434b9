"""The compiled code at the bottom of `scipy.stats`. A kernel that this version lacks is skipped."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special, stats

from fwdgrad.containers import map_leaves
from fwdgrad.core import detach
from fwdgrad.errors import refusal
from fwdgrad.library.numpy_calls import replaces
from fwdgrad.mutable.opening import opened, wrapped
from fwdgrad.numpy.arrays import Array
from fwdgrad.numpy.numpy_wrapper import asarray
from fwdgrad.numpy.rules.twins import twinned
from fwdgrad.rule_types import Function
from fwdgrad.tracer import is_differentiated

from ..special.incomplete import beta_density, gamma_density
from ..special.noncentral import chi_mixture, poisson_mixture
from ..special.partials import double
from ..special.quadrature import integral, series
from .refinements import REFINED

Twin = Callable[..., Array]

_UFUNCS = getattr(special, "_ufuncs", None), getattr(stats, "_boost", None)  # the latter in 1.13


def _call_twinned(definition: Function, /, *args: object, **options: object) -> Any:
    return wrapped(definition(*map_leaves(opened, args), **options))


def def_kernel(kernel: Function | None, twin: Twin) -> None:
    """For one that only SciPy's own code calls, which we follow."""
    if kernel is not None:
        replaces(kernel)(functools.partial(_call_twinned, twinned(kernel, twin)))


def _ufunc(name: str) -> Callable[[Twin], None]:
    def register(twin: Twin) -> None:
        def on_arrays(ans: Array, *args: object) -> Array:
            return twin(ans, *[double(asarray(x)) for x in args]) + np.zeros(np.shape(ans))

        for module in _UFUNCS:
            def_kernel(getattr(module, name, None), on_arrays)

    return register


def _of_counts(formula: Twin, count: int, ans: Array, *args: Array) -> Array:
    if any(map(is_differentiated, args[:count])):
        raise refusal("a discrete distribution in a count", "Pass a constant for the count")
    k = args[0]
    return np.where((k < 0) | (k == np.inf), 0, formula(np.floor(k), *args[1:]))


for _name, _formula in ("pmf", "pdf"), ("pdf", "pdf"), ("cdf", "cdf"), ("sf", "sf"):
    for _family, _counts in (stats.binom, 2), (stats.nbinom, 1):
        _twin = functools.partial(_of_counts, REFINED[type(_family)][_formula], _counts)
        _ufunc(f"_{_family.name}_{_name}")(_twin)

_ufunc("_nbinom_mean")(lambda ans, n, p: n * (1 - p) / p)
_ufunc("_nbinom_variance")(lambda ans, n, p: n * (1 - p) / (p * p))
_ufunc("_nbinom_skewness")(lambda ans, n, p: (2 - p) / np.sqrt(n * (1 - p)))
_ufunc("_nbinom_kurtosis_excess")(lambda ans, n, p: (6 + p * p / (1 - p)) / n)
_ufunc("_beta_pdf")(lambda ans, x, a, b: beta_density(a, b, x, 1 - x))
_ufunc("_log1mexp")(lambda ans, x: np.where(x < -1, np.log1p(-np.exp(x)), np.log(-np.expm1(x))))

# ----- Noncentral densities -----


@_ufunc("_ncx2_pdf")
def _ncx2_pdf(ans: Array, x: Array, df: Array, nc: Array) -> Array:
    def central(j: Array) -> Array:
        return gamma_density(np.where(df > 0, df, np.nan) / 2 + j, x / 2) / 2

    return poisson_mixture(central, nc, ans, "scipy.stats.ncx2")


@_ufunc("_ncf_pdf")
def _ncf_pdf(ans: Array, x: Array, dfn: Array, dfd: Array, nc: Array) -> Array:
    share, rest = dfn * x / (dfn * x + dfd), dfd / (dfn * x + dfd)

    def central(j: Array) -> Array:
        return beta_density(dfn / 2 + j, dfd / 2, share, rest)

    return poisson_mixture(central, nc, ans, "scipy.stats.ncf") * rest * rest * dfn / dfd


@_ufunc("_nct_pdf")
def _nct_pdf(ans: Array, x: Array, df: Array, nc: Array) -> Array:
    def normal(s: Array) -> Array:
        return s * np.exp(-0.5 * np.square(x * s - nc)) / math.sqrt(2 * math.pi)

    return chi_mixture(normal, df, ans, "scipy.stats.nct")


# ----- Other densities -----


@_ufunc("_landau_pdf")
def _landau_pdf(ans: Array, x: Array, loc: Array, scale: Array) -> Array:
    """Zolotarev's integral for a stable law, whose terms are all positive."""
    z = (x - loc) / scale

    def integrand(angle: Array) -> Array:
        log = np.log(2 / np.pi * angle / np.sin(angle)) - angle / np.tan(angle)
        log = np.minimum(log - np.pi / 2 * z, 100)
        return np.exp(log - np.exp(log))

    far = np.maximum(detach(z), 1) + np.zeros(np.shape(ans))
    peak = np.pi - 2 / (far - 2 / np.pi * np.log(far))  # roughly; it is narrow for a large z
    below, above = (integral(integrand, peak, end, "scipy.stats.landau") for end in (0.0, np.pi))
    return (above - below) / (2 * scale)


@_ufunc("_kolmogp")
def _kolmogorov_slope(ans: Array, x: Array) -> Array:
    """Each of the two theta series is quick on its own side of 1."""
    right = sum((-1) ** k * 8 * k * k * x * np.exp(-2 * k * k * x * x) for k in range(1, 7))
    rates = [np.square((2 * k - 1) * np.pi / x) / 8 for k in range(1, 5)]
    left = sum((1 - 2 * rate) * np.exp(-rate) for rate in rates) * math.sqrt(2 * math.pi) / x / x
    return np.where(ans == 0, 0, np.where(x < 1, left, right))


def _power_sum(first: Array, last: Array, a: Array, ans: Array) -> Array:
    return series(
        lambda j: (first + j) ** -a, np.ndim(ans), "scipy.stats.zipfian", last - first + 1
    )


_ufunc("_gen_harmonic")(lambda ans, n, a: _power_sum(np.ones(()), n, a, ans))
_ufunc("_normalized_gen_harmonic")(
    lambda ans, j, k, n, a: _power_sum(j, k, a, ans) / _power_sum(np.ones(()), n, a, ans)
)

# ----- Compiled with Pythran -----


def _poisson_binomial(ans: Array, k: Array, chances: Array, kind: str) -> Array:
    """Each trial, a row of ``chances``, moves some of the mass up by one."""
    masses = np.ones((1, len(k)))
    for p in chances:
        none = np.zeros((1, len(k)))
        masses = np.concatenate([masses * (1 - p), none]) + np.concatenate([none, masses * p])
    table = masses if kind == "pmf" else np.cumsum(masses, axis=0)
    return table[k, np.arange(len(k))]


def _poisson_binomial_by_rows(kind: str, ans: Array, k: Array, chances: Array) -> Array:
    """From SciPy 1.18 on, the trials are along the last axis."""
    return _poisson_binomial(ans, k.ravel(), chances.reshape(k.size, -1).T, kind).reshape(k.shape)


for _kind in ("pmf", "cdf"):
    _kernel = getattr(getattr(special, "_spfun_stats", None), f"_poisson_binom_{_kind}", None)
    def_kernel(_kernel, functools.partial(_poisson_binomial_by_rows, _kind))


def _upper_quadrant(ans: Array, *args: Array) -> Array:
    """Of two standard normals with the correlation ``r``, by Plackett's integral over its angle."""
    h, k, r = (double(asarray(x)) for x in args)
    independent = special.ndtr(-h) * special.ndtr(-k)
    if np.isinf(h) or np.isinf(k):
        return independent

    def density(angle: Array) -> Array:
        return np.exp((h * k * np.sin(angle) - (h * h + k * k) / 2) / np.square(np.cos(angle)))

    what = "scipy.stats.multivariate_normal.cdf"
    return independent + integral(density, np.zeros(()), np.arcsin(r), what) / (2 * np.pi)


_PYTHRAN = getattr(stats, "_stats_pythran", None)
def_kernel(getattr(_PYTHRAN, "_poisson_binom", None), _poisson_binomial)
def_kernel(getattr(_PYTHRAN, "_bvnu", None), _upper_quadrant)

# ----- Python code that has a shortcut where the power is 0 or 2 -----


def _yeo_johnson(ans: Array, x: Array, power: Array, xp: object = None) -> Array:
    side = np.where(x < 0, -1, 1)
    return side * special.boxcox1p(side * x, np.where(x < 0, 2 - power, power))


def_kernel(getattr(getattr(stats, "_morestats", None), "_yeojohnson_transform", None), _yeo_johnson)
