"""Small steps that the definitions of several topics share. Nothing is registered here."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple
from numpy.typing import DTypeLike

from ...tracer import Box, peek
from .. import linear_core as core
from ..arrays import (
    PYTHON_DTYPES,
    Array,
    Axis,
    Operand,
    Order,
    Shape,
    ShapeLike,
    Unconverted,
    array_module,
    is_complex,
    shape_of,
    zeros,
)
from ..devices import is_array
from ..numpy_wrapper import asarray, static

# ----- Plain arrays, on which NumPy shows its shapes, layouts and errors -----


def placeholder(x: object) -> Any:
    """For a box, a plain value of the same shape and dtype that takes no memory."""
    if not isinstance(x, Box):
        return x
    value = peek(x)
    return type(value)() if type(value) in PYTHON_DTYPES else zeros(shape_of(x), x)


def layout_of(x: Array) -> Any:
    """A plain array with the shape and strides of ``x``, to ask NumPy about memory order."""
    value = peek(x)
    return value if is_array(value) and value.shape == x.shape else array_module(x).empty(x.shape)


def corner(x: Array) -> Any:
    """A few entries of ``x``, on which NumPy shows for little what layout it gives a result."""
    return layout_of(x)[(*[slice(2)] * x.ndim, ...)]


# ----- Reading arguments -----


def operand(x: Unconverted) -> Operand:
    """An array, except that a Python scalar stays one and so adapts to the other operands."""
    return x if isinstance(x, int | float | complex) else asarray(x)


def as_shape(shape: ShapeLike) -> Shape:
    shape = static(shape, "a shape")
    return tuple(map(operator.index, shape)) if np.iterable(shape) else (operator.index(shape),)


def axes_of(a: Array, axis: Axis) -> Shape:
    """The axes that ``axis`` names, counted from zero and in order."""
    if axis is None or (a.ndim == 0 and axis in (0, -1)):
        return tuple(range(a.ndim))
    if type(axis) is not int:
        np.add.reduce(np.empty((0,) * a.ndim), axis)  # NumPy's errors
    return tuple(sorted(normalize_axis_tuple(axis, a.ndim)))


def array_and_axis(a: Array, axis: int | None) -> tuple[Array, int]:
    """The array and axis of a function that works on the flattened array if given no axis."""
    if axis is None or a.ndim == 0:
        a = np.ravel(a)
    return a, normalize_axis_index(axis or 0, a.ndim)


# ----- Changes that cost no step when there is nothing to do -----


def in_dtype(a: Array, dtype: DTypeLike | None) -> Array:
    return a if dtype is None or a.dtype == dtype else a.astype(dtype)


def in_order(x: Array, order: Order) -> Array:
    """``x`` laid out in the order "C" or "F"."""
    return x if layout_of(x).flags[f"{order}_CONTIGUOUS"] else core.copy(x, order)


def in_order_of(x: Array, a: Array) -> Array:
    """``x`` laid out as ``np.empty_like(a)`` is."""
    return core.laid_out_as(x, np.empty_like(corner(a))) if x.ndim > 1 else x


def with_ndim(x: Array, ndim: int) -> Array:
    """``x`` with leading axes of length one, until it has at least ``ndim`` axes."""
    return x if x.ndim >= ndim else core.reshape(x, (1,) * (ndim - x.ndim) + x.shape)


def reshaped(x: Array, shape: Sequence[int]) -> Array:
    return x if shape and x.shape == tuple(shape) else core.reshape(x, tuple(shape))


def permuted(x: Array, axes: Sequence[int]) -> Array:
    """``np.transpose(x, axes)``."""
    return x if list(axes) == sorted(axes) else core.transpose(x, tuple(axes))


def conjugated(x: Array) -> Array:
    return core.conjugate(x) if is_complex(x) else x


# ----- Along one axis, counted from zero -----


def sliced(x: Array, axis: int, start: int | None, stop: int | None = None) -> Array:
    return x[(*[slice(None)] * axis, slice(start, stop))]


def shape_with(a: Array, axis: int, length: int) -> Shape:
    """The shape of ``a``, with another length along one axis."""
    return (*a.shape[:axis], length, *a.shape[axis + 1 :])
