"""Ways to build an array that NumPy hands to no protocol: np.r_, np.c_, iterators and callbacks."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from typing import Any

import numpy as np

from ..mutable.calls import boxes_in, call_function, call_plain
from ..mutable.handles import is_plain
from ..numpy.numpy_wrapper import Array
from .borrowed import copy_of, def_borrowed
from .functions import StandIn, replaces, substitute_for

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


@replaces(np.fromiter)
def _fromiter(iter: Iterable[Any], dtype: Any, count: int = -1, **kwargs: Any) -> Array:
    items = list(iter if count < 0 else itertools.islice(iter, count))
    boxes = boxes_in(items)
    if len(items) < count or all(map(is_plain, boxes)):
        return call_plain(np.fromiter, (items, dtype, count), kwargs, boxes)
    return call_function(np.array, (items, np.dtype(dtype).base), {})
