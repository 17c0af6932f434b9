"""Null spaces and ranges. A space moves smoothly, but we must follow the basis that SciPy chose."""

from __future__ import annotations

import numpy as np
from scipy import linalg

from fwdgrad.core import detach
from fwdgrad.numpy.arrays import Array, is_complex
from fwdgrad.numpy.dispatch import dispatch
from fwdgrad.numpy.rules.degeneracy import rounding
from fwdgrad.numpy.rules.linalg import adjoint
from fwdgrad.numpy.solves import invert_lower
from fwdgrad.singular.findings import Findings, found_here, is_quiet

from .calls import linalg_twin
from .least_squares import pseudoinverse_at_rank

_ARBITRARY = (
    "chose one of many bases, and may jump to another. The derivative is right only for "
    "what does not depend on the basis, such as N @ N.T."
)


def _reflection(x: Array) -> tuple[Array, Array]:
    """Columns ``v`` and ``w`` of LAPACK's ``1 - v wᴴ``, which turns the first axis along ``x``."""
    length = np.copysign(1, np.real(detach(x[0]))) * np.linalg.norm(x)
    v = np.concatenate([x[:1] + length, x[1:]])[:, None]
    return v, v / (length * (x[0] + length))


def _complement(a: Array, is_bidiagonal: bool) -> Array:
    """What LAPACK's reflections make of the last axes, as they reduce a tall matrix of full rank."""
    reflections = []
    while a.shape[1]:
        reflections.append(_reflection(a[:, 0]))
        v, w = reflections[-1]
        a = a[:, 1:] - w @ (adjoint(v) @ a[:, 1:])
        if is_bidiagonal and a.shape[1] > 1:
            v, w = _reflection(np.conj(a[0]))
            a = a - (a @ v) @ adjoint(w)
        a = a[1:]
    basis = np.eye(len(a), dtype=a.dtype)
    for v, w in reversed(reflections):
        basis = np.pad(basis, [(1, 0), (0, 0)])
        basis = basis - v @ (adjoint(w) @ basis)
    return basis


def _orthonormal(columns: Array) -> Array:
    return columns @ adjoint(invert_lower(np.linalg.cholesky(adjoint(columns) @ columns)))


def _nearest_basis(basis: Array, a: Array) -> Array:
    """Project a fixed basis on the moving null space."""
    rank = np.asarray(len(basis) - basis.shape[1])
    return _orthonormal(basis - pseudoinverse_at_rank(a, rank) @ (a @ basis))


def _warn_of_arbitrary_basis(name: str) -> None:
    if not is_quiet.get():
        with Findings() as findings:
            findings.certain.update([found_here(f"{name} {_ARBITRARY}")])
        findings.pass_on()


@linalg_twin(linalg.null_space)
def _null_space(ans: Array, A: Array, *, rcond: float | None = None) -> Array:
    if A.ndim > 2:
        return np.stack([_null_space(basis, a) for basis, a in zip(ans, A)])
    if not ans.size or not A.size:
        return ans
    if ans.shape[1] == 1 and not is_complex(ans):
        return _nearest_basis(ans, A)
    if ans.shape[1] == A.shape[1] - len(A):
        for is_bidiagonal in (False, True):  # LAPACK goes by the shape, and by its own tuning
            basis = _complement(adjoint(A), is_bidiagonal)
            if np.max(np.abs(detach(basis) - ans)) < np.sqrt(np.finfo(ans.dtype).eps):
                return basis
    _warn_of_arbitrary_basis("null_space")
    return _nearest_basis(ans, A)


@linalg_twin(linalg.orth)
def _orth(ans: Array, A: Array, *, rcond: float | None = None) -> Array:
    if A.ndim > 2:
        return np.stack([_orth(basis, a) for basis, a in zip(ans, A)])
    if not ans.size:
        return ans
    rank, s = ans.shape[1], np.linalg.svdvals(detach(A))
    if np.all(-np.diff(s[: rank + 1]) > rounding(s)):
        return dispatch(linalg.svd, (A,), {"full_matrices": False})[0][:, :rank]
    _warn_of_arbitrary_basis("orth")
    return _orthonormal(A @ (pseudoinverse_at_rank(A, np.asarray(rank)) @ ans))
