"""The Cholesky, LU and QR factorisations."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import linalg

from fwdgrad.core import ZERO
from fwdgrad.errors import UnsupportedOption
from fwdgrad.numpy.arrays import Array
from fwdgrad.numpy.dispatch import dispatch
from fwdgrad.numpy.rules.degeneracy import undefined_at
from fwdgrad.numpy.rules.linalg import adjoint, cholesky_tangent
from fwdgrad.numpy.rules.qr import qr_tangent
from fwdgrad.numpy.rules.twins import constant_call
from fwdgrad.numpy.solves import solve_triangular

from .calls import linalg_rule
from .solves import row_order, with_unit_diagonal

_QRResult = np.linalg._linalg.QRResult  # type: ignore[attr-defined]

# SciPy does not promise what the other triangle holds, so we look.
_KEEPS_OTHER_TRIANGLE = linalg.cho_factor(np.array([[2.0, 1.0], [1.0, 2.0]]))[0][1, 0] == 1


@linalg_rule(linalg.cholesky)
def _cholesky(gs: Sequence[Array], ans: Array, a: Array, *, lower: bool = False) -> Array:
    g = gs[0].reshape(ans.shape)
    if lower:
        return cholesky_tangent(np.tril(g), ans)
    return adjoint(cholesky_tangent(np.tril(adjoint(g)), adjoint(ans)))


@linalg_rule(linalg.cho_factor)
def _cho_factor(
    gs: Sequence[Array], ans: tuple[Array, bool], a: Array, *, lower: bool = False
) -> Any:
    read = np.tri(ans[0].shape[-1], dtype=bool)
    read = read if lower else read.T
    factor = _cholesky(gs, np.where(read, ans[0], 0), a, lower=lower)
    return np.where(read, factor, gs[0]) if _KEEPS_OTHER_TRIANGLE else factor, ZERO


def _lu_tangents(g: Array, lower: Array, upper: Array) -> tuple[Array, Array]:
    """``L⁻¹ dA U⁻¹ = L⁻¹ dL + dU U⁻¹``: a strictly lower triangle plus an upper one."""
    k = lower.shape[-1]
    top, left = lower[..., :k, :], upper[..., :k]
    vanishing = np.eye(k, dtype=bool) & (left == 0)
    moved = solve_triangular(np.where(vanishing, 1, left).mT, g[..., :k].mT, True).mT
    inside = solve_triangular(top, moved[..., :k, :], True)
    below = np.tril(moved - lower @ np.triu(inside), -1)
    # From a zero pivot on, the multipliers are arbitrary. The last of a square matrix has none.
    free = np.cumsum(np.any(vanishing, -2, keepdims=True), -1) > 0
    below = undefined_at(below, free & np.tri(lower.shape[-2], k, -1, dtype=bool))
    return below, np.triu(solve_triangular(top, g[..., :k, :] - below[..., :k, :] @ upper, True))


@linalg_rule(linalg.lu)
def _lu(
    gs: Sequence[Array | None],
    ans: tuple[Array, ...],
    a: Array,
    *,
    permute_l: bool = False,
    p_indices: bool = False,
) -> Any:
    if not a.size:
        return ZERO
    p = constant_call(linalg.lu, a, check_finite=False)[0] if permute_l or p_indices else ans[0]
    dl, du = _lu_tangents(p.mT @ gs[0], p.mT @ ans[0] if permute_l else ans[1], ans[-1])
    return (p @ dl, du) if permute_l else (ZERO, dl, du)


@linalg_rule(linalg.lu_factor)
def _lu_factor(gs: Sequence[Array | None], ans: tuple[Array, Array], a: Array) -> Any:
    if not a.size:
        return ZERO
    (both, pivots), (m, n) = ans, a.shape[-2:]
    g, k = np.take_along_axis(gs[0], row_order(pivots, m), -2), min(m, n)
    dl, du = _lu_tangents(g, with_unit_diagonal(np.tril(both[..., :k])), np.triu(both[..., :k, :]))
    stack = [(0, 0)] * (a.ndim - 2)
    return np.pad(dl, [*stack, (0, 0), (0, n - k)]) + np.pad(du, [*stack, (0, m - k), (0, 0)]), ZERO


@linalg_rule(linalg.qr)
def _qr(
    gs: Sequence[Array], ans: Any, a: Array, *, mode: str = "full", pivoting: bool = False
) -> Any:
    if mode == "raw":
        raise UnsupportedOption("mode='raw'")
    if not a.size:
        return ZERO
    g = np.take_along_axis(gs[0], ans[-1][..., None, :], -1) if pivoting else gs[0]
    if mode != "r":
        return *qr_tangent(g, _QRResult(*ans[:2]), a, mode), *[ZERO] * pivoting
    q, r, *_ = dispatch(
        linalg.qr, (a,), {"mode": "economic", "pivoting": pivoting, "check_finite": False}
    )
    dr = qr_tangent(g, _QRResult(q, r), a, mode).R
    dr = np.pad(dr, [(0, whole - part) for whole, part in zip(a.shape, dr.shape)])
    return (dr, *[ZERO] * pivoting) if isinstance(ans, tuple | list) else dr
