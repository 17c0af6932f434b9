"""Handles: what the user's function sees in place of boxes, and of the float arrays that it makes."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..checked import holds_box
from ..containers import is_container, map_leaves
from ..errors import DifferentiationError
from ..numpy import linear_core as core
from ..numpy.devices import (
    ARRAY_TYPES,
    address,
    is_array,
    is_writeable,
    on_device,
    on_one_side,
    to_device,
)
from ..numpy.indexing import Index, is_basic, normal_index
from ..numpy.numpy_boxes import ArrayBox, ArrayMethods
from ..numpy.numpy_wrapper import Array, array_module, asarray, dtype_of, shape_of, static
from ..tracer import Box, Primitive, Trace, active_traces, current, is_differentiated, peek, plain
from ..user_code import caller, is_users
from .buffers import Buffer
from .locations import index_into_whole, is_nested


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
        return type(peek(self))


class ArrayHandle(Handle):
    """An array. The first view or write gives it a `Buffer`, in ``_node``.

    Then ``_array`` is a real view of that buffer's layout, and ``_value`` holds the contents as they
    were at ``_version``. ``_pins`` are the indices, traced by jit, that the view depends on.
    """

    # Some of NumPy's compiled code takes an out= for an array unchecked. With this many slots it
    # finds an aligned pointer in the place of the flags, and so raises instead of writing.
    __slots__ = ("_array", "_pins", "_unused", "_version", "__weakref__")  # noqa: RUF023
    _array: Array
    _pins: tuple[Any, ...]
    _version: int


HANDLES = (Handle, ArrayHandle)
_WITH_HANDLES = {Handle, ArrayHandle, list, tuple}


def buffer_of(handle: ArrayHandle) -> Buffer:
    if handle._node is None:
        handle._node = buffer = Buffer.holding(handle._value)
        handle._array, handle._version, handle._pins = buffer.layout, 0, ()
    return handle._node


def view_on(buffer: Buffer, array: Array, value: Array = None, pins: Any = ()) -> ArrayHandle:
    """A handle for a view of the buffer's layout. Its contents are ``value``, or are found later."""
    known = value is not None or buffer.contents is None
    view = ArrayHandle(array if value is None else value)
    view._node, view._array, view._pins = buffer, array, pins
    view._version = buffer.version if known else -1
    return view


def is_plain(x: Any) -> bool:
    """Whether a box is a handle whose values are in real memory."""
    if type(x) is not ArrayHandle:
        return False
    return not isinstance(x._value, Box) if x._node is None else x._node.contents is None


def is_at_hand(handle: ArrayHandle) -> bool:
    """Whether its contents can be had for free, and can be kept."""
    buffer = handle._node
    if buffer is None or handle._version == buffer.version:
        return True
    return handle._array is buffer.layout and not buffer.private


def contents(handle: Any) -> Array:
    buffer = handle._node
    if buffer is not None and handle._version != buffer.version:
        handle._value, handle._version = buffer.read(_pinned(handle)), buffer.version
    return handle._value


def _pinned(handle: ArrayHandle) -> Array:
    """The view, whose address is about to be relied on: jit has to guard what led to it."""
    for entry in handle._pins:
        plain(entry, "Indexing", "")
    return handle._array


def opened(x: Any) -> Any:
    """``x`` with contents in place of the handles in it, or in its nested lists and tuples."""
    kind = type(x)
    if kind is Handle or kind is ArrayHandle:
        return x._value if x._node is None else contents(x)
    if (kind is tuple or kind is list) and not _WITH_HANDLES.isdisjoint(map(type, x)):
        return kind([opened(part) for part in x])
    return x


def wants_handle(x: Array) -> bool:
    """Whether something traced may yet be written into an array that we return now.

    Libraries get real arrays, which their compiled parts may insist on. Integers need a handle only
    for ``x.dot(traced)``, the one method of NumPy's that takes an array and tells no protocol.
    """
    if not active_traces.get() or x.dtype.kind not in "fciu":
        return False
    frame = caller()
    return (x.dtype.kind in "fc" or "dot" in frame.f_code.co_names) and is_users(frame.f_globals)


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
        if x.base is not None or any(x is peek(operand) for operand in operands):
            x = x.copy("K")
        return ArrayHandle(x) if wants_handle(x) else x
    return map_leaves(lambda leaf: wrapped(leaf, operands), x) if is_container(kind) else x


def read(handle: ArrayHandle, index: Any) -> Array:
    """``handle[index]``."""
    index = (index,) if type(index) is int else normal_index(opened(index))
    at_hand = is_at_hand(handle)
    if not is_basic(index) and any(shape_of(x) or dtype_of(x).kind == "b" for x in _arrays(index)):
        if at_hand or handle._array is not handle._node.layout:
            return wrapped(core.getitem(contents(handle), *index))
        return wrapped(handle._node.select(index))
    if at_hand:
        value = core.getitem(contents(handle), *index)
        if not is_array(peek(value)):
            return wrapped(value)
    buffer = buffer_of(handle)
    pins = tuple(entry for entry in index if isinstance(entry, Box))
    array = handle._array[tuple(map(peek, index)) if pins else index]
    if is_array(array) and array.base is not None:
        if buffer.contents is None:  # jit does not see what happens to real memory
            static(pins, "an index")
            return view_on(buffer, array)
        return view_on(buffer, array, value if at_hand else None, handle._pins + pins)
    if at_hand:
        return wrapped(value)
    if handle._array is buffer.layout:
        return wrapped(buffer.select(index))
    if pins or not is_basic(index):
        return wrapped(core.getitem(contents(handle), *index))
    return wrapped(buffer.read(_pinned(handle)[(*index, ...)])[()])


def _arrays(index: Index) -> list[Array]:
    return [entry for entry in index if not is_basic((entry,))]


def write(handle: ArrayHandle, index: Any, value: Any, accumulate: bool = False) -> None:
    """``handle[index] = value``, or with ``accumulate``, ``np.add.at(handle, index, value)``."""
    buffer = buffer_of(handle)
    index = normal_index(opened(index))
    basic = is_basic(index) and not accumulate
    if basic and _is_same_view(value, handle, index):
        return  # the last step of a[i] += b, which has written already
    if not getattr(handle._array.flags, "writeable", True):
        raise ValueError("assignment destination is read-only")
    value = opened(value)
    if isinstance(value, list | tuple | range):
        value = asarray(value)
    if on_device(value) and not on_device(handle):
        on_one_side([handle, value])  # raises
    if buffer.contents is None:
        if buffer.is_lent:
            value, *entries = map(_for_shared_memory, (value, *index))
            index = tuple(entries)
        if not any(isinstance(x, Box) for x in (value, *index)):
            store: Any = array_module(handle).add.at if accumulate else operator.setitem
            store(handle._array, index, value)
            return
    view = _pinned(handle)
    target = view[index if ... in index else (*index, ...)] if basic else view[_peeked(index)]
    value = _storable(value, target, is_element=basic and not target.ndim and ... not in index)
    if on_device(view):
        value = to_device(on_one_side([view, value])[1])
    if not (target.size or holds_box(index)):  # under jit, the next call's mask may select more
        return
    if basic and target.shape == view.shape and target.strides == view.strides:
        target = view
    if not buffer.private and view is not buffer.layout and _covers(view, buffer.layout):
        # A copy is due anyway, so the contents take the shape in which they are being written.
        traced = buffer.contents is not None
        buffer.contents, buffer.layout = contents(handle) if traced else None, view
    if view is buffer.layout and target is not view:
        buffer.scatter(index, value, accumulate)
    elif basic:
        buffer.write(target, value)
    elif is_nested(view):
        buffer.write(view, core.scatter(contents(handle), value, *index, accumulate=accumulate))
    else:  # the view shows some element twice, so writing all of it back would undo the change
        index = static(index, "an index")
        buffer.scatter(index_into_whole(view, index, buffer.layout), value, accumulate)


def _peeked(index: Index) -> Index:
    return tuple(map(peek, index))


def _covers(view: Array, whole: Array) -> bool:
    return view.size == whole.size and view.dtype == whole.dtype and is_nested(view)


def _is_same_view(value: Any, handle: ArrayHandle, index: Index) -> bool:
    if type(value) is not ArrayHandle or value._node is not handle._node:
        return False
    a, b = value._array, handle._array[index if ... in index else (*index, ...)]
    same = a.shape == b.shape and a.strides == b.strides and address(a) == address(b)
    return same and a.dtype == b.dtype and is_writeable(b) and not value._pins + handle._pins


def _for_shared_memory(x: Any) -> Any:
    return plain(
        x,
        "Writing into an array whose memory other code still uses (as a sparse matrix does its data)",
        "Give that code a copy, or write into one: a = np.copy(a).",
    )


def _storable(value: Any, target: Array, is_element: bool) -> Array:
    """``value`` with the dtype of the target, after NumPy's own checks."""
    dtype, shape = target.dtype, shape_of(target)
    if not isinstance(value, Box) and not on_device(value):
        if isinstance(value, float) and dtype == np.float64:
            return np.float64(value)
        converted = np.empty(() if is_element else np.shape(value), dtype)
        converted[()] = value
        value = converted
    elif dtype_of(value) != dtype:
        if dtype.kind not in "fc" and is_differentiated(value):
            raise DifferentiationError(
                f"Storing a traced value in an array of {dtype} would drop its derivative. "
                "Make that array with dtype=float."
            )
        np.empty(1, dtype)[0] = np.zeros((), value.dtype) if is_array(peek(value)) else peek(value)
    value = core.to_dtype(value, dtype)
    if value.shape and value.shape != shape:
        if is_element:
            np.empty(1, dtype)[0] = np.zeros(value.shape, dtype)
        extra = max(value.ndim - len(shape), 0)
        lengths = zip(value.shape[::-1], (*shape[::-1], *[1] * extra))
        if any(n != 1 and n != m for n, m in lengths):
            raise ValueError(
                f"could not broadcast input array from shape {value.shape} into shape {shape}"
            )
        value = core.reshape(value, value.shape[extra:]) if extra else value
    return value
