"""Ways to build an array that NumPy hands to no protocol: ranges and iterators."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ..containers import map_leaves
from ..core import detach
from ..definitions import Kind, define
from ..errors import DifferentiationError
from ..mutable.calls import call_function
from ..mutable.opening import boxes_in, opened, wrapped
from ..numpy.arrays import Array, Unconverted
from ..numpy.moduli import with_tangent_of
from ..numpy.numpy_wrapper import static
from ..rewriting.protocols import iterable
from ..rewriting.unfollowed import checking_text
from .numpy_calls import replaces
from .overrides import as_plain_class


def _start_and_step(
    start: Array | float = 0,
    stop: Array | float | None = None,
    step: Array | float | None = None,
    *_: object,
    **__: object,
) -> tuple[Any, Any]:
    """Of the arguments of `np.arange`. Without a stop, the first of them is the stop."""
    return 0 if stop is None else start, 1 if step is None else step


def _arange(*args: object, **kwargs: object) -> Array:
    """The number of points is piecewise constant."""
    args, kwargs = map_leaves(opened, (args, kwargs))
    numbers, options = static(map_leaves(detach, (args, kwargs)), "a limit of np.arange")
    points = np.arange(*numbers, **options)
    if points.dtype.kind in "fc":
        start, step = _start_and_step(*args, **kwargs)
        points = with_tangent_of(points, start + step * np.arange(len(points)))
    return wrapped(points)


define(np.arange, Kind.COMPOSITE, on_handles=_arange)


@replaces(np.ndenumerate)
def _ndenumerate(arr: Unconverted) -> Iterable[tuple[Any, Any]]:
    if not boxes_in([arr]):
        return np.ndenumerate(arr)
    array = call_function(np.asarray, (arr,), {})
    return ((index, array[index]) for index in np.ndindex(array.shape))


class _Broadcast:
    """What `np.broadcast` tells of traced arrays. It is mostly asked only for the shape."""

    def __init__(self, *arrays: Unconverted) -> None:
        self._arrays = [as_plain_class(x) for x in arrays]
        self.shape = np.broadcast_shapes(*map(np.shape, self._arrays))
        self.ndim = self.nd = len(self.shape)
        self.size, self.numiter = math.prod(self.shape), len(arrays)

    def __iter__(self) -> Iterator[tuple[Array, ...]]:
        return zip(*[np.broadcast_to(x, self.shape).flat for x in self._arrays])


@replaces(np.broadcast)
def _broadcast(*arrays: Unconverted) -> np.broadcast | _Broadcast:
    is_traced = boxes_in(map(as_plain_class, arrays))
    return _Broadcast(*arrays) if is_traced else np.broadcast(*arrays)


@replaces(np.nditer, kind=Kind.REFUSED, reason="it works on memory")
def _nditer(op: Any, *args: Any, **kwargs: Any) -> Any:
    try:
        return np.nditer(op, *args, **kwargs)
    except (TypeError, ValueError) as error:  # NumPy puts its own in the place of ours
        if not boxes_in([op]):
            raise
        raise DifferentiationError(
            "np.nditer works on an array's memory, where a traced value cannot be. Loop over "
            "np.ndindex(a.shape), and read or assign a[index]."
        ) from error


@replaces(np.fromiter)
def _fromiter(iter: Iterable[object], dtype: DTypeLike, count: int = -1, **kwargs: object) -> Array:
    items = list(itertools.islice(iterable(iter), None if count < 0 else count))
    if len(items) < count or not boxes_in(items) or np.dtype(dtype) == object:
        return checking_text(np.fromiter, (items,))(items, dtype, count, **kwargs)
    return call_function(np.array, (items, np.dtype(dtype).base), {})
