"""Composites that NumPy has already written.

Much of NumPy and SciPy is plain Python over their own functions, like any user's code. We run a copy
of such a function whose globals are drop-ins, so the library itself is not touched.
"""

from __future__ import annotations

import builtins
import contextvars
import functools
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from ..containers import leaves_of, map_leaves
from ..mutable.calls import on_handles
from ..mutable.handles import opened, wrapped
from ..numpy.arrays import array_module
from ..numpy.devices import DEVICE_TYPES
from ..numpy.numpy_boxes import ArrayBox
from ..numpy.numpy_wrapper import composites
from ..tracer import dispatched
from .functions import replaces_class, substitutes


def _import(
    name: str, globals: Any = None, locals: Any = None, names: Any = (), level: int = 0
) -> Any:
    """So that ``from . import x`` inside a borrowed function finds a drop-in too."""
    module = builtins.__import__(name, globals, locals, names, level)
    return translated(module) if names else module


_BUILTINS = vars(builtins) | {"__import__": _import}


class _Globals(dict[str, Any]):
    """The globals of the copies from one module. Each name is translated when it is first used."""

    def __init__(self, original: dict[str, Any]) -> None:
        # Without a file, and under another name, the copies count as the user's code.
        super().__init__(__name__=f"borrowed.{original['__name__']}", __builtins__=_BUILTINS)
        self["__package__"] = original.get("__package__")
        self.original = original

    def __missing__(self, name: str) -> Any:
        if name.startswith("__") and name.endswith("__"):
            raise KeyError(name)
        return self.setdefault(name, translated(self.original[name]))


_globals: dict[str, _Globals] = {}
_helpers: dict[int, Callable[..., Any]] = {}  # by the id of what they replace
_classes: dict[type, type] = {}


def def_helper(func: Any, ours: Callable[..., Any]) -> None:
    """Borrowed code that calls ``func`` calls ``ours`` instead. The user's code does not."""
    _helpers[id(func)] = ours


_library: contextvars.ContextVar[Any] = contextvars.ContextVar("library", default=np)


def _make(name: str, /, *args: Any, **kwargs: Any) -> Any:
    """Borrowed code makes its constants where its arguments are: with NumPy or with CuPy."""
    from .namespaces import stand_in

    return stand_in(getattr(_library.get(), name))(*args, **kwargs)


for _name in ("zeros", "ones", "eye"):
    def_helper(getattr(np, _name), functools.partial(_make, _name))


def translated(value: Any) -> Any:
    """What borrowed code finds in the place of one of its globals."""
    from .namespaces import LIBRARIES, origin, stand_in

    ours = stand_in(value)  # which loads our definitions for that part of the library
    if id(value) in _helpers:
        return _helpers[id(value)]
    if origin(value).partition(".")[0] not in LIBRARIES:
        return ours
    if isinstance(value, types.ModuleType):
        return _Module(value)
    defined = type(value) is types.FunctionType and (
        value in composites or value in on_handles or value in dispatched
    )
    replaced = getattr(substitutes.get(id(value), (None, None))[1], "_ours", None)
    if type(value) is types.FunctionType and not defined and replaced is None:
        return copy_of(value)  # a helper, which is borrowed along with its caller
    return ours


class _Module:
    def __init__(self, original: types.ModuleType) -> None:
        self._original = original

    def __getattr__(self, name: str) -> Any:
        return vars(self).setdefault(name, translated(getattr(self._original, name)))


@functools.cache
def copy_of(func: Any) -> Callable[..., Any]:
    """The Python code of a library's function, with drop-ins for all that it calls."""
    source = getattr(func, "_implementation", func)
    name = source.__globals__["__name__"]
    namespace = _globals.setdefault(name, _Globals(source.__globals__))
    cells = source.__closure__ and tuple(map(_translated_cell, source.__closure__))
    copy = types.FunctionType(
        source.__code__, namespace, source.__name__, source.__defaults__, cells
    )
    copy.__kwdefaults__ = source.__kwdefaults__
    return copy


def _translated_cell(cell: types.CellType) -> types.CellType:
    """A decorator keeps the function that it wraps in a cell."""
    inner = cell.cell_contents
    return types.CellType(copy_of(inner)) if type(inner) is types.FunctionType else cell


def def_on_handles(func: Any, definition: Callable[..., Any]) -> None:
    """Define ``func`` by code that takes handles, also for the rules and composites that call it."""

    def beside_arguments(*args: Any, **kwargs: Any) -> Any:
        if not DEVICE_TYPES:
            return definition(*args, **kwargs)
        token = _library.set(array_module(*leaves_of((args, kwargs))))
        try:
            return definition(*args, **kwargs)
        finally:
            _library.reset(token)

    def on_boxes(*args: Any, **kwargs: Any) -> Any:
        args, kwargs = map_leaves(
            lambda x: wrapped(x) if isinstance(x, ArrayBox) else x, (args, kwargs)
        )
        return map_leaves(opened, beside_arguments(*args, **kwargs))

    on_handles[func], composites[func] = beside_arguments, on_boxes


def def_borrowed(*funcs: Any) -> None:
    """Declare that the library's own code for each function can be traced as it is."""
    for func in funcs:
        def_on_handles(func, functools.partial(_call_copy, func))


def _call_copy(func: Any, /, *args: Any, **kwargs: Any) -> Any:
    return copy_of(func)(*args, **kwargs)


def def_subclass(original: type, **members: Any) -> Any:
    """Stand in for a class, and for its instances, with a subclass that has ``members``."""
    replaces_class(original)(
        lambda *args, **kwargs: type.__call__(_classes[original], *args, **kwargs)
    )
    ours = _classes[original] = substitutes[id(original)][1]
    for name, member in members.items():
        setattr(ours, name, member)
    return ours


def def_borrowed_class(original: type, **members: Any) -> None:
    """Stand in for a class with a subclass whose methods are borrowed, or are given as ``members``."""
    ours = def_subclass(original)
    inherited = {name: x for base in original.__mro__[-2::-1] for name, x in vars(base).items()}
    inherited.pop("__array__", None)  # it has to give NumPy a real array
    for name, member in inherited.items():
        if type(member) is types.FunctionType:
            setattr(ours, name, _on_demand(copy_of, member))
        elif type(member) is classmethod:
            setattr(ours, name, classmethod(_on_demand(copy_of, member.__func__)))
        elif type(member) is staticmethod:
            setattr(ours, name, staticmethod(_on_demand(translated, member.__func__)))
    for name, member in members.items():
        setattr(ours, name, member)


def _on_demand(borrow: Callable[[Any], Any], func: Any) -> Callable[..., Any]:
    return functools.wraps(func)(lambda *args, **kwargs: borrow(func)(*args, **kwargs))


def instance_like(instance: Any) -> Any:
    """For an instance of a borrowed class, one of our subclass that shares its attributes."""
    if type(instance) not in _classes:
        return instance
    ours: Any = object.__new__(_classes[type(instance)])
    ours.__dict__ = vars(instance)
    state = object.__getstate__(instance)
    for name, value in (state[1] if isinstance(state, tuple) else {}).items():  # its __slots__
        setattr(ours, name, value)
    return ours
