"""NumPy takes any sequence for an array, but the engine looks only into lists and tuples."""

from __future__ import annotations

from collections.abc import Callable
from types import FunctionType

import numpy as np

from ..numpy.arrays import SEQUENCES
from ..numpy.devices import ARRAY_TYPES
from ..numpy.numpy_boxes import foreign_boxes
from ..rule_types import Arguments, Function, Keywords, Value
from ..tracer import Box
from .opening import NOTHING_INSIDE, BaseHandle, boxes_in

# For an object that has ``__array__``, each returns a handle if it holds traced values.
converters: list[Callable[[Value], Value]] = []


# Makes a call as rewritten code would. It is set in `library`, where operands that have a say get it.
followed_call: list[Function] = []


def is_subclass(kind: type) -> bool:
    return issubclass(kind, np.ndarray) and kind not in (np.ndarray, np.memmap)


def has_a_say(kind: type) -> bool:
    """Whether NumPy asks such an operand what a call does, or what class its result has."""
    if kind in NOTHING_INSIDE or issubclass(kind, Box) or kind in foreign_boxes:
        return False
    hooks = (getattr(kind, name, None) for name in ("__array_ufunc__", "__array_function__"))
    return is_subclass(kind) or (kind not in ARRAY_TYPES and FunctionType in map(type, hooks))


def listed(x: Value) -> Value:
    """``x`` with a list or tuple for each other sequence that holds handles, as a deque may."""
    kind = type(x)
    if kind in NOTHING_INSIDE:
        return x
    if not issubclass(kind, SEQUENCES):
        if hasattr(kind, "__array__") and not has_own_arithmetic(kind):
            for convert in converters:
                x = convert(x)
        return x
    parts = x if NOTHING_INSIDE.issuperset(map(type, x)) else [listed(part) for part in x]
    if kind is list or kind is tuple:
        return x if parts is x else kind(parts)
    return (tuple if issubclass(kind, tuple) else list)(parts) if boxes_in(parts) else x


def has_own_arithmetic(kind: type) -> bool:
    """Whether NumPy leaves a step with such an operand to its class."""
    return hasattr(kind, "__array_ufunc__") or hasattr(kind, "__array_priority__")


def listed_call(args: Arguments, kwargs: Keywords) -> tuple[Arguments, Keywords]:
    return listed(args), kwargs and {name: listed(x) for name, x in kwargs.items()}


def with_holder_listed(
    handle: BaseHandle, args: Arguments, kwargs: Keywords
) -> tuple[Arguments, Keywords]:
    """NumPy may have found the handle in any iterable, such as a dict's values. That becomes a list."""

    def shown(x: Value) -> Value:
        is_numeric = type(x) is np.ndarray and not x.dtype.hasobject
        may_hide = (
            not (is_numeric or issubclass(type(x), BaseHandle))
            and hasattr(x, "__len__")
            and np.iterable(x)
        )
        return list(x) if may_hide and any(part is handle for part in x) else x

    if any(x is handle for x in boxes_in((*args, *kwargs.values()))):
        return args, kwargs
    return tuple(map(shown, args)), {name: shown(x) for name, x in kwargs.items()}
