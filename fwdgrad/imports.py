"""The import swap: for the length of a call, the user's own code finds drop-ins under its names.

We look for *slots* that hold something of NumPy, SciPy or math: the globals of the user's modules,
closure cells, and the attributes of the user's objects. The libraries themselves are never touched.
"""

from __future__ import annotations

import functools
import importlib
import os
import sys
import threading
import types
from collections.abc import Iterable
from typing import Any

import numpy as np

from .dropin.namespaces import stand_in
from .numpy.numpy_vspaces import SCALAR_TYPES
from .tracer import Box
from .user_code import NEVER_SWAPPED, Namespace, adopt, is_users

_DATA = {*SCALAR_TYPES, str, bytes, type(None), np.ndarray, range, slice}
_LONGEST_SEARCHED = 64  # items; a longer container is taken to hold data
_DEEPEST = 6  # references, from f or from a module
_MOST_PLANS = 1024

_lock = threading.RLock()
_included: list[Namespace] = []
_only_names: dict[int, tuple[str, ...]] = {}
_plans: dict[int, _Plan] = {}
_swapped: dict[Any, list[Any]] = {}  # by slot: how many calls need it, the original, the stand-in


def include(module: types.ModuleType | str) -> None:
    """Count an installed module, with its submodules, as your own code, so that it is swapped too.

    >>> import colorsys
    >>> include(colorsys)
    """
    if isinstance(module, str):
        module = importlib.import_module(module)
    if not isinstance(module, types.ModuleType):
        raise TypeError(f"include needs a module or its name, not a {type(module).__name__}.")
    if module.__name__.removeprefix("fwdgrad.").partition(".")[0] in NEVER_SWAPPED:
        raise ValueError(f"{module.__name__} cannot be included: fwdgrad never changes it.")
    always_swap(module)


def always_swap(module: types.ModuleType, only: tuple[str, ...] = ()) -> None:
    with _lock:
        _adopt(module.__name__)
        if only:
            _only_names[id(vars(module))] = only
        if not any(namespace is vars(module) for namespace in _included):
            _included.append(vars(module))


def _adopt(name: str) -> None:
    if adopt(name):
        _plans.clear()  # they may have passed it by


class _Cell:
    """A closure cell, or the defaults of a function, read and written as a dict is."""

    def __init__(self, owner: Any) -> None:
        self.owner = owner

    def get(self, name: str) -> Any:
        try:
            return getattr(self.owner, name)
        except ValueError:  # the cell is empty
            return None

    def __setitem__(self, name: str, value: Any) -> None:
        setattr(self.owner, name, value)


class _Plan:
    """The slots that some objects lead to, and the modules, which have plans of their own."""

    def __init__(self) -> None:
        self.slots: list[tuple[Any, Any, Any, Any, Any]] = []  # key, holder, name, original, ours
        self.modules: dict[int, Namespace] = {}
        self.identities: list[int] = []
        self._seen: set[int] = set()

    def search_slots(self, holder: Any, items: Iterable[tuple[Any, Any]], depth: int) -> None:
        for name, value in items:
            if type(value) in _DATA or isinstance(value, Box):
                continue
            key = id(getattr(holder, "owner", holder)), name
            original = value
            if key in _swapped and _swapped[key][2] is value:
                original = _swapped[key][1]
            elif (value := stand_in(original)) is original:
                self.search(value, depth + 1)
                continue
            self.slots.append((key, holder, name, original, value))

    def search(self, x: Any, depth: int = 0) -> None:
        kind = type(x)
        if kind in _DATA or id(x) in self._seen or depth > _DEEPEST or isinstance(x, Box):
            return
        self._seen.add(id(x))
        inside: Iterable[Any] = ()
        if kind is types.FunctionType:
            self._add_function(x, depth)
            inside = (vars(x).get("__wrapped__"),)
        elif kind is types.MethodType:
            inside = x.__func__, x.__self__
        elif kind is functools.partial:
            inside = x.func, x.args, x.keywords
        elif isinstance(x, types.ModuleType):
            self._add_module(vars(x))
        elif isinstance(x, type):
            for base in x.__mro__[:-1]:
                self._add_module(getattr(sys.modules.get(base.__module__), "__dict__", {}))
        elif kind is dict or kind is list:
            if len(x) <= _LONGEST_SEARCHED:
                inside = list(x.values() if kind is dict else x)
        elif issubclass(kind, tuple):
            inside = x if len(x) <= _LONGEST_SEARCHED else ()
        else:
            inside = self._add_instance(x, depth)
        for part in inside:
            self.search(part, depth + 1)

    def _add_function(self, function: types.FunctionType, depth: int) -> None:
        users = self._add_module(function.__globals__)
        for cell in map(_Cell, function.__closure__ or ()):
            value = cell.get("cell_contents")
            if users:
                self.search_slots(cell, [("cell_contents", value)], depth)
            elif callable(value):  # a library's decorator, around the user's function
                self.search(value, depth + 1)
        if users and function.__defaults__:
            ours = tuple(x if type(x) in _DATA else stand_in(x) for x in function.__defaults__)
            key = id(function), "__defaults__"
            if key in _swapped:
                _, original, swapped = _swapped[key]
                self.slots.append((key, _Cell(function), key[1], original, swapped))
            elif any(a is not b for a, b in zip(ours, function.__defaults__)):
                self.slots.append((key, _Cell(function), key[1], function.__defaults__, ours))
            self.search(function.__defaults__, depth + 1)

    def _add_instance(self, x: Any, depth: int) -> Iterable[Any]:
        try:
            attributes = object.__getattribute__(x, "__dict__")
        except AttributeError:
            attributes = {}
        module = getattr(sys.modules.get(type(x).__module__), "__dict__", {"__name__": "__main__"})
        if is_users(module) or type(x) is types.SimpleNamespace:
            self.search(type(x), depth)
            self.search_slots(attributes, list(attributes.items()), depth)
            return ()
        return [attributes.get(name) for name in ("__wrapped__", "_f", "_rules", "pyfunc")]

    def _add_module(self, namespace: Namespace) -> bool:
        if namespace and is_users(namespace):
            self.modules[id(namespace)] = namespace
            return True
        return False


def _plan_of(namespace: Namespace) -> _Plan:
    """The plan of a module, made again only if one of its names has been rebound."""
    plan = _plans.get(id(namespace))
    if plan is not None and plan.slots and plan.slots[0][0] in _swapped:
        return plan
    identities = list(map(id, namespace.values()))
    if plan is None or plan.identities != identities:
        if len(_plans) >= _MOST_PLANS:
            _plans.clear()
        plan = _plans[id(namespace)] = _Plan()
        plan.identities, plan.modules[id(namespace)] = identities, namespace
        named = [(k, v) for k, v in list(namespace.items()) if not str(k).startswith("__")]
        if id(namespace) in _only_names:
            named = [(name, namespace.get(name)) for name in _only_names[id(namespace)]]
        plan.search_slots(namespace, named, 0)
        plan.search(sys.modules.get((namespace.get("__package__") or "").partition(".")[0]))
    return plan


def _adopt_package_of(f: Any) -> None:
    while isinstance(f, functools.partial | types.MethodType) or "_f" in getattr(f, "__dict__", ()):
        f = getattr(f, "func", None) or getattr(f, "__func__", None) or f._f  # type: ignore[union-attr]
    name = getattr(f, "__module__", None) or ""
    module, package = sys.modules.get(name), name.partition(".")[0]
    if module is not None and not is_users(vars(module)):  # noqa: SIM102
        if package not in NEVER_SWAPPED and package not in sys.stdlib_module_names:
            _adopt(package)


class SwappedImports:
    """A context in which ``f``, and all of the user's code that it reaches, uses the drop-ins."""

    def __init__(self, f: Any, *arguments: Any) -> None:
        self._roots, self._slots = (f, *arguments), []  # type: ignore[var-annotated]

    def __enter__(self) -> None:
        if os.environ.get("FWDGRAD_SWAP_IMPORTS") == "0":
            return
        with _lock:
            _adopt_package_of(self._roots[0])
            first = _Plan()
            for root in self._roots:
                first.search(root)
            modules = first.modules | {id(namespace): namespace for namespace in _included}
            slots, pending = first.slots, list(modules.values())
            for namespace in pending:
                plan = _plan_of(namespace)
                slots += plan.slots
                for key, reached in plan.modules.items():
                    if key not in modules:
                        modules[key] = reached
                        pending.append(reached)
            for slot in slots:
                key, holder, name, original, ours = slot
                if key in _swapped:
                    _swapped[key][0] += 1
                elif holder.get(name) is original:
                    _swapped[key] = [1, original, ours]
                    holder[name] = ours
                else:
                    continue
                self._slots.append(slot)

    def __exit__(self, *exception: object) -> None:
        with _lock:
            for key, holder, name, _, _ in self._slots:
                entry = _swapped[key]
                entry[0] -= 1
                if not entry[0]:
                    del _swapped[key]
                    if holder.get(name) is entry[2]:  # unless the user's code has rebound it
                        holder[name] = entry[1]


def _new_lock() -> None:
    global _lock
    _lock = threading.RLock()  # another thread may have held it at the fork


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_new_lock)
