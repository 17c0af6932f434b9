"""The partial derivatives of the incomplete gamma and beta functions, which have no closed form.

The probability of a tail changes with a shape parameter by that probability times the mean, over the
tail, of the slope of the log-density. We take the tail that leads away from the mode, in a variable
(``log(t)``, ``logit(t)``) in which the density is smooth and log-concave. One fixed quadrature rule
then serves all parameters, and since it is plain NumPy, higher derivatives follow by tracing it.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np
from scipy import special

from fwdgrad.core import detach
from fwdgrad.numpy.arrays import Array, array_module, shape_of
from fwdgrad.numpy.linear_core import scale

from .cupy_gaps import betaincc
from .gamma import digamma_step

_NODES = 80
_FIRST_NODE = -3.6  # nearer to the start of the tail, the weights are below rounding
_BLOCK = 2**16  # values of the integrand that are held at once


def _tail_mean(
    integrand: Callable[[Array], tuple[Array, Array]], width: Array, decay: Array
) -> Array | float:
    """The mean of ``f`` over distances ``s > 0``, where ``integrand(s)`` is ``log_density, f``.

    The log-density starts at 0, varies over ``width``, and in the end falls at the rate ``decay``
    or faster. The trapezoid rule converges geometrically after ``s = width * exp(t - exp(-t))``.
    """
    width, shape = detach(width), shape_of(width)
    step = (np.log(50 + 50 / (detach(decay) * width)) - _FIRST_NODE) / _NODES
    nodes = array_module(width).arange(_NODES).reshape(-1, *[1] * len(shape))
    count = max(1, _BLOCK // max(1, math.prod(shape)))
    mass = moment = 0
    for start in range(0, _NODES, count):
        t = _FIRST_NODE + step * nodes[start : start + count]
        crowding = np.exp(-t)
        stretch = np.exp(t - crowding)
        log_density, f = integrand(width * stretch)
        weights = stretch * (1 + crowding) * np.exp(log_density)
        mass, moment = mass + np.sum(weights, axis=0), moment + np.sum(weights * f, axis=0)
    return moment / mass


def gamma_density(a: Array, x: Array) -> Array:
    inside = np.exp((a - 1) * np.log(x) - x - special.gammaln(a))
    at_zero = scale(x ** (a - 1), np.exp(-x) * special.rgamma(a))  # log(x) has no slope there
    return np.where(x == 0, at_zero, np.where((x < 0) | (x == np.inf), 0, inside))


def gammainc_in_a(a: Array, x: Array) -> Array:
    is_lower = x < a + 1
    outward = np.where(is_lower, -1.0, 1.0)

    def integrand(s: Array) -> tuple[Array, Array]:
        s = outward * s
        return a * s - x * np.expm1(np.minimum(s, 50)), s

    width = 1 / (1 + np.abs(a - x) + np.sqrt(x))
    mean = _tail_mean(integrand, width, np.where(is_lower, a, x))
    tail = np.where(is_lower, special.gammainc(a, x), -special.gammaincc(a, x))
    return np.where(tail == 0, 0, tail * (mean + (np.log(x) - special.psi(a))))


# The beta functions take ``y = 1 - x`` as well, for callers that know it better than by subtracting.


def _logs(x: Array, y: Array) -> tuple[Array, Array]:
    return np.where(x < y, np.log(x), np.log1p(-y)), np.where(x < y, np.log1p(-x), np.log(y))


def beta_density(a: Array, b: Array, x: Array, y: Array) -> Array:
    (log_x, log_y), log_beta = _logs(x, y), special.betaln(a, b)
    inside = np.exp((a - 1) * log_x + (b - 1) * log_y - log_beta)
    at_an_end = scale(x ** (a - 1) * y ** (b - 1), np.exp(-log_beta))
    return np.where((x == 0) | (y == 0), at_an_end, inside)


def betainc_in_a(a: Array, b: Array | float, x: Array, y: Array) -> Array:
    """The slope in ``b`` is ``-betainc_in_a(b, a, y, x)``."""
    is_lower, (log_x, log_y) = x * (b + 1) < y * (a + 1), _logs(x, y)
    outward = np.where(is_lower, -1.0, 1.0)

    def integrand(s: Array) -> tuple[Array, Array]:
        """By how much ``log(t)`` and ``log(1 - t)`` grow when ``logit(t)`` moves by ``s``."""
        s = outward * s
        growth = -np.logaddexp(log_x, log_y - s)
        return a * growth - b * np.logaddexp(log_y, log_x + s), growth

    width = 1 / (1 + np.abs(a * y - b * x) + np.sqrt((a + b) * x * y))
    mean = _tail_mean(integrand, width, np.where(is_lower, a, b))
    tail = np.where(is_lower, special.betainc(a, b, x), -betaincc(a, b, x, y))
    return np.where(tail == 0, 0, tail * (mean + (log_x + digamma_step(a, b))))
