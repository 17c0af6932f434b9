"""Slices whose length changes from step to step, as in ``a[i, :j] @ x[:j]``.

No node has such a shape. So a span is only a length and a way to each item, and whatever consumes it
is a loop.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import NamedTuple, NoReturn

import numpy as np

from ...mutable.handles import HANDLES, ArrayHandle
from ...numpy.arrays import SCALAR_TYPES, Array
from ...rewriting.calls import call
from ...rule_types import Arguments, Function, Keywords, Value
from . import library
from .changes import current_changes


def _refuse(what: str) -> NoReturn:
    current_changes().trace.cannot_stage(
        f"it uses a slice whose length changes for {what}; only arithmetic, sums, products with @ and "
        "assignment can take one"
    )


class ItemAccess(NamedTuple):
    """The ways to an item of the array itself."""

    read: Function
    store: Function


class Span:
    """``item(k)`` reads the array as it is now, and ``frozen()`` gives what reads it as it was."""

    __array_ufunc__ = None

    def __init__(
        self,
        length: Value,
        longest: int,
        like: Array,
        frozen: Callable[[], Function],
        view: ItemAccess | None = None,
    ) -> None:
        """``like`` is a zero item."""
        self.length, self.longest, self.frozen, self.view = length, longest, frozen, view
        self.like, self.dtype, self.ndim, self.index = like, like.dtype, 1 + like.ndim, None

    def item(self, k: Value) -> Value:
        return self.frozen()(k) if self.view is None else self.view.read(k)

    def __getattr__(self, name: str) -> Value:
        if name in ("size", "shape") and self.ndim == 1:
            return self.length if name == "size" else (self.length,)
        if name in ("sum", "mean", "dot", "copy", "conj"):
            return lambda *args, **kwargs: applied(getattr(np, name), (self, *args), kwargs)
        if name.startswith("__"):
            raise AttributeError(name)
        _refuse(f".{name}")

    def assign(self, value: Value) -> None:
        if self.view is None:
            _refuse("a write to a result")
        if type(value) is not Span:
            _require_scalars(self, value)
            call(library.fill, self.length, self.view.store, lambda k: value)
            return
        _require_scalars(self, value)
        _require_one_length([self, value])
        # By way of a copy, since the value may read what is about to be overwritten.
        copy = ArrayHandle(np.zeros(self.longest, self.dtype))
        step = current_changes().step
        call(library.fill, self.length, functools.partial(step, "setitem", copy), value.frozen())
        call(library.fill, self.length, self.view.store, functools.partial(step, "getitem", copy))


def operated(step: str, *operands: Value) -> Value:
    """For an operator."""
    if step in ("matmul", "imatmul"):
        return _product(*operands)
    if hasattr(operator, f"i{step[1:]}") and step[0] == "i" and step != "invert":
        if type(operands[0]) is Span and operands[0].view is not None:
            result = operated(step[1:], *operands)
            np.copyto(np.zeros(0, operands[0].dtype), np.zeros(0, result.dtype))  # NumPy's error
            operands[0].assign(result)
            return operands[0]
        if getattr(operands[0], "ndim", 0):
            _refuse("an update in place")
    return _mapped(getattr(operator, f"__{step}__"), operands)


def applied(f: Value, args: Arguments, kwargs: Keywords) -> Value:
    """For a function."""
    span, name = args[0], getattr(f, "__name__", "a call")
    if f is len:
        return span.length
    if f is abs or (type(f) is np.ufunc and not (f.signature or kwargs) and len(args) == f.nin):
        return _mapped(f, args)
    if f is np.where and len(args) == 3:
        return _mapped(lambda *parts: call(np.where, *parts)[()], args)
    if f in (np.dot, np.matmul, np.inner) and len(args) == 2 and not kwargs:
        return _product(*args)
    if (
        type(span) is Span
        and len(args) == 1
        and (span.ndim == 1 or kwargs == {"axis": 0})
        and kwargs in ({}, {"axis": 0})
    ):
        if f is np.copy:
            return _mapped(operator.pos, args)
        if f is np.linalg.norm and span.dtype.kind == "f" and not span.like.ndim:
            return np.sqrt(_product(span, span))
        if f in (sum, np.sum, np.mean):
            found = call(library.total, span, np.sum(span.like[None], 0))
            return found / span.length if f is np.mean else found
    _refuse(name)


def _require_scalars(*operands: Value) -> None:
    for x in operands:
        is_scalar = type(x) in SCALAR_TYPES or (type(x) in HANDLES and not x.shape)
        if not (x.ndim == 1 if type(x) is Span else is_scalar):
            _refuse("arithmetic with a whole array, or along several axes")


def _require_one_length(spans: list[Span]) -> None:
    for other in spans[1:]:
        current_changes().require(other.length == spans[0].length)


def _mapped(f: Function, operands: Arguments) -> Span:
    _require_scalars(*operands)
    _require_one_length(spans := [x for x in operands if type(x) is Span])
    readers = [x.frozen() if type(x) is Span else lambda k, x=x: x for x in operands]
    with np.errstate(all="ignore"):
        like = f(*[x.like if type(x) is Span else x.__class__(0) for x in operands])

    def item(k: Value) -> Value:
        return call(f, *[reader(k) for reader in readers])

    return Span(spans[0].length, spans[0].longest, np.zeros_like(like)[()], lambda: item)


def _product(a: Value, b: Value) -> Value:
    if not (type(a) is type(b) is Span and a.ndim == 1 and b.ndim <= 2):
        _refuse("a product with a whole array, or of two matrices")
    _require_one_length([a, b])
    left, right = a.frozen(), b.frozen()
    like = a.like * b.like
    return call(
        library.total, Span(a.length, a.longest, like, lambda: lambda k: left(k) * right(k)), like
    )
