"""What a loop can run over with a recorded index: ranges, arrays and lists, zipped or reversed."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from ...labelled.wrappers import listers
from ...mutable.handles import HANDLES, ArrayHandle
from ...mutable.opening import opened, wrapped
from ...numpy.array_methods import python_scalar
from ...numpy.numpy_wrapper import as_integer
from ...rewriting.calls import call
from ...rewriting.protocols import iterable
from ...rule_types import Arguments, Keywords, Value
from .journal import Journal
from .lists import Lists
from .rows import rows_of
from .spans import Span
from .subscripts import Subscripts

_COMBINING = zip, enumerate, reversed, itertools.product


class Items(NamedTuple):
    count: Value  # type: ignore[assignment]
    at: Callable[[Value], Value]
    native: Callable[[], Value]  # gives what Python would iterate over
    lists: tuple[int, ...] = ()  # the ids of those that it reads


class Sequences:
    def __init__(self, journal: Journal, subscripts: Subscripts, lists: Lists) -> None:
        self._journal, self._subscripts, self._lists = journal, subscripts, lists

    def items_of(self, x: Value) -> Items | None:
        kind = type(x)
        if kind is Items:
            return x
        if kind is range:
            return (
                Items(len(x), functools.partial(_in_range, x.start, x.step), lambda: x)
                if abs(x.stop) < 2**62
                else None
            )
        if kind is Span:
            return Items(x.length, x.item, lambda: map(x.item, range(x.length)))
        if kind is list or kind is tuple:
            return Items(
                self._lists.length(x),
                functools.partial(self._lists.item, x),
                lambda: self._whole(x),
                (id(x),),
            )
        if (kind is ArrayHandle or kind is np.ndarray) and x.ndim and x.dtype.kind in "biufc":
            return Items(len(x), functools.partial(self._subscripts.read, x), lambda: x)
        if kind in listers and (items := self.items_of(listers[kind](x))):
            return items._replace(native=lambda: x)
        return None

    def _whole(self, items: Value) -> Value:
        if rows_of(items):
            self._lists.expand(items)
        return items

    def made_by(self, f: Value, args: Arguments, kwargs: Keywords) -> Value:
        """The items of a call such as ``zip(a, b)``, or else its result."""

        def native() -> Value:
            made = call(f, *[x.native() if type(x) is Items else x for x in args], **kwargs)
            if any(f is known for known in _COMBINING):
                self._journal.note_new(made)
            return made

        found, sources = None, []
        if f is np.ndindex and not kwargs:
            shape = args[0] if len(args) == 1 and type(args[0]) is tuple else args
            if shape and all(type(n) is int for n in shape):
                found = _combined(itertools.product, [self.items_of(range(n)) for n in shape])  # type: ignore[misc]
        elif f is range and not kwargs:
            found = self._range(args)
        elif any(f is known for known in _COMBINING):
            sources = [self.items_of(x) for x in args[: 1 if f is enumerate else None]]
            if sources and None not in sources:
                found = _combined(f, sources, *args[len(sources) :], **kwargs)  # type: ignore[arg-type]
        if found is None:
            return native()
        return Items(*found, native, tuple(key for x in sources if x for key in x.lists))

    def _range(self, args: Arguments) -> tuple[Value, Callable[[Value], Value]] | None:
        bounds = [as_integer(opened(x)) if type(x) in HANDLES else x for x in args]
        recorded = [x for x in bounds if hasattr(x, "_trace")]
        if (
            not recorded
            or len(args) > 3
            or any(x.dtype.kind not in "iu" or x.shape for x in recorded)
        ):
            return None
        bounds = [
            wrapped(python_scalar(x)) if hasattr(x, "_trace") else operator.index(x) for x in bounds
        ]
        start, stop, step = (0, *bounds, 1) if len(bounds) == 1 else (*bounds, 1)[:3]
        if (step := operator.index(step)) == 0:
            return None
        count = (
            stop - start if step == 1 else (stop - start + step - (1 if step > 0 else -1)) // step
        )
        return _at_most(-count, 0) * -1, functools.partial(_in_range, start, step)


def iterated(x: Value) -> Iterator[Value]:
    return iter(iterable(x))


def _in_range(start: Value, step: int, i: Value) -> Value:
    return start + (i if step == 1 else i * step)


def _at_most(a: Value, b: Value) -> Value:
    return (
        min(a, b)
        if type(a) is type(b) is int
        else wrapped(python_scalar(np.minimum(opened(a), opened(b))))
    )


def _combined(
    f: Value, sources: list[Items], *args: Value, **kwargs: Value
) -> tuple[Value, Callable[[Value], Value]] | None:
    first, counts = sources[0], [source.count for source in sources]
    are_known = all(type(count) is int for count in counts)
    if (
        f is enumerate
        and len(starts := [*args, *kwargs.values()]) <= 1
        and kwargs.keys() <= {"start"}
    ):
        start = starts[0] if starts else 0
        return (first.count, lambda i: (start + i, first.at(i))) if type(start) is int else None
    if f is zip and (
        not kwargs or (kwargs.keys() == {"strict"} and are_known and len(set(counts)) == 1)
    ):
        return functools.reduce(_at_most, counts), lambda i: tuple(
            [source.at(i) for source in sources]
        )
    if f is reversed and len(sources) == 1 and not kwargs and not _is_iterator(first):
        return first.count, lambda i: first.at(first.count - 1 - i)
    if f is itertools.product and are_known and not kwargs and all(counts):
        strides = [functools.reduce(operator.mul, counts[k + 1 :], 1) for k in range(len(counts))]
        parts = list(zip(sources, strides))
        return counts[0] * strides[0], lambda i: tuple(
            [x.at(i // stride % x.count) for x, stride in parts]
        )
    return None


def _is_iterator(items: Items) -> bool:
    """As that of `zip` is, which Python cannot reverse."""
    return getattr(items.at, "__qualname__", "").startswith(_combined.__name__)
