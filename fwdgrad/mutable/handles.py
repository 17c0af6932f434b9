"""Handles: what the user's function sees in place of boxes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..containers import is_container, map_leaves, with_leaves_replaced
from ..errors import DifferentiationError
from ..numpy import dispatch
from ..numpy.array_methods import ArrayMethods
from ..numpy.arrays import SCALAR_TYPES, Array
from ..numpy.devices import ARRAY_TYPES, DEVICE_TYPES
from ..numpy.numpy_boxes import ArrayBox
from ..tracer import Box, Primitive, Trace, active_traces, current, peek, plain
from .buffers import Buffer
from .leftovers import MARKED_TYPES, left_over, unmarked
from .shadows import Shadow, has_same_form, shadow_of, shadows


class _Surface(Trace):
    """Above every level, and followed by none: to the engine a handle is just its contents."""

    differentiates = False

    def __init__(self) -> None:
        self.level, self.ended = math.inf, True

    def release(self, box: Any) -> Any:
        return contents(box)

    def bypass(self, op: Primitive, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        values = [current(arg) for arg in args]
        return wrapped(op(*values, **kwargs), values)


SURFACE = _Surface()


class Handle(ArrayMethods):
    """A traced scalar. ``_value`` is its box."""

    __slots__ = ()

    def __init__(self, value: Array) -> None:
        self._value, self._trace, self._node = value, SURFACE, None

    __iter__: Any = None

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """So that isinstance(x, np.ndarray) and np.isscalar(x) answer as for the value."""
        kind = type(peek(self))
        return type(self) if kind in DEVICE_TYPES else kind  # CuPy would take it for its own


class ArrayHandle(Handle):
    """An array. The first view or write gives it a `Buffer`, in ``_node``.

    Then ``_array`` is a real view of that buffer's layout, and ``_value`` holds the contents as they
    were at ``_version``. ``_pins`` are the indices, traced by jit, that the view depends on.
    """

    # Some of NumPy's compiled code takes an out= for an array unchecked. With this many slots it
    # finds an aligned pointer in the place of the flags, and so raises instead of writing.
    __slots__ = ("_array", "_pins", "_unused", "_version", "__weakref__")  # noqa: RUF023
    __hash__ = None  # type: ignore[assignment]
    _array: Array
    _pins: tuple[Any, ...]
    _version: int


HANDLES = (Handle, ArrayHandle)
Arguments = Sequence[Any]
Keywords = dict[str, Any]
NOTHING_INSIDE = {*SCALAR_TYPES, str, type(None), slice, np.ndarray, type}
CONSTANT_TYPES = NOTHING_INSIDE - {np.ndarray}  # an array may have a shadow


def buffer_of(handle: ArrayHandle) -> Buffer:
    if handle._node is None:
        buffer = Buffer.holding(handle._value)
        if handle._node is None:  # unless another thread was quicker
            handle._array, handle._version, handle._pins = buffer.layout, 0, ()
            handle._node = buffer
    return handle._node


def view_on(buffer: Buffer, array: Array, value: Array = None, pins: Any = ()) -> ArrayHandle:
    """A handle for a view of the buffer's layout. Its contents are ``value``, or are found later."""
    view = ArrayHandle(array if value is None else value)
    view._node, view._array, view._pins = buffer, array, pins
    view._version = -1 if value is None else buffer.version
    return view


def seen(x: Any) -> Any:
    """What ``x`` stands for in rewritten code: a handle if it has a shadow or is a leftover."""
    kind = type(x)
    if kind in ARRAY_TYPES:
        return through(shadow, x) if shadows and (shadow := shadow_of(x)) else x
    if kind in MARKED_TYPES and any(trace.differentiates for trace in active_traces.get()):
        return Handle(left_over(unmarked(x), np.True_))
    if shadows and issubclass(kind, np.ndarray) and shadow_of(x):
        raise DifferentiationError(
            f"A {kind.__name__} shares its memory with an array that holds traced values, and "
            "would miss their derivatives. Use the plain array."
        )
    return x


def seen_inside(tree: Any) -> Any:
    """`seen` for each leaf. A container in which that changes nothing stays itself."""
    return with_leaves_replaced(seen, tree, CONSTANT_TYPES) if shadows or MARKED_TYPES else tree


def through(shadow: Shadow, array: Array) -> ArrayHandle:
    """The handle for a real array, by way of the shadow of its memory."""
    if array is not shadow.root() or not getattr(array.flags, "writeable", True):
        return view_on(shadow, shadow.layout_of(array))
    if shadow.handle is None or not has_same_form(array, shadow.handle._array):
        is_whole = has_same_form(array, shadow.layout)
        shadow.handle = view_on(shadow, shadow.layout if is_whole else shadow.layout_of(array))
    return shadow.handle


def is_at_hand(handle: ArrayHandle) -> bool:
    """Whether its contents can be had for free, and can be kept."""
    buffer = handle._node
    if buffer is None or handle._version == buffer.version:
        return True
    return handle._array is buffer.layout and not buffer.private


def contents(handle: Any) -> Array:
    buffer = handle._node
    if buffer is not None and handle._version != buffer.version:
        with buffer.lock:
            handle._value, handle._version = buffer.read(pinned(handle)), buffer.version
    return handle._value


def pinned(handle: ArrayHandle) -> Array:
    """The view, whose address is about to be relied on: jit has to guard what led to it."""
    for entry in handle._pins:
        plain(entry, "Indexing", "")
    return handle._array


def opened(x: Any) -> Any:
    """``x`` with contents in place of the handles in it, or in its nested lists and tuples."""
    kind = type(x)
    if kind is Handle or kind is ArrayHandle:
        return x._value if x._node is None else contents(x)
    if kind is tuple or kind is list:
        return x if CONSTANT_TYPES.issuperset(map(type, x)) else kind([opened(part) for part in x])
    if kind in CONSTANT_TYPES or (handle := seen(x)) is x:
        return x
    return contents(handle)


def opened_call(args: Arguments, kwargs: Keywords) -> tuple[Arguments, Keywords]:
    return tuple(map(opened, args)), kwargs and {name: opened(x) for name, x in kwargs.items()}


def wrapped(x: Any, operands: Sequence[Any] = ()) -> Any:
    """What the engine computed from ``operands``, as the user is to see it."""
    if isinstance(x, ArrayBox):
        bare = x._value
        while isinstance(bare, Box):
            bare = bare._value
        is_whole = type(bare) in ARRAY_TYPES or isinstance(bare, np.ndarray)
        return ArrayHandle(x) if is_whole else Handle(x)
    kind: Any = type(x)
    if kind in ARRAY_TYPES:
        is_shared = x.base is not None or any(x is peek(operand) for operand in operands)
        return x.copy("K") if is_shared else x
    return map_leaves(lambda leaf: wrapped(leaf, operands), x) if is_container(kind) else x


def boxes_in(values: Any) -> list[Any]:
    """The handles and boxes that are `seen` among the values, or in lists and tuples of them."""
    found = []
    for x in values:
        kind = type(x)
        if kind is list or kind is tuple:
            if not CONSTANT_TYPES.issuperset(map(type, x)):
                found += boxes_in(x)
        elif kind not in CONSTANT_TYPES and issubclass(type(x := seen(x)), Box):
            found.append(x)
    return found


def call_engine(func: Any, args: Arguments, kwargs: Keywords) -> Any:
    """A function of NumPy's, on the contents of the handles among its arguments."""
    args, kwargs = opened_call(args, kwargs)
    result = dispatch.call_function(func, args, kwargs)
    return wrapped(result, (*args, *kwargs.values()))
