"""Eigenvalues, singular values and norms."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import linalg

from fwdgrad.core import ZERO, detach
from fwdgrad.errors import UnsupportedOption
from fwdgrad.numpy.arrays import Array, ArrayLike, Axis, is_complex
from fwdgrad.numpy.moduli import as_root
from fwdgrad.numpy.numpy_wrapper import composite, static
from fwdgrad.numpy.rules.degeneracy import column_dots, product
from fwdgrad.numpy.rules.eigen import from_triangle, matching
from fwdgrad.numpy.rules.linalg import adjoint
from fwdgrad.numpy.rules.norms import Ord
from fwdgrad.numpy.rules.singular_values import SVDResult, singular_value_tangent, svd, svd_tangent
from fwdgrad.numpy.rules.twins import constant_call, twinned
from fwdgrad.numpy.solves import invert_lower

from .calls import linalg_rule, linalg_twin


def _aligned(v: Array, wanted: Array) -> Array:
    """The eigenvectors ``v``, with the signs that SciPy gave its own."""
    overlap = column_dots(wanted, detach(v))
    return v * np.sign(np.where(overlap == 0, 1, overlap))


# ----- Hermitian matrices -----


def _positions(w: Array, wanted: Array, subset_by_index: Sequence[int] | None) -> Array:
    """Where SciPy's eigenvalues are in ``w``. One at the end of an interval may fall either way."""
    count = wanted.shape[-1]
    if subset_by_index is not None:
        return np.broadcast_to(int(subset_by_index[0]) + np.arange(count), wanted.shape)
    runs = np.arange(w.shape[-1] - count + 1)[:, None] + np.arange(count)
    distances = np.sum(np.abs(detach(w)[..., runs] - wanted[..., None, :]), -1)
    return np.argmin(distances, -1)[..., None] + np.arange(count)


@linalg_twin(linalg.eigh)
@linalg_twin(linalg.eigvalsh)
def eigh_twin(
    ans: Any,
    a: Array,
    b: Array | None = None,
    *,
    lower: bool = True,
    eigvals_only: bool = False,
    type: int = 1,
    subset_by_index: Any = None,
    subset_by_value: Any = None,
) -> Any:
    triangle: Any = "L" if lower else "U"
    has_vectors = isinstance(ans, tuple | list)
    wanted = ans[0] if has_vectors else ans
    if b is not None:  # with b = L Lᴴ, the three types of problem become ordinary ones
        factor = np.linalg.cholesky(from_triangle(b, triangle))
        inverse = invert_lower(factor)
        change = inverse if type == 1 else adjoint(factor)
        a = change @ from_triangle(a, triangle) @ adjoint(change)
    w, v = np.linalg.eigh(a, triangle) if has_vectors else (np.linalg.eigvalsh(a, triangle), None)
    if wanted.shape != w.shape:
        positions = _positions(w, wanted, subset_by_index)
        w = np.take_along_axis(w, positions, -1)
        v = None if v is None else np.take_along_axis(v, positions[..., None, :], -1)
    if v is None:
        return w
    if b is not None:
        v = product(v.mT, (factor if type == 3 else adjoint(inverse)).mT).mT
    return w, _aligned(v, ans[1])


# ----- General matrices -----


def _eigenpairs(a: Array, b: Array | None, values: Array, vectors: Array) -> tuple[Array, Array]:
    w, v = np.linalg.eig(a if b is None else np.linalg.solve(b, a))
    order = matching(values, w)
    v = np.take_along_axis(v, order[..., None, :], -1)
    return np.take_along_axis(w, order, -1), _aligned(v, vectors)


@linalg_twin(linalg.eig)
@linalg_twin(linalg.eigvals)
def _eig(
    ans: Array | tuple[Array, ...],
    a: Array,
    b: Array | None = None,
    *,
    left: bool = False,
    right: bool = True,
    homogeneous_eigvals: bool = False,
) -> Array | tuple[Array, ...]:
    values, *vectors = ans if isinstance(ans, tuple | list) else (ans,)
    if homogeneous_eigvals:
        raise UnsupportedOption("homogeneous_eigvals=True")
    if b is not None and not np.all(np.isfinite(values)):
        raise UnsupportedOption("a singular b")
    if b is not None and any(map(is_complex, vectors)):  # LAPACK does not fix their phase
        raise UnsupportedOption("b= and complex eigenvectors")
    if not vectors:
        w = np.linalg.eigvals(a if b is None else np.linalg.solve(b, a))
        return np.take_along_axis(w, matching(values, w), -1)
    pairs = []
    if left:
        w, v = _eigenpairs(adjoint(a), b if b is None else adjoint(b), np.conj(values), vectors[0])
        pairs.append((np.conj(w), v))
    if right:
        pairs.append(_eigenpairs(a, b, values, vectors[-1]))
    return pairs[-1][0], *(v for _, v in pairs)


@linalg_twin(linalg.matrix_balance)
def _balance(
    ans: Any, A: Array, *, permute: bool = True, scale: bool = True, separate: bool = False
) -> Array:
    """The transformation permutes, and scales by powers of two, so it is piecewise constant."""
    change = (constant_call(linalg.matrix_balance, A, permute, scale) if separate else ans)[1]
    inverse = np.where(change == 0, 0, 1 / change).mT
    return inverse @ np.atleast_2d(A) @ change


# ----- Singular values and norms -----


@linalg_rule(linalg.svd)
@linalg_rule(linalg.svdvals)
def _svd(
    gs: Sequence[Array], ans: Any, a: Array, *, full_matrices: bool = True, compute_uv: bool = True
) -> Any:
    if not a.size:
        return ZERO
    if isinstance(ans, tuple | list):
        return tuple(svd_tangent(gs[0], SVDResult(*ans), a, full_matrices))
    return singular_value_tangent(gs[0], *svd(a, False))


def _norm_twin(ans: Array, a: Array, ord: Ord, axis: Axis, keepdims: bool, check: bool) -> Array:
    if a.ndim != 1 or ord not in (None, 2):
        return np.linalg.norm(a, ord, axis, keepdims)
    size = np.where((ans > 0) & np.isfinite(ans), ans, 1)  # SciPy's squares do not overflow
    return size * np.linalg.norm(a / size)


_twinned_norm = twinned(linalg.norm, _norm_twin)


@composite(linalg.norm)
def _norm_with_smooth_square(
    a: ArrayLike,
    ord: Ord | None = None,
    axis: Axis = None,
    keepdims: bool = False,
    check_finite: bool = True,
) -> Array:
    ord = static(ord, "ord=")
    norm = _twinned_norm(a, ord, axis, keepdims, check_finite)
    return as_root(norm, lambda x: np.linalg.norm(x, ord, axis, keepdims) ** 2, a)
