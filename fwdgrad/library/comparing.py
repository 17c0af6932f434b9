"""Compiled functions that compare objects, whose classes may do that in Python."""

from __future__ import annotations

import bisect
import builtins
import collections
import functools
import heapq
import importlib.util
import operator
from types import ModuleType
from typing import Any

from ..mutable.handles import NUMBER_TYPES
from ..numpy.arrays import SCALAR_TYPES
from ..rewriting.choosers import chooses_for
from ..rewriting.copies import copy_of, hook
from ..rewriting.operations import compares_plainly, is_same
from ..rewriting.protocols import unpacked
from ..rule_types import Function
from ..singular.decisions import ordering_files
from .iteration import callback


class _Ordered:
    """A key that compares as rewritten code would compare its value."""

    __slots__ = ("value",)

    def __init__(self, value: object) -> None:
        self.value = value

    def __lt__(self, other: object) -> Any:
        return self._compare("lt", other)

    def __gt__(self, other: object) -> Any:
        return self._compare("gt", other)

    def _compare(self, step: str, other: object) -> Any:
        other = other.value if type(other) is _Ordered else other
        return hook(step).ask(self.value, other)(self.value, other)


def _with_key(f: Function, /, *args: object, key: Function | None = None, **options: object) -> Any:
    key = callback(key)

    def ordered(item: object) -> Any:
        value = item if key is None else key(item)
        return value if type(value) in NUMBER_TYPES or compares_plainly(value) else _Ordered(value)

    if len(args) == 1 and f is not list.sort:
        args = (unpacked(args[0]),)
    return f(*args, key=ordered, **options)


def _without_key(f: Function, /, *args: object, **options: object) -> Any:
    """Only so that a tie is known to be one of these functions."""
    return f(*args, **options)


ordering_files.add(__file__)


@chooses_for(min, max, sorted, list.sort)
def _choose_ordering(f: Function, args: tuple[Any, ...]) -> Function:
    is_list = len(args) == 1 and type(args[0]) in (list, tuple)
    is_plain = compares_plainly(args[0]) if is_list else NUMBER_TYPES.issuperset(map(type, args))
    if is_plain and SCALAR_TYPES.issuperset(map(type, args[0] if is_list else args)):
        return f
    return functools.partial(_without_key if is_plain else _with_key, f)


def _search(method: Any, items: Any, wanted: Any, /, *limits: Any) -> Any:
    if method.__name__ == "count":
        return sum(is_same(item, wanted) for item in items)
    for i in range(len(items))[slice(*limits, *[None] * (2 - len(limits)))]:
        if is_same(items[i], wanted):
            return i if method.__name__ == "index" else operator.delitem(items, i)
    return method(method.__objclass__(), wanted)  # Python's error


@chooses_for(
    *[
        getattr(kind, name)
        for kind in (list, collections.deque)
        for name in ("index", "count", "remove")
    ],
    *[tuple.index, tuple.count],
)
def _choose_search(f: Function, args: tuple[object, ...]) -> Function:
    is_plain = len(args) < 2 or compares_plainly(args[1])
    return f if is_plain else functools.partial(_search, f)


@functools.cache
def _in_python(module: str) -> dict[str, Any]:
    """The standard library keeps Python versions, for when it cannot import the compiled ones."""

    def without_compiled(name: str, *args: Any, **kwargs: Any) -> Any:
        if name == f"_{module}":
            raise ImportError(name)
        return __import__(name, *args, **kwargs)

    namespace = {
        "__name__": module,
        "__builtins__": vars(builtins) | {"__import__": without_compiled},
    }
    exec(importlib.util.find_spec(module).loader.get_code(module), namespace)  # type: ignore[union-attr]
    return namespace


def _def_in_python(module: ModuleType) -> None:
    @chooses_for(f"_{module.__name__}")
    def choose(f: Function, args: tuple[Any, ...]) -> Function:
        """The first item of the list stands for all of them."""
        is_list = args and type(args[0]) is list
        if is_list and compares_plainly((*args[0][:1], *args[1:])):
            return f
        return copy_of(_in_python(module.__name__)[f.__name__])


_def_in_python(heapq)
_def_in_python(bisect)
