"""Toeplitz systems, and factors of banded matrices. Their derivatives use the dense matrix."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import linalg

from fwdgrad.errors import UnsupportedOption
from fwdgrad.numpy.arrays import Array, ArrayLike, Unconverted
from fwdgrad.numpy.numpy_wrapper import asarray
from fwdgrad.numpy.rules.twins import twin_of

from .calls import linalg_twin
from .spectra import eigh_twin

_BY_INDEX = "i", "index", 2


@twin_of(linalg.solve_toeplitz)
def _solve_toeplitz(
    ans: Array, c_or_cr: Unconverted, b: ArrayLike, check_finite: bool = True
) -> Array:
    c, r = map(
        asarray, c_or_cr if isinstance(c_or_cr, tuple) else (c_or_cr, np.conj(asarray(c_or_cr)))
    )
    if c.ndim > 1 or r.ndim > 1 or b.ndim > 2:
        raise UnsupportedOption("a stack of systems")
    steps = np.arange(len(b))
    diagonals = np.concatenate([np.ravel(r)[:0:-1], np.ravel(c)])
    return np.linalg.solve(diagonals[len(b) - 1 + steps[:, None] - steps], b)


def _triangle(ab: Array, lower: bool) -> Array:
    """The triangle that ``ab`` stores. The other one is not to be read."""
    bands, columns = ab.shape[-2], np.arange(ab.shape[-1])
    rows = columns[:, None] - columns + (0 if lower else bands - 1)
    return np.where((rows >= 0) & (rows < bands), ab[..., np.clip(rows, 0, bands - 1), columns], 0)


@linalg_twin(linalg.cholesky_banded)
def _cholesky_banded(ans: Array, ab: Array, *, lower: bool = False) -> Array:
    factor = np.linalg.cholesky(_triangle(ab, lower), upper=not lower)
    bands, n = ab.shape[-2:]
    rows = np.arange(bands)[:, None] + np.arange(n) - (0 if lower else bands - 1)
    is_used = (rows >= 0) & (rows < n)  # the corner that is left over is copied
    return np.where(is_used, factor[..., np.clip(rows, 0, n - 1), np.arange(n)], ab)


@linalg_twin(linalg.eig_banded)
def _eig_banded(
    ans: Any,
    a_band: Array,
    *,
    lower: bool = False,
    eigvals_only: bool = False,
    select: str | int = "a",
    select_range: Sequence[float] | None = None,
) -> Any:
    indices = select_range if select in _BY_INDEX else None
    return eigh_twin(ans, _triangle(a_band, lower), lower=lower, subset_by_index=indices)


@linalg_twin(linalg.eigh_tridiagonal)
def _eigh_tridiagonal(
    ans: Any,
    d: Array,
    e: Array,
    *,
    eigvals_only: bool = False,
    select: str | int = "a",
    select_range: Sequence[float] | None = None,
) -> Any:
    below = np.pad(e, [(0, 0)] * (e.ndim - 1) + [(0, 1)])
    bands = np.stack(np.broadcast_arrays(d, below), -2)
    return _eig_banded(ans, bands, lower=True, select=select, select_range=select_range)
