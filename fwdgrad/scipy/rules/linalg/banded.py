"""Banded systems, in time proportional to their size.

Row ``r`` of the storage ``ab`` holds the diagonal ``upper - r``, with each entry in its own column.
"""

from __future__ import annotations

import numpy as np
from scipy import linalg

from fwdgrad.core import defjvp
from fwdgrad.numpy.arrays import Array
from fwdgrad.numpy.linear_maps import def_linear_map
from fwdgrad.tracer import primitive

from .calls import columns, linalg_twin


@primitive
def banded_solve(b: Array, ab: Array, upper: int) -> Array:
    """``b`` has the leading axes of ``ab``, and maybe more before them."""
    x, widths = np.empty(b.shape, np.result_type(b, ab, 1.0)), (ab.shape[-2] - 1 - upper, upper)
    if b.shape[-2] == 1:
        return b / ab[..., upper, :, None]
    for index in np.ndindex(ab.shape[:-2]) if x.size else ():
        # Every right-hand side becomes a column, so that one factorisation serves them all.
        sides, out = (np.moveaxis(m[..., *index, :, :], -2, 0) for m in (b, x))
        flat = sides.reshape(len(sides), -1)
        solved = linalg.solve_banded(widths, ab[index], flat, check_finite=False)
        out[...] = solved.reshape(out.shape)
    return x


def _aligned_with_rows(ab: Array, upper: int) -> tuple[Array, Array]:
    """The diagonals with each entry at its row of the matrix, and the column that it is in."""
    rows, n = np.arange(ab.shape[-2])[:, None], ab.shape[-1]
    positions = np.arange(n) + upper - rows
    inside, positions = (positions >= 0) & (positions < n), np.clip(positions, 0, n - 1)
    return np.where(inside, ab[..., rows, positions], 0), positions


def _bands_of_transpose(ab: Array, upper: int) -> tuple[Array, int]:
    return _aligned_with_rows(ab, upper)[0][..., ::-1, :], ab.shape[-2] - 1 - upper


def _tangent_in_matrix(g: Array, x: Array, b: Array, ab: Array, upper: int) -> Array:
    diagonals, positions = _aligned_with_rows(g, upper)
    return -banded_solve(np.sum(diagonals[..., None] * x[..., positions, :], -3), ab, upper)


def_linear_map(
    banded_solve, lambda ct, b, *band: banded_solve(ct, *_bands_of_transpose(*band)), axes=2
)
defjvp(banded_solve, "same", _tangent_in_matrix)


def _solved(ab: Array, b: Array, upper: int) -> Array:
    b = columns(b, b)
    if ab.ndim > 2:
        stack = np.broadcast_shapes(ab.shape[:-2], b.shape[:-2])
        ab, b = (np.broadcast_to(m, stack + m.shape[-2:]) for m in (ab, b))
    return banded_solve(b, ab, upper)


@linalg_twin(linalg.solve_banded)
def _solve_banded(ans: Array, ab: Array, b: Array, *, l_and_u: tuple[int, int]) -> Array:
    return _solved(ab, b, int(l_and_u[1]))


@linalg_twin(linalg.solveh_banded)
def _solveh_banded(ans: Array, ab: Array, b: Array, *, lower: bool = False) -> Array:
    width = ab.shape[-2] - 1
    mirrored = np.conj(_bands_of_transpose(ab, 0 if lower else width)[0])
    above, below = (mirrored, ab) if lower else (ab, mirrored)
    rows = [above[..., :-1, :], np.real(below[..., :1, :]), below[..., 1:, :]]
    return _solved(np.concatenate(rows, -2), b, width)


@linalg_twin(linalg.cho_solve_banded)
def _cho_solve_banded(ans: Array, cb_and_lower: tuple[Array, bool], b: Array) -> Array:
    cb, lower = cb_and_lower
    width = cb.shape[-2] - 1
    mirrored = np.conj(_bands_of_transpose(cb, 0 if lower else width)[0])
    below, above = (cb, mirrored) if lower else (mirrored, cb)
    return _solved(above, _solved(below, b, 0), width)
