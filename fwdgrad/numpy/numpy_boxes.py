"""ArrayBox: a box that behaves like the array or scalar inside it."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import numpy as np

from ..core import detach
from ..errors import DifferentiationError
from ..tracer import Box, Primitive, as_primitive, current, peek, plain
from .blocks import for_large_arrays, is_large
from .devices import DEVICE_TYPES, download, is_array, on_device, on_one_side, to_device
from .indexing import normal_index
from .linear_core import getitem, to_dtype, to_shape
from .numpy_vspaces import SCALAR_TYPES
from .numpy_wrapper import (
    PYTHON_DTYPES,
    Array,
    Shape,
    asarray,
    call_function,
    call_opaque,
    call_ufunc,
    dtype_of,
    zeros,
)

_USE_NUMPY = (
    "Keep it as it is: x for float(x), and np.copy(a) for an array a that is to hold it. Import "
    "numpy and math at the top of the module. For a constant, use fwdgrad.stop_gradient."
)
_USE_DROP_IN = (
    "Use np.copy(a) for an array a that is to hold it, and np.dot(a, x) for a.dot(x). Import "
    "numpy at the top of the module, or import fwdgrad.numpy. For a constant, use "
    "fwdgrad.stop_gradient."
)

foreign_boxes: set[type] = set()  # of another engine, which is always the inner one


def is_foreign_box(x: Any) -> bool:
    return type(x) in foreign_boxes


class ArrayMethods(Box):
    """The attributes and methods of an array, all of which lead to NumPy's functions."""

    __slots__ = ()
    __hash__ = None  # type: ignore[assignment]  # a cache keyed on the value would lose the tangent

    @property
    def shape(self) -> Shape:
        return getattr(self._value, "shape", ())

    @property
    def dtype(self) -> np.dtype[Any]:
        value = self._value
        return PYTHON_DTYPES[type(value)] if type(value) in PYTHON_DTYPES else value.dtype

    ndim = property(lambda self: len(self.shape))
    size = property(lambda self: math.prod(self.shape))
    itemsize = property(lambda self: self.dtype.itemsize)
    nbytes = property(lambda self: self.size * self.itemsize)
    T = property(np.transpose, doc="")
    mT = property(np.matrix_transpose, doc="")
    real = property(np.real, doc="")
    imag = property(np.imag, doc="")

    def __contains__(self, item: Any) -> bool:
        return bool(np.any(self == item))

    # Piecewise constant conversions lose nothing; the others would.

    def __bool__(self) -> bool:
        return bool(plain(self if self.dtype.kind == "b" else self != 0, "bool()", _USE_NUMPY))

    def __int__(self) -> int:
        if self.dtype.kind == "f":
            return int(plain(np.trunc(self), "int()", _USE_NUMPY))
        return int(plain(detach(self), "int()", _USE_NUMPY))

    def __index__(self) -> int:
        if self.dtype.kind not in "biu" or self.shape:
            return operator.index(peek(self))  # raises what NumPy or Python raises
        return operator.index(plain(self, "Indexing", _USE_NUMPY))

    def __round__(self, ndigits: int | None = None) -> Any:
        return (
            int(np.rint(self))
            if ndigits is None
            else call_opaque(round, (detach(self), ndigits), {})
        )

    def __floor__(self) -> int:
        return int(np.floor(self))

    def __ceil__(self) -> int:
        return int(np.ceil(self))

    def __trunc__(self) -> int:
        return int(self)

    def __float__(self) -> float:
        action = "Converting to float, as float(), math and storing in a plain array do,"
        return float(plain(self, action, _USE_NUMPY))

    def __complex__(self) -> complex:
        return complex(plain(self, "Converting to complex", _USE_NUMPY))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(plain(self, "Converting to a plain array", _USE_DROP_IN), dtype)

    def __reduce_ex__(self, protocol: Any) -> Any:
        value = plain(self, "Pickling", "Pickle fwdgrad.stop_gradient(x) instead.")
        return operator.getitem, ((value,), 0)

    def __copy__(self) -> Array:
        return self

    def __deepcopy__(self, memo: Any) -> Array:
        return self

    def __format__(self, spec: str) -> str:
        return format(peek(self), spec)

    def __str__(self) -> str:
        return str(peek(self))

    def __repr__(self) -> str:
        return repr(peek(self)) if self._trace.ended else f"traced({peek(self)!r})"

    # Methods whose arguments differ from those of the function of the same name.

    def reshape(self, *shape: Any, **options: Any) -> Array:
        return np.reshape(self, shape[0] if len(shape) == 1 else shape, **options)  # type: ignore[call-overload]

    def transpose(self, *axes: Any) -> Array:
        return np.transpose(self, axes[0] if len(axes) == 1 else axes or None)  # type: ignore[call-overload]

    def copy(self, order: str = "C") -> Array:
        return np.copy(self, order) if self.shape else self  # type: ignore[call-overload]

    def flatten(self, order: str = "C") -> Array:
        return np.ravel(self, order).copy()  # type: ignore[call-overload]

    def astype(
        self,
        dtype: Any,
        order: str = "K",
        casting: Any = "unsafe",
        subok: bool = True,
        copy: bool = True,
    ) -> Array:
        np.empty(0, self.dtype).astype(
            dtype, casting="unsafe" if casting == "same_value" else casting
        )
        result = call_function(np.astype, (current(self), dtype), {})
        return result if order == "K" else result.copy(order)

    def clip(self, min: Any = None, max: Any = None, out: Any = None, **options: Any) -> Array:
        return np.clip(self, min, max, out, **options)

    def compress(self, condition: Any, axis: Any = None, out: Any = None) -> Array:
        return np.compress(condition, self, axis, out)

    def item(self: Any, *index: Any) -> Array:
        if not index and self.size != 1:
            raise ValueError("can only convert an array of size 1 to a Python scalar")
        where = index[0] if len(index) == 1 else index or 0
        return python_scalar(self[where] if isinstance(where, tuple) else self.reshape(-1)[where])

    def tolist(self: Any) -> Any:
        return [row.tolist() for row in self] if self.shape else python_scalar(self)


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

    def __getattr__(self, name: str) -> Any:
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


_item = Primitive(lambda x: x.item() if hasattr(x, "item") else x, "item")
_item.rules = as_primitive(np.positive).rules


def python_scalar(x: Array) -> Array:
    return _item(download(x) if on_device(x) else x)


PLAIN_TYPES = {np.ndarray, *SCALAR_TYPES}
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
                return trace.process(for_large_arrays(op, args) if large else op, args, {})
        elif type(other) in foreign_boxes:
            return NotImplemented
        elif not isinstance(other, Box):
            if isinstance(other, list | tuple | range):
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


def _in_place(name: str) -> Callable[[ArrayBox, Any], Any]:
    def method(self: ArrayBox, other: Any) -> Any:
        if isinstance(peek(self), np.ndarray) and isinstance(current(self), Box):
            raise DifferentiationError(
                f"Cannot update an array that a rule was given in place ({name}). "
                "Write a = a + b for a += b."
            )
        return NotImplemented

    return method


def _method(func: Any) -> Callable[..., Any]:
    return lambda self, *args, **kwargs: func(self, *args, **kwargs)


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
METHODS = """all any argmax argmin argpartition argsort choose conj conjugate cumprod cumsum diagonal
    dot max mean min nonzero prod ravel repeat round searchsorted squeeze std sum swapaxes take trace
    var"""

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
    setattr(ArrayBox, f"__{_name}__", _method(OPERATORS[_name]))
for _name in METHODS.split():
    setattr(ArrayMethods, _name, _method(getattr(np, _name)))
for _type in (np.ndarray, np.memmap, *SCALAR_TYPES):
    ArrayBox.register(_type)
