"""What stands in for a function, a ufunc or a class of a library."""

from __future__ import annotations

import copyreg
import operator
from collections.abc import Callable
from typing import Any, TypeVar

from ..core import JVPNode
from ..errors import DifferentiationError
from ..mutable.calls import call_function, call_ufunc
from ..mutable.handles import HANDLES, Handle, contents, wrapped
from ..mutable.shortcuts import shortcut
from ..numpy import dispatch
from ..numpy.numpy_boxes import ArrayBox
from ..numpy.numpy_wrapper import composites
from ..tracer import active_traces, dispatched

T = TypeVar("T")

# By the id of the original, which need not be hashable. The pair keeps that id from being reused.
substitutes: dict[int, tuple[Any, Any]] = {}


def substitute_for(original: Any) -> Callable[[T], T]:
    """Put something of our own in the place of a library's object, wherever a drop-in has that."""

    def register(ours: T) -> T:
        substitutes[id(original)] = original, ours
        return ours

    return register


class StandIn:
    """Passes for its original: equal to it, with its attributes, and pickled as it."""

    def __init__(self, original: Any) -> None:
        self._original = original
        self.__doc__ = getattr(original, "__doc__", None)
        self.__module__ = getattr(original, "__module__", None)  # type: ignore[assignment]

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._original)

    def __getattr__(self, name: str) -> Any:
        if name == "_original":
            raise AttributeError(name)
        return self._original if name == "__wrapped__" else getattr(self._original, name)

    def __eq__(self, other: object) -> bool:
        return self._original is getattr(other, "_original", other)

    def __hash__(self) -> int:
        return hash(self._original)

    def __repr__(self) -> str:
        return repr(self._original)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return operator.getitem, ((self._original,), 0)


class Function(StandIn):
    """Under a trace, ``ours`` takes every call. By default that is `calls.call_function`."""

    def __init__(self, original: Any, ours: Callable[..., Any] | None = None) -> None:
        super().__init__(original)
        self._ours = ours

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if not active_traces.get() and not any(isinstance(x, Handle) for x in args):
            try:
                return self._original(*args, **kwargs)
            except DifferentiationError:
                pass  # a thread that the traced function started has no trace, but has its values
        if self._ours is not None:
            return self._ours(*args, **kwargs)
        return call_function(self._original, args, kwargs)


class Ufunc(StandIn):
    def __init__(self, original: Any) -> None:
        super().__init__(original)
        self._nin, op = original.nin, dispatched.get(original)
        self._op = op if op and JVPNode in op.rules and original not in composites else None
        for method in ("reduce", "accumulate", "reduceat", "outer", "at"):
            setattr(self, method, Function(getattr(original, method), self._method(method)))

    def _method(self, name: str) -> Callable[..., Any]:
        def method(*args: Any, **kwargs: Any) -> Any:
            if not args and "array" in kwargs:
                args = (kwargs.pop("array"),)
            options = _OPTIONS.get(name, ())
            count = 1 + (name == "reduceat") if options else len(args)
            named = dict(zip(options, args[count:])) | kwargs
            return call_ufunc(self._original, name, args[:count], named)

        return method

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if len(args) == 1 == self._nin and not kwargs:
            if self._op and (result := shortcut(self._op, args)) is not None:
                return result
            if type(args[0]) in HANDLES and type(box := contents(args[0])) is ArrayBox:
                return wrapped(dispatch.call_ufunc(self._original, "__call__", [box], kwargs))
            if isinstance(args[0], float) and not isinstance(args[0], Handle):
                return self._original(args[0])
        return call_ufunc(self._original, "__call__", args, kwargs)


_OPTIONS = {
    "reduce": ("axis", "dtype", "out", "keepdims", "initial", "where"),
    "accumulate": ("axis", "dtype", "out"),
    "reduceat": ("axis", "dtype", "out"),
}


def replaces(original: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Under a trace, take every call of a function, also one that has no traced argument."""

    def register(ours: Callable[..., Any]) -> Callable[..., Any]:
        substitute_for(original)(Function(original, ours))
        return ours

    return register


def replaces_class(original: type) -> Callable[[T], T]:
    """Under a trace, a call of the class goes to ``make``. All else is asked of the original."""

    def register(make: T) -> T:
        construct = Function(original, make)  # type: ignore[arg-type]

        class Substitute(type(original)):  # type: ignore[misc]
            def __call__(cls, /, *args: Any, **kwargs: Any) -> Any:
                return (construct if cls is ours else super().__call__)(*args, **kwargs)

            def __instancecheck__(cls, instance: Any) -> bool:
                return cls.__subclasscheck__(instance.__class__)

            def __subclasscheck__(cls, subclass: type) -> bool:
                return (original if cls is ours else cls) in subclass.__mro__

        members = {"__module__": original.__module__, "__doc__": original.__doc__}
        ours = Substitute(original.__name__, (original,), members)
        as_original = construct.__reduce_ex__(None)
        copyreg.pickle(Substitute, lambda cls: as_original if cls is ours else cls.__qualname__)
        substitute_for(original)(ours)
        return make

    return register
