"""The methods of a piecewise polynomial whose coefficients, knots or arguments are traced.

As in `scipy.interpolate.PPoly`, ``c[:, i]`` holds the coefficients in ``t - x[i]``, highest first.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.interpolate import BPoly, NdPPoly, PPoly

from fwdgrad.checked import holds_box
from fwdgrad.core import detach
from fwdgrad.errors import refusal
from fwdgrad.library.numpy_calls import own_code, replaces
from fwdgrad.mutable.opening import opened, wrapped
from fwdgrad.numpy.arrays import Array
from fwdgrad.numpy.linear_core import getitem
from fwdgrad.numpy.numpy_wrapper import asarray, static
from fwdgrad.numpy.rules.twins import twinned
from fwdgrad.rewriting.calls import call
from fwdgrad.rule_types import Value

from ..inner_calls import attributes, def_plain_only, members, private_module
from ..tensor_products import per_row
from .basis import roots_near


def _horner(c: Array, offset: Array) -> Array:
    return functools.reduce(lambda total, term: total * offset + term, c, np.zeros(c.shape[1:]))


def _derivative(c: Array, x: Array, nu: int) -> Array:
    """The coefficients of a derivative, or of an antiderivative if ``nu`` is negative."""
    for _ in range(-nu):
        c = c / per_row(np.arange(len(c), 0, -1), c.ndim - 1)
        widths = per_row(np.diff(x), c.ndim - 2)
        totals = np.cumsum(_horner(c, widths) * widths, axis=0)
        c = np.concatenate([c, np.concatenate([np.zeros_like(totals[:1]), totals[:-1]])[None]])
    if nu <= 0:
        return c
    factors = np.array([math.perm(power, nu) for power in range(len(c) - 1, nu - 1, -1)])
    return c[:-nu] * per_row(factors, c.ndim - 1) if nu < len(c) else np.zeros(c[:1].shape)


def _periods(x: Array, t: Array, extrapolate: bool | str | None) -> Array | None:
    """How many whole periods ``t`` is past the first knot."""
    return detach(t - x[0]) // detach(x[-1] - x[0]) if extrapolate == "periodic" else None


def _values(c: Array, x: Array, t: Array, nu: int, extrapolate: bool | str | None) -> Array:
    if (periods := _periods(x, t, extrapolate)) is not None:
        t = t - periods * (x[-1] - x[0])
    direction = np.sign(detach(x[-1] - x[0]))  # the knots may descend
    knots, points = direction * detach(x), direction * detach(t)
    piece = np.clip(np.searchsorted(knots, points, "right") - 1, 0, len(x) - 2)
    offset = per_row(t - getitem(x, piece), c.ndim - 2)
    values = _horner(_derivative(getitem(c, slice(None), piece), x, nu), offset)
    if extrapolate:
        return values
    return np.where(
        per_row((points >= knots[0]) & (points <= knots[-1]), c.ndim - 2), values, np.nan
    )


def _area(c: Array, x: Array, a: Array, b: Array, extrapolate: bool | str | None) -> Array:
    c, ends = _derivative(c, x, -1), np.stack([a, b])
    areas = _values(c, x, ends, 0, extrapolate)
    if (periods := _periods(x, ends, extrapolate)) is not None:
        areas = areas + per_row(periods, c.ndim - 2) * _values(c, x, x[-1:], 0, True)
    return areas[1] - areas[0]


def _from_scipy(
    self: PPoly, method: Callable[..., Array], twin: Callable[..., Array], *args: object
) -> Any:
    """``method(polynomial, *args)``, with the derivatives of ``twin(c, x, *args)``."""

    def value(c: Array, x: Array, *args: object) -> Array:
        return method(PPoly.construct_fast(np.ascontiguousarray(c), x), *args)

    return twinned(value, lambda ans, *args: twin(*args))(*attributes(self, "c x"), *args)


def _call(self: PPoly, x: Array, nu: int = 0, extrapolate: bool | str | None = None) -> Array:
    t, extrapolate = asarray(x), self.extrapolate if extrapolate is None else extrapolate
    values = _from_scipy(self, PPoly.__call__, _values, t, static(nu, "nu="), extrapolate)
    return wrapped(np.moveaxis(values, range(t.ndim), range(self.axis, self.axis + t.ndim)))


def _differentiate(self: PPoly, nu: int = 1) -> PPoly:
    nu = static(nu, "nu=")
    c = _from_scipy(self, lambda p, nu: p.derivative(nu).c, _derivative, nu)
    extrapolate = False if nu < 0 and self.extrapolate == "periodic" else self.extrapolate
    c, x = wrapped((c, *attributes(self, "x")))
    return call(self.construct_fast, c, x, extrapolate, self.axis)


def _integrate(self: PPoly, a: Array, b: Array, extrapolate: bool | str | None = None) -> Array:
    extrapolate = self.extrapolate if extrapolate is None else extrapolate
    return wrapped(_from_scipy(self, PPoly.integrate, _area, a, b, extrapolate))


def _solve(
    self: PPoly, y: Value = 0.0, discontinuity: bool = True, extrapolate: bool | str | None = None
) -> Array:
    c, x = attributes(self, "c x")
    extrapolate = self.extrapolate if extrapolate is None else extrapolate
    fix = "Find one root with scipy.optimize.brentq"
    if c.ndim > 2:
        raise refusal("the roots of several splines at once", fix)

    def value(c: Array, x: Array, y: Value) -> Array:
        return PPoly.construct_fast(np.ascontiguousarray(c), x).solve(y, discontinuity, extrapolate)

    def twin(ans: Array, c: Array, x: Array, y: Value) -> Array:
        def curve(points: Array, nu: int) -> Array:
            return _values(c, x, points, nu, True) - (0 if nu else y)

        step = 1e-6 * np.abs(detach(x[-1] - x[0]))
        rise = detach(curve(ans + step, 0) - curve(ans - step, 0))
        if not np.all(np.abs(rise - 2 * step * detach(curve(ans, 1))) < 0.01 * np.abs(rise)):
            raise refusal("a root of a spline where that is flat, or has a kink or a jump", fix)
        return roots_near(ans, curve, c, x, y)

    return wrapped(twinned(value, twin)(c, x, y))


def _def_method(original: Any, traced: Any) -> None:
    @replaces(original)
    def method(self: PPoly, *args: Any, **kwargs: Any) -> Any:
        named = {name: opened(x) for name, x in kwargs.items()}
        if holds_box((attributes(self, "c x"), opened(args), named)):
            is_bernstein = isinstance(self, BPoly)
            self = call(PPoly.from_bernstein_basis, self) if is_bernstein else self
            return traced(self, *opened(args), **named)
        return own_code(original)(self, *args, **kwargs)


for _name, _traced in {
    "__call__": _call,
    "derivative": _differentiate,
    "antiderivative": lambda self, nu=1: _differentiate(self, -nu),
    "integrate": _integrate,
    "solve": _solve,
}.items():
    _def_method(getattr(PPoly, _name), _traced)
if BPoly.__call__ is not PPoly.__call__:  # before SciPy 1.18 they share it
    _def_method(BPoly.__call__, _call)
_def_method(BPoly.integrate, _integrate)
_kernels = members(private_module("scipy.interpolate._ppoly"), "evaluate_nd fix_continuity")
def_plain_only([NdPPoly.__call__, *_kernels], "NdPPoly", "Use NdBSpline")
