"""The stable order of a long array, faster than `np.argsort` finds it.

Sorting numbers is several times faster than sorting positions by them, so each position rides along
in the lowest bits of its number.
"""

from __future__ import annotations

import numpy as np

from ... import speed_ups
from ...rule_types import Function
from ..arrays import Array
from ..ordering import stable_order
from .attaching import kernel_of
from .blocks import by_rows


@kernel_of(stable_order)
def _stable_order(otherwise: Function, x: Array, axis: int) -> Array:
    is_worth_it = type(x) is np.ndarray and 4 * x.size >= speed_ups.long and x.dtype.char in "fd"
    if not is_worth_it or np.isnan(x.max()):
        return otherwise(x, axis)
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
