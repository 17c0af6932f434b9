"""Drop-in modules. A name is looked up in the original when it is first used."""

from __future__ import annotations

import importlib
import importlib.machinery
import importlib.util
import sys
import types
from typing import Any

import numpy as np

from . import cupy_functions
from .borrowed import instance_like
from .functions import Function, StandIn, Ufunc, substitute_for, substitutes

LIBRARIES = {"numpy", "scipy", "cupy", "cupyx", "math", "cmath"}
_PACKAGES = {"numpy", "scipy", "cupy"}  # these have a drop-in that can be imported: fwdgrad.numpy
# These never compute with floats, or they depend on who their caller is.
_LEFT_ALONE = (
    *[f"numpy.{name}" for name in ("testing", "typing", "exceptions", "dtypes", "f2py")],
    *["cupy.cuda", "cupy.testing", "cupyx.profiler"],
)
_FUNCTIONS = (types.FunctionType, types.BuiltinFunctionType, types.MethodType, type(np.sum))


def origin(value: Any) -> str:
    """The name of the module that defines a value, or its type. It runs none of the value's code."""
    kind = type(value)
    if issubclass(kind, types.ModuleType):
        return object.__getattribute__(value, "__dict__").get("__name__", "")
    if kind is np.ufunc:  # these do not say where they are from
        special = getattr(sys.modules.get("scipy.special"), "_ufuncs", None)
        is_numpys = special is None or getattr(np, value.__name__, None) is value
        return "numpy" if is_numpys else "scipy.special"
    if _is_function(value) and _is_method(value):
        owner = str(type(value.__self__).__module__)
        if owner.startswith("numpy.random"):
            return owner
    if _is_function(value) or issubclass(kind, type):
        return str(getattr(value, "__module__", ""))
    return str(kind.__module__)


def stand_in(value: Any) -> Any:
    """What a drop-in has in the place of ``value``. For most values that is the value itself."""
    if id(value) in substitutes:
        return substitutes[id(value)][1]
    if issubclass(type(value), StandIn):
        return value
    owner = value.__self__ if type(value) is types.BuiltinFunctionType else value
    if type(owner) is getattr(sys.modules.get("scipy.sparse.linalg"), "SuperLU", None):
        return importlib.import_module("fwdgrad.scipy.rules.sparse").factors_like(value)
    name = origin(value)
    if name.partition(".")[0] not in LIBRARIES or name.startswith(_LEFT_ALONE):
        return value
    if isinstance(value, types.ModuleType):
        return substitute_for(value)(_module_for(value))
    _load_definitions(value, name)
    return substitutes[id(value)][1] if id(value) in substitutes else _new_stand_in(value, name)


def _load_definitions(value: Any, name: str) -> None:
    """Parts of the libraries are slow to import, so we define a part once the user turns to it."""
    if name.startswith("cupy"):
        cupy_functions.connect()
    elif name.startswith("scipy.stats") or (name.startswith("scipy") and callable(value)):
        importlib.import_module("fwdgrad.scipy.rules").load(name)
    elif name.startswith("numpy.polynomial"):
        importlib.import_module("fwdgrad.dropin.polynomial_series")
    elif name.startswith("numpy.random"):
        importlib.import_module("fwdgrad.dropin.random")


def _new_stand_in(value: Any, name: str) -> Any:
    """For something from the library's module ``name`` for which no substitute is registered."""
    is_function = _is_function(value)
    is_method = is_function and _is_method(value)
    if name.startswith("cupy"):
        return cupy_functions.stand_in(value, is_function and not is_method)
    if name.startswith("scipy.stats"):
        ours = importlib.import_module("fwdgrad.scipy.rules.stats").distribution_like(value)
        if ours is not None:
            return ours
    if name.startswith("numpy.random"):
        from .random import generator_like

        if not callable(value):
            return generator_like(value)
        if is_method:
            return Function(value, getattr(generator_like(value.__self__), value.__name__))
    if type(value) is np.ufunc:
        return substitute_for(value)(Ufunc(value))
    if not is_function or name.partition(".")[0] not in _PACKAGES:
        return instance_like(value)
    return Function(value) if is_method else substitute_for(value)(Function(value))


def _is_function(value: Any) -> bool:
    kind = type(value)
    is_multimethod = kind.__module__ == "uarray" and kind.__name__ == "_Function"  # scipy.fft's
    return issubclass(kind, _FUNCTIONS) or "cython_function" in kind.__name__ or is_multimethod


def _is_method(function: Any) -> bool:
    return not isinstance(getattr(function, "__self__", None), types.ModuleType | None)


def _module_for(original: types.ModuleType) -> types.ModuleType:
    if original.__name__ in _PACKAGES:
        return importlib.import_module(f"fwdgrad.{original.__name__}")
    module = types.ModuleType(f"fwdgrad.{original.__name__}", original.__doc__)
    vars(module).update(
        __path__=[],
        __getattr__=lambda name: attribute(original, vars(module), name),
        __dir__=lambda: dir(original),
    )
    return module


def attribute(original: types.ModuleType, namespace: dict[str, Any], name: str) -> Any:
    """The ``__getattr__`` of a drop-in module."""
    if name == "__all__" and not hasattr(original, name):
        return [name for name in dir(original) if not name.startswith("_")]
    value = getattr(original, name)
    if name.startswith("__"):
        return value
    ours = stand_in(value)
    if ours is value and callable(value) and origin(value).partition(".")[0] not in LIBRARIES:
        return value  # perhaps a test's mock, which must not outlive that test
    return namespace.setdefault(name, ours)


class _Finder:
    """Lets ``import fwdgrad.numpy.linalg`` find the drop-in for any submodule."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        ours, _, original = name.partition(".")
        if ours != "fwdgrad" or original.partition(".")[0] not in _PACKAGES:
            return None
        if original not in sys.modules and importlib.util.find_spec(original) is None:
            return None
        return importlib.machinery.ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: Any) -> types.ModuleType:
        original = importlib.import_module(spec.name.removeprefix("fwdgrad."))
        ours = stand_in(original)
        return _module_for(original) if ours is original else ours

    def exec_module(self, module: types.ModuleType) -> None:
        pass


sys.meta_path.append(_Finder())
