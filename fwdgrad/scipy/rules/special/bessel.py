"""Bessel functions and their relatives."""

from __future__ import annotations

import functools
import math

import numpy as np
from scipy import special

from fwdgrad.errors import refusal
from fwdgrad.numpy.arrays import Array, ArrayLike, is_complex
from fwdgrad.numpy.rules.twins import twin_of
from fwdgrad.rule_types import Function
from fwdgrad.tracer import Primitive

from .bessel_orders import in_order
from .cupy_gaps import dispatching, yn
from .partials import GIVE_A_RULE, Partial, def_partials, power_series

_I1_SLOPE = [(k + 0.5) / (4**k * math.factorial(k) * math.factorial(k + 1)) for k in range(10)]


def _first_order_slope(
    zeroth: Array, first: Array, x: Array, sign: int, size: Array | float = 1
) -> Array:
    """Of `j1` for a negative sign and of `i1` for a positive one, both times ``size``."""
    return np.where(np.abs(x) < 1, size * power_series(_I1_SLOPE, sign * x * x), zeroth - first / x)


def_partials(special.j0, lambda ans, x: -special.j1(x))
def_partials(special.j1, lambda ans, x: _first_order_slope(special.j0(x), ans, x, -1))
def_partials(special.y0, lambda ans, x: -special.y1(x))
def_partials(special.y1, lambda ans, x: special.y0(x) - ans / x)
def_partials(special.i0, lambda ans, x: special.i1(x))
def_partials(special.i1, lambda ans, x: _first_order_slope(special.i0(x), ans, x, 1))
def_partials(special.k0, lambda ans, x: -special.k1(x))
def_partials(special.k1, lambda ans, x: -special.k0(x) - ans / x)

# ----- Any order: the slope is the mean of the two neighbours, each with a sign -----


def _neighbours(fun: Function, below: int, above: int, ans: Array, v: Array, x: Array) -> Array:
    return (below * fun(v - 1, x) + above * fun(v + 1, x)) / 2


_SIGNS = {"i": (1, 1), "k": (-1, -1)}  # the others have 1 and -1
_SCALING = {"ive": -1, "kve": 1}  # the slope of the logarithm of the factor


@functools.cache
def _order_derivative(name: str, n: int) -> Primitive:
    """Its slope in ``x`` is like that of the function, since no order is a factor in that."""
    op = Primitive(functools.partial(in_order, name=name, n=n), f"{name}_in_order")

    def in_x(ans: Array, v: Array, x: Array) -> Array:
        slope = _neighbours(op, *_SIGNS.get(name[0], (1, -1)), ans, v, x)
        return slope + _SCALING[name] * ans if name in _SCALING else slope

    def_partials(op, functools.partial(_in_order, name, n + 1), in_x)
    return op


def _in_order(name: str, n: int, ans: Array, v: Array, x: Array) -> Array:
    if is_complex(x):
        raise refusal(f"scipy.special.{name} in its order, at a complex argument", GIVE_A_RULE)
    return _order_derivative(name, n)(v, x)


def _in_v(name: str) -> Partial:
    return functools.partial(_in_order, name, 1)


for _name in "jv yv hankel1 hankel2 jve yve iv kv".split():  # jve is jv on the real axis
    _fun = getattr(special, _name)
    _in_x = functools.partial(_neighbours, _fun, *_SIGNS.get(_name[0], (1, -1)))
    def_partials(_fun, _in_v(_name), _in_x, analytic=not _name.endswith("e"))
def_partials(special.yn, "n", lambda ans, n, x: _neighbours(yn, 1, -1, ans, np.trunc(n), x))
def_partials(
    special.kn, "n", lambda ans, n, x: _neighbours(special.kv, -1, -1, ans, np.trunc(n), x)
)


def _struve_slope(fun: Function, above: int, ans: Array, v: Array, x: Array) -> Array:
    source = (x / 2) ** v * special.rgamma(v + 1.5) / math.sqrt(4 * math.pi)
    return _neighbours(fun, 1, above, ans, v, x) + source


def_partials(special.struve, "v", functools.partial(_struve_slope, special.struve, -1))
def_partials(special.modstruve, "v", functools.partial(_struve_slope, special.modstruve, 1))

# ----- Scaled by an exponential, whose slope nearly cancels the function's for a large x -----


def _far_slope(v: Array | float, x: Array, sign: int) -> Array:
    """The slope of the logarithm of `ive` (``sign`` -1) or `kve` (+1), by Hankel's expansion."""
    terms: list[Array | float] = [1.0]
    for k in range(1, 16):
        terms.append(terms[-1] * sign * (v * v - (k - 0.5) ** 2) / (2 * k))
    slopes = [-(k + 0.5) * term for k, term in enumerate(terms)]
    return power_series(slopes, 1 / x) / power_series(terms, 1 / x) / x


def _scaled_i(unscaled_slope: Array, ans: Array, v: Array | float, x: Array) -> Array:
    far = ans * _far_slope(v, np.abs(x), -1) * np.sign(x)
    return np.where(np.abs(x) > 30 + v * v, far, unscaled_slope - np.sign(x) * ans)


def _scaled_k(unscaled_slope: Array, ans: Array, v: Array | float, x: Array) -> Array:
    return np.where(np.real(x) > 30 + v * v, ans * _far_slope(v, x, 1), unscaled_slope + ans)


def _i1e_slope(ans: Array, x: Array) -> Array:
    return _scaled_i(_first_order_slope(special.i0e(x), ans, x, 1, np.exp(-np.abs(x))), ans, 1, x)


def_partials(special.i0e, lambda ans, x: _scaled_i(special.i1e(x), ans, 0, x))
def_partials(special.i1e, _i1e_slope)
def_partials(special.k0e, lambda ans, x: _scaled_k(-special.k1e(x), ans, 0, x))
def_partials(special.k1e, lambda ans, x: _scaled_k(-special.k0e(x) - ans / x, ans, 1, x))
def_partials(
    special.ive,
    _in_v("ive"),
    lambda *call: _scaled_i(_neighbours(special.ive, 1, 1, *call), *call),
    analytic=False,
)
def_partials(
    special.kve,
    _in_v("kve"),
    lambda *call: _scaled_k(_neighbours(special.kve, -1, -1, *call), *call),
)

# ----- Spherical, and Airy -----


def _def_spherical(func: Function, below: int, above: int) -> None:
    op = Primitive(dispatching(func))

    def slope(n: Array, z: Array) -> Array:
        lower = np.where(n == 0, 0, n * op(n - 1, z))
        return (below * lower + above * (n + 1) * op(n + 1, z)) / (2 * n + 1)

    def_partials(op, "n", lambda ans, n, z: slope(np.trunc(n), z))

    @twin_of(func, through=dispatching)
    def twin(ans: Array, n: ArrayLike, z: ArrayLike, derivative: bool = False) -> Array:
        return slope(n - n % 1.0, z) if derivative else op(n, z)


_def_spherical(special.spherical_jn, 1, -1)
_def_spherical(special.spherical_yn, 1, -1)
_def_spherical(special.spherical_in, 1, 1)
_def_spherical(special.spherical_kn, -1, -1)

def_partials(special.airy, lambda ans, x: (ans[1], x * ans[0], ans[3], x * ans[2]))
