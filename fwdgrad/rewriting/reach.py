"""Whether code that we do not follow could get from its arguments to an array with a shadow."""

from __future__ import annotations

import gc
import sys
from collections.abc import Iterable, Iterator
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from ..mutable.opening import CONSTANT_TYPES
from ..mutable.poison import unseen_read
from ..mutable.scopes import open_scope
from ..mutable.shadows import any_shadow_of
from ..names import dotted_name
from ..numpy.devices import ARRAY_TYPES
from ..tracer import Box
from ..user_code import ENGINES, is_users
from .choosers import class_member

_MOST_OBJECTS = 400  # beyond these, only the NaN in the array's memory gives a read away
_ATOMS = CONSTANT_TYPES - {type}
_WITHOUT_DATA = Box, np.dtype, np.ufunc, type(np.sum)
_IMPLICIT = "lt le gt ge eq ne hash len bool index int float iter next getitem contains call array"
_IMPLICIT_METHODS = {f"__{name}__" for name in _IMPLICIT.split()}


def refuse_hidden_shadows(values: Iterable[Any]) -> None:
    """For code that may read any part of its arguments."""
    if reaches_shadow(values, reads_all=True):
        raise unseen_read()


def reaches_shadow(values: Iterable[Any], reads_all: bool) -> bool:
    """Python code gets only to the attributes that it names, and so does code that only calls it."""
    if not ((scope := open_scope()) and scope.restores):
        return False
    roots, names, count = [(x, reads_all) for x in values], set(_IMPLICIT_METHODS), 0
    while len(names) > count:  # a method that we come to late may name more of an earlier object
        count, queue, visited = len(names), list(roots), set()
        for x, is_whole in queue:
            if type(x) in ARRAY_TYPES or issubclass(type(x), np.ndarray):
                if (shadow := any_shadow_of(x)) and not shadow.scope.has_ended:
                    return True
                parts = x.ravel()[:_MOST_OBJECTS].tolist() if x.dtype == object else []
            elif (id(x), is_whole) in visited:
                continue
            else:
                visited.add((id(x), is_whole))
                is_whole = is_whole and type(x) not in (FunctionType, MethodType)
                parts = _parts_of(x, names, is_whole)
            if len(queue) < _MOST_OBJECTS:
                queue += [(y, is_whole) for y in parts[:_MOST_OBJECTS] if type(y) not in _ATOMS]
    return False


def _parts_of(x: Any, names: set[str], is_whole: bool) -> list[Any]:
    kind = type(x)
    if kind is FunctionType:
        if _is_library(x):
            return [*(x.__closure__ or ())]
        names.update(own := set(names_in(x.__code__)))
        return [
            *(x.__closure__ or ()),
            x.__defaults__,
            *map(x.__globals__.get, own if is_users(x.__globals__) else ()),
        ]
    if issubclass(kind, type):
        return [] if _is_library(x) else _members(x, names)
    if issubclass(kind, ModuleType):
        return [] if _is_library(x) else [*map(object.__getattribute__(x, "__dict__").get, names)]
    if kind is np.flatiter:
        return [x.base]
    if kind is property:
        return [x.fget]
    if issubclass(kind, _WITHOUT_DATA):
        return []
    if is_whole or not kind.__dictoffset__ or _is_library(kind):
        return gc.get_referents(x)
    if issubclass(kind, list | tuple | dict) or class_member(kind, "__dict__") is None:
        return gc.get_referents(x)
    attributes = class_member(kind, "__dict__").__get__(x)
    held = [attributes[name] for name in names.intersection(attributes)]
    return held + _members(kind, names.difference(attributes))


def _members(kind: type, names: set[str]) -> list[Any]:
    """Those of an installed package hold none of the user's arrays, and lead to much of its code."""
    found = [vars(base)[name] for base in kind.__mro__ for name in names.intersection(vars(base))]
    return [
        x
        for x in found
        if type(x) is not FunctionType or is_users(x.__globals__) or x.__name__ in _IMPLICIT_METHODS
    ]


def _is_library(x: Any) -> bool:
    package = dotted_name(x).partition(".")[0]
    return package in ENGINES or package in sys.stdlib_module_names or package == "numba"


def names_in(code: CodeType) -> Iterator[str]:
    """The globals and attributes that code mentions, also in the functions inside it."""
    yield from code.co_names
    for constant in code.co_consts:
        if type(constant) is CodeType:
            yield from names_in(constant)
