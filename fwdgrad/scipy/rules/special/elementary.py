"""SciPy's careful forms of elementary functions: logistic, entropies, losses, power transforms."""

from __future__ import annotations

import math

import numpy as np
from scipy import special

from fwdgrad.core import JVPNode, defjvp, register_notrace
from fwdgrad.definitions import as_primitive
from fwdgrad.numpy.arrays import Array, ArrayLike
from fwdgrad.numpy.linear_core import fades, scale
from fwdgrad.numpy.numpy_wrapper import composite, inline_primitive
from fwdgrad.numpy.partials import cosine, like

from .partials import def_partials, power_series, ratio

DEGREE = math.pi / 180

# ----- As in NumPy -----

for _name in ("cbrt", "exp2", "expm1", "log1p", "round"):
    _in_numpy = as_primitive(np.rint if _name == "round" else getattr(np, _name))
    as_primitive(getattr(special, _name)).rules.jvp = _in_numpy.rules.jvp
register_notrace(JVPNode, special.gammasgn)

def_partials(special.exp10, lambda ans, x: math.log(10) * ans)
def_partials(special.cosm1, lambda ans, x: -np.sin(x))
def_partials(special.sindg, lambda ans, x: DEGREE * special.cosdg(x))
def_partials(special.cosdg, lambda ans, x: -DEGREE * special.sindg(x))
def_partials(special.tandg, lambda ans, x: DEGREE * (1 + ans * ans))
def_partials(special.cotdg, lambda ans, x: -DEGREE * (1 + ans * ans))
def_partials(special.radian, lambda *_: DEGREE, lambda *_: DEGREE / 60, lambda *_: DEGREE / 3600)
def_partials(
    special.powm1,
    lambda ans, x, y: scale(y, x ** (y - 1)),
    lambda ans, x, y: scale(x**y, np.log(x)),
)

# ----- Logistic -----


@inline_primitive
def logistic_density(x: Array) -> Array:
    decay = np.exp(-np.abs(x))
    return decay / np.square(1 + decay)


defjvp(logistic_density, lambda g, ans, x: scale(scale(g, ans, either=fades()), -np.tanh(x / 2)))
defjvp(special.expit, lambda g, ans, x: scale(g, logistic_density(like(x, ans)), either=fades()))
defjvp(special.log_expit, lambda g, ans, x: scale(g, special.expit(-x), either=fades()))
defjvp(special.logit, lambda g, ans, p: scale(g, np.divide(1, p * (1 - p))))

if hasattr(special, "softplus"):

    @composite(special.softplus)
    def _softplus(x: ArrayLike) -> Array:
        return np.logaddexp(0, x)


# ----- Entropies and losses -----


def _log_ratio(x: Array, y: Array) -> Array:
    """``log(x / y)``, also where the quotient is near 1 or out of range."""
    return np.where(np.abs(x - y) < y / 2, np.log1p((x - y) / y), np.log(x) - np.log(y))


def_partials(special.xlogy, lambda ans, x, y: np.log(y), lambda ans, x, y: ratio(x, y))
def_partials(special.xlog1py, lambda ans, x, y: special.log1p(y), lambda ans, x, y: ratio(x, 1 + y))
def_partials(special.entr, lambda ans, x: -1 - np.log(x))
def_partials(
    special.rel_entr, lambda ans, x, y: 1 + _log_ratio(x, y), lambda ans, x, y: -ratio(x, y)
)
def_partials(
    special.kl_div,
    lambda ans, x, y: _log_ratio(x, y),
    lambda ans, x, y: np.where(np.abs(x - y) < y / 2, (y - x) / y, 1 - ratio(x, y)),
)
def_partials(
    special.huber,
    lambda ans, delta, r: np.where(np.abs(r) <= delta, 0, np.abs(r) - delta),
    lambda ans, delta, r: np.where(np.abs(r) <= delta, r, delta * np.sign(r)),
)


def _pseudo_huber_in_delta(ans: Array, delta: Array, r: Array) -> Array:
    length = np.hypot(delta, r)
    return np.square(r * ratio(r, length + delta)) / np.where(length == 0, 1, length)


def _pseudo_huber_in_r(ans: Array, delta: Array, r: Array) -> Array:
    """``delta * r / length``, with the smaller factor outside, lest the product rule cancel."""
    length = np.hypot(delta, r)
    return np.where(
        np.abs(r) < delta, r * cosine(delta, r, length), delta * cosine(r, delta, length)
    )


def_partials(special.pseudo_huber, _pseudo_huber_in_delta, _pseudo_huber_in_r)

# ----- Power transforms, whose formulas are 0 / 0 at a power of zero -----

_EXPREL_SLOPE = [(k + 1) / math.factorial(k + 2) for k in range(18)]
_LOG_SLOPE = [(-1) ** (k + 1) * (k + 1) / (k + 2) for k in range(20)]


def _exprel_slope(x: Array) -> Array:
    far = (np.exp(x) * (1 - 1 / x) + 1 / x) / x
    return np.where(np.abs(x) < 0.5, power_series(_EXPREL_SLOPE, x), far)


def _inverse_boxcox_in_power(y: Array, power: Array) -> Array:
    """The derivative of ``log1p(power * y) / power``."""
    t = power * y
    far = (t / (1 + t) - np.log1p(t)) / (power * power)
    return np.where(np.abs(t) < 0.1, y * y * power_series(_LOG_SLOPE, t), far)


def _inverse_boxcox_in_y(y: Array, power: Array) -> Array:
    return special.inv_boxcox(y, power) / (1 + power * y)


def_partials(special.exprel, lambda ans, x: _exprel_slope(x))
def_partials(
    special.boxcox,
    lambda ans, x, power: x ** (power - 1),
    lambda ans, x, power: np.where(
        x == 0, -ans / power, np.log(x) ** 2 * _exprel_slope(power * np.log(x))
    ),
)
def_partials(
    special.boxcox1p,
    lambda ans, x, power: (1 + x) ** (power - 1),
    lambda ans, x, power: np.where(
        x == -1, -ans / power, np.log1p(x) ** 2 * _exprel_slope(power * np.log1p(x))
    ),
)
for _inverse in (special.inv_boxcox, special.inv_boxcox1p):
    def_partials(
        _inverse,
        lambda ans, y, power: _inverse_boxcox_in_y(y, power),
        lambda ans, y, power: special.inv_boxcox(y, power) * _inverse_boxcox_in_power(y, power),
    )


def _tukey_slopes(x: Array, power: Array) -> tuple[Array, Array]:
    """`tklmbda` is the inverse of ``boxcox(p, power) - boxcox(1 - p, power)``."""
    p = special.tklmbda(np.where(x > 0, -x, x), power)  # the smaller tail
    density = np.where(p == 0, 0, 1 / (p ** (power - 1) + (1 - p) ** (power - 1)))
    low, high = (log * log * _exprel_slope(power * log) for log in (np.log(p), np.log1p(-p)))
    return density, np.where(p == 0, 0, np.where(x > 0, low - high, high - low) * density)


def_partials(special.tklmbda, *[lambda ans, *args, i=i: _tukey_slopes(*args)[i] for i in range(2)])
