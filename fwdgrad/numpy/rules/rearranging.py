"""Repeating, turning and selecting the elements of one array."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple
from numpy.lib.stride_tricks import sliding_window_view

from ...checked import holds_box
from ...rule_types import Function
from .. import linear_core as core
from ..arrays import Array, ArrayLike, Axis, Unconverted, array_module
from ..devices import is_array
from ..movers import def_moves_data
from ..numpy_wrapper import asarray, composite
from .common import array_and_axis, in_order, placeholder

def_moves_data(np.tile, np.repeat, np.diag, np.diagflat, np.delete, np.resize, sliding_window_view)


@composite(np.roll, integers=True)
def _roll(a: ArrayLike, shift: Axis, axis: Axis = None) -> Array:
    if axis is None:
        if type(shift) is int and len(shape := a.shape) == 1:
            return core.roll(a, shift % (shape[0] or 1), 0)
        return _roll(np.ravel(a), shift, 0).reshape(a.shape)
    axes = normalize_axis_tuple(axis, a.ndim, allow_duplicate=True)
    if type(shift) is not int and np.ndim(shift) > 1:
        raise ValueError("'shift' and 'axis' should be scalars or 1D sequences")
    rolls = [(shift, *axes)] if type(shift) is type(axis) is int else np.broadcast(shift, axes)
    for steps, along in rolls:
        a = core.roll(a, int(steps) % (a.shape[along] or 1), int(along))
    return a


@composite(np.flip, integers=True)
def _flip(m: ArrayLike, axis: Axis = None) -> Array:
    axes = range(m.ndim) if axis is None else normalize_axis_tuple(axis, m.ndim)
    return m[tuple(slice(None, None, -1 if i in axes else None) for i in range(m.ndim))]


@composite(np.rot90, integers=True)
def _rot90(m: ArrayLike, k: int = 1, axes: Axis = (0, 1)) -> Array:
    np.rot90(placeholder(m), k, axes)  # NumPy's errors
    first, second = axes
    flipped = np.flip(m, {0: (), 1: second, 2: (first, second), 3: first}[int(k % 4)])
    return np.swapaxes(flipped, first, second) if k % 2 else flipped


def _def_triangle(func: Function) -> None:
    @composite(func, integers=True)
    def definition(m: ArrayLike, k: int = 0) -> Array:
        kept = func(array_module(m).ones(m.shape[-2:], bool), k)
        return core.where(kept, m, m.dtype.type(0))


_def_triangle(np.triu)
_def_triangle(np.tril)


@composite(np.take, integers=True)
def _take(
    a: ArrayLike, indices: Unconverted, axis: Axis = None, out: None = None, mode: Any = "raise"
) -> Array:
    np.take(np.empty(1), 0, mode=mode)  # NumPy's error for an unknown mode
    a, axis = array_and_axis(a, axis)
    indices, length = _as_indices(indices), a.shape[axis]
    if length and mode in ("wrap", 1):  # the modes also go by their numbers in C
        indices = indices % length
    elif length and mode in ("clip", 0):
        indices = np.minimum(np.maximum(indices, 0), length - 1)
    if isinstance(indices, np.generic):
        indices = np.asarray(indices)  # which selects a copy, where a scalar selects a view
    return in_order(core.getitem(a, *[slice(None)] * axis, indices), "C")


def _as_indices(indices: Unconverted) -> Array:
    """As `np.take` reads them: booleans count as 0 and 1, and only arrays have a dtype to refuse."""
    if not (holds_box(indices) or is_array(indices)):
        return np.asarray(indices, np.intp)
    indices = asarray(indices)
    np.empty(0, indices.dtype).astype(np.intp, casting="same_kind")  # NumPy's error
    return core.to_dtype(indices, np.dtype(np.intp))


@composite(np.take_along_axis, integers=True)
def _take_along_axis(arr: ArrayLike, indices: ArrayLike, axis: Axis = -1) -> Array:
    if axis is None:
        arr, axis = np.ravel(arr), 0
    if indices.dtype.kind not in "iu":
        raise IndexError("`indices` must be an integer array")
    if arr.ndim != indices.ndim:
        raise ValueError("`indices` and `arr` must have the same number of dimensions")
    axis = normalize_axis_index(axis, arr.ndim)
    grid = list(np.ix_(*[range(0 if i == axis else n) for i, n in enumerate(arr.shape)]))
    grid[axis] = indices
    return core.getitem(arr, *grid)


@composite(np.compress, integers=True)
def _compress(condition: ArrayLike, a: ArrayLike, axis: Axis = None, out: None = None) -> Array:
    if condition.ndim != 1:
        raise ValueError("condition must be a 1-d array")
    return _take(a, np.nonzero(condition)[0], axis, out)
