"""The table of tangent rules. Each is linear in ``g``, and written in calls that can be traced.

`scale(g, partial)` is ``g * partial``, except that a zero tangent stays zero against an infinite
partial. The engine broadcasts and casts what a rule returns to the shape and dtype of the answer.
Python's ``/`` and ``**`` raise on Python floats, so rules divide with `np.divide` or `inverse`.
"""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from ..core import ZERO, JVPNode, defjvp, defjvp_argnums, detach, register_notrace
from ..rule_types import Arguments, Keywords
from ..tracer import Primitive, primitive
from . import linear_core as core
from .arrays import Array, Shape, dtype_of, is_complex, shape_of
from .devices import placed_with
from .linear_core import fades, scale
from .linear_core.elementwise import TRANSPOSES_OF_PRODUCT, def_linear_elementwise
from .linear_core.shapes import unchanged
from .linear_maps import BOTH
from .ordering import stable_order
from .partials import (
    along_base,
    arccosh_slope,
    arcsin_slope,
    arcsinh_slope,
    cosine,
    direction,
    like,
    one_minus_square,
    scale_twice,
    sech_squared,
    share,
    sinc_derivative,
    tie_share,
    unless_vanishing,
    whole_quotient,
)
from .running_products import linear_recurrence, product_of_others, shifted_in

LN2, LN10 = math.log(2), math.log(10)


def inverse(x: Array | np.inexact[Any], numerator: float = 1) -> Array:
    return numerator / x if isinstance(x, np.inexact) else np.divide(numerator, x)


# ----- Piecewise constant -----

_CONSTANT = """ceil floor rint trunc floor_divide spacing signbit isfinite isinf isnan
    equal not_equal less less_equal greater greater_equal logical_and logical_or logical_xor
    logical_not all any allclose isclose array_equal array_equiv argmax argmin argsort argpartition
    argwhere nonzero flatnonzero count_nonzero searchsorted digitize round around fix isposinf
    isneginf isreal iscomplex"""
for _name in _CONSTANT.split():
    register_notrace(JVPNode, getattr(np, _name))

# ----- Arithmetic -----


def _add(argnums: list[int], gs: list[Array], ans: Array, args: Arguments, _: Keywords) -> Array:
    return gs[0] + gs[1] if len(gs) == 2 else gs[0]


def _subtract(
    argnums: list[int], gs: list[Array], ans: Array, args: Arguments, _: Keywords
) -> Array:
    return gs[0] - gs[1] if len(gs) == 2 else gs[0] if argnums[0] == 0 else -gs[0]


def _negated(ct: Array, x: Array, y: Array) -> Array:
    return -core.fitted(ct, y)  # after the sum over broadcast axes there are fewer entries


def _multiply(
    argnums: list[int], gs: list[Array], ans: Array, args: Arguments, _: Keywords
) -> Array:
    term = scale(gs[0], args[1 - argnums[0]])
    if len(gs) == 1:
        return term
    return term + (term if args[0] is args[1] and gs[0] is gs[1] else scale(gs[1], args[0]))


def _divide(argnums: list[int], gs: list[Array], ans: Array, args: Arguments, _: Keywords) -> Array:
    y = like(args[1], ans)
    if len(gs) == 2:  # in no more steps, this avoids ans / y, which may overflow
        change = gs[0] - scale(gs[1], unless_vanishing(ans, y, gs[1]), either=fades())
        return scale(change, inverse(y), either=fades())
    return scale(gs[0], inverse(y)) if argnums[0] == 0 else scale(gs[0], -ans / y, either=fades())


# The commonest steps have one rule for both arguments, which saves a call or two. Rules apply
# these six to their tangents, so they are part of the linear core: see `linear_maps`.
defjvp_argnums(np.add, _add)
def_linear_elementwise(core.add, BOTH, jointly=True, transpose=[unchanged, unchanged])

defjvp_argnums(np.subtract, _subtract)
def_linear_elementwise(core.subtract, BOTH, jointly=True, transpose=[unchanged, _negated])

defjvp_argnums(np.multiply, _multiply)
def_linear_elementwise(core.multiply, BOTH, transpose=TRANSPOSES_OF_PRODUCT)

defjvp_argnums(np.divide, _divide)
def_linear_elementwise(core.divide, transpose=[lambda ct, x, y: ct / y])

defjvp(np.positive, lambda g, ans, x: g)
def_linear_elementwise(core.positive, transpose=[unchanged])

defjvp(np.negative, lambda g, ans, x: -g)
def_linear_elementwise(core.negative, transpose=[lambda ct, x: -ct])

defjvp(np.reciprocal, lambda g, ans, x: scale(scale(g, ans, either=fades()), -ans))
defjvp(np.square, lambda g, ans, x: scale(g, 2 * x))
defjvp(np.sqrt, lambda g, ans, x: scale(g, inverse(ans + 0.0, 0.5)))  # sqrt(-0.0) is -0.0
defjvp(np.cbrt, lambda g, ans, x: scale(g, np.reciprocal(3 * ans * ans)))
for _power in (np.power, np.float_power):
    defjvp(
        _power,
        lambda g, ans, x, y: along_base(g, ans, x, y),
        lambda g, ans, x, y: scale(g, scale(ans, np.log(like(x, ans))), either=fades()),
    )
for _remainder in (np.remainder, np.fmod):
    defjvp(
        _remainder,
        lambda g, ans, x, y: g,
        lambda g, ans, x, y: scale(g, -whole_quotient(ans, x, y), either=True),
    )
defjvp(np.divmod, lambda g, ans, x, y: (0, g), lambda g, ans, x, y: (0, scale(g, -detach(ans[0]))))
defjvp(np.modf, lambda g, ans, x: (g, 0))
defjvp(np.frexp, lambda g, ans, x: (_times_power_of_two(g, -ans[1], x), 0))
defjvp(np.ldexp, lambda g, ans, x, exponent: _times_power_of_two(g, exponent, ans))
defjvp(np.nextafter, lambda g, ans, x, y: g, None)


def _times_power_of_two(g: Array, exponent: Array, ans: Array) -> Array:
    one, half = like(1, ans), exponent // 2  # in two steps, since the whole factor may overflow
    return scale(scale(g, np.ldexp(one, half)), np.ldexp(one, exponent - half))


# ----- Exponentials and logarithms -----

defjvp(np.exp, lambda g, ans, x: scale(g, ans, either=fades()))
defjvp(np.exp2, lambda g, ans, x: scale(g, LN2 * ans, either=fades()))
defjvp(np.expm1, lambda g, ans, x: scale(g, np.exp(x), either=fades()))
defjvp(np.log, lambda g, ans, x: scale(g, inverse(x)))
defjvp(np.log2, lambda g, ans, x: scale(g, np.reciprocal(x) / LN2))
defjvp(np.log10, lambda g, ans, x: scale(g, np.reciprocal(x) / LN10))
defjvp(np.log1p, lambda g, ans, x: scale(g, np.reciprocal(1 + x)))
defjvp(
    np.logaddexp,
    lambda g, ans, x, y: scale(g, share(like(x, ans), like(y, ans)), either=fades()),
    lambda g, ans, x, y: scale(g, share(like(y, ans), like(x, ans)), either=fades()),
)
defjvp(
    np.logaddexp2,
    lambda g, ans, x, y: scale(g, share(like(x, ans), like(y, ans), LN2), either=fades()),
    lambda g, ans, x, y: scale(g, share(like(y, ans), like(x, ans), LN2), either=fades()),
)

# ----- Trigonometry -----


def _arctan(g: Array, ans: Array, x: Array) -> Array:
    if is_complex(x):
        root = arcsinh_slope(x)
        return scale_twice(g, root, root)
    size = np.minimum(np.maximum(abs(detach(x)), 1), np.finfo(dtype_of(ans)).max)
    shrink = 1 / size  # keeps x * x from overflowing
    return scale(scale(g, shrink), np.reciprocal(shrink + shrink * x * x), either=fades())


def _arctanh(g: Array, ans: Array, x: Array) -> Array:
    return _arctan(g, ans, 1j * x) if is_complex(x) else scale(g, inverse(one_minus_square(x)))


def _turn(g: Array, x: Array, y: Array) -> Array:
    """``g * x / (x**2 + y**2)``. An angle has no slope at the origin."""
    length = np.hypot(x, y)
    across = np.where(length == 0, np.nan, cosine(x, y, length))
    return scale(scale(g, across), np.reciprocal(length), either=fades())


defjvp(np.sin, lambda g, ans, x: scale(g, np.cos(x)))
defjvp(np.cos, lambda g, ans, x: scale(g, -np.sin(x)))
defjvp(
    np.tan,
    lambda g, ans, x: scale(g, sech_squared(1j * x, 1j * ans) if is_complex(x) else 1 + ans * ans),
)
defjvp(np.sinh, lambda g, ans, x: scale(g, np.cosh(x)))
defjvp(np.cosh, lambda g, ans, x: scale(g, np.sinh(x)))
defjvp(np.tanh, lambda g, ans, x: scale(g, sech_squared(x, ans), either=fades()))
defjvp(np.arcsin, lambda g, ans, x: scale(g, arcsin_slope(x)))
defjvp(np.arccos, lambda g, ans, x: scale(g, -arcsin_slope(x)))
defjvp(np.arctan, _arctan)
defjvp(np.arcsinh, lambda g, ans, x: scale(g, arcsinh_slope(x)))
defjvp(np.arccosh, lambda g, ans, x: scale(g, arccosh_slope(x)))
defjvp(np.arctanh, _arctanh)
defjvp(np.arctan2, lambda g, ans, y, x: _turn(g, x, y), lambda g, ans, y, x: -_turn(g, y, x))
defjvp(
    np.hypot,
    lambda g, ans, x, y: scale(g, cosine(x, y, ans)),
    lambda g, ans, x, y: scale(g, cosine(y, x, ans)),
)
for _to_radians, _to_degrees in ((np.deg2rad, np.rad2deg), (np.radians, np.degrees)):
    defjvp(_to_radians, lambda g, ans, x: scale(g, math.pi / 180))
    defjvp(_to_degrees, lambda g, ans, x: scale(g, 180 / math.pi))

sinc = Primitive(np.sinc)
defjvp(sinc, lambda g, ans, x: scale(g, math.pi * sinc_derivative(math.pi * like(x, ans), 1)))

# ----- Kinks and jumps -----


def _absolute(g: Array, ans: Array, x: Array) -> Array:
    if not is_complex(x):
        return scale(g, np.sign(x))
    a, b = np.real(x), np.imag(x)
    return scale(np.real(g), cosine(a, b, ans)) + scale(np.imag(g), cosine(b, a, ans))


def _sign(g: Array, ans: Array, x: Array) -> Array:
    if not is_complex(x):
        return ZERO
    return scale(np.imag(scale(g, np.conj(ans))), 1j * direction(ans, np.abs(x)))  # it only turns


defjvp(np.absolute, _absolute)
defjvp(np.fabs, _absolute)
defjvp(np.sign, _sign)
defjvp(np.copysign, lambda g, ans, x, y: scale(g, np.sign(x) * np.sign(ans)), None)
defjvp(np.heaviside, None, lambda g, ans, x, y: np.where(placed_with(x == 0, g), g, 0))
for _extreme in (np.maximum, np.minimum, np.fmax, np.fmin):
    defjvp(
        _extreme,
        lambda g, ans, x, y: scale(g, tie_share(ans, x, y), either=True),
        lambda g, ans, x, y: scale(g, tie_share(ans, y, x), either=True),
    )

# ----- Reductions, along axes counted from zero -----


@primitive
def reduce_max(x: Array, axes: Shape, keepdims: bool) -> Array:
    return np.max(x, axes, keepdims=keepdims)


@primitive
def reduce_min(x: Array, axes: Shape, keepdims: bool) -> Array:
    return np.min(x, axes, keepdims=keepdims)


@primitive
def reduce_prod(x: Array, axes: Shape, keepdims: bool) -> Array:
    return np.prod(x, axes, keepdims=keepdims)


@primitive
def cumprod(x: Array) -> Array:
    return np.cumprod(x, axis=-1)


def _reduce_extreme(
    loses: Any, g: Array, ans: Array, x: Array, axes: Shape, keepdims: bool
) -> Array:
    best = np.reshape(detach(ans), [1 if i in axes else n for i, n in enumerate(shape_of(x))])
    hit = ~loses(x, best)  # nothing loses to NaN
    total = core.reduce_sum(np.where(hit, g, 0), axes, keepdims)
    ties = like(core.reduce_sum(hit, axes, keepdims), ans)
    return scale(total, np.where(np.isnan(ans), np.nan, 1 / ties))


def _reduce_prod(g: Array, ans: Array, x: Array, axes: Shape, keepdims: bool) -> Array:
    g, x = core.along_last_axis(g, axes), core.along_last_axis(x, axes)
    return np.reshape(np.sum(scale(g, product_of_others(x)), axis=-1), shape_of(ans))


defjvp(reduce_max, functools.partial(_reduce_extreme, np.less))
defjvp(reduce_min, functools.partial(_reduce_extreme, np.greater))
defjvp(reduce_prod, _reduce_prod)
defjvp(cumprod, lambda g, ans, x: linear_recurrence(x, scale(g, shifted_in(ans, 1))))

# ----- Order -----


@primitive
def partition(x: Array, kth: Any, axis: int) -> Array:
    return np.partition(x, kth, axis)


def _partition(g: Array, ans: Array, x: Array, kth: Any, axis: int) -> Array:
    # np.argpartition need not arrange the entries as np.partition does, so match them by rank.
    rank = stable_order(stable_order(ans, axis), axis)
    return np.take_along_axis(g, np.take_along_axis(stable_order(x, axis), rank, axis), axis)


defjvp(partition, _partition)
