"""The linear core: the few operations that any rule, in the end, applies to its tangent.

Each takes its options in one normal form, with axes counted from zero, and leaves the spellings that
NumPy allows to the composites in `rules/`. Their tangent rules are in `numpy_jvps.py`.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..tracer import Primitive, as_primitive, peek, primitive
from . import long_arrays
from .arrays import Array, Shape, array_module, dtype_of, filled, order_to_keep, shape_of
from .blocks import LARGE
from .devices import DEVICE_TYPES, is_writeable, on_device, scatter_on_device, to_device
from .indexing import may_repeat
from .long_arrays import is_long
from .scaling import scale as scale
from .scaling import scale_primitive as scale_primitive

add = as_primitive(np.add)
subtract = as_primitive(np.subtract)
negative = as_primitive(np.negative)
multiply = as_primitive(np.multiply)
divide = as_primitive(np.divide)
conjugate = as_primitive(np.conjugate)
matmul = as_primitive(np.matmul)

where = Primitive(np.where)
real = Primitive(np.real)
imag = Primitive(np.imag)


@primitive
def cast(x: Array, dtype: np.dtype[Any]) -> Array:
    return x.astype(dtype) if hasattr(x, "astype") else dtype.type(x)


@primitive
def copy(x: Array, order: str) -> Array:
    """The same values in fresh memory, laid out in ``order``. A scalar becomes a 0-d array."""
    return array_module(x).array(x, order=order)


@primitive
def reshape(x: Array, shape: Shape) -> Array:
    return x.reshape(shape) if type(x) is np.ndarray else np.reshape(x, shape)


@primitive
def transpose(x: Array, axes: Shape) -> Array:
    return x.transpose(axes) if type(x) is np.ndarray else np.transpose(x, axes)


@primitive
def broadcast_to(x: Array, shape: Shape) -> Array:
    if type(x) is np.float64 and min(shape, default=0) >= 0:
        return filled(shape, x)
    return long_arrays.broadcast_to(x, shape) if is_long(x) else np.broadcast_to(x, shape)


@primitive
def reduce_sum(x: Array, axes: Shape, keepdims: bool) -> Array:
    if type(x) in DEVICE_TYPES:
        return x.sum(axes, keepdims=keepdims)
    if is_long(x):
        return long_arrays.reduce_sum(x, axes, keepdims)
    return np.add.reduce(x, axes, keepdims=keepdims)  # type: ignore[call-overload]


@primitive
def cumsum(x: Array, axis: int) -> Array:
    return x.cumsum(axis)


@primitive
def roll(x: Array, shift: int, axis: int) -> Array:
    """Roll along one axis, by ``0 <= shift < x.shape[axis]``."""
    before, cut = (slice(None),) * axis, x.shape[axis] - shift
    if x.flags.c_contiguous and x.size < LARGE:
        return np.concatenate((x[(*before, slice(cut, None))], x[(*before, slice(cut))]), axis)
    rolled = np.empty_like(x)  # in the memory order of x
    long_arrays.store(rolled, (*before, slice(shift, None)), x[(*before, slice(cut))])
    long_arrays.store(rolled, (*before, slice(shift)), x[(*before, slice(cut, None))])
    return rolled


@primitive
def concatenate(*arrays: Array, axis: int) -> Array:
    return np.concatenate(arrays, axis)


@primitive
def stack(*arrays: Array) -> Array:
    """Join values of one shape along a new first axis."""
    xp = array_module(*arrays)
    return np.array(arrays) if xp is np else xp.stack([xp.asarray(x) for x in arrays])


@primitive
def getitem(x: Array, *index: Any) -> Array:
    """``x[index]``. The entries of the index are separate arguments, so that `jit` sees them."""
    if DEVICE_TYPES and any(map(on_device, index)):
        x = to_device(x)
    if len(index) == 1 and type(x) is np.ndarray and is_long(index[0]):
        return long_arrays.gather(x, index[0])
    return x[index] if hasattr(x, "shape") else np.asarray(x)[index]


@primitive
def scatter(
    base: Array, value: Array, *index: Any, accumulate: bool = False, in_place: bool = False
) -> Array:
    """``base`` with ``value`` stored at, or added to, ``base[index]``.

    ``value`` has the dtype of ``base`` and broadcasts to the indexed shape. ``in_place`` promises
    that ``base`` came from an earlier scatter and that nobody else holds it, at any level.
    """
    repeats = may_repeat(index)
    if is_long(base) and long_arrays.is_blank(base):  # fresh zeros cost no pass, nor need reading
        base, accumulate = np.zeros(base.shape, base.dtype), accumulate and repeats
    elif not (in_place and shape_of(base) and is_writeable(base)):
        base = copy.fun(base, order_to_keep(base))
    if repeats and type(base) in DEVICE_TYPES:
        scatter_on_device(base, to_device(value), index, accumulate)
    elif repeats and accumulate:
        np.add.at(base, index, value)
    else:
        long_arrays.store(base, index, value, accumulate)
    return base


def to_dtype(x: Array, dtype: np.dtype[Any]) -> Array:
    """``x`` in ``dtype``, without an imaginary part if that has none, and without a needless copy."""
    if getattr(x, "dtype", None) is dtype:
        return x
    if dtype_of(x).kind == "c" and dtype.kind != "c":
        x = real(x)
    return x if dtype_of(x) == dtype and hasattr(x, "dtype") else cast(x, dtype)


def to_shape(x: Array, shape: Shape) -> Array:
    return x if shape_of(x) == shape else broadcast_to(x, shape)


def along_last_axis(x: Array, axes: Shape) -> Array:
    """``x`` with ``axes`` merged into one, which comes last."""
    shape = shape_of(x)
    others = [axis for axis in range(len(shape)) if axis not in axes]
    merged = (*[shape[axis] for axis in others], math.prod(shape[axis] for axis in axes))
    return reshape(transpose(x, (*others, *axes)), merged)


def laid_out_as(x: Array, like: Array) -> Array:
    """``x`` with its axes in the memory order that they have in the plain array ``like``.

    That order decides whether a write through `np.ravel` reaches the array, so it has to be NumPy's.
    """
    value = peek(x)
    if type(value) is not np.ndarray or value.ndim < 2 or not any(value.strides):
        return x  # a tangent of a batch or a tape has no strides
    order = sorted(range(like.ndim), key=lambda axis: -abs(like.strides[axis]))
    return x if value.transpose(order).flags.c_contiguous else copy_in_order(x, order)


def copy_in_order(x: Array, slowest_first: list[int]) -> Array:
    stored = copy(transpose(x, tuple(slowest_first)), "C")
    return transpose(stored, tuple(map(slowest_first.index, range(x.ndim))))
