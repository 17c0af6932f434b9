"""The zeta functions of Riemann and Hurwitz. The second gives the slopes of the digamma function."""

from __future__ import annotations

import math

import numpy as np
from scipy import special

from fwdgrad.errors import refusal
from fwdgrad.numpy.arrays import Array, Unconverted, is_complex
from fwdgrad.numpy.linear_core import scale
from fwdgrad.numpy.numpy_wrapper import composite
from fwdgrad.numpy.rules.common import operand
from fwdgrad.tracer import Primitive

from .cupy_gaps import dispatching, riemann_zeta
from .partials import GIVE_A_RULE, def_partials

BERNOULLI = {2: 1 / 6, 4: -1 / 30, 6: 1 / 42, 8: -1 / 30, 10: 5 / 66, 12: -691 / 2730, 14: 7 / 6}
SERIES_START = 16  # from here on, series in those numbers reach double precision

_library_zeta = dispatching(special.zeta)


def _hurwitz(s: Array, q: Array) -> Array:
    """``zeta(s, q)``. SciPy has none for the complex ``q`` that the slope of `psi` needs."""
    if not is_complex(q):
        return _library_zeta(s, q)
    left = np.where(np.isfinite(q) & (np.real(q) < 0), np.real(q), 0)
    steps = SERIES_START - int(left.min() if left.size else 0)
    head, end = sum((q + k) ** -s for k in range(steps)), q + steps
    tail = sum(
        b / math.factorial(n) * special.poch(s, n - 1) * end ** (1 - n)
        for n, b in BERNOULLI.items()
    )
    return head + end**-s * (end / (s - 1) + 0.5 + tail)


def _hurwitz_in_s(s: Array, q: Array | float) -> Array:
    """The Euler-Maclaurin formula for ``sum((q + k) ** -s)``, differentiated term by term."""
    head, end = sum(np.log(q + k) * (q + k) ** -s for k in range(SERIES_START)), q + SERIES_START
    tail, tail_slope = end / (s - 1) + 0.5, -end / np.square(s - 1)
    rising, rising_slope = s / end, 1 / end
    for n, b in BERNOULLI.items():
        weight = b / math.factorial(n)
        tail, tail_slope = tail + weight * rising, tail_slope + weight * rising_slope
        for factor in (s + n - 1, s + n):
            rising, rising_slope = rising * factor / end, (rising_slope * factor + rising) / end
    return scale(end**-s, tail_slope - np.log(end) * tail) - head


def _riemann_slope(ans: Array, s: Array) -> Array:
    """On the left the terms of the sum would cancel, so reflect to the right."""
    is_left, sine, cosine = s < -0.5, special.sindg(90 * s), special.cosdg(90 * s)
    right = _hurwitz_in_s(np.where(is_left, 1 - s, s), 1.0)
    growth = sine * (math.log(2 * math.pi) - special.psi(1 - s)) + math.pi / 2 * cosine
    size = 2 * np.exp(special.gammaln(1 - s) + (s - 1) * math.log(2 * math.pi))
    return np.where(is_left, size * (growth * riemann(1 - s) - sine * right), right)


hurwitz, riemann = Primitive(_hurwitz, "zeta"), Primitive(riemann_zeta, "zeta")
def_partials(
    hurwitz, lambda ans, s, q: _hurwitz_in_s(s, q), lambda ans, s, q: -s * hurwitz(s + 1, q)
)
def_partials(riemann, _riemann_slope, analytic=False)
def_partials(special.zetac, _riemann_slope)


@composite(special.zeta)
def _zeta(x: Unconverted, q: Unconverted | None = None, out: None = None) -> Array:
    if q is None:
        return riemann(operand(x))
    if is_complex(q := operand(q)):
        raise refusal("scipy.special.zeta at a complex argument", GIVE_A_RULE)
    return hurwitz(operand(x), q)
