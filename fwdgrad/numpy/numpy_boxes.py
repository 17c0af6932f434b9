"""ArrayBox: a box that behaves like the array or scalar inside it."""

from __future__ import annotations

import array
import operator
from collections.abc import Callable, Iterator
from numbers import Rational
from typing import Any, NoReturn

import numpy as np

from ..core import JVPNode
from ..errors import DifferentiationError
from ..tracer import Box, Primitive, as_primitive, current, peek, plain
from .array_methods import ArrayMethods
from .arrays import PLAIN_TYPES, PYTHON_DTYPES, SCALAR_TYPES, SEQUENCES, Array, dtype_of, zeros
from .blocks import for_large_arrays, is_large
from .devices import DEVICE_TYPES, is_array, on_device, on_one_side, to_device
from .dispatch import call_function, call_ufunc
from .indexing import normal_index
from .linear_core import getitem, to_dtype, to_shape
from .numpy_wrapper import asarray

foreign_boxes: set[type] = set()  # of another engine, which is always the inner one


def is_foreign_box(x: Any) -> bool:
    return type(x) in foreign_boxes


class ArrayBox(ArrayMethods):
    """The box of arrays and scalars. It is immutable; `mutable` builds on it."""

    __slots__ = ()

    @staticmethod
    def _fit(tangent: Any, value: Array) -> Array:
        if type(tangent) is np.float64 and type(value) in (float, np.float64):
            return tangent
        dtype, shape = getattr(value, "dtype", None) or dtype_of(value), getattr(value, "shape", ())
        if dtype.kind == "O":
            raise DifferentiationError("Cannot trace an array of objects. Give it dtype=float.")
        if dtype.kind not in "fc":
            return None
        if DEVICE_TYPES and on_device(value):
            is_zero = type(tangent) is int and not tangent
            tangent = zeros(shape, value) if is_zero else to_device(tangent)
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

    def __array_ufunc__(self, ufunc: Any, method: str, /, *inputs: Any, **kwargs: Any) -> Any:
        if (kwargs or len(inputs) > 1) and _defers((*inputs, *kwargs.get("out", ()))):
            return NotImplemented
        return call_ufunc(ufunc, method, inputs, kwargs and only_options(kwargs))

    def __array_function__(self, func: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if len(types) > 1 and any(map(_is_handle_type, types)):
            return NotImplemented
        return call_function(func, args, kwargs)

    def __getitem__(self, index: Any) -> Array:
        return getitem(self, *normal_index(index))

    def __setitem__(self, index: Any, value: Any) -> NoReturn:
        raise DifferentiationError(
            "Cannot assign into an array that a rule was given. Assign into np.copy of it."
        )

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len() of unsized object")
        return self.shape[0]

    def __iter__(self) -> Iterator[Array]:
        return map(self.__getitem__, range(len(self)))

    def _other_attribute(self, name: str) -> Any:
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


def only_options(kwargs: dict[str, Any]) -> dict[str, Any]:
    """NumPy passes an input of a ufunc's method twice if it was given by name."""
    return {name: x for name, x in kwargs.items() if name not in ("array", "indices")}


def _is_handle_type(kind: type) -> bool:
    return issubclass(kind, ArrayMethods) and not issubclass(kind, ArrayBox)


def _defers(operands: Any) -> bool:
    """Whether one of the operands has to see a call before a box does."""
    kinds = set(map(type, operands)) - _NEVER_FIRST
    return bool(kinds) and any(kind in foreign_boxes or _is_handle_type(kind) for kind in kinds)


_NEVER_FIRST = {ArrayBox, *PLAIN_TYPES}


def _operator_primitive(name: str, ufunc: Any) -> Primitive:
    """The ufunc under Python's operator: faster on scalars, and Python floats stay what they are."""
    op = Primitive(divmod if name == "divmod" else getattr(operator, f"__{name}__"), ufunc.__name__)
    op.rules = as_primitive(ufunc).rules
    return op


def _binary(op: Primitive, reflected: bool) -> Callable[[ArrayBox, Any], Any]:
    def method(self: ArrayBox, other: Any) -> Any:
        if DEVICE_TYPES and on_device(self) != on_device(other):
            self, other = on_one_side([self, other])
        trace = self._trace
        if type(other) in PLAIN_TYPES or (type(other) is type(self) and other._trace is trace):
            if not trace.ended:  # the commonest call, with no top level to look for
                large = type(self._value) not in SCALAR_TYPES and is_large(self)
                args = (other, self) if reflected else (self, other)
                return trace.process(for_large_arrays(op) if large else op, args, {})
        elif type(other) in foreign_boxes:
            return NotImplemented
        elif not isinstance(other, Box):
            if isinstance(other, Rational) and not isinstance(other, int):  # a Fraction
                other = other if op.rules.get(JVPNode) is None else float(other)
            elif isinstance(other, (*SEQUENCES, range, array.array)):
                if type(peek(self)) in PYTHON_DTYPES or (op.name == "multiply" and not self.shape):
                    return NotImplemented  # [0.0] * n repeats the list
                other = asarray(other)
            elif is_array(other):
                other = asarray(other)
            elif not isinstance(other, int | float | complex):
                if op.name in ("equal", "not_equal") and isinstance(other, str | None):
                    return op(other, self) if reflected else op(self, other)
                if not hasattr(other, "__array__") or getattr(other, "__array_ufunc__", 0) is None:
                    return NotImplemented
                if type(peek(self)) in PYTHON_DTYPES:  # a Python number leaves it to the other
                    return NotImplemented
                other = other if hasattr(other, "__array_ufunc__") else asarray(other)
        return op(other, self) if reflected else op(self, other)

    return method


def _unary(op: Primitive) -> Callable[[ArrayBox], Any]:
    return lambda self: (for_large_arrays(op) if is_large(self) else op)(self)


def _in_place(name: str) -> Callable[[ArrayBox, Any], Any]:
    def method(self: ArrayBox, other: Any) -> Any:
        if isinstance(peek(self), np.ndarray) and isinstance(current(self), Box):
            raise DifferentiationError(
                f"Cannot update an array that a rule was given in place ({name}). "
                "Write a = a + b for a += b."
            )
        return NotImplemented

    return method


ARITHMETIC = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "truediv": np.divide,
    "floordiv": np.floor_divide,
    "mod": np.remainder,
    "divmod": np.divmod,
    "pow": np.power,
    "matmul": np.matmul,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "lshift": np.left_shift,
    "rshift": np.right_shift,
}
COMPARISONS = {
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
}
UNARY = {"neg": np.negative, "pos": np.positive, "invert": np.invert, "abs": np.absolute}

OPERATORS = {
    name: _operator_primitive(name, ufunc)
    for name, ufunc in (ARITHMETIC | COMPARISONS | UNARY).items()
}
for _name in ARITHMETIC | COMPARISONS:
    setattr(ArrayBox, f"__{_name}__", _binary(OPERATORS[_name], reflected=False))
for _name in ARITHMETIC:
    setattr(ArrayBox, f"__r{_name}__", _binary(OPERATORS[_name], reflected=True))
    setattr(ArrayBox, f"__i{_name}__", _in_place(_name))
for _name in UNARY:
    setattr(ArrayBox, f"__{_name}__", _unary(OPERATORS[_name]))
for _type in (np.ndarray, np.memmap, *SCALAR_TYPES):
    ArrayBox.register(_type)
