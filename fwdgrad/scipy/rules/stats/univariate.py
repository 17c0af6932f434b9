"""From a standard family to SciPy's methods: location, scale, and the outside of the support."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import stats

from fwdgrad.core import detach
from fwdgrad.errors import refusal
from fwdgrad.library.sampling import fixed
from fwdgrad.numpy import linear_core
from fwdgrad.numpy.arrays import Array, shape_of
from fwdgrad.numpy.moduli import with_tangent_of
from fwdgrad.numpy.numpy_wrapper import asarray
from fwdgrad.numpy.rules.twins import twinned
from fwdgrad.rule_types import Function, Keywords
from fwdgrad.tracer import is_differentiated

from ..special.partials import double
from .families import FAMILIES, Family

_AT_A_POINT = ("pdf", "logpdf", "pmf", "logpmf", "cdf", "logcdf", "sf", "logsf")
_QUANTILES = {"ppf": "q", "isf": "q", "median": "", "interval": "confidence"}  # first parameters
_SUMMARIES = ("mean", "var", "std", "entropy")


def definition_of(distribution: Any, name: str) -> Function | None:
    """A method of a distribution for traced arguments, if we have it."""
    family = FAMILIES.get(distribution.name)
    known: Any = getattr(stats, distribution.name) if family else None
    if family is None or type(known) is not type(distribution):
        return None
    if (known.a, known.b) != (distribution.a, distribution.b):
        return None
    method, is_discrete = getattr(distribution, name), isinstance(known, stats.rv_discrete)
    twin: Callable[..., Array]
    if name in _AT_A_POINT:
        first, twin = ("k", _at_count) if is_discrete else ("x", _at_point)
    elif name in _QUANTILES:
        first, twin = _QUANTILES[name], _count_quantile if is_discrete else _quantile
    elif name in _SUMMARIES and name.replace("std", "var") in family.formulas:
        first, twin = "", _summary
    elif name == "rvs" and not is_discrete:
        return functools.partial(_draw, method, family)
    else:
        return None
    names = [*first.split(), *family.shapes, "loc", "scale"]

    def twin_of_method(ans: Array, *args: Any, **kwargs: Any) -> Array | tuple[Array, ...]:
        given = {"loc": 0.0, "scale": 1.0} | dict(zip(names, args)) | kwargs
        _refuse_counts(known.name, name, given)
        *leading, loc, scale = (asarray(given[key]) for key in names)
        varying = twin(family, name, ans, loc, scale, *leading)
        return (
            tuple(map(_with_nans_of, ans, varying))
            if name == "interval"
            else _with_nans_of(ans, varying)
        )

    return twinned(method, twin_of_method)


def _with_nans_of(ans: Array, twin: Array) -> Array:
    """Where SciPy answers NaN, as for a negative scale, there is no derivative either."""
    return twin * np.where(np.isnan(ans), np.nan, 1.0)


def _refuse_counts(distribution: str, method: str, given: Keywords) -> None:
    counts = ["n"] * (distribution == "binom") + ["k", "loc"] * method.endswith("pmf")
    for name in counts:
        if is_differentiated(asarray(given[name])):
            raise refusal(
                f"scipy.stats.{distribution}.{method} in {name}, which has to be a whole number",
                f"Pass a constant for {name}",
            )


def _at_point(
    family: Family, name: str, ans: Array, loc: Array, scale: Array, x: Array, *shapes: Array
) -> Array:
    offset, (low, high) = x - loc, family.support
    z = double(offset / scale)  # as SciPy rounds it, which decides at the ends
    is_outside = ((z < low) | (z > high) | np.isinf(z)) & ~np.isnan(ans)  # an integrator sees this
    # At z = 0 the scale does not move z, so it is spared an infinite slope there.
    scale = double(scale)
    varying = linear_core.scale(np.where(is_outside, 0, offset), 1 / scale, either=True)
    z = with_tangent_of(np.where(is_outside, 0.5, detach(z)), varying)
    result = family.formulas[name](z, *map(double, shapes))
    if name == "pdf":
        result = result / scale
    elif name == "logpdf":
        result = result - np.log(scale)
    return np.where(is_outside | (result == -np.inf), 0, result)


def _at_count(
    family: Family, name: str, ans: Array, loc: Array, scale: Array, k: Array, *shapes: Array
) -> Array:
    k = double(k - loc)
    is_outside = (k < 0) | np.isinf(k) | (name.endswith("pmf") & (k != np.floor(k)))
    formula = family.formulas[name.replace("pmf", "pdf")]
    result = formula(np.where(is_outside, 0, np.floor(k)), *map(double, shapes))
    return np.where((is_outside | (result == -np.inf)) & ~np.isnan(ans), 0, result)


def _quantile(
    family: Family,
    name: str,
    ans: Array | tuple[Array, ...],
    loc: Array,
    scale: Array,
    *args: Array,
) -> Any:
    def at(name: str, *args: Array | float) -> Array:
        return loc + scale * family.formulas[name](*map(double, args))

    if name == "interval":
        return tuple(at(end, (1 - args[0]) / 2, *args[1:]) for end in ("ppf", "isf"))
    return at("ppf", 0.5, *args) if name == "median" else at(name, *args)


def _count_quantile(
    family: Family, name: str, ans: Array | tuple[Array, ...], loc: Array, *_: Array
) -> Any:
    """A count is piecewise constant, but ``loc`` is added to it."""
    return (loc, loc) if name == "interval" else loc


def _summary(
    family: Family, name: str, ans: Array, loc: Array, scale: Array, *shapes: Array
) -> Array:
    standard = family.formulas[name.replace("std", "var")](*map(double, shapes))
    if name == "mean":
        result = loc + scale * standard
    elif name == "entropy":
        result = standard + np.log(scale)
    else:
        result = scale * scale * standard if name == "var" else scale * np.sqrt(standard)
    return np.where(np.isinf(ans), 0, result)


def _draw(rvs: Callable[..., Array], family: Family, /, *args: object, **kwargs: object) -> Array:
    """SciPy draws a standard variate, then scales and shifts it. We do the last two."""
    names = [*family.shapes, "loc", "scale", "size"]
    if len(args) > len(names) or kwargs.keys() & names[: len(args)]:
        raise TypeError("rvs() got too many arguments, or one of them twice.")
    given = dict(zip(names, args)) | kwargs
    loc, scale = asarray(given.pop("loc", 0.0)), asarray(given.pop("scale", 1.0))
    zeros = np.zeros(np.broadcast_shapes(shape_of(loc), shape_of(scale)))
    unit = 1.0 if np.all(scale >= 0) else -1.0  # to which SciPy objects
    return rvs(loc=zeros, scale=unit, **fixed(given, "a traced shape")) * scale + loc
