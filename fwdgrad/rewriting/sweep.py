"""After a call, the user's logs, attributes and globals get plain values in the place of handles.

A trace lives as long as one of its boxes does, so we know when there is something to look for, and
when all of it has been found. A handle that we do not find still passes for its value.
"""

from __future__ import annotations

import collections
import functools
import itertools
import operator
import threading
import types
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from ..containers import COMPILED_FIELDS
from ..mutable.buffers import Buffer
from ..mutable.handles import ArrayHandle, Handle
from ..mutable.leftovers import MARKED_TYPES, is_left_over, left_over, marked
from ..mutable.opening import CONSTANT_TYPES, buffer_of, contents
from ..mutable.scopes import Scope
from ..mutable.shadows import Shadow, has_same_form, leave, same_view
from ..mutable.windows import Window
from ..names import dotted_name
from ..numpy.arrays import Array, array_module
from ..tracer import Box, true_value
from .copies import Visit
from .reach import names_in

_PATIENCE = 20_000  # places in a row without a handle, after which we give up
_TURN = 16  # places of one object in a row, so that a long list does not hold up the others
# Our own objects read their arrays without a hook, so they keep their handles.
_NOT_SEARCHED = "fwdgrad.", "logging.", "numba."
_WRAP_THE_USERS = "fwdgrad.operators.", "fwdgrad.jit.function."

Place = tuple[Any, Callable[[Any], None]]  # a value, and how to put another there


def sweep(scope: Scope, roots: Iterable[object], ran: list[Visit]) -> None:
    search = _Search(scope, {name for visit in ran for name in names_in(visit.code)})
    for root in [*roots, *[visit.function() for visit in ran]]:
        search.reach(root)
    for namespace in {id(visit.namespace): visit.namespace for visit in ran}.values():
        search.queue.append(search.named_places(namespace))
    search.run()


class _Search:
    """Breadth first. Of a module or a class, it looks only at the ``names`` that the code used."""

    def __init__(self, scope: Scope, names: set[str]) -> None:
        self._scope, self._names = scope, names
        self.queue: collections.deque[Iterator[Place]] = collections.deque()
        self._reached: dict[int, object] = {}
        self._arrays: dict[int, tuple[Buffer, Array]] = {}  # so that views stay views

    def run(self) -> None:
        patience = _PATIENCE
        while self.queue and patience > 0 and self._scope.traces:
            count, has_found = self._take_turn(places := self.queue.popleft())
            patience = _PATIENCE if has_found else patience - count - 1
            if count == _TURN:
                self.queue.append(places)

    def _take_turn(self, places: Iterator[Place]) -> tuple[int, bool]:
        count, has_found = 0, False
        for old, store in itertools.islice(places, _TURN):
            count += 1
            if (new := self._plain(old)) is not old:
                store(new)
                has_found = True
        return count, has_found

    def _plain(self, x: Any) -> Any:
        """What is to take the place of ``x``. If that is ``x`` itself, it is searched later."""
        kind = type(x)
        if (kind in CONSTANT_TYPES and kind is not type) or kind in MARKED_TYPES:
            return x
        if kind is Handle or kind is ArrayHandle:
            if (is_traced := _is_left_traced(contents(x))) is None:
                return x
            if kind is ArrayHandle:
                return self._real_array(x, is_traced)
            return marked(true_value(x)) if is_traced else true_value(x)
        if kind is tuple or (issubclass(kind, tuple) and hasattr(kind, "_fields")):
            parts = [self._plain(part) for part in x]
            return x if all(map(operator.is_, parts, x)) else tuple.__new__(kind, parts)
        self.reach(x)
        return x

    def _real_array(self, handle: ArrayHandle, is_traced: bool) -> Array:
        buffer = buffer_of(handle)
        if isinstance(buffer, Shadow) and (view := buffer.real_view(handle._array)) is not None:
            return view
        if type(buffer) is Window:  # it has no memory for other views to share
            array = np.array(true_value(contents(handle)))
            if is_traced and array.size:
                leave(array, self._scope)
            return array
        layout = buffer.layout
        if id(buffer) not in self._arrays:
            array = array_module(layout).empty_like(layout)
            array[...] = values = true_value(buffer.contents)
            if is_traced and array.dtype.kind in "fc" and array.size:
                leave(array, self._scope)
            self._arrays[id(buffer)] = buffer, array
            buffer.contents = left_over(values, np.full(layout.shape, is_traced))
            buffer.private, buffer.version = False, buffer.version + 1
        array = self._arrays[id(buffer)][1]
        if handle._array is layout:
            return array
        if has_same_form(array, layout):
            return same_view(handle._array, layout, array)
        return true_value(contents(handle)).copy()

    def reach(self, x: Any) -> None:
        if id(x) not in self._reached and not issubclass(type(x), Box):
            self._reached[id(x)] = x
            self.queue.append(self._places(x))

    def named_places(self, namespace: Any, store: Any = None) -> Iterator[Place]:
        for name in self._names.intersection(namespace):
            yield namespace.get(name), functools.partial(store or namespace.__setitem__, name)

    def _places(self, x: Any) -> Iterator[Place]:
        """The newest entries of a container come first, since a log grows at its end."""
        kind = type(x)
        for sequence in (list, collections.deque):
            if issubclass(kind, sequence):
                for i in reversed(range(sequence.__len__(x))):
                    if i < sequence.__len__(x):
                        yield (
                            sequence.__getitem__(x, i),
                            functools.partial(sequence.__setitem__, x, i),
                        )  # type: ignore[call-overload]
        if issubclass(kind, dict):
            for key in reversed(list(dict.keys(x))):
                yield dict.get(x, key), functools.partial(dict.__setitem__, x, key)
        if kind is np.ndarray and x.dtype == object and x.flags.writeable:
            for index in np.ndindex(x.shape):
                yield x[index], functools.partial(x.__setitem__, index)
        elif kind is types.CellType:
            if x != types.CellType():  # it is not empty
                yield x.cell_contents, functools.partial(setattr, x, "cell_contents")
        elif issubclass(kind, types.ModuleType):
            yield from self.named_places(object.__getattribute__(x, "__dict__"))
        elif issubclass(kind, type):
            yield from self.named_places(vars(x), functools.partial(type.__setattr__, x))
            yield from _fixed(x.__bases__)
        elif kind is types.FunctionType:
            yield from _fixed(
                [*(x.__closure__ or ()), *(x.__defaults__ or ()), x.__kwdefaults__, vars(x)]
            )
        elif kind is types.MethodType:
            yield from _fixed([x.__self__, x.__func__])
        elif kind is functools.partial:
            yield from _fixed([x.func, *x.args, x.keywords])
        elif issubclass(kind, tuple):
            yield from _fixed(x)
        elif issubclass(kind, threading.local):
            yield from _fixed([threading.local.__getattribute__(x, "__dict__")])
        elif not (name := dotted_name(kind)).startswith(_NOT_SEARCHED) or name.startswith(
            _WRAP_THE_USERS
        ):
            yield from _attributes(x)


def _fixed(parts: Iterable[Any]) -> Iterator[Place]:
    """Places whose values cannot be replaced, but may lead to others."""
    return ((part, lambda new: None) for part in parts if not issubclass(type(part), Box))


def _attributes(x: Any) -> Iterator[Place]:
    """Through the class's own descriptors, so that none of the user's code runs."""
    for base in type(x).__mro__:
        for name, member in vars(base).items():
            is_slot = type(member) is types.MemberDescriptorType and "__slots__" in vars(base)
            is_dict = name == "__dict__" and type(member) in _DICT_DESCRIPTORS
            if is_slot or is_dict or name in COMPILED_FIELDS.get(base, ()):
                try:
                    yield member.__get__(x), functools.partial(member.__set__, x)
                except AttributeError:  # an empty slot
                    continue
    if type(x).__module__ != "builtins":
        yield from _fixed([type(x)])


_DICT_DESCRIPTORS = types.GetSetDescriptorType, types.MemberDescriptorType


def _is_left_traced(value: Array) -> bool | None:
    """Whether a value had a derivative, or None if another thread is still tracing it."""
    is_traced = False
    while isinstance(value, Box):
        if not value._trace.ended:
            return None
        is_traced |= value._trace.differentiates or is_left_over(value)
        value = value._value
    return is_traced
