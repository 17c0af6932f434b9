"""The few ways in which a CuPy array differs from NumPy's. Nothing here imports CuPy."""

from __future__ import annotations

import math
import sys
from typing import Any

import numpy as np

from ..containers import leaves_of, map_leaves
from ..errors import DifferentiationError
from ..tracer import Box, is_differentiated, peek, primitive

# These two grow: `cupy.ndarray` joins them once the user has imported CuPy.
ARRAY_TYPES: set[type] = {np.ndarray}
DEVICE_TYPES: set[type] = set()

CUPY_ATTRIBUTES = (
    "cstruct get mdspan ptp reduced_view scatter_add scatter_max scatter_min set toDlpack".split()
)


class NeedsRealArrays(DifferentiationError):
    """A kernel of the user's was given values that `jit` records, but that have no derivative."""

    def __init__(self, message: str) -> None:
        TypeError.__init__(self, message)  # no operator is told: to catch this loses no derivative


def is_array(x: Any) -> bool:
    """A handle counts as the array that it passes for, but a box does not."""
    if type(x) in ARRAY_TYPES or isinstance(x, np.ndarray):
        return True
    return on_device(x) and x._trace.level == math.inf


def on_device(x: Any) -> bool:
    return type(peek(x)) in DEVICE_TYPES


def any_on_device(tree: object) -> bool:
    return bool(DEVICE_TYPES) and any(map(on_device, leaves_of(tree)))


def is_host_data(x: object) -> bool:
    """Whether it is a constant that NumPy can convert."""
    return not isinstance(x, Box) and not on_device(x)


def class_to_show(handle: Box) -> type:
    """That of its value, except for CuPy's, whose compiled code would take the handle for its own."""
    kind = type(peek(handle))
    return type(handle) if kind in DEVICE_TYPES else kind


def view_of_memory(memory: Any, offset: int, like: Any) -> Any:
    """An array in the form of ``like``, from that many bytes into a contiguous array."""
    if on_device(like):
        return type(like)(like.shape, like.dtype, memory.data + offset, like.strides)
    return np.ndarray(like.shape, like.dtype, np.asarray(memory).ravel("K"), offset, like.strides)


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


def namesake_for(x: Any, func: Any) -> Any:
    """The function of that name in the library of ``x``, or None if that has none."""
    if not on_device(x):
        return func
    cupy, name = sys.modules["cupy"], func.__name__
    for ours, theirs in (np, cupy), (np.lib.stride_tricks, cupy.lib.stride_tricks):
        if getattr(ours, name, None) is func:
            return getattr(theirs, name, None)
    return None


@primitive
def upload(x: Any) -> Any:
    return sys.modules["cupy"].asarray(x)


@primitive
def download(x: Any) -> Any:
    return x.get()[()] if type(x) in DEVICE_TYPES else x


def to_device(x: Any) -> Any:
    return x if on_device(x) else upload(x)


def from_device(x: Any) -> Any:
    return download(x) if on_device(x) else x


def placed_with(x: Any, *others: Any) -> Any:
    """``x``, moved to the device if one of the others is there."""
    return to_device(x) if DEVICE_TYPES and any(map(on_device, others)) else x


def placed_for_store(value: Any, target: Any) -> Any:
    """``value`` where the array is that it is to be written into."""
    if not (DEVICE_TYPES and (on_device(value) or on_device(target))):
        return value
    return to_device(on_one_side([target, value])[1])


def on_one_side(operands: Any) -> Any:
    """Nested operands, made to fit together if one of them is on the device."""
    dtypes = DEVICE_TYPES and [x.dtype for x in leaves_of(operands) if on_device(x)]
    return map_leaves(lambda x: _as_operand_on_device(x, dtypes), operands) if dtypes else operands


def pair_on_one_side(a: Any, b: Any) -> list[Any]:
    return on_one_side([a, b]) if on_device(a) != on_device(b) else [a, b]


def _as_operand_on_device(x: Any, dtypes: list[Any]) -> Any:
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


# ----- What other code asks, so that it need not know about devices -----


def placed_together(arrays: list[Any]) -> list[Any]:
    """The arrays and numbers, all moved to the device if one of them is there."""
    return list(map(to_device, arrays)) if DEVICE_TYPES and any(map(on_device, arrays)) else arrays


def can_read_without_waiting(x: Any) -> bool:
    """Whether we may look at these numbers at no great cost. A GPU would have to finish first."""
    return not on_device(x)


def has_numpy_layout(x: Any) -> bool:
    """Whether results made from ``x`` have to be in the memory order that NumPy would choose."""
    return not on_device(x)


def host_layout(array: Any) -> Any:
    """A NumPy array with the same shape and strides, whose elements must not be read."""
    if not on_device(array):
        return array
    return np.lib.stride_tricks.as_strided(np.empty(1, bool), array.shape, array.strides)
