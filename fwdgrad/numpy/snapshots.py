"""Private copies of the arrays that a recording keeps, since their owner may overwrite them."""

from __future__ import annotations

import weakref
from typing import Any

import numpy as np

from .devices import is_array, on_device
from .numpy_wrapper import Array, is_device_zero

_WORTH_SHARING = 256  # elements; a smaller array is copied faster than it is looked up


def compact(array: Array) -> Array:
    """The array with one entry along each axis that it is merely broadcast along."""
    if 0 not in array.strides:
        return array
    return array[tuple(slice(None) if stride else slice(1) for stride in array.strides)]


class Snapshots:
    """Copies an array once, however often a loop uses it, unless it changes in between."""

    def __init__(self) -> None:
        self._taken: weakref.WeakValueDictionary[Any, Array] = weakref.WeakValueDictionary()

    def take(self, x: Any) -> Any:
        if not is_array(x) or is_device_zero(x):
            return x
        source = compact(x)
        # Comparing arrays on a device would mean waiting for it.
        is_shared = source.size >= _WORTH_SHARING and not on_device(x)
        copy = self._shared_copy(source) if is_shared else source.copy("K")
        return copy if source is x else np.broadcast_to(copy, x.shape)

    def _shared_copy(self, x: Array) -> Array:
        place = x.__array_interface__["data"][0], x.shape, x.strides, x.dtype
        known, middle = self._taken.get(place), x.size // 2
        if known is None or known.flat[middle] != x.flat[middle] or not np.array_equal(known, x):
            known = self._taken[place] = x.copy("K")
        return known
