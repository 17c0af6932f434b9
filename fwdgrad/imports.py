"""The import swap: for the length of a call, the user's own code finds drop-ins under its names.

`slots` finds the names, and here they are swapped and restored. The libraries are never touched.
"""

from __future__ import annotations

import functools
import importlib
import os
import sys
import threading
import types
from collections.abc import Sequence
from contextvars import ContextVar
from typing import Any

from .mutable.handles import HANDLES
from .slots import DATA, Plan, Slot, ours_for, swapped
from .user_code import NEVER_SWAPPED, Namespace, adopt, is_users

_MOST_PLANS = 1024
_NUMBERS = {*DATA, *HANDLES}

_lock = threading.RLock()
# A rule or an inner operator need not go through a large package again.
_enclosing: ContextVar[SwappedImports | None] = ContextVar("enclosing_swap", default=None)
_included: dict[int, Namespace] = {}
_only_names: dict[int, tuple[str, ...]] = {}
_plans: dict[int, tuple[Plan, list[int], list[int]]] = {}  # with what was bound: see _plan_of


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
        _included[id(vars(module))] = vars(module)


def _adopt(name: str) -> None:
    if adopt(name):
        _plans.clear()  # they may have passed it by


def _plan_of(namespace: Namespace) -> Plan:
    """The plan of a module, made again only if a name is rebound to or from more than data."""
    only = _only_names.get(module := id(namespace))
    identities = list(map(id, map(namespace.get, only) if only else namespace.values()))
    plan, last_identities, last_code = _plans.get(module, (None, None, None))
    if plan is not None and identities == last_identities:
        return plan
    named = {name: x for name, x in namespace.copy().items() if type(x) not in DATA}
    for (owner, name), (_, original, ours) in swapped.items():
        if owner == module and named.get(name) is ours:
            named[name] = original
    code = [*map(id, named), *map(id, named.values())]
    if plan is None or code != last_code:
        if len(_plans) >= _MOST_PLANS:
            _plans.clear()
        plan = Plan(is_kept=True)
        names = only or [x for x in named if not str(x).startswith("__")]
        plan.search_slots(namespace, [(name, namespace.get(name)) for name in names], 0)
        plan.search(sys.modules.get((namespace.get("__package__") or "").partition(".")[0]))
        plan.modules[module] = namespace  # which also keeps its id from being reused
    _plans[module] = plan, identities, code
    return plan


def _adopt_package_of(f: Any) -> None:
    while type(f) is not types.FunctionType:
        if isinstance(f, functools.partial):
            f = f.func
        elif isinstance(f, types.MethodType):
            f = f.__func__
        elif type(f).__module__.startswith("fwdgrad.") and "_f" in getattr(f, "__dict__", ()):
            f = f._f
        else:
            break
    name = getattr(f, "__module__", None) or ""
    module, package = sys.modules.get(name), name.partition(".")[0]
    if module is not None and not is_users(vars(module)):  # noqa: SIM102
        if package not in NEVER_SWAPPED and package not in sys.stdlib_module_names:
            _adopt(package)


def _slots_from(first: Plan, done: dict[int, Namespace]) -> tuple[list[Slot], dict[int, Namespace]]:
    """The slots that a plan leads to outside the modules that are ``done``, and all the modules."""
    modules = done | first.modules | _included
    slots = first.slots
    pending = [x for key, x in (first.modules | _included).items() if key not in done]
    for namespace in pending:
        plan = _plan_of(namespace)
        slots += plan.slots
        for key, reached in plan.modules.items():
            if key not in modules:
                modules[key] = reached
                pending.append(reached)
    return slots, modules


class SwappedImports:
    """A context in which ``f``, and all of the user's code that it reaches, uses the drop-ins.

    It gives ``f`` and the arguments, each replaced by its own stand-in if it has one.
    """

    def __init__(self, f: Any, *arguments: Any) -> None:
        self._roots = (f, *arguments)
        self._slots: list[Slot] = []
        self._modules: dict[int, Namespace] = {}
        self._token: Any = None

    def __enter__(self) -> Sequence[Any]:
        if os.environ.get("FWDGRAD_SWAP_IMPORTS") == "0":
            return self._roots
        try:
            with _lock:
                f, first, given = self._roots[0], Plan(), list(self._roots)
                is_plain = type(f) is types.FunctionType and is_users(f.__globals__)
                if not is_plain or f.__module__ != f.__globals__.get("__name__"):
                    _adopt_package_of(f)
                for i, root in enumerate(given):
                    if type(root) not in _NUMBERS:
                        first.search(root)
                        given[i] = root if is_plain and root is f else ours_for(root)
                outer = _enclosing.get()
                slots, self._modules = _slots_from(first, outer._modules if outer else {})
                self._swap(slots)
                self._token = _enclosing.set(self)
                return given
        except BaseException:  # such as Ctrl-C
            self.__exit__()
            raise

    def _swap(self, slots: list[Slot]) -> None:
        for slot in slots:
            key, holder, name, original, ours = slot
            if key in swapped:
                swapped[key][0] += 1
                self._slots.append(slot)
                continue
            if (value := holder.get(name)) is not original:  # it changed after the plan was made
                original, ours = value, ours_for(value)
            if ours is not original:
                swapped[key] = [1, original, ours]
                self._slots.append(slot)
                holder[name] = ours

    def __exit__(self, *exception: object) -> None:
        self._modules = {}  # for a copy of the context that outlives us
        if self._token is not None:
            _enclosing.reset(self._token)
        with _lock:
            for key, holder, name, _, _ in self._slots:
                entry = swapped[key]
                entry[0] -= 1
                if not entry[0]:
                    del swapped[key]
                    if holder.get(name) is entry[2]:  # unless the user's code has rebound it
                        holder[name] = entry[1]


def _new_lock() -> None:
    global _lock
    _lock = threading.RLock()  # another thread may have held it at the fork


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_new_lock)
