"""A handle's elements by their flat positions: ``array.flat`` and ``array.put``."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ..containers import map_leaves
from ..numpy.arrays import Array
from ..numpy.devices import download
from ..numpy.numpy_wrapper import asarray, static
from ..rule_types import Value
from .opening import opened, seen
from .subscripts import assign


def _comparison(ufunc: np.ufunc) -> Callable[[Flat, Value], Array]:
    return lambda self, other: ufunc(self.copy(), unflat(other))


class Flat:
    """What ``array.flat`` is for a handle, or for a real array that may come to hold traced values."""

    def __init__(self, base: Value) -> None:
        self._array, self.index = base, 0

    __eq__, __ne__ = _comparison(np.equal), _comparison(np.not_equal)  # type: ignore[assignment]
    __lt__, __le__ = _comparison(np.less), _comparison(np.less_equal)
    __gt__, __ge__ = _comparison(np.greater), _comparison(np.greater_equal)
    __hash__ = object.__hash__

    @property
    def base(self) -> Array:
        return seen(self._array)

    def __len__(self) -> int:
        return self.base.size

    def __iter__(self) -> Iterator[Array]:
        return self

    def __next__(self) -> Array:
        if self.index == len(self):
            raise StopIteration
        self.index += 1
        return self[self.index - 1]

    @property
    def coords(self) -> tuple[int, ...]:
        return self._element(self.index)

    def _element(self, i: Value) -> tuple[int, ...]:
        return tuple(map(int, np.unravel_index(range(len(self))[i], self.base.shape)))

    def _places(self, index: Value) -> Array:
        if type(index) is slice:
            return np.arange(*index.indices(len(self)))
        return np.arange(len(self)).flat[plain_option(index)]

    def __getitem__(self, index: Value) -> Array:
        if isinstance(index, int | np.integer):
            return self.base[self._element(index)]
        return self.base[None][np.unravel_index(self._places(index), (1, *self.base.shape))]

    def __setitem__(self, index: Value, value: Value) -> None:
        if isinstance(index, int | np.integer):
            assign(self.base, self._element(index), value, "through .flat")
        else:
            put(self.base, self._places(index), value)

    def copy(self) -> Array:
        return self.base.flatten()

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        array = self.base.__array__().flat.__array__()
        return np.array(array, dtype, copy=copy)


def plain_option(x: Value) -> Value:
    """On the host, where the places to write to are worked out."""
    x = static(opened(x), "an index or a mask")
    return map_leaves(download, x)


def put(a: Value, ind: Value, v: Value, mode: Any = "raise") -> None:
    np.put(np.empty(1), 0, 0, mode)  # NumPy's error for an unknown mode
    places, values = np.ravel(plain_option(ind)), np.ravel(asarray(opened(unflat(v))))
    if not (places.size and values.size):
        return
    places = places.astype(np.intp, casting="same_kind")
    if mode == "raise" and not np.all((-a.size <= places) & (places < a.size)):
        raise IndexError(f"an index is out of bounds for axis 0 with size {a.size}")
    places = np.clip(places, 0, a.size - 1) if mode == "clip" else places % a.size
    if values.size not in (1, places.size):
        values = values[np.arange(places.size) % values.size]
    assign(a[None], np.unravel_index(places, (1, *a.shape)), values, "with np.put")


def unflat(value: Value) -> Value:
    """The elements of a `Flat`, which NumPy accepts as a value to store."""
    return value.copy() if type(value) is Flat else value


def seen_flat(x: Value) -> Value:
    """`seen`, also for NumPy's own ``array.flat``."""
    if type(x) is np.flatiter and (handle := seen(x.base)) is not x.base:
        flat = Flat(handle)
        flat.index = x.index
        return flat
    return seen(x)
