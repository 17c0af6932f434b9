"""Finds the *slots* in the user's code that hold something of NumPy, SciPy or math.

A slot is a global, a closure cell, a default, an attribute, or an item of a short list or dict.
The search runs none of the user's code, so it asks for types and never for ``__class__``.
"""

from __future__ import annotations

import functools
import sys
import types
from collections import OrderedDict, defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np

from .dropin.functions import StandIn, substitutes
from .dropin.namespaces import stand_in
from .numpy.arrays import SCALAR_TYPES
from .tracer import Box
from .user_code import Namespace, is_users

DATA = {*SCALAR_TYPES, str, bytes, type(None), np.ndarray, range, slice}
_DICTS = {dict, OrderedDict, defaultdict}
_NOT_REPLACED = {*DATA, *_DICTS, list}
_LONGEST_SEARCHED = 64  # items; a longer container is taken to hold data
_DEEPEST = 6  # references, from f or from a module
_FIXED = (types.FunctionType, types.ModuleType, types.BuiltinFunctionType, type, np.ufunc, StandIn)

Slot = tuple[Any, Any, Any, Any, Any]  # key, holder, name, original, ours
swapped: dict[Any, list[Any]] = {}  # by key: how many calls need it, the original, ours


def ours_for(value: Any, depth: int = 0) -> Any:
    """The stand-in for a value. What cannot be changed in place is rebuilt around stand-ins."""
    kind: Any = type(value)
    if kind in _NOT_REPLACED or issubclass(kind, Box) or depth > _DEEPEST:
        return value
    if id(value) in substitutes:
        return substitutes[id(value)][1]
    function = value.__func__ if kind is types.MethodType else value
    if type(function) is types.FunctionType and is_users(function.__globals__):
        return value  # whatever functools.wraps has made it claim
    if kind is tuple or (issubclass(kind, tuple) and hasattr(kind, "_fields")):
        parts = [ours_for(x, depth + 1) for x in value] if len(value) <= _LONGEST_SEARCHED else []
        return value if all(a is b for a, b in zip(parts, value)) else tuple.__new__(kind, parts)
    if kind is staticmethod and (function := ours_for(value.__func__)) is not value.__func__:
        return staticmethod(function)
    if kind is functools.partial:
        call = value.func, *value.args
        if (new := ours_for(call, depth + 1)) is not call:
            return functools.partial(*new, **value.keywords)
    return stand_in(value)


class _Attributes:
    """The attributes of an object or class, read and written as a dict is, past any hooks."""

    def __init__(self, owner: Any) -> None:
        self.owner, self._kind = owner, type if issubclass(type(owner), type) else object

    def get(self, name: str) -> Any:
        if self._kind is type:
            return vars(self.owner).get(name)
        try:
            return object.__getattribute__(self.owner, name)
        except (AttributeError, ValueError):  # an empty slot or cell
            return None

    def __setitem__(self, name: str, value: Any) -> None:
        self._kind.__setattr__(self.owner, name, value)  # type: ignore[call-arg,arg-type]


class _Item:
    """One value in a list, wherever the user's code moves it."""

    def __init__(self, owner: list[Any], original: Any, ours: Any) -> None:
        self.owner, self._identities = owner, (id(original), id(ours))

    def get(self, name: int) -> Any:
        return next((x for x in self.owner if id(x) in self._identities), None)

    def __setitem__(self, name: int, value: Any) -> None:
        for i, x in enumerate(self.owner):
            if id(x) in self._identities:
                self.owner[i] = value


class Plan:
    """The slots that some objects lead to, and the modules, which have plans of their own."""

    def __init__(self, is_kept: bool = False) -> None:
        self.slots: list[Slot] = []
        self.modules: dict[int, Namespace] = {}
        self._is_kept = is_kept  # for many calls, so it can afford to look at every method
        self._seen: set[int] = set()

    def search_slots(self, holder: Any, items: Iterable[tuple[Any, Any]], depth: int) -> None:
        owner = id(getattr(holder, "owner", holder))
        for name, value in items:
            if type(value) in DATA or issubclass(type(value), Box):
                continue
            key = owner, name
            if key in swapped and swapped[key][2] is value:
                _, original, ours = swapped[key]
            else:
                original, ours = value, ours_for(value)
            if ours is not original:
                self.slots.append((key, holder, name, original, ours))
            if not issubclass(type(ours), StandIn):
                self.search(original, depth + 1)

    def search(self, x: Any, depth: int = 0) -> None:
        kind = type(x)
        if kind in DATA or id(x) in self._seen or depth > _DEEPEST or issubclass(kind, Box):
            return
        self._seen.add(id(x))
        inside: Iterable[Any] = ()
        if kind is types.FunctionType:
            inside = self._add_function(x, depth)
        elif kind is types.MethodType:
            self.search(x.__func__, depth)
            inside = (x.__self__,)
        elif kind is functools.partial:
            inside = x.func, x.args, x.keywords
        elif kind is staticmethod or kind is classmethod:
            inside = (x.__func__,)
        elif issubclass(kind, types.ModuleType):
            self._add_module(_attributes_of(x))
        elif issubclass(kind, type):
            self._add_class(x, depth)
        elif kind in _DICTS:
            if len(x) <= _LONGEST_SEARCHED and "__spec__" not in x:  # that would be a module
                self.search_slots(x, list(x.items()), depth)
        elif kind is list:
            inside = self._add_list(x) if len(x) <= _LONGEST_SEARCHED else ()
        elif issubclass(kind, tuple):
            inside = tuple.__iter__(x) if tuple.__len__(x) <= _LONGEST_SEARCHED else ()
        else:
            inside = self._add_instance(x, depth)
        for part in inside:
            self.search(part, depth + 1)

    def _add_function(self, function: types.FunctionType, depth: int) -> list[Any]:
        inside = [function.__dict__["__wrapped__"]] if "__wrapped__" in function.__dict__ else []
        cells = map(_Attributes, function.__closure__) if function.__closure__ else ()
        if not self._add_module(function.__globals__):  # maybe a decorator, around the user's code
            return inside + [x for cell in cells if callable(x := cell.get("cell_contents"))]
        for cell in cells:
            self.search_slots(cell, [("cell_contents", cell.get("cell_contents"))], depth)
        if function.__defaults__:
            defaults = [("__defaults__", function.__defaults__)]
            self.search_slots(_Attributes(function), defaults, depth)
        if function.__kwdefaults__:
            inside.append(function.__kwdefaults__)
        if not depth and not self._is_kept:  # objects may have changed since their module's plan
            for x in map(function.__globals__.get, function.__code__.co_names):
                if type(x) not in DATA and not issubclass(type(x), _FIXED):
                    inside.append(x)
        return inside

    def _add_class(self, cls: type, depth: int) -> None:
        for base in cls.__mro__[:-1]:
            users = self._add_module(_module_of(base))
            if users and (self._is_kept or "<locals>" in base.__qualname__):
                for name, member in list(vars(base).items()):
                    if type(member) is staticmethod or not hasattr(type(member), "__get__"):
                        if not name.startswith("__"):
                            self.search_slots(_Attributes(base), [(name, member)], depth)
                    else:  # a stand-in would not be bound as a method is
                        self.search(member.fget if type(member) is property else member, depth + 1)

    def _add_list(self, items: list[Any]) -> list[Any]:
        inside = [x for x in items if type(x) not in DATA]
        for x in inside:
            if (ours := ours_for(x)) is not x:
                self.slots.append(((id(items), id(x)), _Item(items, x, ours), id(x), x, ours))
        if swapped and inside:  # and what another call has swapped already
            for key, (_, original, ours) in swapped.items():
                if key[0] == id(items):
                    self.slots.append((key, _Item(items, original, ours), key[1], original, ours))
        return inside

    def _add_instance(self, x: Any, depth: int) -> Iterable[Any]:
        kind, attributes = type(x), _attributes_of(x)
        if not self._add_module(_module_of(kind)) and kind is not types.SimpleNamespace:
            return [attributes.get(name) for name in ("__wrapped__", "_f", "_rules", "pyfunc")]
        if self._is_kept or len(kind.__mro__) > 2 or "<locals>" in kind.__qualname__:
            self.search(kind, depth)
        self.search_slots(attributes, list(attributes.items()), depth)
        if hasattr(kind, "__slots__"):
            members = [m for base in kind.__mro__ for m in vars(base).values()]
            names = [m.__name__ for m in members if type(m) is types.MemberDescriptorType]
            holder = _Attributes(x)
            self.search_slots(holder, [(name, holder.get(name)) for name in names], depth)
        return ()

    def _add_module(self, namespace: Namespace) -> bool:
        if id(namespace) in self.modules or (namespace and is_users(namespace)):
            self.modules[id(namespace)] = namespace
            return True
        return False


def _attributes_of(x: Any) -> Namespace:
    try:
        attributes = object.__getattribute__(x, "__dict__")
    except AttributeError:
        return {}
    return attributes if type(attributes) is dict else {}


def _module_of(cls: type) -> Namespace:
    return _attributes_of(sys.modules.get(cls.__module__))
