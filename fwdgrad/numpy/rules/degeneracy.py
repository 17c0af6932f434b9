"""Tools for factorisations of which some columns have no derivative.

Those columns get a NaN or infinite tangent, which must not spread to the others in any mode.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ...core import defjvp, detach
from ...tracer import is_differentiated, primitive
from .. import linear_core as core
from ..arrays import Array, array_module, is_complex
from ..devices import can_read_without_waiting
from ..linear_maps import def_linear_map
from .common import conjugated


@primitive
def product(g: Array, m: Array) -> Array:
    """``g @ m``, in which zero times NaN or infinity is zero: `scale` for matrices."""
    if can_read_without_waiting(g) and np.isfinite(result := g @ m).all():
        return result
    g_bad, m_bad = ~np.isfinite(g), ~np.isfinite(m)
    reached = g_bad.astype(np.float32) @ (m != 0) + (g != 0) @ m_bad.astype(np.float32)
    return np.where(reached > 0, np.nan, np.where(g_bad, 0, g) @ np.where(m_bad, 0, m))


def stacked_like(ans: Array, g: Array) -> Array:
    """The first argument of a linear map has to have all the axes of the stack."""
    return core.to_shape(g, ans.shape[:-2] + g.shape[-2:])


def_linear_map(product, lambda ct, g, m: product(ct, m.mT), axes=2)
defjvp(product, "same", lambda dm, ans, g, m: product(stacked_like(ans, dm).mT, g.mT).mT)


def column_dots(g: Array, v: Array) -> Array:
    """``vᴴ g`` for each pair of columns, as a row."""
    return np.sum(core.scale(g, conjugated(v)), -2, keepdims=True)


def undefined_at(g: Array, where: Array, elsewhere: int = 1) -> Array:
    """``g`` times NaN at the places that have no derivative."""
    return core.scale(g, np.where(where, np.nan, elsewhere).astype(np.finfo(g.dtype).dtype))


def rounding(x: Array, axis: int = -1) -> Array:
    """The size below which LAPACK cannot tell an entry of ``x`` from zero."""
    reduce: Any = np.max if x.size else np.sum  # an empty array has no maximum
    largest = reduce(np.abs(detach(x)), axis, keepdims=True)
    return 4 * math.sqrt(x.shape[axis]) * np.finfo(x.dtype).eps * largest


def reciprocal(x: Array, noise: Array) -> Array:
    """``1 / x``, and infinite where ``x`` is only rounding error."""
    return 1 / np.where(np.abs(x) <= noise, 0, x)


def inverse_gaps(w: Array, noise: Array) -> Array:
    """``1 / (w[j] - w[i])`` at ``[i, j]``, with a zero diagonal."""
    diagonal = array_module(w).eye(w.shape[-1], dtype=bool)
    return np.where(diagonal, 0, reciprocal(w[..., None, :] - w[..., None], noise))


@primitive
def _guard(g: Array, repeated: Array) -> Array:
    return g


@primitive
def _guard_cotangent(ct: Array, repeated: Array) -> Array:
    return ct


def_linear_map(_guard, lambda ct, g, repeated: _guard_cotangent(ct, repeated))
def_linear_map(_guard_cotangent, lambda g, ct, repeated: _guard(g, repeated))
defjvp(_guard_cotangent, lambda g, ans, ct, repeated: undefined_at(g, repeated & (ct == 0)))


def guard_repeated(dw: Array, w: Array, kinked: Array | bool = False) -> Array:
    """The tangent of eigenvalues ``w``, which have no second derivative if repeated or ``kinked``.

    Reverse mode takes one with a zero cotangent as unused. If that cotangent only passes through
    zero, as for ``sum((w - 1)**2)`` at the identity, the Hessian would silently lack a term.
    """
    if not is_differentiated(w):
        return dw
    gaps = inverse_gaps(detach(w), rounding(w)[..., None])
    return _guard(dw, kinked | ~np.all(np.isfinite(gaps), -1))


def phase_rate(dv: Array, v: Array, pivots: Array) -> Array:
    """How fast each column must turn for its entry at the mask ``pivots`` to stay real."""
    drift, pivot = (np.sum(np.where(pivots, x, 0), -2, keepdims=True) for x in (dv, v))
    return core.scale(np.imag(drift), -reciprocal(np.real(pivot), rounding(v, -2)))


def in_phase(dv: Array, v: Array, pivots: Array) -> Array:
    """The tangent of unit vectors, with the turn that keeps LAPACK's choice of phase."""
    return dv + core.scale(phase_rate(dv, v, pivots), 1j * v) if is_complex(v) else dv


def row_mask(v: Array, row: int) -> Array:
    return array_module(v).arange(v.shape[-2])[:, None] == row
