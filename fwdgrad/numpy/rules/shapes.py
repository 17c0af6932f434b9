"""Asking for and changing the shape, order and dtype of one array."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from ...checked import holds_box
from ...containers import map_leaves
from ...errors import UnsupportedOption
from ...tracer import Box, peek
from .. import linear_core as core
from ..devices import is_array, on_device
from ..numpy_wrapper import (
    PYTHON_DTYPES,
    Array,
    ArrayLike,
    Axis,
    Shape,
    array_module,
    asarray,
    composite,
    composites,
    shape_of,
    static,
    zeros,
)


def stand_in(x: Any) -> Any:
    """For a box, a plain value of the same shape and dtype that takes no memory."""
    if not isinstance(x, Box):
        return x
    value = peek(x)
    return type(value)() if type(value) in PYTHON_DTYPES else zeros(shape_of(x), x)


def layout_of(x: Array) -> Any:
    """A plain array with the shape and strides of ``x``, to ask NumPy about memory order."""
    value = peek(x)
    return value if is_array(value) and value.shape == x.shape else array_module(x).empty(x.shape)


def in_order(x: Array, order: Any) -> Array:
    """``x`` laid out in the order "C" or "F", without a needless copy."""
    return x if layout_of(x).flags[f"{order}_CONTIGUOUS"] else core.copy(x, order)


def with_ndim(x: Array, ndim: int) -> Array:
    """``x`` with leading axes of length one, until it has at least ``ndim`` axes."""
    return x if x.ndim >= ndim else core.reshape(x, (1,) * (ndim - x.ndim) + x.shape)


def sliced(x: Array, axis: int, start: int | None, stop: int | None = None) -> Array:
    """``x[start:stop]`` along an axis counted from zero."""
    return x[(*[slice(None)] * axis, slice(start, stop))]


def def_metadata(*funcs: Any) -> None:
    """Declare that each function reads only the shape and dtype of its arguments."""

    def on_stand_ins(func: Any) -> Any:
        return lambda *args, **kwargs: func(
            *map_leaves(stand_in, args), **map_leaves(stand_in, kwargs)
        )

    composites.update({func: on_stand_ins(func) for func in funcs})


def_metadata(np.shape, np.ndim, np.size, np.result_type, np.iscomplexobj, np.isrealobj)


def as_shape(shape: Any) -> Shape:
    shape = static(shape, "a shape")
    return tuple(map(operator.index, shape)) if np.iterable(shape) else (operator.index(shape),)


def must_copy(copy: Any) -> bool:
    """What ``copy=`` says. NumPy's own enumeration, which SciPy passes, is no truth value."""
    return copy.name == "ALWAYS" if hasattr(copy, "name") else bool(copy)


@composite(np.array, integers=True)
def _array(
    object: Any,
    dtype: Any = None,
    *,
    copy: Any = True,
    order: Any = "K",
    subok: bool = False,
    ndmin: int = 0,
) -> Array:
    array: Array
    if isinstance(object, Box):
        fresh = must_copy(copy) or not shape_of(object)
        array = core.copy(object, order or "K") if fresh else object
    elif not holds_box(object):
        return np.array(object, dtype, copy=copy, order=order, ndmin=ndmin)
    else:
        rows = [row if type(row) in PYTHON_DTYPES else asarray(row) for row in object]
        array = core.stack(*rows)
    if dtype is not None and np.dtype(dtype) != array.dtype:
        array = _astype(array, dtype)
    return with_ndim(in_order(array, order) if order in ("C", "F") else array, ndmin)


@composite(np.asarray, np.asanyarray, integers=True)
def _asarray(
    a: Any, dtype: Any = None, order: Any = None, *, device: Any = None, copy: Any = None
) -> Array:
    return _array(a, dtype, copy=copy, order=order)


@composite(np.ascontiguousarray, integers=True)
def _ascontiguousarray(a: Any, dtype: Any = None) -> Array:
    return _array(a, dtype, copy=None, order="C", ndmin=1)


@composite(np.asfortranarray, integers=True)
def _asfortranarray(a: Any, dtype: Any = None) -> Array:
    return _array(a, dtype, copy=None, order="F", ndmin=1)


@composite(np.require, integers=True)
def _require(a: Any, dtype: Any = None, requirements: Any = None) -> Array:
    wanted = {flag[0].upper() for flag in requirements or ()}
    return _array(a, dtype, order=next(iter(wanted & {"C", "F"}), "A"))


@composite(np.copy, integers=True)
def _copy(a: ArrayLike, order: Any = "K", subok: bool = False) -> Array:
    return core.copy(a, order)


@composite(np.astype, integers=True)
def _astype(x: ArrayLike, dtype: Any, /, *, copy: bool = True, device: Any = None) -> Array:
    dtype = np.dtype(dtype)
    if dtype.kind not in "biufc":
        raise UnsupportedOption(f"dtype={dtype}")
    return core.cast(x, dtype)


@composite(np.reshape, integers=True)
def _reshape(
    a: ArrayLike, shape: Any = None, order: Any = "C", *, newshape: Any = None, copy: Any = None
) -> Array:
    shape = as_shape(newshape if shape is None else shape)
    if min(shape, default=0) < 0:
        shape = np.broadcast_to(False, a.shape).reshape(shape).shape
    if order not in ("C", None):
        np.empty(1).reshape(1, order=order)  # NumPy's error for an unknown order
        if order.upper() == "F" or (order.upper() == "A" and np.isfortran(layout_of(a))):
            return core.reshape(a.T, shape[::-1]).T
    return core.reshape(a, shape)


@composite(np.ravel, integers=True)
def _ravel(a: ArrayLike, order: Any = "C") -> Array:
    if order in ("K", "k"):
        layout = layout_of(a)
        if 0 in layout.strides:  # NumPy's iterator decides where a broadcast axis goes
            if on_device(a):  # it reads no element
                layout = np.lib.stride_tricks.as_strided(np.empty(1, bool), a.shape, layout.strides)
            layout = np.nditer([layout, None], ["zerosize_ok"], order="K").operands[1]
        a = _transpose(a, sorted(range(a.ndim), key=lambda axis: -abs(layout.strides[axis])))
        order = "C"
    return _reshape(a, (math.prod(a.shape),), order)


@composite(np.transpose, integers=True)
def _transpose(a: ArrayLike, axes: Axis = None) -> Array:
    axes = range(a.ndim)[::-1] if axes is None else normalize_axis_tuple(axes, a.ndim)
    return core.transpose(a, tuple(axes))


@composite(np.swapaxes, integers=True)
def _swapaxes(a: ArrayLike, axis1: int, axis2: int) -> Array:
    axes = list(range(a.ndim))
    first, second = (normalize_axis_index(axis, a.ndim) for axis in (axis1, axis2))
    axes[first], axes[second] = second, first
    return core.transpose(a, tuple(axes))


@composite(np.matrix_transpose, np.linalg.matrix_transpose, integers=True)
def _matrix_transpose(x: ArrayLike, /) -> Array:
    if x.ndim < 2:
        raise ValueError(f"Input array must be at least 2-dimensional, but it is {x.ndim}")
    return _swapaxes(x, -1, -2)


def def_permutes_axes(*funcs: Any) -> None:
    """Declare that each function only reorders axes; NumPy shows how on a tiny probe."""

    def permute(func: Any) -> Any:
        def definition(a: ArrayLike, *args: Any, **kwargs: Any) -> Array:
            probe = np.broadcast_to(False, tuple(range(a.ndim)))
            args, kwargs = static((args, kwargs), "an axis")
            return core.transpose(a, func(probe, *args, **kwargs).shape)

        return definition

    for func in funcs:
        composite(func, integers=True)(permute(func))


def_permutes_axes(np.moveaxis, np.rollaxis)


@composite(np.expand_dims, integers=True)
def _expand_dims(a: ArrayLike, axis: Axis) -> Array:
    return core.reshape(a, np.expand_dims(stand_in(a), axis).shape)


@composite(np.squeeze, integers=True)
def _squeeze(a: ArrayLike, axis: Axis = None) -> Array:
    return core.reshape(a, np.squeeze(stand_in(a), axis).shape)


@composite(np.broadcast_to, integers=True)
def _broadcast_to(array: ArrayLike, shape: Any, subok: bool = False) -> Array:
    return core.broadcast_to(array, as_shape(shape))


@composite(np.flip, integers=True)
def _flip(m: ArrayLike, axis: Axis = None) -> Array:
    axes = range(m.ndim) if axis is None else normalize_axis_tuple(axis, m.ndim)
    return m[tuple(slice(None, None, -1 if i in axes else None) for i in range(m.ndim))]


@composite(np.roll, integers=True)
def _roll(a: ArrayLike, shift: Axis, axis: Axis = None) -> Array:
    if axis is None:
        if type(shift) is int and len(shape := a.shape) == 1:
            return core.roll(a, shift % (shape[0] or 1), 0)
        return _roll(_ravel(a), shift, 0).reshape(a.shape)
    axes = normalize_axis_tuple(axis, a.ndim, allow_duplicate=True)
    if type(shift) is not int and np.ndim(shift) > 1:
        raise ValueError("'shift' and 'axis' should be scalars or 1D sequences")
    for steps, along in (
        [(shift, *axes)] if type(shift) is type(axis) is int else np.broadcast(shift, axes)
    ):
        a = core.roll(a, int(steps) % (a.shape[along] or 1), int(along))
    return a


@composite(np.concatenate, integers=True)
def _concatenate(
    arrays: Any,
    /,
    axis: Axis = 0,
    out: Any = None,
    *,
    dtype: Any = None,
    casting: Any = "same_kind",
) -> Array:
    if out is not None:
        raise UnsupportedOption("out=")
    parts = [asarray(array) for array in arrays]
    if axis is None:
        if dtype is None and any(type(peek(x)) in PYTHON_DTYPES for x in arrays):
            # Python's numbers adapt to the precision of the arrays.
            dtype = np.result_type(*[x if np.isscalar(x) else asarray(x) for x in arrays])
        parts, axis = [np.ravel(part) for part in parts], 0
    if dtype is not None or casting != "same_kind":
        empties = [np.empty(0, part.dtype) for part in parts]
        dtype = np.concatenate(empties, dtype=dtype, casting=casting).dtype
        parts = [part.astype(dtype) for part in parts]
    if parts[0].ndim == 0:
        raise ValueError("zero-dimensional arrays cannot be concatenated")
    return core.concatenate(*parts, axis=normalize_axis_index(axis, parts[0].ndim))


@composite(np.stack, integers=True)
def _stack(arrays: Any, axis: int = 0, out: Any = None, **casting: Any) -> Array:
    parts = [asarray(array) for array in arrays]
    if any(part.shape != parts[0].shape for part in parts):
        raise ValueError("all input arrays must have the same shape")
    if axis == 0 and out is None and not casting:
        return core.stack(*parts)
    axis = normalize_axis_index(axis, parts[0].ndim + 1)
    shape = (*parts[0].shape[:axis], 1, *parts[0].shape[axis:])
    return _concatenate([core.reshape(part, shape) for part in parts], axis, out, **casting)


@composite(np.take_along_axis, integers=True)
def _take_along_axis(arr: ArrayLike, indices: ArrayLike, axis: Axis = -1) -> Array:
    if axis is None:
        arr, axis = np.ravel(arr), 0
    if indices.dtype.kind not in "iu":
        raise IndexError("`indices` must be an integer array")
    if arr.ndim != indices.ndim:
        raise ValueError("`indices` and `arr` must have the same number of dimensions")
    axis = normalize_axis_index(axis, arr.ndim)
    grid = list(np.ix_(*[range(0 if i == axis else n) for i, n in enumerate(arr.shape)]))
    grid[axis] = indices
    return core.getitem(arr, *grid)
