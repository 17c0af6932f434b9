"""The QR factorisation, in which the diagonal of R is real."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...core import ZERO, defjvp
from ...errors import UnsupportedOption
from ...tracer import Primitive
from .. import linear_core as core
from ..arrays import Array, ArrayLike, array_module, is_complex, zeros
from ..numpy_wrapper import composite
from ..solves import solve_triangular
from .degeneracy import product, rounding, undefined_at
from .linalg import adjoint, inverse_or_nan, packed_like

qr = Primitive(np.linalg.qr)


def _reduced_tangents(g: Array, q: Array, r: Array) -> tuple[Array, Array]:
    """``Qᴴ dA R⁻¹ = Qᴴ dQ + dR R⁻¹``: a skew-Hermitian matrix plus an upper triangular one."""
    xp, (m, k) = array_module(q), q.shape[-2:]
    square, diagonal = r[..., :k], xp.eye(k, dtype=bool)
    vanishing = diagonal & (np.abs(square) <= rounding(square, -2))
    # From the first dependent column on, Q is arbitrary; but the last of a real basis has no choice.
    free = np.cumsum(np.any(vanishing, -2, keepdims=True), -1) > 0
    free = free if is_complex(q) else free & (xp.arange(k) < m - 1)
    moved = solve_triangular(np.where(vanishing, 1, square).mT, g[..., :k].mT, True).mT
    moved = undefined_at(moved, free)
    inside = adjoint(q) @ moved
    below = np.where(xp.tri(k, k=-1, dtype=bool), inside, 0)
    skew = below - adjoint(below)
    if is_complex(q):
        skew = skew + core.scale(np.where(diagonal, np.imag(inside), 0), 1j)
    dq = q @ skew if m == k else moved + q @ (skew - inside)
    dr = undefined_at(adjoint(q) @ g - skew @ r, free.mT)
    return dq, np.where(xp.tri(*r.shape[-2:], k=-1, dtype=bool), 0, dr)


def _complement_tangent(dq: Array, q: Array) -> Array:
    """A product of k reflections is the identity plus a matrix of rank k.

    So its other columns are those of the identity plus ``(q - I) @ z``, where ``z`` is fixed by
    their being orthogonal to ``q``. Where LAPACK skips a reflection they jump, and ``z`` is NaN.
    """
    xp, (m, k) = array_module(q), q.shape[-2:]
    shifted = q - xp.eye(m, k, dtype=q.dtype)
    inverse = inverse_or_nan(-adjoint(shifted[..., :k, :]))
    inverse = np.where(np.abs(inverse) * np.finfo(q.dtype).eps ** 0.75 < 1, inverse, np.nan)
    z = -(inverse @ adjoint(q[..., k:, :]))
    change = product(adjoint(dq[..., :k, :]), z) - adjoint(dq[..., k:, :])
    return product(dq, z) + product(change.mT, (shifted @ inverse).mT).mT


def qr_tangent(g: Array, ans: Any, a: Array, mode: str) -> Any:
    if not a.size:
        return ZERO
    k = min(a.shape[-2:])
    q = ans[0][..., :k]
    dq, dr = _reduced_tangents(g, q, ans[1][..., :k, :])
    if ans[0].shape[-1] > k:
        dq = np.concatenate([dq, _complement_tangent(dq, q)], -1)
        dr = np.concatenate([dr, zeros(ans[1][..., k:, :].shape, dr)], -2)
    return packed_like(ans, dq, dr)


defjvp(qr, qr_tangent)


@composite(np.linalg.qr)
def _qr(a: ArrayLike, mode: str = "reduced") -> Array | tuple[Array, ...]:
    if mode in ("raw", "economic", "e"):
        raise UnsupportedOption(f"mode={mode!r}")
    return qr(a, "reduced")[1] if mode == "r" else qr(a, mode)
