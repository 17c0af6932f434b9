"""Finding the `Wrapper` around the numbers of an argument or a result."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from ..containers import Wrapper
from ..definitions import load_definitions
from ..mutable.opening import NOTHING_INSIDE, without_class, wrapped
from ..mutable.real_arrays import like
from ..mutable.sequences import is_subclass
from ..names import dotted_name
from ..numpy.arrays import Array
from ..rewriting.calls import call
from ..rewriting.running import Running
from ..rule_types import Value
from ..tracer import Box, plain

Opened: TypeAlias = tuple[Wrapper, list[Array]]
openers: dict[type, Callable[[Value], Opened | None]] = {}  # for a class and its subclasses
listers: dict[
    type, Callable[[Value], list[Value]]
] = {}  # what a loop over such an object would get


def open_labelled(x: Value) -> Opened | None:
    if (kind := type(x)) in NOTHING_INSIDE or issubclass(kind, Box):
        return None
    for base in kind.__mro__:
        load_definitions(dotted_name(base))
        if base in openers:
            with Running():
                return openers[base](x)
    return None


def open_any(x: Value) -> Opened | None:
    return (_Instance(x), [without_class(x)]) if is_subclass(type(x)) else open_labelled(x)


class Labels(Wrapper):
    """It fits only arrays of the ``shapes`` that it was taken from, and so no block of a Jacobian."""

    shapes: list[tuple[int, ...]]

    def _around(self, arrays: list[Array]) -> Value:
        raise NotImplementedError

    def _aligned(self, other: Value, name: str) -> list[Array] | None:
        """The arrays of another such object, in the order of our labels."""
        raise NotImplementedError

    def around(self, parts: Sequence[Value]) -> Value:
        if [np.shape(x) for x in parts] != self.shapes:
            return parts[0] if len(parts) == 1 else tuple(parts)
        with Running():
            return self._around([wrapped(x) if isinstance(x, Box) else x for x in parts])

    def parts_of(self, other: Value, name: str) -> list[Value]:
        with Running():
            if (arrays := self._aligned(other, name)) is not None:
                return arrays
        if len(self.shapes) > 1 or open_labelled(other):
            raise TypeError(
                f"{name} must be of the class of its value, not a {type(other).__name__}."
            )
        return [other]


class _Instance(Labels):
    """Of a subclass of ``ndarray``. It keeps a copy, from which others take their attributes."""

    def __init__(self, x: Array) -> None:
        self.shapes, self._template = [x.shape], like(x, np.zeros(x.shape, x.dtype))
        fixed = functools.partial(
            plain, action=f"An attribute of this {type(x).__name__}", fix=_FIX
        )
        attributes = getattr(self._template, "__dict__", {})
        attributes.update({name: fixed(value) for name, value in attributes.items()})

    def _around(self, arrays: list[Array]) -> Value:
        return like(self._template, arrays[0])

    def _aligned(self, other: Value, name: str) -> list[Array] | None:
        if not isinstance(other, type(self._template)):
            return None
        if other.shape != self.shapes[0]:
            return [without_class(other)]  # for the usual error
        own = like(self._template, np.zeros(other.shape, np.result_type(other.dtype, float)))
        call(operator.setitem, own, ..., other)  # by which a class with units converts them
        return [
            np.where(other.mask, 0, without_class(own))
            if hasattr(other, "mask")
            else without_class(own)
        ]

    def __eq__(self, other: object) -> bool:
        return type(other) is _Instance and type(other._template) is type(self._template)


_FIX = "Pass or return that value by itself."
