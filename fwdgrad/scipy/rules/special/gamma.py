"""The gamma function and its relatives: digamma, zeta, beta and the binomial coefficient."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy import special

from fwdgrad.core import defjvp
from fwdgrad.numpy.devices import on_device
from fwdgrad.numpy.linear_core import scale
from fwdgrad.numpy.numpy_wrapper import Array, ArrayLike, composite, is_complex, refuse_out
from fwdgrad.numpy.rules.elementwise import operand
from fwdgrad.tracer import Primitive, is_differentiated

from .partials import def_partials, differentiate_as, double, on_either_side, refusal

_BERNOULLI = {2: 1 / 6, 4: -1 / 30, 6: 1 / 42, 8: -1 / 30, 10: 5 / 66, 12: -691 / 2730, 14: 7 / 6}
_SHIFT = 16  # from here on, series in those numbers reach double precision

# ----- Zeta -----

_library_zeta = on_either_side(special.zeta)


def _riemann(s: Array) -> Array:
    return 1 + special.zetac(s) if on_device(s) else special.zeta(s)  # CuPy's zeta needs a q


def _hurwitz(s: Array, q: Array) -> Array:
    """``zeta(s, q)``. SciPy has none for the complex ``q`` that the slope of `psi` needs."""
    if not is_complex(q):
        return _library_zeta(s, q)
    left = np.where(np.isfinite(q) & (np.real(q) < 0), np.real(q), 0)
    steps = _SHIFT - int(left.min() if left.size else 0)
    head, end = sum((q + k) ** -s for k in range(steps)), q + steps
    tail = sum(
        b / math.factorial(n) * special.poch(s, n - 1) * end ** (1 - n)
        for n, b in _BERNOULLI.items()
    )
    return head + end**-s * (end / (s - 1) + 0.5 + tail)


def _hurwitz_in_s(s: Array, q: Array) -> Array:
    """The Euler-Maclaurin formula for ``sum((q + k) ** -s)``, differentiated term by term."""
    head, end = sum(np.log(q + k) * (q + k) ** -s for k in range(_SHIFT)), q + _SHIFT
    tail, tail_slope = end / (s - 1) + 0.5, -end / np.square(s - 1)
    rising, rising_slope = s / end, 1 / end
    for n, b in _BERNOULLI.items():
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


hurwitz, riemann = Primitive(_hurwitz, "zeta"), Primitive(_riemann, "zeta")
def_partials(
    hurwitz, lambda ans, s, q: _hurwitz_in_s(s, q), lambda ans, s, q: -s * hurwitz(s + 1, q)
)
def_partials(riemann, _riemann_slope, analytic=False)
def_partials(special.zetac, _riemann_slope)


@composite(special.zeta)
def _zeta(x: Any, q: Any = None, out: Any = None) -> Array:
    refuse_out(out)
    if q is None:
        return riemann(operand(x))
    if is_complex(q := operand(q)):
        raise refusal("zeta", "at a complex argument")
    return hurwitz(operand(x), q)


# ----- Gamma -----


def digamma_step(x: Array, step: Array) -> Array:
    """``psi(x + step) - psi(x)``, which cancels for a large ``x`` unless the series are paired."""
    growth = np.log1p(step / x)
    terms = {1: 0.5} | {n: b / n for n, b in _BERNOULLI.items() if n <= 10}
    far = growth - sum(c * x**-n * np.expm1(-n * growth) for n, c in terms.items())
    is_far = (x > _SHIFT) & (x + step > _SHIFT)
    return np.where(is_far, far, special.psi(x + step) - special.psi(x))


def _rgamma_slope(x: Array) -> Array:
    """By reflection near the real axis on the left, where ``psi`` has poles but `rgamma` none."""
    wave = np.cos(np.pi * x) - special.psi(1 - x) * np.sin(np.pi * x) / np.pi
    is_left = (np.real(x) < 0.5) & (np.abs(np.imag(x)) < 1)
    return np.where(is_left, special.gamma(1 - x) * wave, -special.psi(x) * special.rgamma(x))


defjvp(special.gamma, lambda g, ans, x: scale(g, ans * special.psi(x)))
defjvp(special.gammaln, lambda g, ans, x: scale(g, special.psi(x)))
defjvp(special.loggamma, lambda g, ans, x: scale(g, special.psi(x)))
def_partials(special.psi, lambda ans, x: hurwitz(2, x))
def_partials(special.rgamma, lambda ans, x: _rgamma_slope(x))
def_partials(
    special.betaln, lambda ans, a, b: -digamma_step(a, b), lambda ans, a, b: -digamma_step(b, a)
)
def_partials(
    special.beta,
    lambda ans, a, b: -ans * digamma_step(a, b),
    lambda ans, a, b: -ans * digamma_step(b, a),
)

# Where a quotient of gammas is zero, its logarithm has no slope and the product rule takes over.


def _poch_in_z(ans: Array, z: Array, m: Array) -> Array:
    at_zero = ans * special.psi(z + m) + special.gamma(z + m) * _rgamma_slope(z)
    both_poles = (z % 1 == 0) & (m % 1 == 0) & (z <= 0) & (z + m <= 0)  # they cancel by reflection
    step = digamma_step(np.where(both_poles, 1 - z, z), np.where(both_poles, -m, m))
    return np.where(ans == 0, at_zero, ans * step)


def _binom_through(n: Array, k: Array, rest: Array) -> Array:
    """The slope of ``n! / (k! rest!)`` in ``k`` alone."""
    return scale(special.rgamma(rest + 1), special.gamma(n + 1) * _rgamma_slope(k + 1))


def _binom_in_n(ans: Array, n: Array, k: Array) -> Array:
    at_zero = ans * special.psi(n + 1) + _binom_through(n, n - k, k)
    return np.where(ans == 0, at_zero, ans * digamma_step(n - k + 1, k))


def _binom_in_k(ans: Array, n: Array, k: Array) -> Array:
    at_zero = _binom_through(n, k, n - k) - _binom_through(n, n - k, k)
    return np.where(ans == 0, at_zero, ans * digamma_step(k + 1, n - 2 * k))


def_partials(special.poch, _poch_in_z, lambda ans, z, m: ans * special.psi(z + m))
def_partials(special.binom, _binom_in_n, _binom_in_k)


@differentiate_as(special.polygamma)
def _polygamma(n: ArrayLike, x: ArrayLike) -> Array:
    if is_differentiated(n):
        raise refusal("polygamma", "in its argument n")
    n = double(n)
    higher = (-1.0) ** (n + 1) * special.gamma(n + 1) * hurwitz(n + 1, x)
    return np.where(n == 0, special.psi(x), higher)


@differentiate_as(special.multigammaln)
def _multigammaln(a: ArrayLike, d: int) -> Array:
    return sum(special.gammaln(a - j / 2) for j in range(int(d)))


@differentiate_as(special.factorial)
def _factorial(n: ArrayLike, exact: bool = False, extend: str = "zero") -> Array:
    gamma = special.gamma(double(n) + 1)
    return np.where(np.real(n) < 0, 0, gamma) if extend == "zero" else gamma


@differentiate_as(special.comb)
def _comb(N: ArrayLike, k: ArrayLike, *, exact: bool = False, repetition: bool = False) -> Array:
    if exact:
        raise refusal("comb", "with exact=True")
    n = N + k - 1 if repetition else N
    return np.where((k <= n) & (k >= 0), special.binom(n, k), 0)
