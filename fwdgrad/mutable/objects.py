"""Arrays of objects, whose elements may be traced scalars, as in a row of a table with text in it."""

from __future__ import annotations

import numpy as np

from ..numpy.arrays import Array
from ..rule_types import Value
from ..tracer import Box
from .opening import BaseArrayHandle, BaseHandle, seen


def object_array(x: Value) -> Array:
    """A real array with a handle for each element. NumPy would ask a handle for its plain numbers."""
    if not issubclass(type(x := seen(x)), Box | list | tuple):
        return np.asarray(x, object)
    if issubclass(type(x), BaseHandle) and not x.ndim:
        result = np.empty((), object)
        result[()] = x[()] if issubclass(type(x), BaseArrayHandle) else x
        return result
    rows = [object_array(row) for row in x]
    return np.stack(rows) if rows else np.empty(np.shape(x), object)


def holds_handles(x: Value) -> bool:
    if type(x) is not np.ndarray or x.dtype != object:
        return False
    return any(issubclass(kind, BaseHandle) for kind in set(map(type, x.flat)))
