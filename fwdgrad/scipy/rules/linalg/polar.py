"""The polar decomposition. Unlike the SVD, it is smooth where singular values coincide."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import linalg

from fwdgrad.core import ZERO, defjvp
from fwdgrad.numpy.arrays import Array, is_complex
from fwdgrad.numpy.dispatch import dispatch
from fwdgrad.numpy.linear_maps import def_linear_map
from fwdgrad.numpy.rules.degeneracy import rounding
from fwdgrad.numpy.rules.linalg import adjoint, inverse_or_nan
from fwdgrad.tracer import primitive

from .calls import linalg_rule, linalg_twin

_CONJUGATES = linalg.orthogonal_procrustes([[1j]], [[1j]])[0].real[0, 0] > 0  # older SciPy does not


@primitive
def spin(c: Array, p: Array) -> Array:
    """Solve ``p w + w p = c`` for a semidefinite ``p``. If real, ``c`` counts as antisymmetric.

    Such a ``w`` has no diagonal in any basis, so one eigenvalue of a real ``p`` may be zero.
    """
    values, v = np.linalg.eigh(p)
    sums = values[..., None] + values[..., None, :]
    sums = np.where(sums <= rounding(values)[..., None], np.nan, sums)
    if not is_complex(p):
        c, sums = (c - c.mT) / 2, np.where(np.eye(p.shape[-1], dtype=bool), np.inf, sums)
    w = v @ (adjoint(v) @ c @ v / sums) @ adjoint(v)
    return np.where(np.any(c, (-2, -1), keepdims=True), w, 0)  # zero times infinity is zero


def_linear_map(spin, lambda ct, c, p: spin(ct, p.mT), axes=2)
defjvp(spin, "same", lambda g, w, c, p: -spin(g @ w + w @ g, p))


def _unitary_tangent(g: Array, u: Array, a: Array) -> Array:
    """``u`` turns within its span, and for a tall matrix that span moves too."""
    if a.shape[-2] < a.shape[-1]:
        return _unitary_tangent(g.mT, u.mT, a.mT).mT
    p, inside = adjoint(u) @ a, adjoint(u) @ g
    turn = u @ spin(inside - adjoint(inside), p)
    return turn if a.shape[-2] == a.shape[-1] else turn + (g - u @ inside) @ inverse_or_nan(p)


@linalg_rule(linalg.polar)
def _polar(gs: Sequence[Array], ans: Sequence[Array], a: Array, *, side: str = "right") -> Any:
    if not a.size:
        return ZERO
    g, u = gs[0], ans[0]
    du = _unitary_tangent(g, u, a)
    if side == "right":
        return du, adjoint(du) @ a + adjoint(u) @ g
    return du, a @ adjoint(du) + g @ adjoint(u)


@linalg_twin(linalg.orthogonal_procrustes)
def _procrustes(ans: Sequence[Array], A: Array, B: Array) -> tuple[Array, Array]:
    rotation, stretch = dispatch(linalg.polar, ((adjoint(A) if _CONJUGATES else A.mT) @ B,), {})
    return rotation, np.real(np.trace(stretch, axis1=-2, axis2=-1))
