"""The derivatives of products along the last axis, which must not divide: a factor may be zero."""

from __future__ import annotations

import numpy as np

from .arrays import Array, array_module, shape_of
from .linear_core import scale


def shifted_in(x: Array, fill: int) -> Array:
    """``x`` moved one place along its last axis, with ``fill`` coming in."""
    first = array_module(x).full((*shape_of(x)[:-1], 1), fill, x.dtype)
    return np.concatenate([first, x], axis=-1)[..., :-1]


def product_of_others(x: Array) -> Array:
    """For each entry, the product of the rest of its row. Dividing would fail at a zero."""
    before = shifted_in(np.cumprod(x, axis=-1), 1)
    after = shifted_in(np.cumprod(x[..., ::-1], axis=-1), 1)[..., ::-1]
    return before * after


def linear_recurrence(a: Array, b: Array) -> Array:
    """Solve ``t[k] = a[k] * t[k - 1] + b[k]`` along the last axis, with work linear in its length.

    Two steps in a row make one step of a recurrence of half the length, which gives the odd places.
    """
    *rows, n = shape_of(b)
    if n <= 1:
        return b
    a_odd, pairs = a[..., 1::2], n // 2
    odd = linear_recurrence(a_odd * a[..., :-1:2], scale(b[..., :-1:2], a_odd) + b[..., 1::2])
    even = scale(odd[..., : (n - 1) // 2], a[..., 2::2]) + b[..., 2::2]
    even = np.concatenate([b[..., :1], even], axis=-1)
    woven = np.stack([even[..., :pairs], odd], axis=-1).reshape(*rows, 2 * pairs)
    return np.concatenate([woven, even[..., pairs:]], axis=-1) if n % 2 else woven
