"""Sums and differences of all pairs of points, column by column, since their rows are short."""

from __future__ import annotations

from typing import Any

import numpy as np

from .arrays import Shape


def is_short(length: int) -> bool:
    """As a row of three coordinates is. NumPy starts a loop for every one of them."""
    return 1 < length < 8


def is_one_side_of_pairs(shape: Shape) -> bool:
    """As in ``x[:, None] - x[None, :]``, the distances between points."""
    return len(shape) > 2 and is_short(shape[-1]) and 1 in shape[-3:]


def are_sides_of_pairs(a: Any, b: Any = None) -> bool:
    if not (type(a) is type(b) is np.ndarray and is_one_side_of_pairs(a.shape)):
        return False
    is_plain = a.flags.c_contiguous and b.flags.c_contiguous
    return is_plain and a.shape[-1:] == b.shape[-1:] and a.shape != b.shape


def by_columns(ufunc: Any, a: Any, b: Any, out: Any = None) -> Any:
    if out is None:
        dtype = ufunc.resolve_dtypes((a.dtype, b.dtype, None))[-1]
        out = np.empty(np.broadcast_shapes(a.shape, b.shape), dtype)
    for k in range(out.shape[-1]):
        ufunc(a[..., k], b[..., k], out=out[..., k])
    return out
