"""Determinants. A determinant is a polynomial, so it has every derivative at a singular matrix."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...core import ZERO, defjvp, detach
from ...tracer import Primitive, either, primitive
from .. import linear_core as core
from ..arrays import Array, ArrayLike, Shape, array_module, is_complex
from ..linear_maps import def_linear_map
from ..numpy_wrapper import composite
from ..running_products import product_of_others
from .linalg import inverse_or_nan, packed_like

det, slogdet = Primitive(np.linalg.det), Primitive(np.linalg.slogdet)


def _dot(g: Array, partial: Array) -> Array:
    return np.sum(core.scale(g, partial), (-2, -1))


def _minors(a: Array) -> Array:
    """At ``[i, j]``, the matrix without row ``i`` and column ``j``."""
    steps = array_module(a).arange(a.shape[-1])
    others = steps[:-1] + (steps[:-1] >= steps[:, None])
    return a[..., others[:, None, :, None], others[None, :, None, :]]


def _signs(a: Array) -> Array:
    steps = array_module(a).arange(a.shape[-1])
    return ((-1) ** (steps + steps[:, None])).astype(a.dtype)


def _diagonalised(a: Array) -> tuple[Array, Array, Array, Array]:
    """``cofactors(a) = phase * u @ cofactors(diag(s)) @ vh``, in the order of these four."""
    finite = np.isfinite(a).all((-2, -1), keepdims=True)
    u, s, vh = np.linalg.svd(np.where(finite, a, 0))
    phase = np.where(finite, np.sign(np.linalg.det(u @ vh))[..., None, None], np.nan)
    return phase, u.conj(), s, vh.conj()


@primitive
def cofactors(a: Array) -> Array:
    """The gradient of the determinant, without a division."""
    phase, u, s, vh = _diagonalised(a)
    return phase * (u * product_of_others(s)[..., None, :]) @ vh


@primitive
def cofactor_slope(g: Array, a: Array) -> Array:
    """The Hessian of the determinant times ``g``. For a diagonal, each term omits two entries."""
    phase, u, s, vh = _diagonalised(a)
    diagonal = array_module(a).eye(a.shape[-1], dtype=bool)
    pairs = np.where(diagonal, 0, product_of_others(np.where(diagonal, 1, s[..., None, :])))
    p = u.mT @ g @ vh.mT
    traces = pairs @ np.diagonal(p, 0, -2, -1)[..., None]
    return phase * u @ np.where(diagonal, traces, -pairs * p.mT) @ vh


def _third_order(da: Array, ans: Array, g: Array, a: Array) -> Array:
    """Each cofactor is a smaller determinant, so the orders beyond the second follow from it."""
    if a.shape[-1] < 3:
        return ZERO
    return core.scale(_dot(cofactor_slope(_minors(da), _minors(a)), _minors(g)), _signs(a))


defjvp(cofactors, lambda g, ans, a: cofactor_slope(g, a))
def_linear_map(cofactor_slope, lambda ct, g, a: cofactor_slope(ct, a), axes=2)
defjvp(cofactor_slope, "same", _third_order)


def _largest(a: Array, axis: int | Shape) -> Array:
    size = np.max(np.abs(detach(a)), axis, keepdims=True)
    return np.where(size == 0, 1, size)


def _gradient(a: Array, value: Array) -> Array:
    """The cofactors of ``a``, whose determinant is ``value``, in the cheapest accurate way."""
    n, limits = a.shape[-1], np.finfo(a.dtype)
    if n == 2:
        return _signs(a) * a[..., ::-1, ::-1]
    if n == 3:
        m = _minors(a)
        return _signs(a) * (m[..., 0, 0] * m[..., 1, 1] - m[..., 0, 1] * m[..., 1, 0])
    inverse, value = inverse_or_nan(a), value[..., None, None]
    # The derivatives of this product cancel, and lose as many digits as the condition number has.
    condition = _largest(a, (-2, -1)) * _largest(inverse, (-2, -1))
    in_range = (np.abs(value) > limits.tiny) & np.isfinite(value)
    is_accurate = np.all(in_range & (condition < limits.eps**-0.25))
    return either(is_accurate, lambda: value * inverse.mT, lambda: _balanced_cofactors(a))


def _balanced_cofactors(a: Array) -> Array:
    rows = _largest(a, -1)  # an SVD is only accurate for entries of one size
    columns = _largest(a / rows, -2)
    scales = product_of_others(rows.mT).mT * product_of_others(columns)
    return core.scale(cofactors(a / rows / columns), scales)


def _det_tangent(g: Array, ans: Array, a: Array) -> Array:
    if a.shape[-1] == 1:
        return g[..., 0, 0]
    return _dot(g, _gradient(a, ans)) if a.size else ZERO


def _slogdet_tangent(g: Array, ans: Any, a: Array) -> Any:
    rate = _dot(g, inverse_or_nan(a).mT)
    turn = core.scale(np.imag(rate), 1j * ans[0]) if is_complex(a) else ZERO
    return packed_like(ans, turn, np.real(rate))


defjvp(det, _det_tangent)
defjvp(slogdet, _slogdet_tangent)


@composite(np.linalg.det)
def _det(a: ArrayLike) -> Array:
    return det(a)


@composite(np.linalg.slogdet)
def _slogdet(a: ArrayLike) -> tuple[Array, Array]:
    return slogdet(a)
