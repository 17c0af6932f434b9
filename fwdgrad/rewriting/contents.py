"""What the arguments of a call hold, as far as that can be found without running the user's code."""

from __future__ import annotations

import gc
import sys
from collections.abc import Iterable, Iterator
from types import CodeType, FunctionType, GeneratorType, ModuleType
from typing import Any

import numpy as np

from ..mutable.handles import CONSTANT_TYPES, seen
from ..mutable.leftovers import MARKED_TYPES
from ..mutable.scopes import open_scope
from ..mutable.shadows import any_shadow_of, unseen_read
from ..numpy.devices import ARRAY_TYPES
from ..tracer import Box
from .choosers import dotted_name

_LIBRARIES = {"numpy", "scipy", "cupy", "cupyx", "uarray"}
_INERT_TYPES = CONSTANT_TYPES - {slice}  # np.r_ takes traced values in a slice
_WITHOUT_DATA = type, ModuleType, np.dtype, np.ufunc, type(np.sum)
_MOST_OBJECTS = 400  # that are searched for an array with a shadow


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
        return seen(x) is x and not np.asarray(x).dtype.hasobject
    package = dotted_name(x if kind is FunctionType else kind).partition(".")[0]
    if kind is FunctionType:
        return package in _LIBRARIES and are_inert(x.__closure__ or (), visited)
    if kind is GeneratorType or not (package in _LIBRARIES or package in sys.stdlib_module_names):
        return False
    return are_inert([x.base] if kind is np.flatiter else gc.get_referents(x), visited)


def refuse_hidden_shadows(values: Iterable[Any]) -> None:
    """Raise if code that we do not see could get from these values to an array with a shadow."""
    if not ((scope := open_scope()) and scope.restores):
        return
    queue, visited = list(values), set()
    for x in queue:
        kind = type(x)
        if kind in ARRAY_TYPES or issubclass(kind, np.ndarray):
            if (shadow := any_shadow_of(x)) and not shadow.scope.has_ended:
                raise unseen_read()
        elif len(queue) < _MOST_OBJECTS and id(x) not in visited:
            visited.add(id(x))
            queue += [part for part in _parts_of(x) if type(part) not in CONSTANT_TYPES]


def _parts_of(x: Any) -> list[Any]:
    if type(x) is FunctionType:
        named = [x.__globals__.get(name) for name in names_in(x.__code__)]
        return [*(x.__closure__ or ()), x.__defaults__, *named]
    if type(x) is np.flatiter:
        return [x.base]
    return [] if issubclass(type(x), (Box, *_WITHOUT_DATA)) else gc.get_referents(x)


def names_in(code: CodeType) -> Iterator[str]:
    """The globals and attributes that code mentions, also in the functions inside it."""
    yield from code.co_names
    for constant in code.co_consts:
        if type(constant) is CodeType:
            yield from names_in(constant)
