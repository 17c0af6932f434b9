"""What an array and its views have in common: the values that a write replaces."""

from __future__ import annotations

import threading
from typing import Any

import numpy as np

from ..core import defjvp
from ..numpy import linear_core as core
from ..numpy.arrays import Array, array_module, shape_of
from ..numpy.devices import is_array, is_writeable
from ..numpy.indexing import Index, is_basic
from ..tracer import Box, peek, primitive
from .locations import is_nested, locate, slowest_first
from .watching import watcher, watchers


class Buffer:
    """``contents`` holds the values. ``layout`` only gives the views their addresses and strides."""

    # The second row is so that it can become a `Shadow`.
    __slots__ = (  # noqa: RUF023
        "born", "contents", "layout", "lock", "private", "version",
        "_memory", "_poisoned", "handle", "root", "scope",
    )  # fmt: skip

    def __init__(self, layout: Array, contents: Array) -> None:
        self.layout, self.contents = layout, contents
        self.version = self.born = 0
        self.lock = threading.RLock()  # threads may fill an array together, each its own part
        self.private = False  # our last write allocated the contents, and nothing else has them

    @staticmethod
    def holding(value: Array) -> Buffer:
        bare = peek(value)
        if is_writeable(bare) and bare.shape == shape_of(value) and is_nested(bare):
            return Buffer(bare.view(), value)
        return Buffer(np.empty_like(array_module(bare).asarray(bare)), value)

    def note_write(self, view: Array, index: Index, value: Array, accumulate: bool) -> None:
        """Called before ``view[index] = value``. A `Shadow` keeps track of what is traced."""

    def read(self, view: Array) -> Array:
        if watchers and (own := watcher.get()):
            own.before_read(self)
        if view is self.layout:
            self.private = False
            return self.contents
        location = locate(view, self.layout)
        return location.as_view(self.select(location.where))

    def select(self, index: Index) -> Array:
        """A part of the contents that later writes do not reach, at the cost of that part alone."""
        with self.lock:
            part = core.getitem(self.contents, *index)
            if self.private and is_array(peek(part)) and _may_be_view(index):
                return core.copy(part, "K")
        return part

    def scatter(self, index: Index, value: Array, accumulate: bool = False) -> None:
        if watchers and (own := watcher.get()):
            own.before_write(self)
        self.contents = core.scatter(
            self.contents, value, *index, accumulate=accumulate, in_place=self.private
        )
        self.private = True
        self.version += 1

    def write(self, view: Array, value: Array) -> None:
        """Store a value of the right dtype in all of a view."""
        if view is self.layout:
            if watchers and (own := watcher.get()):
                own.before_write(self)
            self.contents, self.private = _laid_out_like(view, value), False
            self.version += 1
            return
        location = locate(view, self.layout)
        value = location.as_selection(value)
        if location.part:
            self._write_part(location.where, value, location.part)
        else:
            self.scatter(location.where, value)

    def _write_part(self, index: Index, value: Array, part: str) -> None:
        old = self.select(index)
        real, imag = (value, old.imag) if part == "real" else (old.real, value)
        self.scatter(index, complex_from(real, imag, dtype=old.dtype))


@primitive
def complex_from(real: Array, imag: Array, dtype: np.dtype[Any]) -> Array:
    """``real + 1j * imag``, except that an infinite or NaN ``imag`` stays out of the real part."""
    z = array_module(real).empty(np.broadcast_shapes(shape_of(real), shape_of(imag)), dtype)
    z.real, z.imag = real, imag
    return z


defjvp(complex_from, lambda g, *_, dtype: g, lambda g, *_, dtype: g * 1j)


def _may_be_view(index: Index) -> bool:
    return is_basic(index) or not any(map(shape_of, index))  # jit traces integers


def _laid_out_like(layout: Array, value: Array) -> Array:
    """``value`` with the shape and memory order of ``layout``, in memory that nobody writes to."""
    bare = peek(value)
    fits = is_array(bare) and bare.strides == layout.strides
    if fits and isinstance(value, Box) and shape_of(value) == layout.shape:
        return value
    value = core.to_shape(value, layout.shape)
    if layout.flags.forc:
        return core.copy(value, "C" if layout.flags.c_contiguous else "F")
    order = slowest_first(layout.shape, layout.strides)
    return core.copy_in_order(value, order + [i for i in range(layout.ndim) if i not in order])
