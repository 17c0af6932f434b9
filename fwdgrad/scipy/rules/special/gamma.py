"""The gamma function and its relatives: digamma, beta and the binomial coefficient."""

from __future__ import annotations

import numpy as np
from scipy import special

from fwdgrad.core import defjvp
from fwdgrad.errors import refusal
from fwdgrad.numpy.arrays import Array, ArrayLike
from fwdgrad.numpy.linear_core import scale
from fwdgrad.numpy.rules.twins import twin_of
from fwdgrad.tracer import is_differentiated

from .cupy_gaps import dispatching
from .partials import GIVE_A_RULE, def_partials, double
from .zeta import BERNOULLI, SERIES_START, hurwitz


def digamma_step(x: Array, step: Array | float) -> Array:
    """``psi(x + step) - psi(x)``, which cancels for a large ``x`` unless the series are paired."""
    growth = np.log1p(step / x)
    terms = {1: 0.5} | {n: b / n for n, b in BERNOULLI.items() if n <= 10}
    far = growth - sum(c * x**-n * np.expm1(-n * growth) for n, c in terms.items())
    is_far = (x > SERIES_START) & (x + step > SERIES_START)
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


@twin_of(special.polygamma, through=dispatching)
def _polygamma(ans: Array, n: ArrayLike, x: ArrayLike) -> Array:
    if is_differentiated(n):
        raise refusal("scipy.special.polygamma in its argument n", GIVE_A_RULE)
    n = double(n)
    higher = (-1.0) ** (n + 1) * special.gamma(n + 1) * hurwitz(n + 1, x)
    return np.where(n == 0, special.psi(x), higher)


@twin_of(special.multigammaln, through=dispatching)
def _multigammaln(ans: Array, a: ArrayLike, d: int) -> Array | float:
    return sum(special.gammaln(a - j / 2) for j in range(int(d)))


@twin_of(special.factorial, through=dispatching)
def _factorial(ans: Array, n: ArrayLike, exact: bool = False, extend: str = "zero") -> Array:
    gamma = special.gamma(double(n) + 1)
    return np.where(np.real(n) < 0, 0, gamma) if extend == "zero" else gamma


@twin_of(special.comb, through=dispatching)
def _comb(
    ans: Array, N: ArrayLike, k: ArrayLike, *, exact: bool = False, repetition: bool = False
) -> Array:
    if exact:
        raise refusal("scipy.special.comb with exact=True", GIVE_A_RULE)
    n = N + k - 1 if repetition else N
    return np.where((k <= n) & (k >= 0), special.binom(n, k), 0)
