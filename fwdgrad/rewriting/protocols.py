"""The hooks that replace a value before Python iterates over it, tests it, prints it or enters it."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Any

from ..containers import with_leaves_replaced
from ..mutable.handles import CONSTANT_TYPES, HANDLES, opened, seen, seen_inside
from ..mutable.text import printed
from ..tracer import Box, peek
from .calls import call, callee
from .choosers import class_member, has_member
from .members import PLAIN_TYPES, def_hook, learn_plain, python_method

plain_iterables, _plain_conditions = set(PLAIN_TYPES), set(PLAIN_TYPES)
_plain_texts = {*CONSTANT_TYPES, *HANDLES}


def iterable(x: Any) -> Any:
    """Something over which Python iterates as over ``x``, but by way of rewritten code."""
    if (kind := type(x)) in plain_iterables:
        return x
    if method := python_method(kind, "__iter__"):
        iterator = call(method, x)
        if class_member(type(iterator), "__next__") is None:
            raise TypeError(f"iter() returned non-iterator of type {type(iterator).__name__!r}")
        return _Iterator(iterator) if python_method(type(iterator), "__next__") else iterator
    if not has_member(kind, "__iter__"):
        if python_method(kind, "__getitem__"):
            return _by_subscripts(x)
    elif not python_method(kind, "__next__"):
        learn_plain(plain_iterables, kind)
    return seen(x)


class _Iterator:
    def __init__(self, original: Any) -> None:
        self._original = original

    def __getattr__(self, name: str) -> Any:
        return getattr(self._original, name)  # `yield from` asks for send, throw and close

    def __iter__(self) -> _Iterator:
        return self

    def __next__(self) -> Any:
        return call(class_member(type(self._original), "__next__"), self._original)


def _by_subscripts(sequence: Any) -> Iterator[Any]:
    for i in itertools.count():
        try:
            item = call(sequence.__getitem__, i)
        except (IndexError, StopIteration):
            return
        yield item


def condition(x: Any) -> Any:
    if (kind := type(x)) in _plain_conditions:
        return x
    if method := python_method(kind, "__bool__"):
        answer = call(method, x)
        if not isinstance(answer, bool):  # a comparison that jit has recorded passes for one
            raise TypeError(f"__bool__ should return bool, returned {type(answer).__name__}")
        return answer
    learn_plain(_plain_conditions, kind)
    return seen(x)


class _Manager:
    """Python finds the two methods in these slots, and calls them with no frame of ours."""

    __slots__ = ("__enter__", "__exit__")


def _manager(x: Any) -> Any:
    methods = [python_method(type(x), name) for name in _Manager.__slots__]
    if None in methods:
        return x
    manager = _Manager()
    for name, method in zip(_Manager.__slots__, methods):
        setattr(manager, name, callee(method.__get__(x)))  # type: ignore[union-attr]
    return manager


class _Shown:
    """Has the text of an object whose class makes it in Python."""

    def __init__(self, original: Any) -> None:
        self._original = original

    def __repr__(self) -> str:
        return call(class_member(type(self._original), "__repr__"), self._original)

    def __str__(self) -> str:
        method = class_member(type(self._original), "__str__")
        return repr(self) if method is object.__str__ else call(method, self._original)

    def __format__(self, spec: str) -> str:
        method = class_member(type(self._original), "__format__")
        is_default = method is object.__format__ and not spec
        return str(self) if is_default else call(method, self._original, spec)


def shown(x: Any) -> Any:
    """Something that has the text of ``x``."""
    if (kind := type(x)) in _plain_texts:
        return x
    if any(python_method(kind, name) for name in ("__repr__", "__str__", "__format__")):
        return _Shown(x)
    return seen_inside(x)


def with_plain_values(tree: Any, traced: list[Any]) -> Any:
    """``tree`` with the numbers that its handles show. Their boxes are added to ``traced``."""

    def plain_value(x: Any) -> Any:
        if not issubclass(type(handle := seen(x)), Box):
            return x
        traced.append(opened(handle))
        return peek(traced[-1])

    return with_leaves_replaced(plain_value, tree, CONSTANT_TYPES)


def percent_format(template: Any, values: Any) -> Any:
    """``template % values``, in which "%f" would ask a handle for a float."""
    traced: list[Any] = []
    text = template % with_plain_values(values, traced)
    if traced:
        printed(str(text), traced, str(template))
    return text


def_hook("iterate", iterable, plain_iterables)
def_hook("truth", condition, _plain_conditions)
def_hook("text", shown, _plain_texts)
def_hook("with", _manager, set())
