"""Reading and writing a part of a handle: ``a[index]``, ``a[index] = value`` and ``out=``."""

from __future__ import annotations

import functools
import operator
from typing import Any

import numpy as np

from .. import speed_ups
from ..checked import holds_box
from ..containers import leaves_of, map_leaves
from ..errors import DifferentiationError
from ..numpy import linear_core as core
from ..numpy.arrays import Array, array_module, dtype_of, shape_of
from ..numpy.devices import (
    ARRAY_TYPES,
    address,
    is_array,
    is_host_data,
    is_writeable,
    placed_for_store,
)
from ..numpy.indexing import Index, is_basic, normal_index
from ..numpy.numpy_wrapper import asarray, static
from ..rule_types import Function, Value
from ..tracer import Box, is_differentiated, peek, plain
from .buffers import complex_from
from .locations import index_into_whole, is_nested
from .opening import (
    BaseArrayHandle,
    boxes_in,
    buffer_of,
    contents,
    handle_classes,
    has_current_contents,
    opened,
    seen,
    through,
    view_on,
    without_class,
    wrapped,
)
from .sequences import is_subclass, listed
from .shadows import give_shadow
from .watching import watchers
from .windows import Window, part_of


def _normal(index: Value) -> Index:
    if type(index) is int:
        return (index,)
    return index if type(index) is tuple and _are_ints(index) else normal_index(opened(index))


def _are_ints(index: Index) -> bool:
    for entry in index:  # noqa: SIM110  # all() takes three times as long over so few
        if type(entry) is not int:
            return False
    return True


def _whole_if_element(handle: BaseArrayHandle, index: Index) -> Array | None:
    """The contents of a whole NumPy array, if the index names one element, as most in a loop do."""
    if (buffer := handle._buffer) is None:
        contents, array = handle._value, peek(handle._value)
    elif (array := handle._array) is buffer.layout and type(buffer) is not Window:
        contents = buffer.contents
    else:
        return None
    is_element = type(array) is np.ndarray and 0 < len(index) == array.ndim and speed_ups.are_on
    return contents if is_element and _are_ints(index) else None


def read(handle: BaseArrayHandle, index: Value) -> Value:
    """``handle[index]``."""
    index = _normal(index)
    if (whole := _whole_if_element(handle, index)) is not None:  # as below, with fewer questions
        return wrapped(core.getitem(whole, *index))
    is_current = has_current_contents(handle)
    if _gathers(index):
        if is_current or handle._array is not buffer_of(handle).layout:
            return wrapped(core.getitem(contents(handle), *index))
        return wrapped(buffer_of(handle).select(index))
    if is_current:
        value = core.getitem(contents(handle), *index)
        if not is_array(peek(value)):
            return wrapped(value)
    if holds_box(index):
        return window_on(handle, index)
    buffer, array = buffer_of(handle), handle._array[index]
    if is_array(array) and array.base is not None:
        return view_on(buffer, array, value if is_current else None)
    if is_current:
        return wrapped(value)
    if handle._array is buffer.layout:
        return wrapped(buffer.select(index))
    if not is_basic(index):
        return wrapped(core.getitem(contents(handle), *index))
    return wrapped(buffer.read(handle._array[(*index, ...)])[()])


def window_on(array: Value, index: Index) -> Value:
    """``array[index]`` for a basic index, of which jit is recording a part."""
    if not is_array(bare := peek(value := part_of(array, index))):
        return wrapped(value)
    if any(map(shape_of, index)):  # slices that move
        layout = np.empty_like(bare)
    else:
        layout = (array if type(array) in ARRAY_TYPES else array._array)[_peeked(index)]
    window = Window(array, index, layout, functools.partial(assign, how="through a view"))
    return view_on(window, layout, value)


def as_complex_or_pairs(handle: BaseArrayHandle, layout: Array) -> BaseArrayHandle:
    """The view that takes pairs of real numbers for complex ones, or the other way round."""

    def load(array: Value, _: Index) -> Array:
        return _reinterpreted(contents(array))

    def store(array: Value, index: Index, value: Array) -> None:
        write(array, index, wrapped(_reinterpreted(value)))

    layout = np.empty_like(layout)
    return view_on(Window(handle, (...,), layout, store, load), layout)


def _reinterpreted(x: Array) -> Array:
    if x.dtype.kind == "c":
        return np.stack([x.real, x.imag], -1).reshape(*x.shape[:-1], 2 * x.shape[-1])
    return complex_from(x[..., ::2], x[..., 1::2], dtype=np.result_type(x.dtype, 1j))


def _gathers(index: Index) -> bool:
    arrays = [entry for entry in index if not is_basic((entry,))]
    return any(shape_of(x) or dtype_of(x).kind == "b" for x in arrays)


def read_real(array: Array, index: Value) -> Array:
    """``array[index]`` for a real array, and an index that jit may be recording."""
    if array.dtype.kind not in "biufc" or not boxes_in([index]):
        return array[index]
    index = normal_index(opened(index))
    if not _gathers(index) and is_array(array[_peeked(index)]):
        return array[static(index, "an index")]  # a view has to be a real one
    return wrapped(core.getitem(array, *index))


def write(handle: BaseArrayHandle, index: Value, value: Value, accumulate: bool = False) -> None:
    """``handle[index] = value``, or with ``accumulate``, ``np.add.at(handle, index, value)``."""
    buffer, index = buffer_of(handle), _normal(index)
    if type(value) is handle_classes.scalar and _whole_if_element(handle, index) is not None:
        view, number = handle._array, value._value
        if number.dtype is view.dtype and view.flags.writeable:  # as below, with nothing to check
            with buffer.lock:
                buffer.note_write(view, index, number, accumulate)
                buffer.scatter(index, number, accumulate)
            return
    value = seen(value)
    basic = is_basic(index) and not accumulate
    if (basic and _is_same_view(value, handle, index)) or (
        not accumulate and _is_same_window(value, handle, index)
    ):
        return  # the last step of a[i] += b, which has written already
    if not getattr(handle._array.flags, "writeable", True):
        raise ValueError("assignment destination is read-only")
    value = opened(listed(value))
    if isinstance(value, list | tuple | range):
        value = asarray(value)
    with buffer.lock:
        _write(handle, index, value, accumulate, basic)


def _write(
    handle: BaseArrayHandle, index: Index, value: Value, accumulate: bool, basic: bool
) -> None:
    buffer = buffer_of(handle)
    view = handle._array
    target = view[index if ... in index else (*index, ...)] if basic else view[_peeked(index)]
    value = _storable(value, target, is_element=basic and not target.ndim and ... not in index)
    value = placed_for_store(value, view)
    if not (target.size or holds_box(index)):  # under jit, the next call's mask may select more
        return
    if basic and target.shape == view.shape and target.strides == view.strides:
        target = view
    may_change = not (buffer.private or watchers or type(buffer) is Window)
    if may_change and view is not buffer.layout and _covers(view, buffer.layout):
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


def _is_same_view(value: Value, handle: BaseArrayHandle, index: Index) -> bool:
    if type(value) is not handle_classes.array or value._buffer is not handle._buffer:
        return False
    a, b = value._array, handle._array[index if ... in index else (*index, ...)]
    same = a.shape == b.shape and a.strides == b.strides and address(a) == address(b)
    return same and a.dtype == b.dtype and is_writeable(b)


def _is_same_window(value: Value, handle: BaseArrayHandle, index: Index) -> bool:
    window = value._buffer if type(value) is handle_classes.array else None
    if type(window) is not Window or value._array is not window.layout:
        return False
    is_same = len(index) == len(window.index) and all(map(operator.is_, index, window.index))
    return is_same and seen(window.array) is handle


def refuse_truncation(value: Value, elements: Value) -> None:
    if is_differentiated(value):
        raise DifferentiationError(
            f"Storing a traced value in an array of {elements} would drop its derivative. "
            "Make that array with dtype=float, or store int(x) if you mean to truncate."
        )


def _storable(value: Value, target: Array, is_element: bool) -> Value:
    """``value`` with the dtype of the target, after NumPy's own checks."""
    dtype, shape = target.dtype, shape_of(target)
    if is_host_data(value):
        if isinstance(value, float) and dtype == np.float64:
            return np.float64(value)
        converted = np.empty(() if is_element else np.shape(value), dtype)
        converted[()] = value
        value = converted
    elif dtype_of(value) != dtype:
        if dtype.kind not in "fc":
            refuse_truncation(value, dtype)
        np.empty(1, dtype)[0] = np.zeros((), value.dtype) if is_array(peek(value)) else peek(value)
        if dtype.kind in "iu" and not (is_array(peek(value)) or np.can_cast(value.dtype, dtype)):
            limits = np.iinfo(dtype)
            bool((limits.min <= value) & (value < limits.max + 1.0))  # jit guards that check so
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


def store(
    out: Value, result: Value, func: Function | str, casting: Any = "same_kind", where: Value = True
) -> Value:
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


def _check_cast(result: Value, out: Value, casting: Any, func: Function | str) -> None:
    """Raise NumPy's own error if the result may not be cast, by way of a ufunc that keeps a dtype."""
    nothing = np.empty(0, result)
    try:
        np.maximum(nothing, nothing, out=np.empty(0, out), casting=casting)
    except TypeError as error:
        if isinstance(func, np.ufunc):
            error.ufunc = func  # type: ignore[attr-defined]  # which its message names
        raise


def assign(target: Value, index: Value, value: Value, how: str, accumulate: bool = False) -> None:
    """``target[index] = value``, where the target may be a real array too."""
    target = without_class(target) if is_subclass(type(target)) else seen(target)
    if type(target) in ARRAY_TYPES and target.dtype.kind in "fc" and target.size:
        is_traced = boxes_in([index, listed(value)])
        if is_traced and getattr(target.flags, "writeable", True):
            target = through(give_shadow(target), target)
    if type(target) is handle_classes.array:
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
