"""The derivatives of the Bessel functions in their order, which have no closed form.

Each function is an integral of ``exp(x * sinh(w) - v * w)``, or of the same with ``cosh``, along a
path in the complex plane. So the n-th derivative in ``v`` is that integral with a factor ``(-w)**n``.
We take straight pieces that run downhill from the saddle points, where the terms do not cancel.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable

import numpy as np
from scipy import special

from fwdgrad.numpy.arrays import Array

from .quadrature import tanh_sinh

_NODES, _, _WEIGHTS = tanh_sinh(48, reach=3.25)
_BLOCK = 256  # elements that are computed at once


def _along(corners: list[Array], exponent: Callable[[Array], Array], n: int) -> Array:
    total: Array = np.zeros(1)
    for start, end in itertools.pairwise(corners):
        w = start + (end - start) * _NODES[:, None]
        total = total + (end - start) * (_WEIGHTS @ (np.exp(exponent(w)) * (-w) ** n))
    return total


def _far(v: Array, x: Array) -> Array:
    """Where ``x * cosh(w)`` has outgrown ``v * w`` for good."""
    return np.arccosh(1 + (3 * v + 60) / x) + 1


# These take v >= 0 and x > 0.


def _k(n: int, v: Array, x: Array, shift: Array) -> Array:
    """Times ``exp(x + shift)``. The halves of the real line are paired, for a small ``v``."""
    total: Array = np.zeros(1)
    for start, end in itertools.pairwise([0 * x, np.arcsinh(v / x), _far(v, x)]):
        w = start + (end - start) * _NODES[:, None]
        pair = -np.expm1(-2 * v * w) if n % 2 else 1 + np.exp(-2 * v * w)
        size = np.exp(v * w - 2 * x * np.sinh(w / 2) ** 2 + shift)
        total = total + (end - start) * (_WEIGHTS @ (size * pair * w**n))
    return total / 2


def _i(n: int, v: Array, x: Array, shift: Array) -> Array:
    """Times ``exp(shift - x)``."""
    saddle = np.arcsinh(v / x)
    corners = [saddle + 0j, saddle + np.pi * 1j, _far(v, x) + np.pi * 1j]
    return _along(corners, lambda w: 2 * x * np.sinh(w / 2) ** 2 - v * w + shift, n).imag / np.pi


def _hankel(n: int, v: Array, x: Array) -> Array:
    """``jv + 1j * yv``. The saddles are real if ``v > x``, and else imaginary."""
    real, imaginary = np.arccosh(np.maximum(v / x, 1)), np.arccos(np.minimum(v / x, 1))
    top = real + (np.pi - imaginary) / math.sqrt(3)
    far = np.maximum(_far(v, x), top + 1)
    corners = [-far, -real - imaginary, real + 1j * imaginary, top + np.pi * 1j, far + np.pi * 1j]
    total = _along(corners, lambda w: x * np.sinh(w) - v * w, n) / np.pi
    result = total.imag.astype(complex)
    result.imag = -total.real
    return result


def _reflected(derivative: Callable[[int], Array], n: int, v: Array) -> Array:
    """The n-th derivative of ``exp(-1j * pi * v) * f(-v)``, given those of ``f``."""
    turn = special.cosdg(180 * v) - 1j * special.sindg(180 * v)  # exact at whole numbers
    return turn * sum(
        math.comb(n, k) * (-1j * np.pi) ** (n - k) * (-1) ** k * derivative(k) for k in range(n + 1)
    )


def _in_order(name: str, n: int, v: Array, x: Array) -> Array:
    size, is_negative, sign = np.abs(v), v < 0, np.where(v < 0, (-1) ** n, 1)
    unscaling = 0 * x if name.endswith("e") else x
    if name.startswith("k"):
        return sign * _k(n, size, x, -unscaling)
    if name.startswith("i"):
        result = sign * _i(n, size, x, unscaling)
        if is_negative.any():
            extra = _reflected(lambda k: _k(k, size, x, unscaling - 2 * x), n, v)
            result = result + np.where(is_negative, 2 / np.pi * extra.imag, 0)
        return result
    h = _hankel(n, size, x)
    if is_negative.any():
        h = np.where(is_negative, _reflected(lambda k: _hankel(k, size, x), n, v), h)
    return {"j": h.real, "y": h.imag, "hankel1": h, "hankel2": h.conj()}[name.rstrip("ve")]


def in_order(v: Array, x: Array, *, name: str, n: int) -> Array:
    """The n-th derivative in ``v`` of SciPy's function of that name. For ``x < 0`` there is none."""
    shape = np.broadcast_shapes(np.shape(v), np.shape(x))
    v, x = (np.broadcast_to(np.asarray(a, float), shape).ravel() for a in (v, x))
    with np.errstate(all="ignore"):
        blocks = [slice(i, i + _BLOCK) for i in range(0, max(v.size, 1), _BLOCK)]
        result = np.concatenate([_in_order(name, n, v[block], x[block]) for block in blocks])
    is_flat = (x == np.inf) & (name != "iv") | (x == 0) & (v > 0) & (name[0] in "ij")
    return np.where(is_flat, 0, np.where(x > 0, result, np.nan)).reshape(shape)[()]
