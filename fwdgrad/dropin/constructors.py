"""Ways to build an array that NumPy hands to no protocol: np.r_, np.c_, iterators and callbacks."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from typing import Any

import numpy as np

from ..core import detach
from ..mutable.calls import boxes_in, call_function, call_plain, handle_function
from ..mutable.handles import is_plain, opened, wrapped
from ..numpy.moduli import with_tangent_of
from ..numpy.numpy_wrapper import Array, static
from .borrowed import copy_of, def_borrowed
from .functions import StandIn, replaces, replaces_class, substitute_for

def_borrowed(np.asarray_chkfinite)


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


@handle_function(np.arange)
def _arange(*limits: Any, dtype: Any = None, **options: Any) -> Array:
    """The number of points is piecewise constant."""
    given = dict(zip(("start", "stop", "step") if len(limits) > 1 else ("stop",), limits))
    if len(limits) == 1 and "stop" in options:
        given = {"start": limits[0]}
    given |= {name: options.pop(name) for name in ("start", "stop", "step") if name in options}
    constants = [opened(given.get(name, x)) for name, x in (("start", 0), ("stop", 0), ("step", 1))]
    start, _, step = constants
    dtype = limits[3] if len(limits) > 3 else dtype
    numbers = static([detach(x) for x in constants], "a limit of np.arange")
    points = np.arange(*numbers, dtype=dtype, **options)
    if points.dtype.kind in "fc":
        points = with_tangent_of(
            points, start + (1 if step is None else step) * np.arange(len(points))
        )
    return wrapped(points)


@replaces_class(np.ndenumerate)
def _ndenumerate(arr: Any) -> Iterable[tuple[Any, Any]]:
    boxes = boxes_in([arr])
    if all(map(is_plain, boxes)):
        return np.ndenumerate(arr)
    array = call_function(np.asarray, (arr,), {})
    return ((index, array[index]) for index in np.ndindex(array.shape))


@replaces(np.fromiter)
def _fromiter(iter: Iterable[Any], dtype: Any, count: int = -1, **kwargs: Any) -> Array:
    items = list(iter if count < 0 else itertools.islice(iter, count))
    boxes = boxes_in(items)
    if len(items) < count or all(map(is_plain, boxes)):
        return call_plain(np.fromiter, (items, dtype, count), kwargs, boxes)
    return call_function(np.array, (items, np.dtype(dtype).base), {})
