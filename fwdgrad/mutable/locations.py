"""Which elements of an array a view of it shows, worked out from addresses and strides alone.

So NumPy itself decides what is a view and of what, and no function needs code of ours for that.
"""

from __future__ import annotations

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from ..errors import DifferentiationError
from ..numpy import linear_core as core
from ..numpy.arrays import Array, Shape, shape_of
from ..numpy.devices import address
from ..numpy.indexing import Index
from ..numpy.rules.common import permuted
from ..rule_types import Value


class Location(NamedTuple):
    """``whole[where]`` holds the elements of the view, along its axes ``order``."""

    where: Index
    order: Shape  # leaves out the axes of length one, and those that only repeat
    shape: Shape
    part: str  # "real" or "imag" if the view shows half of each complex number

    def as_view(self, selected: Array) -> Array:
        x = getattr(core, self.part)(selected) if self.part else selected
        x = permuted(x, tuple(map(self.order.index, sorted(self.order))))
        lengths = tuple([n if axis in self.order else 1 for axis, n in enumerate(self.shape)])
        return core.to_shape(x if x.shape == lengths else core.reshape(x, lengths), self.shape)

    def as_selection(self, value: Array) -> Array:
        """A value that broadcasts to the view, such that it broadcasts to ``whole[where]``."""
        if not shape_of(value):
            return value
        value = core.to_shape(value, self.shape)
        if len(self.order) < len(self.shape):
            value = value[tuple(slice(None) if i in self.order else -1 for i in range(value.ndim))]
        return permuted(value, tuple(map(sorted(self.order).index, self.order)))


def slowest_first(shape: Shape, strides: Shape) -> list[int]:
    """The axes along which the address changes, in memory order."""
    moving = [axis for axis, n in enumerate(shape) if n > 1 and strides[axis]]
    return sorted(moving, key=lambda axis: -abs(strides[axis]))


def is_nested(array: Array) -> bool:
    """Whether each axis steps over all the faster ones, so that an address names one element."""
    if array.flags.forc:
        return True
    extent, axes = 0, slowest_first(array.shape, array.strides)
    for axis in reversed(axes):
        if abs(array.strides[axis]) <= extent:
            return False
        extent += abs(array.strides[axis]) * (array.shape[axis] - 1)
    return math.prod(array.shape[axis] for axis in axes) == array.size


def locate(view: Array, whole: Array) -> Location:
    offset, part = address(view) - address(whole), ""
    if whole.dtype.kind == "c" and view.dtype == whole.real.dtype:
        part = "imag" if offset % whole.itemsize else "real"
        offset -= offset % whole.itemsize
    elif view.dtype != whole.dtype:
        raise _reinterpreted()
    layouts = offset, view.shape, view.strides, whole.shape, whole.strides
    where, order = _by_slices(*layouts) or _by_coordinates(*layouts)
    return Location(where, order, view.shape, part)


def index_into_whole(view: Array, index: Index, whole: Value) -> Index:
    """What selects from ``whole`` the elements ``view[index]``."""
    location = locate(view, whole)
    if location.part:
        raise _reinterpreted()
    return tuple(
        location.as_view(along[location.where])[index] for along in np.indices(whole.shape)
    )


@functools.lru_cache(maxsize=4096)
def _by_slices(offset: int, shape: Shape, strides: Shape, *whole: Shape) -> Any:
    """This works if each axis of the view runs along its own axis of the whole."""
    start = _unravel(offset, *whole)
    index: list[Any] = list(start)
    runs_along: dict[int, int] = {}
    for axis in slowest_first(shape, strides):
        following = _unravel(offset + strides[axis], *whole)
        moves = [(k, b - a) for k, (a, b) in enumerate(zip(start, following)) if a != b]
        k, step = moves[0]
        last = start[k] + step * (shape[axis] - 1)
        if len(moves) > 1 or k in runs_along or not 0 <= last < whole[0][k]:
            return None
        index[k] = slice(start[k], last + step if last + step >= 0 else None, step)
        runs_along[k] = axis
    return (*index, ...), tuple(runs_along[k] for k in sorted(runs_along))


def _by_coordinates(offset: Any, shape: Shape, strides: Shape, *whole: Shape) -> Any:
    order = slowest_first(shape, strides)
    for axis in order:
        offset = np.add.outer(offset, np.arange(shape[axis]) * strides[axis])
    return tuple(_unravel(offset, *whole)), tuple(order)


def _unravel(offset: Any, shape: Shape, strides: Shape) -> list[Any]:
    """The coordinates of the element, or of each of the elements, at a byte offset."""
    axes, coordinates = slowest_first(shape, strides), [0] * len(shape)
    rest = offset - sum(min(strides[axis], 0) * (shape[axis] - 1) for axis in axes)
    stray = False
    for axis in axes:
        i, rest = divmod(rest, abs(strides[axis]))
        stray = stray | (i < 0) | (i >= shape[axis])
        coordinates[axis] = i if strides[axis] > 0 else shape[axis] - 1 - i
    stray = stray | (rest != 0)
    if stray if type(stray) is bool else np.any(stray):
        raise _reinterpreted()
    return coordinates


def _reinterpreted() -> DifferentiationError:
    return DifferentiationError(
        "This view reads the memory of a traced array as something other than its elements, which "
        "has no derivative. Use astype, indexing, or .real and .imag."
    )
