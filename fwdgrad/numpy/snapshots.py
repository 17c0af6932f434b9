"""Private copies of the arrays that a recording keeps, since their owner may overwrite them."""

from __future__ import annotations

import weakref
from typing import Any

import numpy as np

from .arrays import Array, compact, is_device_zero
from .devices import address, can_read_without_waiting, is_array

_WORTH_SHARING = 256  # elements; a smaller array is copied faster than it is looked up


class Snapshots:
    """Copies an array once, however often a loop uses it, unless it changes in between."""

    def __init__(self) -> None:
        self._taken: weakref.WeakValueDictionary[Any, Array] = weakref.WeakValueDictionary()

    def take(self, x: Any) -> Any:
        if not is_array(x) or is_device_zero(x):
            return x
        source = compact(x)
        copy = self._shared_copy(source) if self._is_worth_sharing(source) else source.copy("K")
        return copy if source is x else np.broadcast_to(copy, x.shape)

    def _is_worth_sharing(self, x: Array) -> bool:
        return x.size >= _WORTH_SHARING and can_read_without_waiting(x)

    def _shared_copy(self, x: Array) -> Array:
        place = type(x), address(x), x.shape, x.strides, x.dtype
        known, middle = self._taken.get(place), tuple([n // 2 for n in x.shape])
        if known is None or known[middle] != x[middle] or not (known == x).all():
            known = self._taken[place] = x.copy("K")
        return known
