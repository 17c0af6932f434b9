"""Views without an address: ``a[i]`` for an ``i`` that `jit` records, and ``a.view(complex)``."""

from __future__ import annotations

import itertools
import threading
from collections.abc import Callable

from ..numpy import linear_core as core
from ..numpy.arrays import Array, shape_of
from ..numpy.indexing import Index
from ..rule_types import Value
from .buffers import Buffer
from .opening import buffer_of, contents, seen

_never_the_same = itertools.count().__next__


class Window(Buffer):
    """The buffer of ``array[index]``, which has no contents of its own and no fixed address.

    ``store(array, index, value)`` writes to the array, which may be a real one or a handle.
    """

    __slots__ = ("_load", "_store", "array", "index")

    def __init__(
        self,
        array: Value,
        index: Index,
        layout: Array,
        store: Callable[[Value, Index, Array], None],
        load: Callable[[Value, Index], Array] | None = None,
    ) -> None:
        self._load = load or part_of
        self.array, self.index, self.layout, self._store = array, index, layout, store
        self.lock, self.private, self.born = threading.RLock(), False, 0

    @property
    def contents(self) -> Array:  # type: ignore[override]
        return self._load(self.array, self.index)

    @contents.setter
    def contents(self, value: Array) -> None:
        self._store(self.array, self.index, value)

    @property
    def version(self) -> int:  # type: ignore[override]
        return _never_the_same()  # so a view asks again each time; the graph shares equal reads

    @version.setter
    def version(self, value: int) -> None:
        pass

    def _joined(self, index: Index) -> Index | None:
        """An index into the array, so that ``a[i][j]`` costs one element and not a row."""
        are_scalars = not any(x is None or x is ... or type(x) is slice for x in self.index)
        return (
            self.index + index
            if are_scalars and not any(map(shape_of, self.index + index))
            else None
        )

    def select(self, index: Index) -> Array:
        whole = self._joined(index)
        return core.getitem(self.contents, *index) if whole is None else part_of(self.array, whole)

    def scatter(self, index: Index, value: Array, accumulate: bool = False) -> None:
        if accumulate or (whole := self._joined(index)) is None:
            self.contents = core.scatter(self.contents, value, *index, accumulate=accumulate)
        else:
            self._store(self.array, whole, value)


def part_of(array: Value, index: Index) -> Array:
    """The values that ``array[index]`` has now."""
    if not hasattr(handle := seen(array), "_buffer"):
        return core.getitem(array, *index)
    buffer = buffer_of(handle)
    if handle._array is buffer.layout:
        return buffer.select(index)
    return core.getitem(contents(handle), *index)
