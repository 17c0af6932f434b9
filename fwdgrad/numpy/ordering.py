"""The stable order of an array, faster than `np.argsort` finds it."""

from __future__ import annotations

import numpy as np

from ..core import JVPNode, register_notrace
from ..tracer import primitive
from .arrays import Array
from .blocks import by_rows
from .devices import on_device

_WORTH_PACKING = 2048  # elements


@primitive
def stable_order(x: Array, axis: int) -> Array:
    """``np.argsort(x, axis, kind="stable")``.

    Sorting numbers is several times faster than sorting positions by them, so each position rides
    along in the lowest bits of its number.
    """
    if on_device(x) or x.size < _WORTH_PACKING or x.dtype.char not in "fd" or np.isnan(x.max()):
        return np.argsort(x, axis, kind="stable")
    rows = x.swapaxes(axis, -1)
    return (by_rows(_by_packing, rows) if x.ndim > 1 else _by_packing(rows)).swapaxes(axis, -1)


def _by_packing(rows: Array) -> Array:
    low_bits = (1 << (rows.shape[-1] - 1).bit_length()) - 1
    keys = np.add(rows, 0.0, dtype=np.float64, order="C").view(np.int64)  # -0.0 + 0.0 is 0.0
    signs = keys >> 63
    signs &= np.iinfo(np.int64).max
    keys ^= signs  # now integers in the order of the floats
    keys &= ~low_bits
    keys |= np.arange(rows.shape[-1])
    keys.sort()
    order = np.bitwise_and(keys, low_bits, out=signs)
    keys |= low_bits
    if (keys[..., 1:] == keys[..., :-1]).any():  # the lost bits may matter; little is left to sort
        rest = np.argsort(np.take_along_axis(rows, order, -1), kind="stable")
        order = np.take_along_axis(order, rest, -1)
    return order


register_notrace(JVPNode, stable_order)
