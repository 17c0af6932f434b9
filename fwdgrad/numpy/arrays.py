"""What we ask of an array or a scalar, whether it is NumPy's or CuPy's, plain or in a box."""

from __future__ import annotations

import functools
import sys
from collections import UserList, deque
from collections.abc import Sequence
from typing import Annotated, Any, Literal, TypeAlias

import numpy as np
import numpy.typing as npt

from ..rule_types import Tangent, Value
from ..tracer import Box, peek
from .devices import DEVICE_TYPES, on_device, to_device

# An array or a scalar, NumPy's or CuPy's, plain or in a box. They all pass for a NumPy array, so
# that is what mypy is told. A protocol whose operators return its own type makes mypy hang.
Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
Operand: TypeAlias = Array | complex  # or one of Python's numbers, which has no shape or dtype
# A composite converts its arguments of these two types on the way in.
ArrayLike: TypeAlias = Annotated[Array, "becomes an Array"]
Axis: TypeAlias = Annotated[Any, "becomes a plain int, a tuple of them, or None"]
Unconverted: TypeAlias = npt.ArrayLike  # as the user gave it: perhaps a number or a nested list
Shape: TypeAlias = tuple[int, ...]
ShapeLike: TypeAlias = int | Sequence[int]
Casting: TypeAlias = Literal["no", "equiv", "safe", "same_kind", "unsafe"]
Order: TypeAlias = Literal["C", "F", "A", "K"]  # of the elements in memory

PYTHON_DTYPES: dict[type, np.dtype[Any]] = {
    kind: np.dtype(kind) for kind in (bool, int, float, complex)
}
SCALAR_TYPES = {bool, int, float, complex} | {np.dtype(code).type for code in "?bhilqBHILQefdgFDG"}
PLAIN_TYPES = {np.ndarray, *SCALAR_TYPES}
SEQUENCES = (list, tuple, deque, UserList)


def shape_of(x: object) -> Shape:
    return getattr(x, "shape", ())


def dtype_of(x: Value) -> np.dtype[Any]:
    return PYTHON_DTYPES[type(x)] if type(x) in PYTHON_DTYPES else x.dtype


def is_complex(x: Operand) -> bool:
    return dtype_of(x).kind == "c"


def array_module(*arrays: object) -> Any:
    """NumPy or CuPy, for making constants that can be combined with the arrays."""
    return sys.modules["cupy"] if DEVICE_TYPES and any(map(on_device, arrays)) else np


def zeros(shape: Shape, like: Operand | Box) -> Array:
    """Read-only zeros of the dtype of ``like``, which take no memory."""
    xp, dtype = array_module(like), dtype_of(like)
    if xp is not np:
        return xp.broadcast_to(_device_zero(dtype, peek(like).device.id), (1, *shape))[0]
    return filled(shape, np.zeros((), dtype)) if shape else dtype.type(0)


def placed_as(tangent: Tangent, value: Array) -> Array:
    """A tangent, moved to the GPU if its value is there. A zero needs no transfer."""
    if not (DEVICE_TYPES and on_device(value)):
        return tangent
    return (
        zeros(shape_of(value), value)
        if type(tangent) is int and not tangent
        else to_device(tangent)
    )


def filled(shape: Shape, number: Array | np.generic) -> Array:
    """``np.broadcast_to`` for one of NumPy's numbers, in a fraction of the time."""
    return np.ndarray(shape, number.dtype, number.tobytes(), 0, (0,) * len(shape))


@functools.cache
def _device_zero(dtype: np.dtype[Any], device: int) -> Value:
    return sys.modules["cupy"].zeros(1, dtype)


def is_device_zero(x: Value) -> bool:
    """Whether it comes from `zeros`, which we can tell without waiting for the device."""
    if type(x) not in DEVICE_TYPES:
        return False
    return not x.size or x.data.ptr == _device_zero(x.dtype, x.device.id).data.ptr


def order_to_keep(x: Array) -> Any:
    """The ``order`` for a copy. "K" would make an axis that is merely broadcast the fastest."""
    return "C" if 0 in getattr(x, "strides", ()) else "K"


def compact(array: Array) -> Array:
    """The array with one entry along each axis that it is merely broadcast along."""
    if 0 not in array.strides:
        return array
    return array[tuple(slice(None) if stride else slice(1) for stride in array.strides)]
