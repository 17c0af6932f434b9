"""What rewritten code calls in the place of each kind of callable.

A Python function becomes its copy. A method, a class, a partial and a callable object lead to the
functions inside them. The rest is up to the table of `choosers`.
"""

from __future__ import annotations

import collections
import functools
from types import BuiltinFunctionType, FunctionType, MethodType, MethodWrapperType, ModuleType
from typing import Any

from ..definitions import Chooser, definition_of
from ..mutable.watching import watcher, watchers
from ..names import is_compiled_function
from ..rule_types import Function
from .choosers import chooses_for, class_member, registered_chooser
from .copies import copy_of, hot_copies
from .learning import learn
from .unfollowed import choose_standard, choose_unseen

# The methods of these only move objects around, except for those that look inside their arguments.
MOVING_OWNERS = {list, tuple, dict, set, str, bytes, collections.deque, collections.defaultdict}
LOOKING_INSIDE = {
    "extend",
    "extendleft",
    "sort",
    "format",
    "format_map",
    "index",
    "count",
    "remove",
}
_DESCRIPTORS = type(str.join), type(str.__add__)

_remembered: dict[int, tuple[Any, Chooser]] = {}  # until the outermost call ends


def callee(f: Any, /, *args: Any) -> Function:
    """What to call in the place of ``f``. ``args`` has the values of the keywords too."""
    if watchers and (own := watcher.get()) and (chosen := own.callee(f, args)) is not None:
        return chosen
    kind = type(f)
    if kind is FunctionType:
        if f in hot_copies:
            return hot_copies[f]
    elif kind is MethodType:
        function = f.__func__
        if type(function) is FunctionType and function in hot_copies:
            return MethodType(hot_copies[function], f.__self__)
        return _choose_method(f, function, args)
    elif kind is BuiltinFunctionType and type(f.__self__) in MOVING_OWNERS:  # noqa: SIM102
        if f.__name__ not in LOOKING_INSIDE:
            return f
    known = _remembered.get(id(f))
    return (chooser_of(f) if known is None else known[1])(f, args)


def call(f: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Call ``f`` as rewritten code would."""
    return callee(f, *args, *kwargs.values())(*args, **kwargs)


def chooser_of(f: Any) -> Chooser:
    if known := remembered_chooser(f):
        return known
    chooser, is_lasting = _find_chooser(f)
    if is_lasting:
        learn(_remembered, id(f), (f, chooser))
    return chooser


def remembered_chooser(f: Any) -> Chooser | None:
    return known[1] if (known := _remembered.get(id(f))) else None


def _find_chooser(f: Any) -> tuple[Chooser, bool]:
    """And whether ``f`` can be kept without keeping data alive, as a closure or a method would."""
    kind = type(f)
    if kind is FunctionType:
        chooser = registered_chooser(f)
        is_decorator = chooser is choose_standard and "__wrapped__" in f.__dict__
        return choose_copy if is_decorator else chooser or choose_copy, f.__closure__ is None
    if issubclass(kind, BuiltinFunctionType | MethodWrapperType) and _descriptor_of(f) is not None:
        return _choose_compiled_method, False
    if type(class_member(kind, "__call__")) is FunctionType:
        return _choose_object, False
    if issubclass(kind, type):
        return _class_chooser(f), True
    if issubclass(kind, functools.partial):
        return _choose_partial, False
    is_bound = type(getattr(f, "__self__", None)) not in (ModuleType, type(None))
    is_lasting = kind in _DESCRIPTORS or is_compiled_function(f) or hasattr(kind, "nin")
    return registered_chooser(f) or choose_unseen, is_lasting and not is_bound


def _class_chooser(kind: Any) -> Chooser:
    chooser = registered_chooser(kind)
    functions = [x for x in (kind.__init__, kind.__new__) if type(x) is FunctionType]
    if definition_of(kind).choose or not functions:
        return chooser or choose_standard
    is_users = any(chooser_of(function) is choose_copy for function in functions)
    return choose_construction if is_users else _choose_class


def choose_construction(kind: Any, args: tuple[Any, ...]) -> Function:
    return MethodType(_construct, kind)


def choose_copy(f: Any, args: tuple[Any, ...]) -> Function:
    return copy_of(f) if type(f) is FunctionType else choose_standard(f, args)


def _choose_method(method: Any, function: Any, args: tuple[Any, ...]) -> Function:
    chosen = callee(function, method.__self__, *args)
    return method if chosen is function else MethodType(chosen, method.__self__)


def _descriptor_of(method: Any) -> Any:
    """The unbound form of a compiled method, which a subclass may have overridden."""
    owner = method.__self__
    if owner is None or type(owner) is ModuleType:
        return None
    for base in [method.__objclass__] if type(method) is MethodWrapperType else type(owner).__mro__:
        if type(member := base.__dict__.get(method.__name__)) in _DESCRIPTORS:
            return member
    return None


def _choose_compiled_method(method: Any, args: tuple[Any, ...]) -> Function:
    return _choose_method(method, _descriptor_of(method), args)


def _choose_object(f: Any, args: tuple[Any, ...]) -> Function:
    function = class_member(type(f), "__call__")
    chosen = callee(function, f, *args)
    return f if chosen is function else MethodType(chosen, f)


def _choose_class(kind: Any, args: tuple[Any, ...]) -> Function:
    for function in kind.__init__, kind.__new__:
        if type(function) is FunctionType and callee(function, kind, *args) is not function:
            return choose_construction(kind, args)
    return kind


def _construct(kind: Any, /, *args: Any, **kwargs: Any) -> Any:
    """What ``type.__call__`` does."""
    new = kind.__new__
    self = new(kind) if new is object.__new__ else call(new, kind, *args, **kwargs)
    if watchers and new is object.__new__ and (own := watcher.get()):
        own.note_new(self)
    if type(self) is kind and (copy := hot_copies.get(kind.__init__)):
        result = copy(self, *args, **kwargs)
    elif kind in type(self).__mro__:
        init = class_member(type(self), "__init__").__get__(self, type(self))
        result = call(init, *args, **kwargs)
    else:
        return self
    if result is not None:
        raise TypeError(f"__init__() should return None, not {type(result).__name__!r}")
    return self


@chooses_for(type.__dict__["__call__"])
def _choose_for_metaclass(f: Any, args: tuple[Any, ...]) -> Function:
    return f if not args or _choose_class(args[0], args[1:]) is args[0] else _construct


def _choose_partial(f: Any, args: tuple[Any, ...]) -> Function:
    chosen = callee(f.func, *f.args, *f.keywords.values(), *args)
    return f if chosen is f.func else functools.partial(chosen, *f.args, **f.keywords)


@chooses_for("builtins.staticmethod")
def _choose_static(f: Any, args: tuple[Any, ...]) -> Function:
    return callee(f.__func__, *args) if type(f) is staticmethod else f


# The parts of the standard library that compute, or that call the user's code.
chooses_for(
    """copy functools contextlib dataclasses collections typing statistics colorsys heapq
    bisect queue sched timeit cProfile string argparse configparser unittest.mock asyncio.threads
    asyncio.base_events.BaseEventLoop.run_in_executor"""
)(choose_copy)

# Each of these only leads to another callable, for which `callee` is asked in turn.
PASSING_ON = {choose_construction, _choose_compiled_method, _choose_object, _choose_partial}
PASSING_ON |= {_choose_for_metaclass, _choose_static}
