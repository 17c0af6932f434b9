"""Bringing an array to a dtype, a shape or a memory order, in no more steps than that takes."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ...errors import DifferentiationError
from ...rule_types import Value
from ...tracer import current, peek
from ..arrays import Array, Shape, dtype_of, shape_of
from ..numpy_wrapper import asarray
from .elementwise import real
from .shapes import broadcast_to, cast, copy, reduce_sum, reshape, transpose


def to_dtype(x: Value, dtype: np.dtype[Any]) -> Array:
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


def fitted(ct: Array, example: Array) -> Array:
    """The transposes of broadcasting and of a cast, which any operation may have done."""
    if getattr(ct, "dtype", None) is example.dtype and ct.shape == example.shape:
        return current(ct)
    ct, shape = asarray(current(ct)), example.shape
    extra = ct.ndim - len(shape)
    if extra < 0 or any(n not in (1, m) for n, m in zip(shape, ct.shape[extra:])):
        raise DifferentiationError(
            f"A transpose returned a cotangent of shape {ct.shape} for an argument of shape {shape}."
        )
    axes = tuple(i for i, n in enumerate(ct.shape) if i < extra or n != shape[i - extra])
    if axes:
        ct = reduce_sum(ct, axes, False)
    return to_dtype(ct if ct.shape == shape else reshape(ct, shape), example.dtype)
