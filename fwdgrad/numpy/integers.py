"""An input that was an integer is differentiated as a float, but can still count and index."""

from __future__ import annotations

import operator

import numpy as np

from ..core import detach
from ..rule_types import Value
from ..tracer import is_differentiated, peek
from .arrays import SCALAR_TYPES, Array, dtype_of
from .devices import is_array
from .linear_core import cast
from .numpy_boxes import JVPArrayBox
from .operators import ABS, ADD, FLOORDIV, MOD, MUL, NEG, POW, SUB, Operator


class CountingBox(JVPArrayBox):
    """The box of such an input, and of what is computed from it that would be an integer too."""

    __slots__ = ()

    def as_integer(self) -> Array | int:
        return _as_integer(detach(self))

    def __index__(self) -> int:
        return operator.index(self.as_integer())

    def _binary(self, op: Operator, other: Value, is_reflected: bool = False) -> Value:
        result = super()._binary(op, other, is_reflected)
        if op is POW and not is_reflected and type(other) is int and other >= 0:
            return counting(result)
        if op in (ADD, SUB, MUL, FLOORDIV, MOD) and result is not NotImplemented:
            return _as_count(result) if is_integral(other) else result
        return result

    def _unary(self, op: Operator) -> Value:
        result = super()._unary(op)
        return _as_count(result) if op in (NEG, ABS) else result


def _as_count(result: Array) -> Array | int:
    return counting(result) if is_differentiated(result) else _as_integer(result)  # as after //


def _as_integer(x: Array) -> Array | int:
    integers = cast(x, np.dtype(int))
    return int(integers) if type(integers) is np.int_ else integers


def counting(x: Value) -> Value:
    return CountingBox(x._value, x._trace, x._node) if type(x) is JVPArrayBox else x


def is_integral(x: Value) -> bool:
    bare = peek(x)
    is_number = type(bare) in SCALAR_TYPES or is_array(bare)
    return type(x) is CountingBox or (is_number and dtype_of(bare).kind in "iu")
