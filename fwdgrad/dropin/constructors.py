"""Ways to build an array that NumPy hands to no protocol: np.r_ and its kin, ranges, iterators."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from typing import Any

import numpy as np

from ..containers import map_leaves
from ..core import detach
from ..errors import DifferentiationError
from ..mutable.calls import call_function, handle_function
from ..mutable.handles import boxes_in, is_plain, opened, wrapped
from ..mutable.untraced import call_plain
from ..numpy.arrays import Array
from ..numpy.moduli import with_tangent_of
from ..numpy.numpy_wrapper import composites, static
from ..numpy.rules.underived import Refusal
from .borrowed import copy_of
from .functions import Function, StandIn, replaces, replaces_class, substitute_for


class _Indexer(StandIn):
    """np.r_ and its kin, whose arguments come as an index."""

    def __getitem__(self, key: Any) -> Array:
        entries = key if isinstance(key, tuple) else (key,)
        boxes = boxes_in([[x.start, x.stop, x.step] if type(x) is slice else x for x in entries])
        build = type(self._original).__getitem__
        if all(map(is_plain, boxes)):
            return call_plain(build, (self._original, key), {}, boxes)
        return copy_of(build)(self, key)

    def concatenate(self, *args: Any, **kwargs: Any) -> Array:
        return call_function(np.concatenate, args, kwargs)


for _indexer in (np.r_, np.c_, np.mgrid, np.ogrid):
    substitute_for(_indexer)(_Indexer(_indexer))


def _start_and_step(
    start: Any = 0, stop: Any = None, step: Any = None, *_: Any, **__: Any
) -> tuple[Any, Any]:
    """Of the arguments of `np.arange`. Without a stop, the first of them is the stop."""
    return 0 if stop is None else start, 1 if step is None else step


@handle_function(np.arange)
def _arange(*args: Any, **kwargs: Any) -> Array:
    """The number of points is piecewise constant."""
    args, kwargs = map_leaves(opened, (args, kwargs))
    numbers, options = static(map_leaves(detach, (args, kwargs)), "a limit of np.arange")
    points = np.arange(*numbers, **options)
    if points.dtype.kind in "fc":
        start, step = _start_and_step(*args, **kwargs)
        points = with_tangent_of(points, start + step * np.arange(len(points)))
    return wrapped(points)


@replaces_class(np.ndenumerate)
def _ndenumerate(arr: Any) -> Iterable[tuple[Any, Any]]:
    boxes = boxes_in([arr])
    if all(map(is_plain, boxes)):
        return np.ndenumerate(arr)
    array = call_function(np.asarray, (arr,), {})
    return ((index, array[index]) for index in np.ndindex(array.shape))


def _nditer(op: Any, *args: Any, **kwargs: Any) -> Any:
    try:
        return np.nditer(op, *args, **kwargs)
    except (TypeError, ValueError) as error:  # NumPy puts its own in the place of ours
        if all(map(is_plain, boxes_in([op]))):
            raise
        raise DifferentiationError(
            "np.nditer works on an array's memory, where a traced value cannot be. Loop over "
            "np.ndindex(a.shape), and read or assign a[index]."
        ) from error


class _FinalClass(Function):
    """For a class that `replaces_class` cannot subclass."""

    def __instancecheck__(self, instance: Any) -> bool:
        return isinstance(instance, self._original)

    def __subclasscheck__(self, subclass: Any) -> bool:
        return self == subclass


substitute_for(np.nditer)(_FinalClass(np.nditer, _nditer))
# For the support table, which reads the registry.
composites[np.nditer] = Refusal(np.nditer, "it works on memory")  # type: ignore[assignment]


@replaces(np.fromiter)
def _fromiter(iter: Iterable[Any], dtype: Any, count: int = -1, **kwargs: Any) -> Array:
    items = list(iter if count < 0 else itertools.islice(iter, count))
    boxes = boxes_in(items)
    if len(items) < count or all(map(is_plain, boxes)):
        return call_plain(np.fromiter, (items, dtype, count), kwargs, boxes)
    return call_function(np.array, (items, np.dtype(dtype).base), {})
