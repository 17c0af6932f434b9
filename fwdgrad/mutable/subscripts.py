"""Reading and writing a part of a handle: ``a[index]``, ``a[index] = value`` and ``out=``."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..checked import holds_box
from ..containers import leaves_of, map_leaves
from ..errors import DifferentiationError
from ..numpy import linear_core as core
from ..numpy.arrays import Array, array_module, dtype_of, shape_of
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
from ..numpy.numpy_wrapper import asarray, static
from ..tracer import Box, is_differentiated, peek, plain
from .handles import (
    ArrayHandle,
    boxes_in,
    buffer_of,
    contents,
    is_at_hand,
    opened,
    pinned,
    seen,
    through,
    view_on,
    wrapped,
)
from .locations import index_into_whole, is_nested
from .sequences import listed
from .shadows import give_shadow


def read(handle: ArrayHandle, index: Any) -> Array:
    """``handle[index]``."""
    index = (index,) if type(index) is int else normal_index(opened(index))
    at_hand = is_at_hand(handle)
    if _gathers(index):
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
        return view_on(buffer, array, value if at_hand else None, handle._pins + pins)
    if at_hand:
        return wrapped(value)
    if handle._array is buffer.layout:
        return wrapped(buffer.select(index))
    if pins or not is_basic(index):
        return wrapped(core.getitem(contents(handle), *index))
    return wrapped(buffer.read(pinned(handle)[(*index, ...)])[()])


def _gathers(index: Index) -> bool:
    arrays = [entry for entry in index if not is_basic((entry,))]
    return any(shape_of(x) or dtype_of(x).kind == "b" for x in arrays)


def read_real(array: Array, index: Any) -> Array:
    """``array[index]`` for a real array, and an index that jit may be recording."""
    if array.dtype.kind not in "biufc" or not boxes_in([index]):
        return array[index]
    index = normal_index(opened(index))
    if not _gathers(index) and is_array(array[_peeked(index)]):
        return array[static(index, "an index")]  # a view has to be a real one
    return wrapped(core.getitem(array, *index))


def write(handle: ArrayHandle, index: Any, value: Any, accumulate: bool = False) -> None:
    """``handle[index] = value``, or with ``accumulate``, ``np.add.at(handle, index, value)``."""
    buffer = buffer_of(handle)
    index, value = normal_index(opened(index)), seen(value)
    basic = is_basic(index) and not accumulate
    if basic and _is_same_view(value, handle, index):
        return  # the last step of a[i] += b, which has written already
    if not getattr(handle._array.flags, "writeable", True):
        raise ValueError("assignment destination is read-only")
    value = opened(listed(value))
    if isinstance(value, list | tuple | range):
        value = asarray(value)
    if on_device(value) and not on_device(handle):
        on_one_side([handle, value])  # raises
    with buffer.lock:
        _write(handle, index, value, accumulate, basic)


def _write(handle: ArrayHandle, index: Index, value: Any, accumulate: bool, basic: bool) -> None:
    buffer = handle._node
    view = pinned(handle)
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
        buffer.contents, buffer.layout = contents(handle), view
    buffer.note_write(view, _peeked(index), value, accumulate)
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


def refuse_truncation(value: Any, elements: Any) -> None:
    if is_differentiated(value):
        raise DifferentiationError(
            f"Storing a traced value in an array of {elements} would drop its derivative. "
            "Make that array with dtype=float, or store int(x) if you mean to truncate."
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
        if dtype.kind not in "fc":
            refuse_truncation(value, dtype)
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


def store(out: Any, result: Any, func: Any, casting: Any = "same_kind", where: Any = True) -> Any:
    """Put a result where ``out=`` says."""
    result = asarray(opened(result))
    if not is_array(out):
        raise TypeError("return arrays must be of ArrayType")
    if result.dtype != out.dtype:
        _check_cast(result.dtype, out.dtype, casting, func)
    if result.shape != out.shape and np.broadcast_shapes(result.shape, out.shape) != out.shape:
        raise ValueError(f"The output has shape {out.shape}, but the result has {result.shape}.")
    if where is not True:
        result = np.where(where, result, opened(out))
    assign(out, ..., result, f"with {getattr(func, '__name__', func)}")
    return out


def _check_cast(result: Any, out: Any, casting: Any, func: Any) -> None:
    """Raise NumPy's own error if the result may not be cast, by way of a ufunc that keeps a dtype."""
    nothing = np.empty(0, result)
    try:
        np.maximum(nothing, nothing, out=np.empty(0, out), casting=casting)
    except TypeError as error:
        if isinstance(func, np.ufunc):
            error.ufunc = func  # type: ignore[attr-defined]  # which its message names
        raise


def assign(target: Any, index: Any, value: Any, how: str, accumulate: bool = False) -> None:
    """``target[index] = value``, where the target may be a real array too."""
    target = seen(target)
    if type(target) in ARRAY_TYPES and target.dtype.kind in "fc" and target.size:
        is_traced = boxes_in([index, listed(value)])
        if is_traced and getattr(target.flags, "writeable", True):
            target = through(give_shadow(target), target)
    if type(target) is ArrayHandle:
        write(target, index, value, accumulate)
        return
    if isinstance(target, Box):
        raise TypeError(
            f"Cannot write into a scalar, or into a value that a rule was given, {how}."
        )
    index, value = opened(index), opened(listed(value))
    if type(target) in ARRAY_TYPES and target.dtype.kind in "fc":  # it is empty, or read-only
        index, value = map_leaves(peek, (index, value))
    elif type(target) in ARRAY_TYPES and not target.dtype.hasobject:
        for leaf in leaves_of(value):
            refuse_truncation(leaf, target.dtype)
    action, fix = f"Writing into a {type(target).__name__} {how}", "Use a plain array of floats."
    index, value = map_leaves(lambda x: plain(x, action, fix), (index, value))
    if accumulate:
        array_module(target).add.at(target, index, value)
    else:
        target[index] = value
