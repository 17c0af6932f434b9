"""Sums and differences of all pairs of points, column by column, since their rows are short."""

from __future__ import annotations

import numpy as np

from ..arrays import Array


def is_short(length: int) -> bool:
    """As a row of three coordinates is. NumPy starts a loop for every one of them."""
    return 1 < length < 8


def forms_all_pairs(a: object, b: object = None) -> bool:
    """As ``x[:, None]`` and ``x[None, :]`` do, for the distances between points."""
    if not (type(a) is type(b) is np.ndarray and a.ndim > 2 and is_short(a.shape[-1])):
        return False
    is_spread = 1 in a.shape[-3:] and a.shape[-1:] == b.shape[-1:] and a.shape != b.shape
    return is_spread and a.flags.c_contiguous and b.flags.c_contiguous


def by_columns(ufunc: np.ufunc, a: Array, b: Array) -> Array:
    dtype = ufunc.resolve_dtypes((a.dtype, b.dtype, None))[-1]
    out = np.empty(np.broadcast_shapes(a.shape, b.shape), dtype)
    for k in range(out.shape[-1]):
        ufunc(a[..., k], b[..., k], out=out[..., k])
    return out
