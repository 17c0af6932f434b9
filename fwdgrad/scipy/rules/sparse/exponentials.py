"""The exponential of a sparse matrix, and its action on vectors."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import linalg as dense_linalg
from scipy import sparse
from scipy.sparse import linalg

from fwdgrad.core import detach
from fwdgrad.library.numpy_calls import replaces
from fwdgrad.mutable.calls import call_function
from fwdgrad.mutable.opening import opened, wrapped
from fwdgrad.numpy.arrays import Array
from fwdgrad.numpy.rules.twins import twinned
from fwdgrad.rewriting.unfollowed import call_unseen

from ..refusals import call_or_refuse
from .matrices import as_traced, dense, is_traced, rearranged
from .products import entrywise_product, summed_at
from .solves import is_matrix, square

_LARGEST_STEP, _TAYLOR_TERMS = 3, 30  # at that norm, the slope of the next term is below rounding


@replaces(linalg.expm)
def _expm(A: Any) -> Any:
    """All entries are stored, as most of them are in SciPy's result."""
    if not is_traced(A):
        return call_unseen(linalg.expm, A)
    whole = call_function(
        dense_linalg.expm, (as_traced(A).toarray() if sparse.issparse(A) else A,), {}
    )
    return rearranged(A.__class__, whole) if sparse.issparse(A) else whole


def _evolved(x: Array, entries: Array, rows: Array, columns: Array) -> Array:
    """The exponential of the matrix times each vector along the last axis, by short Taylor steps."""
    size = x.shape[-1]
    norm = np.max(summed_at(np.abs(detach(entries)), columns, size))
    steps = int(norm / _LARGEST_STEP) + 1
    for _ in range(steps):
        term = x
        for k in range(1, _TAYLOR_TERMS):
            term = entrywise_product(term, entries, rows, columns, size) / (k * steps)
            x = x + term
    return x


@replaces(linalg.expm_multiply)
def _expm_multiply(
    A: Any,
    B: Any,
    start: float | None = None,
    stop: float | None = None,
    num: int | None = None,
    endpoint: bool | None = None,
    traceA: complex | None = None,
) -> Array:
    is_covered = is_matrix(A) and not sparse.issparse(B)
    if not (is_traced([A, B, start, stop]) and is_covered):
        what = "scipy.sparse.linalg.expm_multiply with a linear operator or a sparse B"
        given = A, B, start, stop, num, endpoint, traceA
        return call_or_refuse(linalg.expm_multiply, given, {}, what, "Pass a matrix and a dense B")
    matrix = square(A, dense(B))
    places = matrix.rows, matrix.columns

    def value(entries: Array, B: Array, start: float | None, stop: float | None) -> Array:
        plain = sparse.csr_array((entries, places), matrix.shape)
        return linalg.expm_multiply(plain, B, start, stop, num, endpoint)

    def twin(ans: Array, entries: Array, B: Array, start: Array | None, stop: Array) -> Array:
        if start is None:
            return _evolved(B.T, entries, *places).T
        times = np.linspace(start, stop, len(ans), endpoint is not False)
        states = [B.T]
        for step in np.diff(times, prepend=0).astype(np.finfo(ans.dtype).dtype):
            states.append(_evolved(states[-1], step * entries, *places))
        return np.stack([x.T for x in states[1:]])

    return wrapped(twinned(value, twin)(*opened((matrix.entries, dense(B), start, stop))))
