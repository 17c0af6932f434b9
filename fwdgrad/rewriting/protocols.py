"""The hooks that replace a value before Python iterates over it, tests it, prints it or enters it."""

from __future__ import annotations

import collections
import itertools
import operator
import types
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ..containers import with_leaves_replaced
from ..mutable.flat import seen_flat
from ..mutable.handles import HANDLES
from ..mutable.opening import CONSTANT_TYPES, opened, seen
from ..mutable.shadows import shadows
from ..mutable.text import printed
from ..numpy.devices import ARRAY_TYPES
from ..tracer import Box, true_value
from .calls import call, callee
from .choosers import class_member, has_member
from .members import PLAIN_TYPES, def_hook, learn_plain, python_method

plain_iterables, _plain_conditions = set(PLAIN_TYPES), set(PLAIN_TYPES)
_plain_texts = {*CONSTANT_TYPES, *HANDLES}


def iterable(x: Any) -> Any:
    """Something over which Python iterates as over ``x``, but by way of rewritten code."""
    if (kind := type(x)) in plain_iterables:
        return x
    if kind is np.flatiter and x.base.dtype.kind in "fc":
        return _elements(x.base, x, lambda handle, i: handle.flat[x.index - 1])
    if kind in ARRAY_TYPES and x.ndim == 1 and x.dtype.kind in "fc" and seen(x) is x:
        return _elements(x, iter(x), operator.getitem)
    return unpacked(x)


def _elements(array: Any, real: Iterator[Any], read: Callable[[Any, int], Any]) -> Iterator[Any]:
    """The body of the loop may give the array a shadow."""
    for i, element in enumerate(real):
        is_real = not shadows or (handle := seen(array)) is array
        yield element if is_real else read(handle, i)


def unpacked(x: Any) -> Any:
    """`iterable`, for code that takes all the items at once."""
    if (kind := type(x)) in plain_iterables:
        return x
    if method := python_method(kind, "__iter__"):
        iterator = call(method, x)
        if class_member(type(iterator), "__next__") is None:
            raise TypeError(f"iter() returned non-iterator of type {type(iterator).__name__!r}")
        return followed_iterator(iterator)
    if not has_member(kind, "__iter__"):
        if python_method(kind, "__getitem__"):
            return _by_subscripts(x)
    elif not python_method(kind, "__next__"):
        learn_plain(plain_iterables, kind)
    return seen_flat(x)


def followed_iterator(iterator: Any) -> Any:
    return _Iterator(iterator) if python_method(type(iterator), "__next__") else iterator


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
    if not has_member(kind, "__bool__") and (method := python_method(kind, "__len__")):
        return len(range(call(method, x)))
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


class Shown:
    """Has the text of an object, and so do its attributes and items, for `str.format`."""

    def __init__(self, original: Any) -> None:
        self.__original = original

    def __getattr__(self, name: str) -> Any:
        return Shown(call(getattr, self.__original, name))

    def __getitem__(self, key: Any) -> Any:
        return Shown(call(operator.getitem, self.__original, key))

    def __repr__(self) -> str:
        if method := python_method(type(self.__original), "__repr__"):
            return call(method, self.__original)
        return repr(_with_items_shown(self.__original))

    def __str__(self) -> str:
        if method := python_method(type(self.__original), "__str__"):
            return call(method, self.__original)
        is_default = class_member(type(self.__original), "__str__") is object.__str__
        return repr(self) if is_default else str(_with_items_shown(self.__original))

    def __format__(self, spec: str) -> str:
        if method := python_method(type(self.__original), "__format__"):
            return call(method, self.__original, spec)
        is_default = class_member(type(self.__original), "__format__") is object.__format__
        return str(self) if is_default and not spec else format(seen(self.__original), spec)


def shown(x: Any) -> Any:
    """Something that has the text of ``x``."""
    if (kind := type(x)) in _plain_texts:
        return x
    if any(python_method(kind, name) for name in ("__repr__", "__str__", "__format__")):
        return Shown(x)
    return _with_items_shown(x)


def _with_items_shown(x: Any) -> Any:
    if type(x) is collections.deque:
        return collections.deque(map(_shown_item, x), x.maxlen)
    if type(x) is types.SimpleNamespace:
        return types.SimpleNamespace(**with_leaves_replaced(_shown_item, vars(x), _plain_texts))
    return with_leaves_replaced(_shown_item, x, _plain_texts)


def _shown_item(x: Any) -> Any:
    """A container that we do not look into may hold itself."""
    return Shown(x) if python_method(type(x), "__repr__") else seen(x)


def with_plain_values(tree: Any, traced: list[Any]) -> Any:
    """``tree`` with the numbers that its handles show. Their boxes are added to ``traced``."""

    def plain_value(x: Any) -> Any:
        if not issubclass(type(handle := seen(x)), Box):
            return x
        traced.append(opened(handle))
        return true_value(traced[-1])

    return with_leaves_replaced(plain_value, tree, CONSTANT_TYPES)


def percent_format(template: Any, values: Any) -> Any:
    """``template % values``, in which "%f" would ask a handle for a float."""
    traced: list[Any] = []
    text = template % with_plain_values(values, traced)
    if traced:
        printed(str(text), traced, str(template))
    return text


def_hook("iterate", iterable, plain_iterables)
def_hook("unpack", unpacked, plain_iterables)
def_hook("truth", condition, _plain_conditions)
def_hook("text", shown, _plain_texts)
def_hook("with", _manager, set())
