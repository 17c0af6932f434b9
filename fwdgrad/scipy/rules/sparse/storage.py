"""Traced values in the storage of SciPy's own matrices.

The lists of a LIL matrix and the dictionary of a DOK matrix hold traced scalars like any others. In
the other formats, the array ``data`` is traced or has a shadow.
"""

from __future__ import annotations

import bisect
import copy
from typing import TypeAlias

import numpy as np
from scipy import sparse

from fwdgrad.mutable.calls import call_function
from fwdgrad.mutable.opening import boxes_in, seen
from fwdgrad.numpy.arrays import Array

Matrix: TypeAlias = sparse.sparray | sparse.spmatrix

HOLDING_SCALARS = "lil", "dok"


def _scalars(matrix: Matrix) -> list[Array]:
    if matrix.format == "dok":
        return list(matrix.values())
    return [x for row in matrix.data for x in row]


def holds_traced(matrix: Matrix) -> bool:
    return bool(boxes_in([_scalars(matrix) if matrix.format in HOLDING_SCALARS else matrix.data]))


def coordinates(matrix: Matrix) -> tuple[Array, Array, Array]:
    """The entries of a 2-D matrix, their rows and their columns. A vector ``data`` is not copied."""
    if matrix.format == "dok":
        rows, columns = np.array(list(matrix.keys()), np.intp).reshape(-1, 2).T
    elif matrix.format == "lil":
        rows = np.repeat(np.arange(matrix.shape[0]), [len(row) for row in matrix.rows])
        columns = np.array([j for row in matrix.rows for j in row], np.intp)
    else:
        data, numbered = seen(matrix.data), copy.copy(matrix)
        numbered.data = np.arange(1.0, data.size + 1).reshape(data.shape)
        coo = numbered.tocoo(copy=True)
        entries = data[: coo.nnz] if data.ndim == 1 else data.ravel()[coo.data.astype(np.intp) - 1]
        return entries, coo.row, coo.col
    return call_function(np.array, (_scalars(matrix), matrix.dtype), {}), rows, columns


def replace_scalar(matrix: Matrix, row: int, column: int, value: Array) -> None:
    """In a LIL or DOK matrix that has an entry there already."""
    if matrix.format == "dok":
        matrix._dict[row, column] = value
    else:
        matrix.data[row][bisect.bisect_left(matrix.rows[row], column)] = value
