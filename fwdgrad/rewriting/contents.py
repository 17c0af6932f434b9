"""What the arguments of a call hold, as far as that can be found without running the user's code."""

from __future__ import annotations

import gc
import sys
from collections.abc import Iterable
from types import FunctionType, GeneratorType, ModuleType
from typing import Any

import numpy as np

from ..mutable.leftovers import MARKED_TYPES
from ..mutable.opening import CONSTANT_TYPES, is_traced_instance, seen
from ..names import dotted_name
from ..numpy.devices import ARRAY_TYPES
from ..tracer import Box

_LIBRARIES = {"numpy", "scipy", "cupy", "cupyx", "uarray"}
_INERT_TYPES = CONSTANT_TYPES - {slice}  # np.r_ takes traced values in a slice
_WITHOUT_DATA = type, ModuleType, np.dtype, np.ufunc, type(np.sum)


def are_inert(values: Iterable[Any], visited: set[int] | None = None) -> bool:
    """Whether no traced value can come of them, so that NumPy or SciPy can run at full speed.

    A function, an iterator or an object of the user's is never inert: it may reach anything.
    """
    for x in values:
        kind = type(x)
        if kind in _INERT_TYPES:
            continue
        if kind in ARRAY_TYPES:
            if x.dtype.hasobject or seen(x) is not x:
                return False
        elif (kind is list or kind is tuple) and _INERT_TYPES.issuperset(map(type, x)):
            continue
        elif issubclass(kind, Box) or not _is_inert(x, visited := visited or set()):
            return False
    return True


def _is_inert(x: Any, visited: set[int]) -> bool:
    kind = type(x)
    if id(x) in visited or issubclass(kind, _WITHOUT_DATA):
        return True
    visited.add(id(x))
    if kind in MARKED_TYPES or issubclass(kind, np.ndarray):
        if seen(x) is not x or is_traced_instance(x) or np.asarray(x).dtype.hasobject:
            return False
        return not any(issubclass(type(y), Box) for y in getattr(x, "__dict__", {}).values())
    package = dotted_name(x if kind is FunctionType else kind).partition(".")[0]
    if kind is FunctionType:
        return package in _LIBRARIES and are_inert(x.__closure__ or (), visited)
    if kind is GeneratorType or not (package in _LIBRARIES or package in sys.stdlib_module_names):
        return False
    return are_inert([x.base] if kind is np.flatiter else gc.get_referents(x), visited)
