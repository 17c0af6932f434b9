"""What a handle holds, and the ways between the user's values and the engine's.

A value is `opened` on its way down, and a result is `wrapped` on its way up. The classes are
completed in `handles`, whose methods build on all of this.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy import ndarray

from ..containers import is_container, map_leaves, with_leaves_replaced
from ..numpy.array_methods import ArrayMethods
from ..numpy.arrays import SCALAR_TYPES, Array
from ..numpy.devices import ARRAY_TYPES
from ..numpy.dispatch import dispatch
from ..numpy.numpy_boxes import ArrayBox
from ..numpy.numpy_wrapper import refuse_own_arithmetic
from ..rule_types import Arguments, Function, Keywords, Value
from ..singular.decisions import note_call
from ..tracer import Box, Primitive, Trace, active_traces, current, peek
from .buffers import Buffer
from .leftovers import MARKED_TYPES, OVERWRITTEN, left_over, unmarked
from .shadows import Shadow, has_same_form, shadow_of, shadows
from .watching import clock


class _Surface(Trace):
    """Above every level, and followed by none: to the engine a handle is just its contents."""

    differentiates = False

    def __init__(self) -> None:
        self.level, self.ended = math.inf, True

    def release(self, box: Value) -> Value:
        return contents(box)

    def overwrite(self, box: Value, value: Value) -> None:
        box[...] = handle_classes.array(left_over(value, np.True_, OVERWRITTEN))

    def bypass(self, op: Primitive, args: Arguments, kwargs: Keywords) -> Value:
        values = [current(arg) for arg in args]
        return wrapped(op(*values, **kwargs), values)


SURFACE = _Surface()


class BaseHandle(ArrayMethods):
    """``_value`` is the box of a scalar."""

    __slots__ = ()
    _buffer: Buffer | None = None

    def __init__(self, value: Value) -> None:
        self._value, self._trace = value, SURFACE


class BaseArrayHandle(BaseHandle):
    """An array. The first view or write gives it a ``_buffer``.

    Then ``_array`` is a real view of that buffer's layout, and ``_value`` holds the contents as they
    were at ``_version``. ``_born`` is the time on the `clock` at which it was made.
    """

    # Some of NumPy's compiled code takes an out= for an array unchecked. With this many slots it
    # finds an aligned pointer in the place of the flags, and so raises instead of writing.
    __slots__ = ("_array", "_born", "_buffer", "_unused", "_version", "__weakref__")  # noqa: RUF023
    _array: Array
    _version: int

    def __init__(self, value: Value) -> None:
        self._value, self._trace, self._buffer, self._born = value, SURFACE, None, clock.now


class HandleClasses:
    """`handles` enters its classes here, as a box registers itself with the engine."""

    __slots__ = ("array", "scalar")
    scalar: type[BaseHandle]
    array: type[BaseArrayHandle]


handle_classes = HandleClasses()
_new = object.__new__

CONSTANT_TYPES = {
    *SCALAR_TYPES,
    str,
    type(None),
    slice,
    type,
}  # not an array, which may have a shadow
NOTHING_INSIDE = {*CONSTANT_TYPES, np.ndarray}  # no containers; the classes of handles join these


def buffer_of(handle: BaseArrayHandle) -> Buffer:
    if handle._buffer is None:
        buffer = Buffer.holding(handle._value)
        if handle._buffer is None:  # unless another thread was quicker
            handle._array, handle._version, buffer.born = buffer.layout, 0, handle._born
            handle._buffer = buffer
    return handle._buffer


def view_on(buffer: Buffer, array: Array, value: Array | None = None) -> BaseArrayHandle:
    """A handle for a view of the buffer's layout. Its contents are ``value``, or are found later."""
    view = handle_classes.array(array if value is None else value)
    view._buffer, view._array = buffer, array
    view._version = -1 if value is None else buffer.version
    return view


def seen(x: Value) -> Value:
    """What ``x`` stands for in rewritten code: a handle if it has a shadow or is a leftover."""
    kind = type(x)
    if kind in ARRAY_TYPES:
        return through(shadow, x) if shadows and (shadow := shadow_of(x)) else x
    if kind in MARKED_TYPES and any(trace.differentiates for trace in active_traces.get()):
        return handle_classes.scalar(left_over(unmarked(x), np.True_))
    return x


def without_class(x: Array) -> Array:
    """The plain array, or the handle, for an instance of a subclass of ``ndarray``."""
    return seen(np.asarray(x))


def is_traced_instance(x: Value) -> bool:
    """Whether it is of a subclass of ``ndarray``, and its memory has a shadow."""
    kind = type(x)
    return (
        bool(shadows)
        and kind is not np.ndarray
        and issubclass(kind, np.ndarray)
        and bool(shadow_of(x))
    )


def seen_inside(tree: Value) -> Value:
    """`seen` for each leaf. A container in which that changes nothing stays itself."""
    return with_leaves_replaced(seen, tree, CONSTANT_TYPES) if shadows or MARKED_TYPES else tree


def through(shadow: Shadow, array: Array) -> BaseArrayHandle:
    """The handle for a real array, by way of the shadow of its memory."""
    if array is not shadow.root() or not getattr(array.flags, "writeable", True):
        return view_on(shadow, shadow.layout_of(array))
    if shadow.handle is None or not has_same_form(array, shadow.handle._array):
        is_whole = has_same_form(array, shadow.layout)
        shadow.handle = view_on(shadow, shadow.layout if is_whole else shadow.layout_of(array))
    return shadow.handle


def has_current_contents(handle: BaseArrayHandle) -> bool:
    """Whether it takes no step to find its contents, and no later write will overwrite them."""
    buffer = handle._buffer
    if buffer is None or handle._version == buffer.version:
        return True
    return handle._array is buffer.layout and not buffer.private


def contents(handle: Value) -> Value:
    buffer = handle._buffer
    if buffer is not None and handle._version != buffer.version:
        with buffer.lock:
            handle._value, handle._version = buffer.read(handle._array), buffer.version
    return handle._value


def opened(x: Value) -> Value:
    """``x`` with contents in place of the handles in it, or in its nested lists and tuples."""
    kind = type(x)
    if kind is handle_classes.scalar:
        return x._value
    if kind is handle_classes.array:
        return x._value if x._buffer is None else contents(x)
    if kind is tuple or kind is list:
        return x if CONSTANT_TYPES.issuperset(map(type, x)) else kind([opened(part) for part in x])
    if kind in CONSTANT_TYPES:
        return x
    if (handle := seen(x)) is not x:
        return contents(handle)
    if is_traced_instance(x):
        refuse_own_arithmetic(x)
        return contents(without_class(x))
    return x


def opened_call(args: Arguments, kwargs: Keywords) -> tuple[Arguments, Keywords]:
    return tuple(map(opened, args)), kwargs and {name: opened(x) for name, x in kwargs.items()}


def wrapped(x: Value, operands: Arguments = ()) -> Value:
    """What the engine computed from ``operands``, as the user is to see it."""
    if not isinstance(x, ArrayBox):
        return _wrapped_leaves(x, operands)
    bare = x._value
    if type(bare) not in SCALAR_TYPES:
        while type(bare) is not ndarray and isinstance(bare, Box):
            bare = bare._value
        if type(bare) in ARRAY_TYPES or isinstance(bare, ndarray):
            return handle_classes.array(x)
    handle = _new(handle_classes.scalar)  # a call of the class would add 5% to a scalar step
    handle._value = x
    handle._trace = SURFACE
    return handle


def _wrapped_leaves(x: Value, operands: Arguments) -> Value:
    kind: Any = type(x)
    if kind in ARRAY_TYPES:
        is_shared = x.base is not None or any(x is peek(operand) for operand in operands)
        return x.copy("K") if is_shared else x
    return map_leaves(lambda leaf: wrapped(leaf, operands), x) if is_container(kind) else x


def boxes_in(values: Value) -> list[Value]:
    """The handles and boxes that are `seen` among the values, or in lists and tuples of them."""
    found = []
    for x in values:
        kind = type(x)
        if kind is list or kind is tuple:
            if not CONSTANT_TYPES.issuperset(map(type, x)):
                found += boxes_in(x)
        elif kind not in CONSTANT_TYPES:
            if issubclass(type(x := seen(x)), Box):
                found.append(x)
            elif is_traced_instance(x):
                found.append(without_class(x))
    return found


def call_engine(func: Function, args: Arguments, kwargs: Keywords) -> Value:
    """A function of NumPy's, on the contents of the handles among its arguments."""
    args, kwargs = opened_call(args, kwargs)
    result = dispatch(func, args, kwargs)
    note_call(func, args, kwargs)
    return wrapped(result, (*args, *kwargs.values()))
