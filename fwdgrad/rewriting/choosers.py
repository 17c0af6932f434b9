"""The table that says what becomes of a call in rewritten code.

A chooser is given a callable and the values of its arguments, and returns what to call in its place.
The table has choosers for single objects, and for dotted names such as that of a package.
"""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable
from types import FunctionType, ModuleType
from typing import Any, TypeVar

import numpy as np

from ..user_code import is_users

Function = Callable[..., Any]
Chooser = Callable[[Any, tuple[Any, ...]], Function]
C = TypeVar("C", bound=Chooser)

# By id, since a callable need not be hashable. The pair keeps that id from being reused.
by_object: dict[int, tuple[Any, Chooser]] = {}
by_name: dict[str, Chooser] = {}

# Parts of the libraries are slow to import, so we define a part once the user turns to it.
_DEFINED_ON_DEMAND = {
    "numpy.polynomial": "fwdgrad.library.polynomial_series",
    "numpy.random": "fwdgrad.library.random",
    "builtins.SuperLU": "fwdgrad.scipy.rules.sparse",
}


def chooses_for(*targets: Any) -> Callable[[C], C]:
    """Register a chooser for objects, or for all that is defined under the names in a string."""

    def register(chooser: C) -> C:
        for target in targets:
            if isinstance(target, str):
                by_name.update(dict.fromkeys(target.split(), chooser))
            else:
                by_object[id(target)] = target, chooser
        return chooser

    return register


def registered_chooser(f: Any) -> Chooser | None:
    """The one for ``f`` itself, or else for the longest start of its name."""
    name = dotted_name(f)
    load_definitions(name)
    if id(f) in by_object:
        return by_object[id(f)][1]
    is_namesake = type(f) is FunctionType and name.partition(".")[0] in sys.stdlib_module_names
    if is_namesake and is_users(f.__globals__):  # the user's own code.py or queue.py
        return None
    while name and name not in by_name:
        name = name.rpartition(".")[0]
    return by_name.get(name)


def load_definitions(name: str) -> None:
    if name.startswith("scipy."):
        importlib.import_module("fwdgrad.scipy.rules").load(name)
    elif module := _DEFINED_ON_DEMAND.get(".".join(name.split(".")[:2])):
        importlib.import_module(module)


def dotted_name(f: Any) -> str:
    """Where a callable, or else its class, is defined. This runs none of the user's code."""
    kind = type(f)
    if kind is FunctionType:  # not by its __module__, which a decorator copies from another
        return f"{f.__globals__.get('__name__')}.{f.__code__.co_qualname}"
    if kind is np.ufunc:  # these do not say where they are from
        is_scipys = getattr(sys.modules.get("scipy.special._ufuncs"), f.__name__, None) is f
        return f"{'scipy.special' if is_scipys else 'numpy'}.{f.__name__}"
    if issubclass(kind, ModuleType):
        return str(object.__getattribute__(f, "__dict__").get("__name__"))
    if issubclass(kind, type):
        return f"{f.__module__}.{f.__qualname__}"
    if kind is type(str.join) or kind is type(str.__add__):
        return f"{f.__objclass__.__module__}.{f.__qualname__}"
    if kind is type(len) and type(f.__self__) is type:  # a compiled class method
        return f"{dotted_name(f.__self__)}.{f.__name__}"
    if is_compiled_function(f):
        return f"{getattr(f, '__module__', None) or 'builtins'}.{f.__name__}"
    return dotted_name(kind)


def is_compiled_function(f: Any) -> bool:
    kind = type(f)
    is_multimethod = kind.__module__ == "uarray" and kind.__name__ == "_Function"  # scipy.fft's
    is_cythons = kind.__name__ in ("cython_function_or_method", "fused_cython_function")
    return issubclass(kind, type(len) | type(np.sum)) or is_cythons or is_multimethod


def class_member(kind: type, name: str) -> Any:
    """What a class or its bases hold under a name, without binding it, or None."""
    for base in kind.__mro__:
        if name in base.__dict__:
            return base.__dict__[name]
    return None


def has_member(kind: type, name: str) -> bool:
    """A class may set a special method to None, to say that it does not support it."""
    return any(name in base.__dict__ for base in kind.__mro__)
