"""Changing the shape, memory order and dtype of one array."""

from __future__ import annotations

import math
from typing import Any, Literal

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple
from numpy.typing import DTypeLike

from ...checked import holds_box
from ...errors import UnsupportedOption
from ...rule_types import Function, Value
from ...tracer import Box
from .. import linear_core as core
from ..arrays import PYTHON_DTYPES, Array, ArrayLike, Axis, Order, ShapeLike, Unconverted, shape_of
from ..devices import host_layout
from ..numpy_wrapper import asarray, composite, static
from .common import as_shape, in_order, layout_of, placeholder, with_ndim


def must_copy(copy: Any) -> bool:
    """What ``copy=`` says. NumPy's own enumeration, which SciPy passes, is no truth value."""
    return copy.name == "ALWAYS" if hasattr(copy, "name") else bool(copy)


@composite(np.array, integers=True)
def _array(
    object: Any,
    dtype: DTypeLike | None = None,
    *,
    copy: bool | np._CopyMode | None = True,
    order: Order | None = "K",
    subok: bool = False,
    ndmin: int = 0,
) -> Array:
    array: Value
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
    a: Any,
    dtype: DTypeLike | None = None,
    order: Any = None,
    *,
    device: str | None = None,
    copy: Any = None,
) -> Array:
    return _array(a, dtype, copy=copy, order=order)


@composite(np.ascontiguousarray, integers=True)
def _ascontiguousarray(a: Unconverted, dtype: DTypeLike | None = None) -> Array:
    return _array(a, dtype, copy=None, order="C", ndmin=1)


@composite(np.asfortranarray, integers=True)
def _asfortranarray(a: Unconverted, dtype: DTypeLike | None = None) -> Array:
    return _array(a, dtype, copy=None, order="F", ndmin=1)


@composite(np.require, integers=True)
def _require(a: Any, dtype: DTypeLike | None = None, requirements: Any = None) -> Array:
    wanted = {flag[0].upper() for flag in requirements or ()}
    return _array(a, dtype, order=next(iter(wanted & {"C", "F"}), "A"))


@composite(np.copy, integers=True)
def _copy(a: ArrayLike, order: Order = "K", subok: bool = False) -> Array:
    return core.copy(a, order)


@composite(np.astype, integers=True)
def _astype(
    x: ArrayLike, dtype: DTypeLike, /, *, copy: bool = True, device: str | None = None
) -> Array:
    dtype = np.dtype(dtype)
    if dtype.kind not in "biufc":
        raise UnsupportedOption(f"dtype={dtype}")
    return core.cast(x, dtype)


@composite(np.reshape, integers=True)
def _reshape(
    a: ArrayLike,
    shape: Any = None,
    order: Literal["C", "F", "A"] | None = "C",
    *,
    newshape: Any = None,
    copy: bool | np._CopyMode | None = None,
) -> Array:
    shape = as_shape(newshape if shape is None else shape)
    if min(shape, default=0) < 0:
        shape = np.broadcast_to(False, a.shape).reshape(shape).shape
    if order not in ("C", None):
        np.empty(1).reshape(1, order=order)  # NumPy's error for an unknown order
        if order.upper() == "F" or (order.upper() == "A" and layout_of(a).flags.fnc):
            return core.reshape(a.T, shape[::-1]).T
    return core.reshape(a, shape)


@composite(np.ravel, integers=True)
def _ravel(a: ArrayLike, order: Order = "C") -> Array:
    if order in ("K", "k"):
        layout = layout_of(a)
        if 0 in layout.strides:  # NumPy's iterator decides where a broadcast axis goes
            layout = np.nditer([host_layout(layout), None], ["zerosize_ok"], order="K").operands[1]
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


def _def_permutes_axes(func: Function) -> None:
    """NumPy shows the new order on a probe in which the length of each axis is its number."""

    @composite(func, integers=True)
    def definition(a: ArrayLike, *args: object, **kwargs: object) -> Array:
        probe = np.broadcast_to(False, tuple(range(a.ndim)))
        args, kwargs = static((args, kwargs), "an axis")
        return core.transpose(a, func(probe, *args, **kwargs).shape)


_def_permutes_axes(np.moveaxis)
_def_permutes_axes(np.rollaxis)


@composite(np.expand_dims, integers=True)
def _expand_dims(a: ArrayLike, axis: Axis) -> Array:
    return core.reshape(a, np.expand_dims(placeholder(a), axis).shape)


@composite(np.squeeze, integers=True)
def _squeeze(a: ArrayLike, axis: Axis = None) -> Array:
    return core.reshape(a, np.squeeze(placeholder(a), axis).shape)


@composite(np.broadcast_to, integers=True)
def _broadcast_to(array: ArrayLike, shape: ShapeLike, subok: bool = False) -> Array:
    return core.broadcast_to(array, as_shape(shape))
