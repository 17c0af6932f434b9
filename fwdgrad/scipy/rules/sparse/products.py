"""Products with a sparse matrix, along the last axis of a dense array."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from fwdgrad.numpy import linear_core as core
from fwdgrad.numpy.arrays import Array, Shape, zeros
from fwdgrad.numpy.linear_maps import def_linear_map
from fwdgrad.tracer import primitive


def summed_at(terms: Array, places: Array, size: int) -> Array:
    """Along the last axis, the sum of the terms for each place in ``range(size)``."""
    before = (slice(None),) * (terms.ndim - 1)
    base = zeros((*terms.shape[:-1], size), terms)
    return core.scatter(base, terms, *before, places, accumulate=True)


def entrywise_product(x: Array, entries: Array, rows: Array, columns: Array, size: int) -> Array:
    """In the linear core alone, so that the entries may be traced too."""
    return summed_at(x[..., columns] * entries, rows, size)


def on_columns(fun: Callable[[Array], Array], x: Array, size: int, dtype: DTypeLike) -> Array:
    """Apply a matrix of ``size`` rows to all the vectors along the last axis, in one call."""
    count = math.prod(x.shape[:-1])
    if not count:
        return np.zeros((*x.shape[:-1], size), dtype)
    if x.ndim == 1:
        return fun(x)
    return fun(x.reshape(count, x.shape[-1]).T).T.reshape(*x.shape[:-1], size)


@primitive
def sparse_product(
    x: Array, data: Array, indices: Array, indptr: Array, shape: Shape, by_rows: bool
) -> Array:
    """With a constant CSR or CSC matrix. It comes as its arrays, since recorders copy arrays."""
    kind = sparse.csr_array if by_rows else sparse.csc_array
    dtype = np.result_type(x.dtype, data.dtype)
    return on_columns(lambda v: kind((data, indices, indptr), shape) @ v, x, shape[0], dtype)


def _links(
    x: Array, data: Array, indices: Array, indptr: Array, shape: Shape, by_rows: bool
) -> tuple[Array, Array]:
    lines = np.repeat(np.arange(len(indptr) - 1), np.diff(indptr))
    stored = indices[: len(lines)]
    return (lines, stored) if by_rows else (stored, lines)


def _expansion(x: Array, data: Array, *layout: Any) -> Array:
    rows, columns = _links(x, data, *layout)
    return entrywise_product(x, data[: len(rows)], rows, columns, layout[2][0])


def _transpose(
    ct: Array, x: Array, data: Array, indices: Array, indptr: Array, shape: Shape, by_rows: bool
) -> Array:
    return sparse_product(ct, data, indices, indptr, shape[::-1], not by_rows)


sparse_product.expansion = _expansion
def_linear_map(sparse_product, _transpose, links=_links)
