"""Any of SciPy's univariate distributions, with location 0 and scale 1.

We follow SciPy's own formulas. Where there is none that can be followed, all comes from the density:
a tail or a moment is its integral or its sum, and a quantile is the inverse of a tail.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special, stats

from fwdgrad.core import defjvp, detach
from fwdgrad.errors import refusal
from fwdgrad.numpy.arrays import Array, Operand, shape_of
from fwdgrad.numpy.linear_core import scale
from fwdgrad.numpy.moduli import with_tangent_of
from fwdgrad.numpy.numpy_wrapper import inline_primitive
from fwdgrad.numpy.rules.twins import constant_call
from fwdgrad.tracer import Box, is_differentiated

from ..special.partials import GIVE_A_RULE
from ..special.quadrature import integral, series
from .following import attempt, follow, has_own
from .refinements import REFINED
from .shortcuts import FLAT_NEAR_ZERO


@inline_primitive
def with_slope(value: Array, z: Array, slope: Array) -> Array:
    """``value``, as a function of ``z`` alone whose derivative is ``slope``."""
    return value


defjvp(with_slope, None, lambda g, ans, value, z, slope: scale(g, slope), None)


def _highest_order(*values: Array) -> int:
    """How many differentiations follow these values."""
    traces = set()
    for x in values:
        box: object = x
        while isinstance(box, Box):
            if box._trace.differentiates:
                traces.add(box._trace)
            box = box._value
    return len(traces)


class Standard:
    """A distribution with given shapes. The mass of a discrete one goes by the name of a density."""

    def __init__(self, distribution: Any, method: str, shapes: list[Array]) -> None:
        self.distribution, self.method, self.shapes = distribution, method, shapes
        self.title = f"scipy.stats.{distribution.name}.{method}"
        self.is_discrete = isinstance(distribution, stats.rv_discrete)
        self.shapes_vary = any(map(is_differentiated, shapes))
        self.refined = REFINED.get(type(distribution), {})

    def fixed(self) -> Standard:
        return Standard(self.distribution, self.method, [detach(x) for x in self.shapes])

    def _scipys(self, name: str, *points: Operand) -> Array:
        return constant_call(getattr(self.distribution, name), *points, *self.shapes)

    def _own(self, name: str, *points: Array) -> Any:
        if not has_own(self.distribution, name):
            return None
        return follow(self.distribution, name, points, self.shapes)

    def _refuse_if_flat(self) -> None:
        reach = FLAT_NEAR_ZERO.get(self.distribution.name)
        if reach and self.shapes_vary and np.any(np.abs(self.shapes[0]) < reach):
            raise refusal(
                f"{self.title} in a shape so near to zero, where SciPy's code ignores the shape",
                "Start further from zero",
            )

    # ----- The support -----

    @functools.cached_property
    def support(self) -> tuple[Array, Array]:
        return self._own("_get_support") or (self.distribution.a, self.distribution.b)

    @functools.cached_property
    def fixed_support(self) -> tuple[Array, Array]:
        return self.fixed().support

    def is_outside(self, z: Array) -> Array:
        (low, high), kind = self.support, type(self.distribution)
        if kind._support_mask is kind._open_support_mask:
            return (z <= low) | (z >= high)
        return (z < low) | (z > high) | np.isinf(z)

    def ends_at_zero(self, z: Array) -> Array | bool:
        """Whether ``z`` is at an end that neither the scale nor a shape moves."""
        if has_own(self.distribution, "_get_support") or 0 not in self.support:
            return False
        return z == 0

    def inner_point(self) -> Array:
        low, high = self.fixed_support
        margin = np.minimum(0.5, (high - low) / 2)
        return np.clip(0.5, low + margin, high - margin)

    # ----- Densities and tails -----

    def at(self, name: str, z: Array) -> Array:
        """One of `pdf`, `cdf` and `sf`, or its logarithm, at points of the support."""
        self._refuse_if_flat()
        if name in self.refined:
            return self.refined[name](z, *self.shapes)
        if name.endswith("pdf"):
            return self._density(name, z)
        if name.startswith("log"):
            log = self._own(f"_{name}", z)
            return self._log_tail(name.removeprefix("log"), z) if log is None else log
        if not self.shapes_vary:
            z = z + np.zeros(np.broadcast_shapes(*map(shape_of, self.shapes)))
            value = self._scipys(name, z)
            if not is_differentiated(z):
                return value
            return with_slope(value, z, self.at("pdf", z) * (1 if name == "cdf" else -1))
        if (tail := self._own(f"_{name}", z)) is not None:
            return tail
        if (other := self._own("_sf" if name == "cdf" else "_cdf", z)) is not None:
            return 1 - other
        return self._numerically(lambda: self._tail_of_density(name, z), f"_{name}", [z])

    def _numerically(
        self, compute: Callable[[], Array], name: str, points: list[Array], *leading: int
    ) -> Array:
        """Our integrals need a smooth density. If it has a kink, we follow SciPy's call of `quad`."""
        result = attempt(compute)
        if result is None and not self.is_discrete:
            result = follow(self.distribution, name, points, self.shapes, *leading)
        return compute() if result is None else result  # which raises this time

    def _density(self, name: str, z: Array) -> Array:
        private = "_" + name.replace("pdf", "pmf" if self.is_discrete else "pdf")
        if (result := follow(self.distribution, private, [z], self.shapes)) is None:
            raise refusal(f"{self.title}, whose density SciPy has as compiled code", GIVE_A_RULE)
        return result

    def _log_tail(self, name: str, z: Array) -> Array:
        """We take the tail relative to SciPy's value, since its square may underflow."""
        tail = self.at(name, z)
        value = self._scipys(name, z) if self.shapes_vary else detach(tail)
        return np.log(value) + np.log(with_tangent_of(np.ones(shape_of(value)), tail / value))

    def _tail_of_density(self, name: str, z: Array) -> Array:
        """The slopes would cancel in a tail that is nearly 1. A sum is finite on the lower side."""
        is_lower = self._scipys("cdf", z) < (1 - 1e-5 if self.is_discrete else 0.5)
        tail = self._outwards(lambda t: self.at("pdf", t), z, is_lower)
        return np.where(is_lower == (name == "cdf"), tail, 1 - tail)

    def _outwards(self, f: Callable[[Array], Array], z: Array, is_lower: Array) -> Array:
        """The sum or the integral of ``f`` over the support up to ``z``, or else beyond ``z``."""
        outward, end = np.where(is_lower, -1.0, 1.0), np.where(is_lower, *self.support)
        if not self.is_discrete:
            return outward * integral(f, z + np.zeros(shape_of(is_lower)), end, self.title)
        first = np.where(is_lower, z, z + 1)
        count = outward * (detach(end) - first) + 1
        return series(lambda j: f(first + outward * j), np.ndim(is_lower), self.title, count)

    def quantile(self, name: str, q: Array) -> Array:
        """SciPy finds it. From there, each step of Newton's method makes one more derivative right."""
        z = start = self._scipys(name, q)
        tail, sign = ("cdf", 1) if name == "ppf" else ("sf", -1)
        is_end = (q == 0) | (q == 1)
        is_pinned = np.isinf(start) if is_differentiated(q) else is_end
        if order := _highest_order(q, *self.shapes):
            z = start = np.where(is_pinned, self.inner_point(), start)
            rate = sign / self.fixed().at("pdf", start)
        for _ in range(order):
            is_traced = self.shapes_vary or is_differentiated(z)
            excess = self.at(tail, z) - q if is_traced else -q
            z = with_tangent_of(start, z - scale(excess, rate))
        end = np.where((q == 0) == (name == "ppf"), *self.support)
        if is_differentiated(q):  # towards an infinite end, the slope grows without bound
            end = with_slope(detach(end) + np.zeros(shape_of(q)), q, sign * np.inf)
        return np.where(is_pinned, end, z) if order else z

    # ----- Summaries -----

    def mass(self) -> Array:
        start = self.inner_point() + np.zeros(np.broadcast_shapes(*map(shape_of, self.shapes)))
        return self._total(lambda z: self.at("pdf", z), start)

    def _total(self, f: Callable[[Array], Array], start: Array) -> Array:
        below, above = (
            self._outwards(f, start, np.full(shape_of(start), x)) for x in (True, False)
        )
        return below + above

    def _mean_of(self, weighted: Callable[[Array, Array], Array]) -> Array:
        """The sum or the integral of ``weighted(z, density)`` over the support."""
        return self._total(lambda z: weighted(z, self.at("pdf", z)), self._scipys("ppf", 0.5))

    def _own_summaries(self, letters: str) -> dict[str, Array]:
        if "moment" in self.refined:
            return {}
        options = {"moments": letters} if self.distribution._stats_has_moments else {}
        found = follow(self.distribution, "_stats", [], self.shapes, **options) or ()
        known = {letter: x for letter, x in zip("mvsk", found) if x is not None}
        return known | {"v": self.refined["var"](*self.shapes)} if "var" in self.refined else known

    def moment(self, n: int) -> Operand:
        if n == 0:
            return 1.0
        if not self.shapes_vary:
            return self._scipys("moment", n)
        if "moment" in self.refined:
            return self.refined["moment"](n, *self.shapes)
        if n <= 2 and {"m", "v"} <= (known := self._own_summaries("mv")).keys():
            return known["m"] if n == 1 else known["v"] + known["m"] ** 2
        has_formula = has_own(self.distribution, "_munp")
        if (
            has_formula
            and (own := follow(self.distribution, "_munp", [], self.shapes, n)) is not None
        ):
            return own
        return self._numerically(lambda: self._mean_of(lambda z, p: z**n * p), "_munp", [], n)

    def summaries(self, letters: str) -> dict[str, Array]:
        """The mean, the variance, the skewness and the excess kurtosis, by SciPy's letters."""
        if not self.shapes_vary:
            found = constant_call(self.distribution.stats, *self.shapes, moments=letters)
            return dict(zip(letters, found if len(letters) > 1 else [found]))
        known, raw = self._own_summaries(letters), functools.cache(self.moment)

        def central(n: int) -> Any:
            return sum(special.comb(n, k) * raw(k) * (-raw(1)) ** (n - k) for k in range(n + 1))

        from_moments = {
            "m": lambda: raw(1),
            "v": lambda: central(2),
            "s": lambda: central(3) / central(2) ** 1.5,
            "k": lambda: central(4) / central(2) ** 2 - 3,
        }
        return {x: known[x] if x in known else from_moments[x]() for x in letters}

    def entropy(self) -> Operand:
        """Up to a constant."""
        if not self.shapes_vary:
            return 0.0
        if "entropy" in self.refined:
            return self.refined["entropy"](*self.shapes)
        has_formula = has_own(self.distribution, "_entropy")  # for one set of shapes at a time
        if (
            has_formula
            and (own := follow(self.distribution, "vecentropy", [], self.shapes)) is not None
        ):
            return own
        return self._numerically(
            lambda: self._mean_of(lambda z, p: special.entr(p)), "vecentropy", []
        )
