"""An input that was an integer is differentiated as a float, but can still count and index."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from ..core import detach
from ..tracer import Box, is_differentiated, peek
from .arrays import SCALAR_TYPES, Array, dtype_of
from .devices import is_array
from .linear_core import cast
from .numpy_boxes import ArrayBox


class CountingBox(ArrayBox):
    """The box of such an input, and of what is computed from it that would be an integer too."""

    __slots__ = ()

    def as_integer(self) -> Array:
        return _as_integer(detach(self))

    def __pow__(self, exponent: Any) -> Array:
        power = ArrayBox.__pow__(self, exponent)  # type: ignore[operator]
        return counting(power) if type(exponent) is int and exponent >= 0 else power

    def __index__(self) -> int:
        return operator.index(self.as_integer())


def _as_integer(x: Array) -> Array:
    integers = cast(x, np.dtype(int))
    return int(integers) if type(integers) is np.int_ else integers


def counting(x: Any) -> Any:
    return CountingBox(x._value, x._trace, x._node) if type(x) is ArrayBox else x


def is_integral(x: Any) -> bool:
    bare = peek(x)
    is_number = type(bare) in SCALAR_TYPES or is_array(bare)
    return type(x) is CountingBox or (is_number and dtype_of(bare).kind in "iu")


def _keeping_count(general: Callable[..., Any]) -> Callable[..., Any]:
    def method(self: Box, *others: Any) -> Any:
        result = general(self, *others)
        if result is NotImplemented or not all(map(is_integral, others)):
            return result
        return counting(result) if is_differentiated(result) else _as_integer(result)  # as of //

    return method


for _name in "add radd sub rsub mul rmul floordiv rfloordiv mod rmod neg abs".split():
    setattr(CountingBox, f"__{_name}__", _keeping_count(getattr(ArrayBox, f"__{_name}__")))
Box._types[CountingBox] = ArrayBox
