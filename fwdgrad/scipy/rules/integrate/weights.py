"""An integral with one of `quad`'s weights, as integrals in which only the integrand is traced."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from fwdgrad.numpy.arrays import Array
from fwdgrad.rule_types import Value
from fwdgrad.tracer import is_differentiated

from ..callbacks import bare
from .moving_times import Time, carried, from_inside

Integrand = Callable[[Time], Array]
Quad = Callable[..., Array]  # (integrand, a, b, **options) -> the traced integral


def weighted(quad: Quad, f: Integrand, a: Time, b: Time, weight: str, wvar: Value) -> Array:
    """The limits and ``wvar`` may be traced."""
    if weight in ("cos", "sin"):
        return _oscillating(quad, f, a, b, weight, wvar)
    if weight == "cauchy":
        return _principal_value(quad, f, a, b, wvar)
    if bare(a) > bare(b):  # as SciPy does
        return -weighted(quad, f, b, a, weight, wvar)
    has_logs = weight in ("alg-loga", "alg-log"), weight in ("alg-logb", "alg-log")
    from_a = _singular_half(quad, f, a, b, wvar, has_logs)
    return from_a + _singular_half(quad, f, b, a, wvar[::-1], has_logs[::-1])


def _oscillating(quad: Quad, f: Integrand, a: Time, b: Time, weight: str, frequency: Time) -> Array:
    """The addition theorem parts the fixed frequency from its change, which joins the integrand."""
    fixed, ends = bare(frequency), (bare(a), bare(b))
    wave, other, sign = (np.cos, "sin", -1) if weight == "cos" else (np.sin, "cos", 1)

    def part(factor: Integrand, name: str) -> Array:
        return quad(lambda x: f(x) * factor(x), *ends, weight=name, wvar=fixed)

    change = frequency - fixed
    total = part(lambda x: np.cos(change * x), weight)
    if is_differentiated(change):
        total = total + sign * part(lambda x: np.sin(change * x), other)
    rate = from_inside(lambda x, _: np.reshape(f(x) * wave(frequency * x), ()), *ends)
    zero = np.float64(0)
    return total + carried(rate, ends[1], zero, b) - carried(rate, ends[0], zero, a)


def _principal_value(quad: Quad, f: Integrand, a: Time, b: Time, pole: Time) -> Array:
    """Around the pole, the two sides are integrated together, so that it cancels."""

    def quotient(x: Time) -> Array:
        return f(x) / (x - pole)

    below, above = float(bare(pole - a)), float(bare(b - pole))
    if below * above < 0:
        return quad(quotient, a, b)
    radius = (below if abs(below) < abs(above) else above) / 2
    around = quad(lambda u: (f(pole + radius * u) - f(pole - radius * u)) / u, 0, 1)
    outside = quad(quotient, a, pole - radius) + quad(quotient, pole + radius, b)
    return around + outside


def _singular_half(
    quad: Quad, f: Integrand, end: Time, other: Time, powers: Value, has_logs: tuple[bool, bool]
) -> Array:
    """From ``end`` to the middle, in a variable that flattens the power of the distance to it."""
    half, stretch = np.abs(other - end) / 2, max(1.0, 4 / (bare(powers[0]) + 1))

    def flattened(u: float) -> Array:
        part = u**stretch
        far = half * (2 - part)
        near = stretch * half ** (powers[0] + 1) * u ** (stretch * (powers[0] + 1) - 1)
        near = near * (np.log(half) + stretch * np.log(u)) if has_logs[0] else near
        weight = near * far ** powers[1] * (np.log(far) if has_logs[1] else 1)
        return weight * f(end + (other - end) / 2 * part)

    return quad(flattened, 0, 1)
