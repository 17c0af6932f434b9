"""Matrices that are assembled from the entries of their arguments."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import linalg

from fwdgrad.numpy.arrays import Array, ArrayLike
from fwdgrad.numpy.numpy_wrapper import asarray, composite


def _assembled(func: Any, *parts: Array) -> Array:
    """SciPy assembles the positions of the entries, counted from 1 so that 0 stands for a zero."""
    ends = np.cumsum([1, *(part.size for part in parts)])
    numbered = [np.arange(i, j).reshape(part.shape) for i, j, part in zip(ends, ends[1:], parts)]
    return np.concatenate([np.zeros(1, bool), *map(np.ravel, parts)])[func(*numbered)]


@composite(linalg.block_diag)
def _block_diag(*arrs: Any) -> Array:
    return _assembled(linalg.block_diag, *map(asarray, arrs))


@composite(linalg.toeplitz)
def _toeplitz(c: ArrayLike, r: ArrayLike | None = None) -> Array:
    return _assembled(linalg.toeplitz, c, np.conj(c) if r is None else r)


@composite(linalg.hankel)
def _hankel(c: ArrayLike, r: ArrayLike | None = None) -> Array:
    return _assembled(linalg.hankel, *([c] if r is None else [c, r]))


@composite(linalg.circulant)
def _circulant(c: ArrayLike) -> Array:
    return _assembled(linalg.circulant, c)
