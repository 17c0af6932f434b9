"""Repeating, turning and selecting the elements of one array."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...checked import holds_box
from .. import linear_core as core
from ..devices import is_array
from ..movers import def_moves_data
from ..numpy_wrapper import Array, ArrayLike, Axis, array_module, asarray, composite, refuse_out
from .reductions import along_axis
from .shapes import in_order, stand_in

def_moves_data(np.tile, np.repeat, np.diag, np.diagflat, np.delete, np.resize)


@composite(np.flipud, integers=True)
def _flipud(m: ArrayLike) -> Array:
    return np.flip(m, 0)


@composite(np.fliplr, integers=True)
def _fliplr(m: ArrayLike) -> Array:
    return np.flip(m, 1)


@composite(np.rot90, integers=True)
def _rot90(m: ArrayLike, k: int = 1, axes: Axis = (0, 1)) -> Array:
    np.rot90(stand_in(m), k, axes)  # NumPy's errors
    first, second = axes
    flipped = np.flip(m, {0: (), 1: second, 2: (first, second), 3: first}[int(k % 4)])
    return np.swapaxes(flipped, first, second) if k % 2 else flipped


def _def_triangle(func: Any) -> None:
    @composite(func, integers=True)
    def definition(m: ArrayLike, k: int = 0) -> Array:
        kept = func(array_module(m).ones(m.shape[-2:], bool), k)
        return core.where(kept, m, m.dtype.type(0))


_def_triangle(np.triu)
_def_triangle(np.tril)


@composite(np.take, integers=True)
def _take(
    a: ArrayLike, indices: Any, axis: Axis = None, out: Any = None, mode: Any = "raise"
) -> Array:
    refuse_out(out)
    np.take(np.empty(1), 0, mode=mode)  # NumPy's error for an unknown mode
    a, axis = along_axis(a, axis)
    indices, length = _as_indices(indices), a.shape[axis]
    if length and mode in ("wrap", 1):  # the modes also go by their numbers in C
        indices = indices % length
    elif length and mode in ("clip", 0):
        indices = np.minimum(np.maximum(indices, 0), length - 1)
    if isinstance(indices, np.generic):
        indices = np.asarray(indices)  # which selects a copy, where a scalar selects a view
    return in_order(core.getitem(a, *[slice(None)] * axis, indices), "C")


def _as_indices(indices: Any) -> Array:
    """As `np.take` reads them: booleans count as 0 and 1, and only arrays have a dtype to refuse."""
    if not (holds_box(indices) or is_array(indices)):
        return np.asarray(indices, np.intp)
    indices = asarray(indices)
    np.empty(0, indices.dtype).astype(np.intp, casting="same_kind")  # NumPy's error
    return core.to_dtype(indices, np.dtype(np.intp))


@composite(np.compress, integers=True)
def _compress(condition: ArrayLike, a: ArrayLike, axis: Axis = None, out: Any = None) -> Array:
    if condition.ndim != 1:
        raise ValueError("condition must be a 1-d array")
    return _take(a, np.nonzero(condition)[0], axis, out)
