"""Solving with a sparse matrix. One factorisation serves the value and all of its tangents."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from fwdgrad.core import defjvp_argnums
from fwdgrad.library.numpy_calls import replaces
from fwdgrad.library.stand_ins import StandIn
from fwdgrad.mutable.opening import opened
from fwdgrad.numpy.arrays import Array, Unconverted
from fwdgrad.numpy.linear_maps import def_linear_map
from fwdgrad.rewriting.unfollowed import call_unseen
from fwdgrad.rule_types import Arguments, Keywords
from fwdgrad.tracer import peek, primitive

from ..refusals import call_or_refuse
from .matrices import TracedSparse, as_traced, dense, is_traced, rearranged
from .methods import refuse
from .products import entrywise_product, on_columns


class System:
    """The places of the entries, and the factors for the entries that were seen last."""

    def __init__(self, matrix: TracedSparse, *args: object, **options: object) -> None:
        self.rows, self.columns, self.shape = matrix.rows, matrix.columns, matrix.shape
        self.factorise = lambda a: linalg.splu(a, *args, **options)
        self._last: tuple[bytes | None, Any] = None, None

    def factors(self, entries: Array) -> Any:
        """Compiled code comes back with other entries. None if the matrix is singular."""
        key, lu = self._last
        if key != (key := entries.tobytes()):
            try:
                matrix = sparse.csc_array((entries, (self.rows, self.columns)), self.shape)
                lu = self.factorise(matrix)
            except RuntimeError as error:
                if "singular" not in str(error):
                    raise
                lu = None
                warnings.warn("Matrix is exactly singular", linalg.MatrixRankWarning, stacklevel=2)
            self._last = key, lu
        return lu


@primitive
def sparse_solve(b: Array, entries: Array, system: System, transposed: bool) -> Array:
    """Along the last axis of ``b``."""

    def solve(sides: Array) -> Array:
        if (lu := system.factors(entries)) is None:
            return np.full(sides.shape, np.nan, entries.dtype)
        return lu.solve(sides, "T" if transposed else "N")

    return on_columns(solve, b, b.shape[-1], entries.dtype)


def _tangent(
    argnums: list[int], gs: list[Array], x: Array, args: Arguments, kwargs: Keywords
) -> Array:
    """From ``A @ x = b`` follows ``A @ dx = db - dA @ x``."""
    _, entries, system, transposed = args
    residual = gs[0]
    if 1 in argnums:
        rows, columns = (system.rows, system.columns)[:: -1 if transposed else 1]
        change = entrywise_product(x, gs[-1], rows, columns, x.shape[-1])
        residual = gs[0] - change if 0 in argnums else -change
    return sparse_solve(residual, entries, system, transposed)


def_linear_map(sparse_solve, lambda ct, b, a, system, t: sparse_solve(ct, a, system, not t))
defjvp_argnums(sparse_solve, _tangent)


def is_matrix(a: object) -> bool:
    """As opposed to a linear operator, whose entries we cannot see."""
    return sparse.issparse(a) or isinstance(a, np.ndarray)


def square(a: object, *others: Array) -> TracedSparse:
    """A copy of the matrix, in a dtype that SuperLU has."""
    matrix = as_traced(a) if sparse.issparse(a) else rearranged(sparse.coo_array, a)
    if matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"matrix must be square (has shape {matrix.shape})")
    return matrix.astype(np.result_type(matrix.dtype, np.float32, *[x.dtype for x in others]))


def _solved(b: Array, entries: Array, system: System, transposed: bool = False) -> Array:
    if b.ndim not in (1, 2) or len(b) != system.shape[0]:
        raise ValueError(f"matrix - rhs dimension mismatch ({system.shape} - {b.shape})")
    return sparse_solve(b.T, entries, system, transposed).T


@replaces(linalg.spsolve)
def _spsolve(
    A: object, b: object, permc_spec: str | None = None, use_umfpack: bool = True
) -> Array:
    if not is_traced([A, b]):
        return call_unseen(linalg.spsolve, A, b, permc_spec, use_umfpack)
    if sparse.issparse(b):
        x = _spsolve(A, as_traced(b).toarray(), permc_spec)
        family = "array" if isinstance(A, sparse.sparray) else "matrix"
        format = "csr" if getattr(A, "format", None) == "csr" else "csc"
        return x if x.ndim == 1 else rearranged(getattr(sparse, f"{format}_{family}"), x)
    b = dense(b)
    matrix = square(A, b)
    sides = b[:, 0] if b.shape[1:] == (1,) else b
    return _solved(sides, matrix.entries, System(matrix, permc_spec))


class _Factors(StandIn):
    """A `SuperLU` whose ``solve`` takes traced values."""

    def __init__(self, matrix: TracedSparse, system: System) -> None:
        with warnings.catch_warnings(action="ignore", category=linalg.MatrixRankWarning):
            lu = system.factors(peek(opened(matrix.entries)))
        if lu is None:
            raise RuntimeError("Factor is exactly singular")
        super().__init__(lu)
        self._entries, self._system = matrix.entries, system

    def __getattr__(self, name: str) -> Any:
        if name in ("L", "U", "perm_r", "perm_c", "nnz") and is_traced(self._entries):
            refuse(f"the .{name} of a factorised traced matrix", "Use its .solve")
        return super().__getattr__(name)

    def solve(self, rhs: Any, trans: str = "N") -> Array:
        if not is_traced([self._entries, rhs]):
            return self._original.solve(rhs, trans)
        if trans not in ("N", "T", "H"):
            raise ValueError("trans must be N, T, or H")
        if trans == "H":
            return self.solve(dense(rhs).conj(), "T").conj()
        return _solved(dense(rhs), self._entries, self._system, trans == "T")


@replaces(linalg.splu)
def _splu(A: object, *args: object, **options: object) -> Any:
    matrix = square(A)
    return _Factors(matrix, System(matrix, *args, **options))


@replaces(linalg.SuperLU.solve)
def _solve_with_constant_factors(lu: Any, rhs: Unconverted, trans: str = "N") -> Array:
    nowhere = np.zeros(0, int)
    entries = lu.solve(np.zeros(lu.shape[0], np.float32))[:0]  # only their dtype is needed
    matrix = TracedSparse(sparse.csc_array(lu.shape), entries, nowhere, nowhere)
    system = System(matrix)
    system.factorise = lambda a: lu
    return _Factors(matrix, system).solve(rhs, trans)


@replaces(linalg.spilu)
def _spilu(*args: object, **options: object) -> Any:
    what = "scipy.sparse.linalg.spilu in its matrix"
    return call_or_refuse(linalg.spilu, args, options, what, "Use splu")


replaces(linalg.factorized)(lambda A: _splu(A).solve)


@replaces(linalg.spsolve_triangular)
def _spsolve_triangular(
    A: object,
    b: object,
    lower: bool = True,
    overwrite_A: bool = False,
    overwrite_b: bool = False,
    unit_diagonal: bool = False,
) -> Array:
    if not is_traced([A, b]):
        options = lower, overwrite_A, overwrite_b, unit_diagonal
        return call_unseen(linalg.spsolve_triangular, A, b, *options)
    matrix = square(A, dense(b))
    if unit_diagonal:
        matrix = matrix.tocoo()
        matrix.setdiag(1)
    triangle = rearranged(sparse.tril if lower else sparse.triu, matrix)
    if np.any(opened(triangle.diagonal()) == 0):
        raise np.linalg.LinAlgError("A is singular, with a zero on its diagonal.")
    return _solved(dense(b), triangle.entries, System(triangle, "NATURAL", 0))
