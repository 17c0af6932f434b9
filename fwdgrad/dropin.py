"""The drop-in modules, such as `fwdgrad.numpy`. A name is looked up in the original when it is used.

Rewritten code needs none of them. Their functions bring a call to us from code that is not followed.
"""

from __future__ import annotations

import functools
import importlib
import importlib.machinery
import importlib.util
import sys
import types
from typing import Any

import numpy as np

from . import numpy as numpy_drop_in
from .definitions import load_definitions
from .errors import DifferentiationError
from .library.stand_ins import StandIn
from .mutable.handles import HANDLES
from .mutable.opening import seen_inside
from .mutable.scopes import open_scope
from .names import dotted_name, is_compiled_function
from .rewriting.calls import call
from .rewriting.running import Running

_PACKAGES = {"numpy", "scipy", "cupy"}
# These never compute with floats, or they depend on who their caller is.
_LEFT_ALONE = (
    *[f"numpy.{name}" for name in ("testing", "typing", "exceptions", "dtypes", "f2py")],
    *["cupy.cuda", "cupy.testing"],
)


class DropIn(StandIn):
    """A function that takes traced values wherever it is called."""

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if open_scope() is not None:
            return seen_inside(call(self._original, *args, **kwargs))
        if set(HANDLES).isdisjoint(map(type, args)):
            try:
                return self._original(*args, **kwargs)
            except DifferentiationError:
                pass  # a thread that we do not know of has no scope, but may have traced values
        with Running():
            return seen_inside(call(self._original, *args, **kwargs))


def _is_dropped_in(value: Any) -> bool:
    name = dotted_name(value)
    return name.partition(".")[0] in _PACKAGES and not name.startswith(_LEFT_ALONE)


@functools.cache
def _function_for(original: Any) -> DropIn:
    load_definitions(dotted_name(original))
    return DropIn(original)


@functools.cache
def _module_for(original: types.ModuleType) -> types.ModuleType:
    if original.__name__ in _PACKAGES:
        return sys.modules.get(f"fwdgrad.{original.__name__}", original)
    module = types.ModuleType(f"fwdgrad.{original.__name__}", original.__doc__)
    module.__path__ = []
    return serve(module, original)


def serve(module: types.ModuleType, original: types.ModuleType) -> types.ModuleType:
    """Let a module answer for the names of the original."""
    vars(module).update(
        __getattr__=functools.partial(attribute, original, vars(module)),
        __dir__=lambda: dir(original),
    )
    return module


def attribute(original: types.ModuleType, namespace: dict[str, Any], name: str) -> Any:
    """The ``__getattr__`` of a drop-in module."""
    if name == "__all__" and not hasattr(original, name):
        return [name for name in dir(original) if not name.startswith("_")]
    value = getattr(original, name)
    if name.startswith("__") or not _is_dropped_in(value):
        return value  # perhaps a test's mock, which must not outlive that test
    if isinstance(value, types.ModuleType):
        value = _module_for(value)
    elif (
        type(value) is types.FunctionType
        or is_compiled_function(value)
        or hasattr(type(value), "nin")
    ):
        value = _function_for(value)
    return namespace.setdefault(name, value)


class _SubmoduleFinder:
    """Lets ``import fwdgrad.numpy.linalg`` find the drop-in for any submodule."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        ours, _, original = name.partition(".")
        if ours != "fwdgrad" or original.partition(".")[0] not in _PACKAGES:
            return None
        if original not in sys.modules and importlib.util.find_spec(original) is None:
            return None
        return importlib.machinery.ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: Any) -> types.ModuleType:
        return _module_for(importlib.import_module(spec.name.removeprefix("fwdgrad.")))

    def exec_module(self, module: types.ModuleType) -> None:
        pass


serve(numpy_drop_in, np)
sys.meta_path.append(_SubmoduleFinder())
