"""Tracing: how a function that knows nothing of us comes to report every step it takes.

We call the function with a `Box` in place of each input. Whatever it does to a box ends in a call
of a `Primitive`, which hands the call to the box's `Trace`. The trace opens its boxes, calls the
primitive again on what was inside, and boxes the answer. What is inside may be the box of another
trace, so traces nest to any depth and none knows of the others.
"""

from __future__ import annotations

import itertools
from contextvars import ContextVar
from typing import ClassVar, Self

from .errors import DifferentiationError
from .rule_types import Arguments, Function, Keywords, Rules, Value

# Levels only grow, so the trace that began last is always on top and no two share a level.
_levels = itertools.count()
active_traces: ContextVar[tuple[Trace, ...]] = ContextVar("active_traces", default=())


class Trace:
    """One run of a function, under one reading of its primitives. Use it in a ``with``."""

    differentiates: ClassVar[bool] = True

    def __init__(self) -> None:
        self.level: float = next(_levels)
        self.ended = False

    def __enter__(self) -> Self:
        self._token = active_traces.set((*active_traces.get(), self))
        return self

    def __exit__(self, *exception: object) -> None:
        self.ended = True
        active_traces.reset(self._token)

    def process(self, op: Primitive, args: Arguments, kwargs: Keywords) -> Value:
        """Carry out a call in which this trace has the top level."""
        raise NotImplementedError

    def escape(self, box: Box, action: str, fix: str) -> Value:
        """Give up the content of a box to code that cannot be traced, if that loses nothing."""
        raise DifferentiationError(f"{action} would drop the derivative of a traced value. {fix}")

    def give_up(self, reason: str) -> None:
        """The function does something that no trace can follow, although no derivative is lost."""

    def settle(self, box: Box) -> None:
        """The value of a box is about to be shown or kept, so an example of it will not do."""

    def knows(self, box: Box) -> bool:
        """Whether the value in a box is the true one of this call, and no mere example."""
        return True

    def compares(self, a: Value, b: Value, is_equality: bool) -> None:
        """The function compares these two, and its derivative is in doubt if they nearly tie."""

    def either(self, condition: Box, then: Function, otherwise: Function) -> Value:
        """What one of two functions returns. `jit` records both."""
        return then() if condition else otherwise()

    def overwrite(self, box: Box, value: Value) -> None:
        """A routine has left this value in the array of a box, and no rule gives its derivative."""

    def returning(self, result: Value) -> None:
        """A function that an operator has called is about to hand this back."""

    def release(self, box: Box) -> Value:
        """What a box stands for once the trace has ended."""
        refuse_if_stale(self.level)
        return box._value

    def bypass(self, op: Primitive, args: Arguments, kwargs: Keywords) -> Value:
        """Carry out a call in which this trace has the top level, but has ended."""
        return op(*map(current, args), **kwargs)

    def owns(self, x: object) -> bool:
        return isinstance(x, Box) and x._trace is self


def refuse_if_stale(level: float) -> None:
    """Raise if a differentiation is running that began after the trace of that level."""
    if any(t.differentiates and t.level > level for t in active_traces.get()):
        raise DifferentiationError(
            "This value was kept from an earlier differentiation, so it would count as a "
            "constant in this one. Recompute it (is it cached?), or, if it is a constant, "
            "store fwdgrad.stop_gradient(value) in the first place."
        )


class Box:
    """A value, and the trace that follows it. Each kind of trace has a subclass for what it knows."""

    __slots__ = ("_trace", "_value")

    def __init__(self, value: Value, trace: Trace) -> None:
        self._value = value
        self._trace = trace


class Primitive:
    """A function that traces treat as one step, without looking inside.

    ``fun`` says what it computes. ``kernel`` computes that on plain values: it is ``fun``, unless
    `numpy.kernels` has a way for large arrays or for the GPU.
    """

    def __init__(self, fun: Function, name: str | None = None, rules: Rules | None = None) -> None:
        self.fun = self.kernel = fun
        self.name: str = name or getattr(fun, "__name__", repr(fun))
        self.rules = rules or Rules()
        # The same function in terms of other primitives, for a trace that has no rule for this one.
        self.expansion: Function | None = None

    def __call__(self, /, *args: Value, **kwargs: Value) -> Value:
        top = None
        for arg in args:
            if isinstance(arg, Box) and (top is None or arg._trace.level > top.level):
                top = arg._trace
        if top is None:
            return self.kernel(*args, **kwargs)
        if top.ended:
            return top.bypass(self, args, kwargs)
        return top.process(self, args, kwargs)

    def __repr__(self) -> str:
        return f"<primitive {self.name}>"


def primitive(fun: Function) -> Primitive:
    return Primitive(fun, fun.__name__.lstrip("_"))


def current(x: Value) -> Value:
    """What ``x`` stands for now: a box that has outlived its trace is just its value."""
    while isinstance(x, Box) and x._trace.ended:
        x = x._trace.release(x)
    return x


def plain(x: Value, action: str, fix: str) -> Value:
    """The bare value of ``x``, to compute with. Every trace that follows it has to agree."""
    while isinstance(x := current(x), Box):
        x = x._trace.escape(x, action, fix)
    return x


def peek(x: Value) -> Value:
    """The bare value of ``x``, for its type or its layout. Never compute with it."""
    while isinstance(x, Box):
        x = x._value
    return x


def true_value(x: Value) -> Value:
    """The bare value of ``x``, to show or to leave behind."""
    while isinstance(x, Box):
        x._trace.settle(x)
        x = x._value
    return x


def either(condition: Value, then: Function, otherwise: Function) -> Value:
    """``then() if condition else otherwise()``, for a rule that has to work in a compiled loop."""
    if isinstance(condition, Box):
        return condition._trace.either(condition, then, otherwise)
    return then() if condition else otherwise()


def is_differentiated(x: Value) -> bool:
    while isinstance(x := current(x), Box):
        if x._trace.differentiates:
            return True
        x = x._value
    return False
