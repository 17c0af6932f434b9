"""Partial derivatives whose textbook formula overflows or cancels, or whose own derivative does.

Each is a primitive with a rule of its own, so that it stays accurate at every order.
"""

from __future__ import annotations

import math

import numpy as np

from ..core import JVPBox, defjvp, detach
from ..rule_types import Value
from ..tracer import Box, is_differentiated, peek
from .arrays import SCALAR_TYPES, Array, Operand, dtype_of, is_complex, shape_of
from .linear_core import cast, fades, scale, to_dtype
from .numpy_wrapper import inline_primitive


@inline_primitive
def sech_squared(x: Array, tanh: Array) -> Array:
    """``1 - tanh**2``, which cancels to nothing beyond x = 19. Its own slope needs that ``tanh``."""
    if is_complex(x):
        cosh = np.cosh(x)
        return np.where(np.isinf(cosh), 0, np.square(1 / cosh))
    decay = np.exp(-2 * np.abs(x))
    return 4 * decay / np.square(1 + decay)


@inline_primitive
def one_minus_square(x: Array) -> Array:
    return (1 - x) * (1 + x)


# In the slopes of the inverse functions, the sign of a zero imaginary part chooses the side of a
# branch cut. Subtracting a real number keeps that sign and adding one does not, hence `x - -1`.


@inline_primitive
def arcsin_slope(x: Array) -> Array:
    """``1 / sqrt(1 - x**2)``."""
    if is_complex(x):
        return 1 / (np.sqrt(-(x - 1)) * np.sqrt(x - -1))
    return 1 / np.sqrt(one_minus_square(x))


@inline_primitive
def arcsinh_slope(x: Array) -> Array:
    """``1 / sqrt(1 + x**2)``."""
    if is_complex(x):  # multiplying by 1j would lose a negative zero, but the slope is even
        return arcsin_slope(1j * np.where(np.signbit(np.real(x)), -x, x))
    return 1 / np.hypot(1, x)


@inline_primitive
def arccosh_slope(x: Array) -> Array:
    """``1 / sqrt(x**2 - 1)``."""
    return 1 / (np.sqrt(x - 1) * np.sqrt(x - -1))


@inline_primitive
def share(x: Array, y: Array, rate: float = 1) -> Array:
    """``b**x / (b**x + b**y)`` for ``b = exp(rate)``, and a half even where both are infinite."""
    return 1 / (1 + np.exp(np.where(x == y, 0, y - x if rate == 1 else rate * (y - x))))


@inline_primitive
def sinc_derivative(t: Array, order: int) -> Array:
    """That derivative of ``sin(t) / t``: by its series near zero, by Leibniz's rule elsewhere."""
    far = np.sin(t) / t
    for n in range(1, order + 1):
        wave = np.cos(t) if n % 2 else np.sin(t)
        far = ((wave if n % 4 < 2 else -wave) - n * far) / t
    near, square = 0.0, t * t
    for power in reversed(range(order % 2, 26, 2)):
        sign = (-1) ** ((power + order) // 2)
        near = near * square + sign / (math.factorial(power) * (power + order + 1))
    return np.where(np.abs(t) < 2, near * t if order % 2 else near, far)


defjvp(sech_squared, None, lambda g, ans, x, tanh: scale(g, -2 * tanh))
defjvp(one_minus_square, lambda g, ans, x: scale(g, -2 * x))
defjvp(arcsin_slope, lambda g, ans, x: scale_twice(g, ans, scale(ans, x) * ans))
for _slope in (arcsinh_slope, arccosh_slope):
    defjvp(_slope, lambda g, ans, x: scale_twice(g, ans, scale(ans, -x) * ans))
defjvp(
    share,
    lambda g, ans, x, y, rate=1: scale(g, rate * ans * share(y, x, rate), either=fades()),
    lambda g, ans, x, y, rate=1: scale(g, -rate * ans * share(y, x, rate), either=fades()),
)
defjvp(sinc_derivative, lambda g, ans, t, order: scale(g, sinc_derivative(t, order + 1)))


def scale_twice(g: Array, first: Array, second: Array | float) -> Array:
    """``scale(g, first * second)``, for when that product alone may overflow or underflow."""
    return scale(scale(g, first), second)


def like(x: Operand, ans: Operand) -> Value:
    """An operand in the precision of the answer, so that no partial is computed in a lower one."""
    if type(x) is type(ans) is np.float64:
        return x
    dtype = dtype_of(ans)
    x = to_dtype(x, dtype)
    return x if hasattr(peek(x), "dtype") else cast(x, dtype)  # a traced Python float may raise


def direction(x: Array | float, length: Array) -> Array:
    """``x / length``, and zero where the length is: the slope that we give a cone at its tip."""
    return x / np.where(length == 0, np.inf, length)


@inline_primitive
def cosine(x: Array, y: Array, length: Array) -> Array:
    """``x / hypot(x, y)``, given that length. The quotient rule would cancel for a small ``y``."""
    x = like(x, length)
    return np.where(abs(x) == length, np.sign(x), x / length)  # not 0 / 0, nor inf / inf


defjvp(
    cosine,
    lambda g, ans, x, y, length: scale(g, direction(np.square(cosine(y, x, length)), length)),
    lambda g, ans, x, y, length: scale(g, direction(-ans * cosine(y, x, length), length)),
    None,
)


def along_base(g: Array, ans: Array, x: Array, y: Array | float) -> Array:
    """What a tangent of ``x`` adds to that of ``x**y``."""
    if type(y) is int and y == 2 and shape_of(x) and is_differentiated(x) and ans.itemsize >= 8:
        # 2 * x would have a tangent of its own. Reverse mode doubles first, so it needs the range.
        return scale_twice(g, like(x, ans), 2)
    if isinstance(y, int | float) and math.isfinite(y):
        return scale(g, _power_slope(ans, x, y), either=y <= 0 and fades())
    return scale(unless_saturated(g, ans, x, y), _power_slope(ans, x, y))


def unless_saturated(g: Array, ans: Array, x: Array, *others: Operand) -> Array:
    """The tangent of ``x``, or zero where an infinite argument makes the function constant.

    One of the ``others`` does that only if the answer is 0 or ±1, as for a distribution function.
    """
    if not fades() or not any(map(_may_be_infinite, (x, *others))):
        return g
    is_saturated = np.isinf(x) & np.isfinite(ans)
    for other in filter(_may_be_infinite, others):
        is_saturated = is_saturated | (np.isinf(other) & ((ans == 0) | (abs(ans) == 1)))
    return np.where(is_saturated, 0, g)


def unless_vanishing(quotient: Array, divisor: Array, g: Array) -> Array:
    """Zero where the divisor is about to overflow, and its tangent ``g`` has done so already."""
    bare = _beneath(divisor)
    if dtype_of(bare) != np.float64 or (type(bare) is np.float64 and bare < _HUGE):
        return quotient
    if type(bare) is np.ndarray and bare.max(initial=0) < _HUGE:
        return quotient
    vanishes = (divisor > _HUGE) & (abs(quotient) < 1e-250)
    if is_differentiated(divisor):  # the tangent of a higher order may have overflowed
        return np.where(vanishes, 0, quotient)
    has_numbers = not (isinstance(g, Box) and g._trace.differentiates)  # unlike one on a tape
    return np.where(vanishes & np.isinf(g), 0, quotient) if has_numbers else quotient


def _beneath(x: Value) -> Value:
    while isinstance(x, JVPBox):
        x = x._value
    return x


_HUGE = 1e290


def _may_be_infinite(x: Value) -> bool:
    is_known = type(x := _beneath(x)) in SCALAR_TYPES or type(x) is np.ndarray
    return dtype_of(x).kind in "fc" and (not is_known or bool(np.isinf(x).any()))


def _power_slope(ans: Array, x: Array, y: Array | float) -> Array:
    """``y * x**(y - 1)``, which is zero for ``y == 0`` even at ``x == 0``."""
    x = like(x, ans)
    if isinstance(y, int | float) and y != 0:
        if y == 2:
            return 2 * x
        is_whole = y in _SMALL_POWERS and shape_of(x) and not is_complex(x)
        return y * (whole_power(x, int(y) - 1) if is_whole else x ** (float(y) - 1))
    y = like(y, ans)
    return scale(y, np.power(x, y - 1))


_SMALL_POWERS = {*range(-16, 17)} - {0, 1}


@inline_primitive
def whole_power(x: Array, n: int) -> Array:
    """By repeated squaring, which on an array is many times faster than `np.power`."""
    power = factor = np.reciprocal(x) if n < 0 else x
    for bit in f"{abs(n):b}"[1:]:
        power = power * power * factor if bit == "1" else power * power
    return power


defjvp(whole_power, lambda g, ans, x, n: along_base(g, ans, x, n))


def tie_share(ans: Array, x: Array, y: Array) -> Array:
    """The part of the derivative of a maximum or minimum that is due to ``x``."""
    hit = like(x == ans, ans)
    return hit / (hit + (y == ans))


def whole_quotient(ans: Array, x: Array, y: Array) -> Array:
    """How many times ``y`` was taken from ``x`` to leave the remainder ``ans``."""
    y = like(detach(y), ans)
    return np.rint(detach(x) / y - detach(ans) / y)  # x - ans may overflow
