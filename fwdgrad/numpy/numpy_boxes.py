"""ArrayBox: a box that behaves like the array or scalar inside it."""

from __future__ import annotations

import array
from collections.abc import Collection, Iterator
from numbers import Rational
from typing import NoReturn

import numpy as np
from numpy import float64, ndarray

from .. import speed_ups
from ..core import CONSTANT, JVPBox, JVPNode
from ..errors import DifferentiationError
from ..rule_types import Arguments, Function, Keywords, Tangent, Value
from ..tracer import Box, Trace, current, peek, plain
from .array_methods import ArrayMethods
from .arrays import (
    PLAIN_TYPES,
    PYTHON_DTYPES,
    SCALAR_TYPES,
    SEQUENCES,
    Array,
    dtype_of,
    placed_as,
)
from .devices import ARRAY_TYPES, is_array, pair_on_one_side
from .dispatch import dispatch, dispatch_ufunc
from .indexing import normal_index
from .linear_core import getitem, to_dtype, to_shape
from .numpy_wrapper import asarray
from .operators import ABS, EQ, MUL, NE, InPlaceOperators, Operator

_new = object.__new__
foreign_boxes: set[type] = set()  # of another engine, which is always the inner one


def is_foreign_box(x: object) -> bool:
    return type(x) in foreign_boxes


class ArrayBox(ArrayMethods, InPlaceOperators):
    """What the boxes of all traces do for arrays and scalars. `mutable` adds writes and views."""

    __slots__ = ()

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, /, *inputs: Value, **kwargs: Value
    ) -> Value:
        if (kwargs or len(inputs) > 1) and _defers((*inputs, *kwargs.get("out", ()))):
            return NotImplemented
        return dispatch_ufunc(ufunc, method, inputs, kwargs and only_options(kwargs))

    def __array_function__(
        self, func: Function, types: Collection[type], args: Arguments, kwargs: Keywords
    ) -> Value:
        if len(types) > 1 and any(map(_is_handle_type, types)):
            return NotImplemented
        return dispatch(func, args, kwargs)

    def _binary(self, op: Operator, other: Value, is_reflected: bool = False) -> Value:
        if len(ARRAY_TYPES) > 1:  # some arrays may be on a GPU
            self, other = pair_on_one_side(self, other)
        if type(other) is not type(self) and type(other) not in PLAIN_TYPES:
            if isinstance(other, ArrayBox) and other._trace.level > self._trace.level:
                return other._binary(op, self, not is_reflected)  # its class may add to the step
            if (other := _operand_for(self, op, other)) is NotImplemented:
                return NotImplemented
        # As op(self, other), which Python would take a detour for.
        return op.__call__(other, self) if is_reflected else op.__call__(self, other)

    def _unary(self, op: Operator) -> Value:
        return dispatch(ABS.fun, (self,), {}) if op is ABS else op(self)  # see `moduli`

    def _through(
        self, rule: Function, argnums: list[int], gs: list[Array], ans: Array, args: Arguments
    ) -> Array:
        """Apply a built-in elementwise rule, whose first tangent this is. A batch has a faster way."""
        return rule(argnums, gs, ans, args, {})

    def _in_place(self, op: Operator, other: Value) -> Value:
        if isinstance(peek(self), np.ndarray) and isinstance(current(self), Box):
            raise DifferentiationError(
                f"Cannot update an array that a rule was given in place ({op.method}). "
                "Write a = a + b for a += b."
            )
        return NotImplemented

    def __getitem__(self, index: Value) -> Array:
        return getitem(self, *normal_index(index))

    def __setitem__(self, index: Value, value: Value) -> NoReturn:
        raise DifferentiationError(
            "Cannot assign into an array that a rule was given. Assign into np.copy of it."
        )

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len() of unsized object")
        return self.shape[0]

    def __iter__(self) -> Iterator[Array]:
        return map(self.__getitem__, range(len(self)))

    def _other_attribute(self, name: str) -> Value:
        # Never forward to the value: its memory, as tobytes or ctypes give it, has no tangent.
        if name.startswith("_") or not hasattr(peek(self), name):
            raise AttributeError(f"{type(peek(self)).__name__!r} object has no attribute {name!r}")
        fix = (
            "Use a NumPy function that returns a new array, or call it on fwdgrad.stop_gradient(x)."
        )
        value = plain(self, f"The attribute .{name}", fix)
        if isinstance(value, np.ndarray) and not self._trace.ended:
            value = value.view()
            value.flags.writeable = False  # a write here would go unrecorded
        return getattr(value, name)


class JVPArrayBox(ArrayBox, JVPBox):
    """An array or a scalar with its tangent."""

    __slots__ = ()

    @classmethod
    def _pair(cls, value: Value, g: Tangent, trace: Trace) -> Value:
        """A rule may leave it to us to broadcast and cast its result, which is seldom needed."""
        like = g._value if isinstance(g, ArrayBox) else g
        if type(like) is float64:
            fits = type(value) is float64 or type(value) is float
        else:
            are_floats = type(like) is type(value) is ndarray and value.dtype.kind in "fc"
            fits = are_floats and like.dtype is value.dtype and like.shape == value.shape
        if not (fits and speed_ups.are_on) and (g := _fitted(g, value)) is None:
            return value
        box, node = _new(cls), _new(JVPNode)  # as cls(value, trace, JVPNode(g)), in half the time
        box._value, box._trace, box._node = value, trace, node
        node.g = g
        return box


def _fitted(tangent: Tangent, value: Array) -> Array | None:
    """The tangent with the shape and dtype of the value, or None if that is no float."""
    dtype, shape = getattr(value, "dtype", None) or dtype_of(value), getattr(value, "shape", ())
    if dtype.kind == "O":
        raise DifferentiationError("Cannot trace an array of objects. Give it dtype=float.")
    if dtype.kind not in "fc":
        return None
    tangent = placed_as(tangent, value)
    if getattr(tangent, "dtype", None) is dtype and tangent.shape == shape:
        return tangent
    tangent = asarray(tangent)
    try:
        return to_shape(to_dtype(tangent, dtype), shape)
    except ValueError:
        raise DifferentiationError(
            f"A rule returned a tangent of shape {tangent.shape} for a value of shape {shape}. "
            "Return one that has the shape of the value."
        ) from None


for _type in (np.ndarray, np.memmap, *SCALAR_TYPES):
    JVPArrayBox.register(_type)


def _operand_for(box: ArrayBox, op: Operator, other: Value) -> Value:
    """``other`` as the value in the box would take it, or NotImplemented if it would not."""
    is_python_number = type(peek(box)) in PYTHON_DTYPES
    if is_foreign_box(other):
        return NotImplemented
    if isinstance(other, Box | int | float | complex):
        return other
    if isinstance(other, Rational):  # a Fraction, which only a comparison takes exactly
        return other if op.rules.jvp in (None, CONSTANT) else float(other)
    if isinstance(other, (*SEQUENCES, range, array.array)):
        repeats_it = op is MUL and not box.shape  # as [0.0] * n does
        return NotImplemented if is_python_number or repeats_it else asarray(other)
    if is_array(other):
        return asarray(other)
    if op in (EQ, NE) and isinstance(other, str | None):
        return other
    opts_out = getattr(other, "__array_ufunc__", ...) is None
    if is_python_number or opts_out or not hasattr(other, "__array__"):
        return NotImplemented
    return other if hasattr(other, "__array_ufunc__") else asarray(other)


def only_options(kwargs: Keywords) -> Keywords:
    """NumPy passes an input of a ufunc's method twice if it was given by name."""
    return {name: x for name, x in kwargs.items() if name not in ("array", "indices")}


def _is_handle_type(kind: type) -> bool:
    return issubclass(kind, ArrayMethods) and not issubclass(kind, ArrayBox)


def _defers(operands: Arguments) -> bool:
    """Whether one of the operands has to see a call before a box does."""
    kinds = set(map(type, operands)) - _NEVER_FIRST
    return bool(kinds) and any(kind in foreign_boxes or _is_handle_type(kind) for kind in kinds)


_NEVER_FIRST = {JVPArrayBox, *PLAIN_TYPES}
