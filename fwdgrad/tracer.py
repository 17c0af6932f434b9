"""Tracing: how a function that knows nothing of us comes to report every step it takes.

We call the function with a `Box` in place of each input. Whatever it does to a box ends in a call
of a `Primitive`, which hands the call to the box's `Trace`. The trace opens its boxes, calls the
primitive again on what was inside, and boxes the answer. What is inside may be the box of another
trace, so traces nest to any depth and none knows of the others.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any, ClassVar, Self

from .errors import DifferentiationError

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

    def process(self, op: Primitive, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """Carry out a call in which this trace has the top level."""
        raise NotImplementedError

    def escape(self, box: Box, action: str, fix: str) -> Any:
        """Give up the content of a box to code that cannot be traced, if that loses nothing."""
        raise DifferentiationError(f"{action} would drop the derivative of a traced value. {fix}")

    def release(self, box: Box) -> Any:
        """What a box stands for once the trace has ended."""
        refuse_if_stale(self.level)
        return box._value

    def bypass(self, op: Primitive, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """Carry out a call in which this trace has the top level, but has ended."""
        return op(*map(current, args), **kwargs)

    def owns(self, x: Any) -> bool:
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
    """A value, the trace that follows it, and the node in which the trace keeps what it knows."""

    __slots__ = ("_node", "_trace", "_value")
    _types: ClassVar[dict[type, type[Box]]] = {}

    def __init__(self, value: Any, trace: Trace, node: Any) -> None:
        self._value = value
        self._trace = trace
        self._node = node

    @classmethod
    def register(cls, value_type: type) -> None:
        """Make this the box for values of a type, and for boxes of those."""
        Box._types[value_type] = Box._types[cls] = cls

    @staticmethod
    def _fit(tangent: Any, value: Any) -> Any:
        """Bring what a rule returned into the vector space of ``value``; None if it has none."""
        return tangent


class Primitive:
    """A function that traces treat as one step, without looking inside."""

    def __init__(self, fun: Callable[..., Any], name: str | None = None) -> None:
        self.fun = fun
        self.name: str = name or getattr(fun, "__name__", repr(fun))
        self.rules: dict[Any, Any] = {}  # each kind of trace keeps its rule here, under its own key
        # The same function in terms of other primitives, for a trace that has no rule for this one.
        self.expansion: Callable[..., Any] | None = None
        self.may_be_linear = False  # whether a rule may apply it to a tangent, on trust

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        top = None
        for arg in args:
            if isinstance(arg, Box) and (top is None or arg._trace.level > top.level):
                top = arg._trace
        if top is None:
            return self.fun(*args, **kwargs)
        if top.ended:
            return top.bypass(self, args, kwargs)
        return top.process(self, args, kwargs)

    def __repr__(self) -> str:
        return f"<primitive {self.name}>"


def primitive(fun: Callable[..., Any]) -> Primitive:
    return Primitive(fun, fun.__name__.lstrip("_"))


# NumPy hands calls of its own functions to a box, which looks up their primitives here.
dispatched: dict[Any, Primitive] = {}


def as_primitive(fun: Any) -> Primitive:
    """The primitive that a call of ``fun`` on a box arrives at."""
    if isinstance(fun, Primitive):
        return fun
    if hasattr(type(fun), "_primitive"):  # one of the user's
        return fun._primitive
    fun = getattr(fun, "_original", fun)  # of a drop-in
    if fun not in dispatched:
        if not (hasattr(fun, "nin") or hasattr(fun, "_implementation")):  # NumPy's two protocols
            raise DifferentiationError(
                f"{getattr(fun, '__name__', fun)} never hands its calls to fwdgrad, so a rule for "
                "it would be ignored. Wrap it in fwdgrad.extend.primitive, and use the wrapper."
            )
        dispatched.setdefault(fun, Primitive(fun))
    return dispatched[fun]


def current(x: Any) -> Any:
    """What ``x`` stands for now: a box that has outlived its trace is just its value."""
    while isinstance(x, Box) and x._trace.ended:
        x = x._trace.release(x)
    return x


def plain(x: Any, action: str, fix: str) -> Any:
    """The bare value of ``x``, to compute with. Every trace that follows it has to agree."""
    while isinstance(x := current(x), Box):
        x = x._trace.escape(x, action, fix)
    return x


def peek(x: Any) -> Any:
    """The bare value of ``x``, for its type, its layout or its text. Never compute with it."""
    while isinstance(x, Box):
        x = x._value
    return x


def is_differentiated(x: Any) -> bool:
    while isinstance(x := current(x), Box):
        if x._trace.differentiates:
            return True
        x = x._value
    return False
