"""What a callable is called, found without running any of the user's code."""

from __future__ import annotations

import sys
from types import FunctionType, ModuleType
from typing import Any

import numpy as np


def dotted_name(f: Any) -> str:
    """Where a callable, or else its class, is defined."""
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


def is_compiled_function(f: object) -> bool:
    kind = type(f)
    is_multimethod = kind.__module__ == "uarray" and kind.__name__ == "_Function"  # scipy.fft's
    is_cythons = kind.__name__ in ("cython_function_or_method", "fused_cython_function")
    return issubclass(kind, type(len) | type(np.sum)) or is_cythons or is_multimethod


def full_name(func: object) -> str:
    """The name by which users know a function, for a message."""
    module, name = getattr(func, "__module__", None), getattr(func, "__name__", repr(func))
    return f"{module}.{name}" if module else name
