"""Memory for large intermediate results, which is used again once they are gone.

The C library hands large blocks back to the system, and to have their pages mapped anew takes longer
than a sum or a product on them does. So we keep some blocks, until a second passes without a use.
"""

from __future__ import annotations

import contextlib
import math
import os
import threading
import time
import weakref
from typing import Any

import numpy as np

from ..arrays import Array, Shape

# In bytes:
_UNIT = 1 << 16  # of the size of a block, so that results as long as x and as x[1:] take the same
_LARGEST = 1 << 25  # block
MOST_KEPT = 1 << 27  # in all blocks together

_IDLE_SECONDS = 1.0


class _Lease:
    """The base of an array in a block. So it lives as long as that array or any view of it does."""

    __slots__ = ("__array_interface__", "__weakref__", "_block")

    def __init__(self, block: Array, shape: Shape, dtype: np.dtype[Any]) -> None:
        self._block, data = block, block.__array_interface__["data"]
        self.__array_interface__ = {"data": data, "shape": shape, "typestr": dtype.str}


class _Blocks:
    """A block is free when its lease has ended. Of several threads, the one that pops it gets it."""

    def __init__(self) -> None:
        self._by_lease: dict[weakref.ref[_Lease], Array] = {}  # the most recent last
        self._is_watched = self._was_used = False

    def lend(self, size: int, shape: Shape, dtype: np.dtype[Any]) -> _Lease:
        lease = _Lease(block := self._take(size), shape, dtype)
        self._by_lease[weakref.ref(lease)], self._was_used = block, True
        if not self._is_watched:
            self._is_watched = True
            with contextlib.suppress(RuntimeError):  # Python is shutting down, or has no threads
                threading.Thread(target=self._drop_when_idle, name="fwdgrad", daemon=True).start()
        return lease

    def _take(self, size: int) -> Array:
        """The free block that was lent last, which may still be in the cache, or a new one."""
        blocks = self._by_lease.copy()
        for lease, block in reversed(blocks.items()):
            if len(block) == size and lease() is None and self._by_lease.pop(lease, None) is block:
                return block
        excess = size + sum(map(len, blocks.values())) - MOST_KEPT
        for lease in blocks:  # the oldest make room
            if excess > 0:
                excess -= len(self._by_lease.pop(lease, ()))
        return np.empty(size, np.uint8)

    def _drop_when_idle(self) -> None:
        while self._was_used:
            self._was_used = False
            time.sleep(_IDLE_SECONDS)
        self.drop()

    def drop(self) -> None:
        self._is_watched = False
        self._by_lease.clear()


_blocks = _Blocks()
if hasattr(os, "register_at_fork"):  # the child has no thread that would drop them
    os.register_at_fork(after_in_child=_blocks.drop)


def empty(shape: Shape, dtype: np.dtype[Any]) -> Array:
    """`np.empty`, except that the array may have a base. An operator then hands out a copy of it."""
    size = -(-math.prod(shape) * dtype.itemsize // _UNIT) * _UNIT
    if dtype.kind not in "ifc" or size > _LARGEST:
        return np.empty(shape, dtype)
    return np.asarray(_blocks.lend(size, shape, dtype))
