"""The few ways in which a CuPy array differs from NumPy's. Nothing here imports CuPy."""

from __future__ import annotations

import math
import sys
from typing import Any

import numpy as np

from ..containers import leaves_of, map_leaves
from ..core import defjvp
from ..errors import DifferentiationError
from ..tracer import Box, is_differentiated, peek, primitive

# `cupy.ndarray` joins both once the user has imported CuPy: see `library.cupy_functions.connect`.
ARRAY_TYPES: set[type] = {np.ndarray}
DEVICE_TYPES: set[type] = set()


def is_array(x: Any) -> bool:
    """A handle counts as the array that it passes for, but a box does not."""
    if type(x) in ARRAY_TYPES or isinstance(x, np.ndarray):
        return True
    return on_device(x) and x._trace.level == math.inf


def on_device(x: Any) -> bool:
    return type(peek(x)) in DEVICE_TYPES


def is_writeable(array: Any) -> bool:
    """CuPy has no such flag, so we go by whether the array is broadcast."""
    return 0 not in array.strides if type(array) in DEVICE_TYPES else array.flags.writeable


def address(array: Any) -> int:
    return array.data.ptr if type(array) in DEVICE_TYPES else array.__array_interface__["data"][0]


def overlap(a: Any, b: Any) -> bool:
    return on_device(a) == on_device(b) and np.may_share_memory(a, b)


def shows(array: Any, other: Any) -> bool:
    """Whether it is the other array, or may be a view of its memory."""
    is_view = array.base is not None or type(array) in DEVICE_TYPES  # CuPy's may name no base
    return array is other or (is_view and overlap(array, other))


def scatter_on_device(base: Any, value: Any, index: Any, accumulate: bool) -> None:
    """Store or add at an index that may name a place twice, with the result that NumPy gives."""
    xp = sys.modules["cupy"]
    if accumulate:
        for part in (xp.real, xp.imag)[: 1 + (base.dtype.kind == "c")]:  # it has no complex atomics
            xp.add.at(part(base), index, part(value))
        return
    # Any of several writes to one place may win there, so all of them get the value of the last.
    last = xp.zeros(base.shape, np.int32)
    shape = last[index].shape
    xp.maximum.at(last, index, xp.arange(math.prod(shape), dtype=np.int32).reshape(shape))
    base[index] = xp.broadcast_to(value, shape).ravel()[last[index]]


@primitive
def upload(x: Any) -> Any:
    return sys.modules["cupy"].asarray(x)


@primitive
def download(x: Any) -> Any:
    return x.get()[()] if type(x) in DEVICE_TYPES else x


defjvp(upload, "same")
defjvp(download, "same")


def to_device(x: Any) -> Any:
    return x if on_device(x) else upload(x)


def beside(x: Any, *others: Any) -> Any:
    """``x``, moved to the device if one of the others is there."""
    return to_device(x) if DEVICE_TYPES and any(map(on_device, others)) else x


def on_one_side(operands: Any) -> Any:
    """Nested operands, made to fit together if one of them is on the device."""
    dtypes = [x.dtype for x in leaves_of(operands) if on_device(x)]
    return map_leaves(lambda x: _beside_device_arrays(x, dtypes), operands) if dtypes else operands


def _beside_device_arrays(x: Any, dtypes: list[Any]) -> Any:
    """Numbers, indices and masks may come from the host. Moving data is the user's decision."""
    bare = peek(x)
    if isinstance(bare, np.ndarray) and bare.ndim and bare.dtype.kind in "fc":
        raise DifferentiationError(
            f"A NumPy array of shape {bare.shape} meets a CuPy array. Move it to the GPU with "
            "cupy.asarray, or make it there: cupy.zeros for np.zeros, or np.zeros_like(x)."
        )
    if isinstance(x, Box):
        if type(bare) in (int, bool, float, complex) and not is_differentiated(x):  # as untraced
            return x
        if type(bare) in (float, complex):  # a Python number adapts to the precision of the rest
            return upload(x.astype(np.result_type(*dtypes, bare)))  # type: ignore[attr-defined]
        return to_device(x)
    return x[()] if isinstance(x, np.ndarray) and not x.ndim else x
