"""What CuPy lacks of `scipy.special`, and what the rules do in its place.

It also lacks Bessel functions of general order, so `bessel` differentiates orders 0 and 1 in terms
of each other.
"""

from __future__ import annotations

import functools
import importlib
from typing import Any

import numpy as np
from scipy import special

from fwdgrad.containers import leaves_of
from fwdgrad.numpy.arrays import Array
from fwdgrad.numpy.devices import DEVICE_TYPES, on_device
from fwdgrad.rule_types import Function

from .partials import power_series


def dispatching(func: Function) -> Function:
    """``func``, which hands CuPy's arrays to its namesake there, as only SciPy's ufuncs do."""

    @functools.wraps(func)
    def call(*args: object, **kwargs: object) -> Any:
        if DEVICE_TYPES and any(map(on_device, leaves_of((args, kwargs)))):
            namesake = getattr(importlib.import_module("cupyx.scipy.special"), func.__name__, func)
            return namesake(*args, **kwargs)
        return func(*args, **kwargs)

    return call


def riemann_zeta(s: Array) -> Array:
    """CuPy's ``zeta`` needs a second argument."""
    return 1 + special.zetac(s) if on_device(s) else special.zeta(s)


def yn(n: Array, x: Array) -> Array:
    """CuPy's is NaN for a negative order."""
    if not on_device(x):
        return special.yn(n, x)
    value = special.yn(abs(n), x)
    return np.where((n < 0) & (n % 2 == 1), -value, value)


def has_gegenbauer(x: Array) -> bool:
    """CuPy has not, so there the slope of `lpmv` comes from a recurrence that fails at ``x = 1``."""
    return not on_device(x)


def betaincc(a: Array, b: Array | float, x: Array, y: Array) -> Array:
    """``1 - betainc(a, b, x)``, for ``y = 1 - x``. Only SciPy's keeps the digits of a tiny ``x``."""
    mirrored = special.betainc(b, a, y)
    return mirrored if on_device(mirrored) else np.where(x < y, special.betaincc(a, b, x), mirrored)


def ellipe(m: Array) -> Array:
    return special.ellipeinc(np.pi / 2, m) if on_device(m) else special.ellipe(m)


def elliptic_hyp2f1(a: float, m: Array) -> Array:
    """``hyp2f1(a, 1.5, 2, m)`` for ``abs(m) < 0.5``."""
    if not on_device(m):
        return special.hyp2f1(a, 1.5, 2, m)
    ratios = [(a + k) * (1.5 + k) / ((2 + k) * (1 + k)) for k in range(60)]
    return power_series([1.0, *np.cumprod(ratios).tolist()], m)
