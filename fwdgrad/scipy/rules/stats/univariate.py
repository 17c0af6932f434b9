"""From a standard distribution to SciPy's methods: location, scale, and the outside of the support."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from types import MethodType
from typing import Any

import numpy as np
from scipy import stats

from fwdgrad.core import detach
from fwdgrad.errors import refusal
from fwdgrad.library.sampling import fixed
from fwdgrad.numpy import linear_core
from fwdgrad.numpy.arrays import Array, Unconverted, shape_of
from fwdgrad.numpy.moduli import with_tangent_of
from fwdgrad.numpy.numpy_wrapper import asarray
from fwdgrad.numpy.rules.twins import twinned
from fwdgrad.rule_types import Arguments, Function, Keywords
from fwdgrad.tracer import is_differentiated, peek

from ..special.partials import double
from .following import attempt
from .standard import Standard

_AT_A_POINT = ("pdf", "logpdf", "pmf", "logpmf", "cdf", "logcdf", "sf", "logsf")
# The first parameter of each method. Those that are missing, such as `mean`, are followed to these.
_FIRST = dict.fromkeys(_AT_A_POINT, "x") | {"ppf": "q", "isf": "q", "moment": "order"}
_FIRST |= {"stats": "", "entropy": "", "rvs": "", "nnlf": "theta"}
_NUMERICAL = "cdf logcdf sf logsf ppf isf moment stats entropy".split()
_SHAPE = "a traced shape"
_BASES = stats.rv_continuous, stats.rv_discrete
# These hold their data, which may be traced, or take a vector as one shape.
_FOLLOWED = {"rv_sample", "rv_histogram", "poisson_binom_gen"}


def has_definition(f: Function, kind: type) -> bool:
    """Whether ``f`` is one of the general methods, called on one of SciPy's own distributions."""
    name = getattr(f, "__name__", "")
    if name not in _FIRST or not issubclass(kind, _BASES) or kind.__name__ in _FOLLOWED:
        return False
    is_general = any(getattr(base, name, None) is f for base in _BASES)
    return is_general and kind.__module__.startswith("scipy.stats")


def may_have_definition(f: Function, kind: type) -> bool:
    """Whether ``f`` is a numerical method, called on a class of the user's that has only a density."""
    name = getattr(f, "__name__", "")
    if name not in _NUMERICAL or not issubclass(kind, stats.rv_continuous):
        return False
    inherited = [f"_{x}" for x in _NUMERICAL] + ["_munp"]
    return getattr(stats.rv_continuous, name) is f and all(
        getattr(kind, x, None) is getattr(stats.rv_continuous, x, None) for x in inherited
    )


def is_plain_density(method: MethodType, args: Arguments, kwargs: Keywords) -> bool:
    """Whether it is smooth, integrates to 1, and reads no traced value but its arguments."""
    mass = attempt(_parse(method, args, kwargs)[1].fixed().mass)
    return mass is not None and not is_differentiated(mass) and bool(np.all(abs(mass - 1) < 1e-9))


def _parse(
    method: MethodType, args: Arguments, kwargs: Keywords
) -> tuple[Any, Standard, Array, Array]:
    """The point (or the order, or the letters of `stats`), the shapes, the location and the scale."""
    distribution: Any = method.__self__
    name, kwargs, lead = method.__name__, dict(kwargs), None
    is_count = name in _AT_A_POINT and isinstance(distribution, stats.rv_discrete)
    if first := "k" if is_count else _FIRST[name]:
        lead, args = (kwargs.pop(first), args) if first in kwargs else (args[0], args[1:])
    if name == "stats":
        shapes, loc, scale, lead = distribution._parse_args_stats(*args, **kwargs)
    else:
        shapes, loc, scale = distribution._parse_args(*args, **kwargs)
    standard = Standard(distribution, name, [double(asarray(x)) for x in shapes])
    return lead, standard, asarray(loc), asarray(scale)


def definition_of(method: MethodType) -> Function:
    """Such a method, for traced arguments. SciPy computes its value."""
    distribution: Any = method.__self__
    name, is_discrete = method.__name__, isinstance(distribution, stats.rv_discrete)
    if name == "rvs" and is_discrete:
        return lambda *args, **kwargs: method(*fixed(args, _SHAPE), **fixed(kwargs, _SHAPE))
    if name == "rvs":
        return functools.partial(_draw, method, _shape_names(distribution))
    if name == "nnlf":
        return twinned(method, functools.partial(_nnlf, distribution))

    def twin(ans: Any, *args: Any, **kwargs: Any) -> Any:
        lead, standard, loc, scale = _parse(method, args, kwargs)
        if is_discrete:
            _refuse_counts(standard, {"k": lead, "loc": loc} if name.endswith("pmf") else {})
        if name == "stats":
            return _summaries(standard, ans, loc, scale, lead)
        if name == "entropy":
            return _summary(ans, standard.entropy() + np.log(scale))
        if name == "moment":
            return _summary(ans, _moment(standard, loc, scale, int(lead)))
        if name in _AT_A_POINT:
            at = _at_count if is_discrete else _at_point
            return _with_nans_of(ans, at(standard, name, ans, loc, scale, asarray(lead)))
        # The quantile of a count is piecewise constant.
        z = 0.0 if is_discrete else standard.quantile(name, double(asarray(lead)))
        return _with_nans_of(ans, loc + scale * z)

    return twinned(method, twin)


def _shape_names(distribution: Any) -> list[str]:
    return (distribution.shapes or "").replace(",", " ").split()


def _with_nans_of(ans: Array, twin: Array) -> Array:
    """Where SciPy answers NaN, as for a negative scale, there is no derivative either."""
    return twin * np.where(np.isnan(ans), np.nan, 1.0)


def _refuse_counts(standard: Standard, counts: dict[str, Unconverted]) -> None:
    """A shape is a count if SciPy accepts it, but nothing just beside it."""
    check, bare = standard.distribution._argcheck, [np.asarray(peek(x)) for x in standard.shapes]
    for i, name in enumerate(_shape_names(standard.distribution)):
        if is_differentiated(standard.shapes[i]) and np.any(bare[i] % 1 == 0):
            beside = [check(*bare[:i], bare[i] + step, *bare[i + 1 :]) for step in (-1e-3, 1e-3)]
            if np.any(check(*bare)) and not np.any(beside):
                counts = counts | {name: standard.shapes[i]}
    for name, count in counts.items():
        if is_differentiated(asarray(count)):
            raise refusal(
                f"{standard.title} in {name}, which has to be a whole number",
                f"Pass a constant for {name}",
            )


def _at_point(
    standard: Standard, name: str, ans: Array, loc: Array, scale: Array, x: Array
) -> Array:
    offset = x - loc
    z = double(offset / scale)  # as SciPy rounds it, which decides at the ends
    is_outside, z = (
        standard.is_outside(z),
        detach(z),
    )  # traced, so that an integrator sees the ends move
    if not (name.endswith("pdf") or is_differentiated(offset)):
        is_outside = is_outside | standard.ends_at_zero(z)
    is_outside = is_outside & ~np.isnan(ans)
    # At z = 0 the scale does not move z, so it is spared an infinite slope there.
    scale = double(scale)
    varying = linear_core.scale(np.where(is_outside, 0, offset), 1 / scale, either=True)
    z = np.where(is_outside, standard.inner_point(), z)
    if is_differentiated(varying):
        z = with_tangent_of(z, varying + np.zeros(shape_of(z)))
    result = standard.at(name, z)
    if name == "pdf":
        result = result / scale
    elif name == "logpdf":
        result = result - np.log(scale)
    return np.where(is_outside | ((result == -np.inf) & (ans == -np.inf)), 0, result)


def _at_count(
    standard: Standard, name: str, ans: Array, loc: Array, scale: Array, k: Array
) -> Array:
    k = double(detach(k - loc))
    low, high = standard.fixed_support
    is_outside = (k < low) | np.isinf(k)
    is_outside = is_outside | ((k > high) | (k % 1 != 0) if name.endswith("pmf") else k >= high)
    k = np.floor(np.where(is_outside, standard.inner_point(), k))
    result = standard.at(name.replace("pmf", "pdf"), k)
    is_flat = is_outside | ((result == -np.inf) & (ans == -np.inf))
    return np.where(is_flat & ~np.isnan(ans), 0, result)


def _nnlf(distribution: Any, ans: Array, theta: Sequence[Unconverted], x: Unconverted) -> Array:
    name = "logpmf" if isinstance(distribution, stats.rv_discrete) else "logpdf"
    logs = definition_of(getattr(distribution, name))(x, *map(asarray, theta))
    return np.where(np.isinf(ans), 0, -np.sum(logs, axis=0))


def _summary(ans: Array, twin: Array) -> Array:
    return _with_nans_of(ans, np.where(np.isinf(ans), 0, twin))


def _summaries(standard: Standard, ans: Any, loc: Array, scale: Array, letters: str) -> list[Array]:
    found = standard.summaries("".join(x for x in "mvsk" if x in letters))
    if "m" in found:
        found["m"] = loc + scale * found["m"]
    if "v" in found:
        found["v"] = scale * scale * found["v"]
    values: Sequence[Array] = ans if len(found) > 1 else [ans]
    return list(map(_summary, values, found.values()))


def _moment(standard: Standard, loc: Array, scale: Array, n: int) -> Any:
    terms = (math.comb(n, k) * loc ** (n - k) * scale**k * standard.moment(k) for k in range(n + 1))
    return sum(terms)


def _draw(
    rvs: Callable[..., Array], shapes: list[str], /, *args: object, **kwargs: object
) -> Array:
    """SciPy draws a standard variate, then scales and shifts it. We do the last two."""
    names = [*shapes, "loc", "scale", "size"]
    if len(args) > len(names) or kwargs.keys() & names[: len(args)]:
        raise TypeError("rvs() got too many arguments, or one of them twice.")
    given = dict(zip(names, args)) | kwargs
    loc, scale = asarray(given.pop("loc", 0.0)), asarray(given.pop("scale", 1.0))
    zeros = np.zeros(np.broadcast_shapes(shape_of(loc), shape_of(scale)))
    unit = 1.0 if np.all(scale >= 0) else -1.0  # to which SciPy objects
    return rvs(loc=zeros, scale=unit, **fixed(given, _SHAPE)) * scale + loc
