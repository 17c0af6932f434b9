"""Memory for large intermediate results, which is used again once they are gone.

The C library hands large blocks back to the system, and to have their pages mapped anew takes longer
than a sum or a product on them does. So we keep some blocks, until a second passes without a use.
"""

from __future__ import annotations

import ctypes
import itertools
import math
import threading
import time
import weakref
from typing import Any, TypeAlias

import numpy as np

from ... import speed_ups
from ...threads import start_thread, thread_count
from ..arrays import Array, Shape

# In bytes:
_UNIT = 1 << 16  # of the size of a block, so that results as long as x and as x[1:] take the same
_LARGEST = 1 << 25  # block
MOST_KEPT = 1 << 27  # in all blocks together

_IDLE_SECONDS = 1.0


# The base of an array in a block, so it lives as long as that array or any view of it does. With the
# block itself as their base, the arrays that use it in turn would pass for views of each other.
Lease: TypeAlias = "ctypes.Array[ctypes.c_char]"


class _Blocks:
    """A block is free when its lease has ended. Of several threads, the one that pops it gets it."""

    def __init__(self) -> None:
        self._leased: dict[int, tuple[weakref.ref[Lease], Array]] = {}  # the most recent last
        self._numbers = itertools.count()
        self._was_used = False
        self._watcher: threading.Thread | None = None

    def keep_watching(self) -> bool:
        """See to it that a thread drops the blocks once they are idle. False if there can be none."""
        self._was_used = True
        if self._watcher and self._watcher.is_alive():
            return True
        if thread_count() == 1:
            return False
        self._watcher = start_thread(self._drop_when_idle)
        return self._watcher.is_alive()

    def lease(self, size: int) -> Lease:
        block = self._take(size)
        lease = (ctypes.c_char * size).from_buffer(block.data)
        self._leased[next(self._numbers)] = weakref.ref(lease), block
        return lease

    def _take(self, size: int) -> Array:
        """The free block that was leased last, which may still be in the cache, or a new one."""
        leased = self._leased.copy()
        for number, (lease, block) in reversed(leased.items()):
            is_free = len(block) == size and lease() is None
            if is_free and self._leased.pop(number, None) is not None:
                return block
        excess = size + sum([len(block) for _, block in leased.values()]) - MOST_KEPT
        for number, (_, block) in leased.items():  # the oldest make room
            if excess > 0:
                self._leased.pop(number, None)
                excess -= len(block)
        return np.empty(size, np.uint8)

    def _drop_when_idle(self) -> None:
        while self._was_used:
            self._was_used = False
            time.sleep(_IDLE_SECONDS)
        self._leased.clear()


_blocks = _Blocks()


def empty(shape: Shape, dtype: np.dtype[Any]) -> Array:
    """`np.empty`, except that the array may have a base. An operator then hands out a copy of it."""
    array = _in_a_block(shape, dtype)
    return np.empty(shape, dtype) if array is None else array


def zeros(shape: Shape, dtype: np.dtype[Any]) -> Array:
    if (array := _in_a_block(shape, dtype)) is None:
        return np.zeros(shape, dtype)  # whose pages cost nothing until they are written to
    array.fill(0)
    return array


def _in_a_block(shape: Shape, dtype: np.dtype[Any]) -> Array | None:
    count = math.prod(shape)
    size = -(-count * dtype.itemsize // _UNIT) * _UNIT
    is_suited = count >= speed_ups.large and size <= _LARGEST and dtype.kind in "ifc"
    if not (is_suited and _blocks.keep_watching()):
        return None
    return np.ndarray(shape, dtype, _blocks.lease(size))  # type: ignore[arg-type]
