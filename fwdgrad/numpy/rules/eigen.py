"""Eigenvalues and eigenvectors."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...core import JVPNode, defjvp, detach, register_notrace
from ...tracer import Primitive, primitive
from .. import linear_core as core
from ..arrays import Array, ArrayLike, array_module, is_complex
from ..linear_maps import def_linear_map
from ..numpy_wrapper import composite
from .common import conjugated, placeholder
from .degeneracy import (
    column_dots,
    guard_repeated,
    in_phase,
    inverse_gaps,
    product,
    rounding,
    row_mask,
    stacked_like,
    undefined_at,
)
from .linalg import adjoint, inverse_or_nan, packed_like

# ----- Hermitian matrices -----

eigh, eigvalsh = Primitive(np.linalg.eigh), Primitive(np.linalg.eigvalsh)


def from_triangle(a: Array, triangle: str = "L") -> Array:
    """The Hermitian matrix that LAPACK sees in one triangle of ``a``."""
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        np.linalg.eigvalsh(placeholder(a), triangle)  # type: ignore[call-overload]  # NumPy's error
    xp, n = array_module(a), a.shape[-1]
    lower = xp.tri(n, dtype=bool)
    whole = np.where(lower if triangle.upper() == "L" else lower.T, a, adjoint(a))
    return np.where(xp.eye(n, dtype=bool), np.real(a), whole) if is_complex(a) else whole


@primitive
def resolvent(b: Array, a: Array, w: Array, v: Array) -> Array:
    """Column ``j`` is ``(w[j] - a)⁺ b[:, j]``, for the eigenvalues and eigenvectors of ``a``.

    Its rule for a column needs no other eigenvector, so a simple one is right at every order.
    """
    return v @ core.scale(adjoint(v) @ b, inverse_gaps(w, rounding(w)[..., None]))


def _times(g: Array, partial: Array) -> Array:
    return core.scale(g, partial, either=True)


def _resolvent_by_vectors(g: Array, x: Array, b: Array, a: Array, w: Array, v: Array) -> Array:
    leaving = conjugated(np.sum(_times(g, conjugated(x)), -2, keepdims=True))
    return -resolvent(_times(g, column_dots(b, v)), a, w, v) - core.scale(leaving, v)


def_linear_map(
    resolvent, lambda ct, b, *system: conjugated(resolvent(conjugated(ct), *system)), axes=2
)
defjvp(
    resolvent,
    "same",
    lambda g, x, b, *system: resolvent(product(stacked_like(x, g), x), *system),
    lambda g, x, b, *system: -resolvent(_times(g[..., None, :], x), *system),
    _resolvent_by_vectors,
)


def _eigh_tangent(g: Array, ans: Any, a: Array, triangle: str) -> Any:
    w, v = ans
    moved = product(g, v)
    real_row = row_mask(v, 0 if triangle.upper() == "L" else v.shape[-1] - 1)
    dv = in_phase(resolvent(moved, a, w, v), v, real_row)
    return packed_like(ans, guard_repeated(np.real(column_dots(moved, v))[..., 0, :], w), dv)


def _eigvalsh_tangent(g: Array, ans: Array, a: Array, triangle: str) -> Array:
    v = eigh(a, triangle)[1]
    return guard_repeated(np.real(column_dots(product(g, v), v))[..., 0, :], ans)


defjvp(eigh, _eigh_tangent)
defjvp(eigvalsh, _eigvalsh_tangent)


@composite(np.linalg.eigh)
def _eigh(a: ArrayLike, UPLO: str = "L") -> tuple[Array, Array]:
    return eigh(from_triangle(a, UPLO), UPLO)


@composite(np.linalg.eigvalsh)
def _eigvalsh(a: ArrayLike, UPLO: str = "L") -> Array:
    return eigvalsh(from_triangle(a, UPLO), UPLO)


# ----- General matrices -----

eig, eigvals = Primitive(np.linalg.eig), Primitive(np.linalg.eigvals)


def _left_vectors_and_gaps(a: Array, w: Array, v: Array) -> tuple[Array, Array, Array]:
    """The inverse of ``v``, the inverse gaps, and which eigenvalues are in a Jordan block."""
    left, eps = inverse_or_nan(v), np.finfo(w.dtype).eps
    # Rounding splits a Jordan block by far more than eps: by the condition of its eigenvalues.
    sizes = np.abs(detach(left))
    error = 8 * eps * np.sum((sizes @ np.abs(detach(a))) * np.abs(detach(v)).mT, -1)
    noise = np.fmax(np.minimum(error[..., None], error[..., None, :]), rounding(w)[..., None])
    gaps = inverse_gaps(w, noise)
    repeated = ~np.all(np.isfinite(gaps), -1)
    return left, gaps, repeated & (np.sum(sizes, -1) > eps ** (-1 / 3))


def _eigenvalue_tangent(moved: Array, left: Array, defective: Array) -> Array:
    return np.sum(undefined_at(core.scale(moved, left.mT), defective[..., None, :]), -2)


def _eig_tangent(g: Array, ans: Any, a: Array) -> Any:
    w, v = ans
    left, gaps, defective = _left_vectors_and_gaps(a, w, v)
    moved = product(g, v)
    dv = v @ core.scale(product(moved.mT, left.mT).mT, gaps)
    dv = dv - core.scale(np.real(column_dots(dv, v)), v)  # the length stays one
    if is_complex(v) and v.size:  # the largest entry is real; of several, take the one that is
        largest = np.argmax(np.abs(np.real(v)) - np.abs(np.imag(v)), -2, keepdims=True)
        dv = in_phase(dv, v, row_mask(v, largest))
    return packed_like(ans, guard_repeated(_eigenvalue_tangent(moved, left, defective), w), dv)


@primitive
def matching(wanted: Array, found: Array) -> Array:
    """The order of ``found`` that gives ``wanted``, which has the same numbers up to rounding."""
    order = array_module(found).zeros(found.shape, int)
    free = array_module(found).ones(found.shape, bool)
    for i in range(found.shape[-1]):
        distance = np.where(free, np.abs(found - wanted[..., i, None]), np.inf)
        order[..., i] = np.argmin(distance, -1)
        np.put_along_axis(free, order[..., i, None], False, -1)
    return order


def _eigvals_tangent(g: Array, ans: Array, a: Array) -> Array:
    w, v = eig(a)
    left, _, defective = _left_vectors_and_gaps(a, w, v)
    # Without the vectors, LAPACK may find the eigenvalues in another order.
    dw = _eigenvalue_tangent(product(g, v), left, defective)
    return guard_repeated(np.take_along_axis(dw, matching(ans, w), -1), ans)


register_notrace(JVPNode, matching)
defjvp(eig, _eig_tangent)
defjvp(eigvals, _eigvals_tangent)


@composite(np.linalg.eig)
def _eig(a: ArrayLike) -> tuple[Array, Array]:
    return eig(a)


@composite(np.linalg.eigvals)
def _eigvals(a: ArrayLike) -> Array:
    return eigvals(a)
