"""Sorting and partitioning. Ties keep their stable order."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .. import linear_core as core
from .. import numpy_jvps as table
from ..arrays import Array, ArrayLike, Axis, array_module
from ..numpy_wrapper import composite
from ..ordering import stable_order
from .common import array_and_axis, in_order_of, shape_with


@composite(np.sort)
def _sort(
    a: ArrayLike, axis: Axis = -1, kind: Any = None, order: Any = None, *, stable: Any = None
) -> Array:
    np.sort(np.empty((0,) * a.ndim), axis, kind, order, stable=stable)  # NumPy's errors
    a, axis = array_and_axis(a, axis)
    # One flat index is faster than an index for each axis.
    step = math.prod(a.shape[axis + 1 :])
    arange = array_module(a).arange
    starts = arange(math.prod(a.shape[:axis]))[:, None] * (a.shape[axis] * step) + arange(step)
    starts = starts.reshape(shape_with(a, axis, 1))
    order = stable_order(a, axis)
    places = (order if step == 1 else order * step) + starts
    return in_order_of(core.getitem(core.reshape(a, (a.size,)), places), a)


@composite(np.partition)
def _partition(
    a: ArrayLike, kth: Axis, axis: Axis = -1, kind: Any = "introselect", order: Any = None
) -> Array:
    np.partition(np.empty((1,) * a.ndim), 0, axis, kind, order)  # NumPy's errors
    a, axis = array_and_axis(a, axis)
    return table.partition(a, kth, axis)
