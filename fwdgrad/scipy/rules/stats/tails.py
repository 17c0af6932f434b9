"""Logarithms of the incomplete gamma and beta functions, also where the functions underflow.

So far out, a tail is its leading power over a continued fraction, of which a few levels are enough.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy import special

from fwdgrad.numpy.arrays import Array

FAR = 1e-60  # a probability some 16 standard deviations out
_LEVELS = 10


def log_tail(tail: Array, far_form: Callable[[], Array]) -> Array:
    is_far = tail < FAR
    if not np.any(is_far):  # nearly always, so `jit` seldom needs the other path
        return np.log(tail)
    return np.where(is_far, far_form(), np.log(tail))


def _lower_fraction(a: Array, x: Array | float, bx: Array) -> Array | float:
    """That of ``betainc(a, b, x)``, given ``b * x``. With ``x = 0`` it is that of `gammainc`."""
    fraction = 1.0
    for m in range(_LEVELS, 0, -1):
        even = m * (bx - m * x) / ((a + 2 * m - 1) * (a + 2 * m))
        odd = (a + m - 1) * ((a + m - 1) * x + bx) / ((a + 2 * m - 2) * (a + 2 * m - 1))
        fraction = 1 - odd / (1 + even / fraction)
    return fraction


def log_gammainc(a: Array, x: Array) -> Array:
    def far_form() -> Array:
        return a * np.log(x) - x - special.gammaln(a + 1) - np.log(_lower_fraction(a, 0.0, x))

    return log_tail(special.gammainc(a, x), far_form)


def log_gammaincc(a: Array, x: Array) -> Array:
    def far_form() -> Array:
        fraction = x - a + 2 * _LEVELS + 1
        for m in range(_LEVELS, 0, -1):
            fraction = x - a + 2 * m - 1 - m * (m - a) / fraction
        return a * np.log(x) - x - special.gammaln(a) - np.log(fraction)

    return log_tail(special.gammaincc(a, x), far_form)


def far_log_betainc(a: Array, b: Array | float, x: Array, log_x: Array, log_y: Array) -> Array:
    """The caller knows best how to take the logarithms of ``x`` and of ``y = 1 - x``."""
    return a * log_x + b * log_y - special.betaln(a, b) - np.log(a * _lower_fraction(a, x, b * x))


def log_betainc(a: Array, b: Array, x: Array) -> Array:
    return log_tail(
        special.betainc(a, b, x), lambda: far_log_betainc(a, b, x, np.log(x), np.log1p(-x))
    )


def log_betaincc(a: Array, b: Array, x: Array) -> Array:
    return log_tail(
        special.betaincc(a, b, x), lambda: far_log_betainc(b, a, 1 - x, np.log1p(-x), np.log(x))
    )
