"""Hypergeometric functions and orthogonal polynomials, in x: a slope is another of the family."""

from __future__ import annotations

import numpy as np
from scipy import special

from fwdgrad.numpy.arrays import Array
from fwdgrad.numpy.linear_core import scale

from .partials import def_partials, ratio

# A zero factor ends a terminating series, whatever the next function of the family is there.
def_partials(special.hyp0f1, "v", lambda ans, v, x: special.hyp0f1(v + 1, x) / v)
def_partials(
    special.hyp1f1,
    "a",
    "b",
    lambda ans, a, b, x: scale(ratio(a, b), np.where(a == -1, 1, special.hyp1f1(a + 1, b + 1, x))),
)
def_partials(
    special.hyp2f1,
    *"abc",
    lambda ans, a, b, c, x: scale(ratio(a * b, c), special.hyp2f1(a + 1, b + 1, c + 1, x)),
)
def_partials(
    special.hyperu, "a", "b", lambda ans, a, b, x: scale(-1.0 * a, special.hyperu(a + 1, b + 1, x))
)

# ----- Polynomials. SciPy continues the first three to negative degrees by symmetry -----


def _unless_constant(n: Array, slope: Array) -> Array:
    return np.where(n == 0, 0, slope)


def _gegenbauer(n: Array, alpha: Array | float, x: Array) -> Array:
    return _unless_constant(n, 2 * alpha * special.eval_gegenbauer(n - 1, alpha + 1, x))


def _legendre(n: Array, x: Array) -> Array:
    return _gegenbauer(np.maximum(n, -n - 1), 0.5, x)


def _chebyt(n: Array, x: Array) -> Array:
    return n * special.eval_chebyu(n - 1, x)


def _chebyu(n: Array, x: Array) -> Array:
    return scale(np.sign(n + 1.0), _gegenbauer(np.maximum(n, -n - 2), 1.0, x))


def _jacobi(ans: Array, n: Array, a: Array, b: Array, x: Array) -> Array:
    return _unless_constant(n, (n + a + b + 1) / 2 * special.eval_jacobi(n - 1, a + 1, b + 1, x))


def _shifted_jacobi(ans: Array, n: Array, p: Array, q: Array, x: Array) -> Array:
    return _unless_constant(n, n * special.eval_sh_jacobi(n - 1, p + 2, q + 1, x))


def _laguerre(n: Array, alpha: Array | float, x: Array) -> Array:
    return _unless_constant(n, -special.eval_genlaguerre(n - 1, alpha + 1, x))


for _name, _slope in {
    "legendre": _legendre,
    "chebyt": _chebyt,
    "chebyu": _chebyu,
    "chebyc": lambda n, x: _chebyt(n, x / 2),
    "chebys": lambda n, x: _chebyu(n, x / 2) / 2,
    "sh_legendre": lambda n, x: 2 * _legendre(n, 2 * x - 1),
    "sh_chebyt": lambda n, x: 2 * _chebyt(n, 2 * x - 1),
    "sh_chebyu": lambda n, x: 2 * _chebyu(n, 2 * x - 1),
    "laguerre": lambda n, x: _laguerre(n, 0.0, x),
    "hermite": lambda n, x: _unless_constant(n, 2 * n * special.eval_hermite(n - 1, x)),
    "hermitenorm": lambda n, x: _unless_constant(n, n * special.eval_hermitenorm(n - 1, x)),
}.items():
    def_partials(
        getattr(special, f"eval_{_name}"), "n", lambda ans, n, x, slope=_slope: slope(n, x)
    )
def_partials(special.eval_gegenbauer, "n", "alpha", lambda ans, *args: _gegenbauer(*args))
def_partials(special.eval_genlaguerre, "n", "alpha", lambda ans, *args: _laguerre(*args))
def_partials(special.eval_jacobi, "n", "alpha", "beta", _jacobi)
def_partials(special.eval_sh_jacobi, "n", "p", "q", _shifted_jacobi)
