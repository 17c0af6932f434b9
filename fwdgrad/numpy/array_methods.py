"""The attributes and methods that boxes share with the handles of `mutable`."""

from __future__ import annotations

import math
import operator
from typing import Any, Self, TypeVar

import numpy as np

from ..core import detach
from ..definitions import as_primitive, definition_of
from ..errors import DifferentiationError
from ..rule_types import Function, Value
from ..tracer import Primitive, current, is_differentiated, peek, plain, true_value
from .arrays import PYTHON_DTYPES, SCALAR_TYPES, Array, Operand, Order, Shape
from .devices import CUPY_ATTRIBUTES, from_device
from .dispatch import dispatch
from .numpy_wrapper import call_opaque
from .operators import Operators

T = TypeVar("T")

SAME_AS_FUNCTION: set[Function] = set()

_GIVE_A_RULE = (
    "The code that asks for it cannot be followed, as compiled code cannot. Give that code a rule "
    "with fwdgrad.custom_jvp, or, if the value is a constant to it, pass fwdgrad.stop_gradient(x)."
)


def _as_method(func: Function) -> Function:
    """For a method that takes the same arguments as the function of its name."""
    SAME_AS_FUNCTION.add(func)

    def method(self: Value, *args: Value, **kwargs: Value) -> Value:
        return func(self, *args, **kwargs)

    method.__name__ = func.__name__  # by which a class with units knows what to do with them
    return method


def _with_other_attributes(cls: type[T]) -> type[T]:
    """Send each attribute of an array or a scalar that the class lacks to ``_other_attribute``.

    A ``__getattr__`` would be simpler, but it keeps Python from speeding up the reading of slots,
    which costs a scalar step a fifth of its time.
    """
    names = {name for kind in (np.ndarray, np.memmap, *SCALAR_TYPES) for name in dir(kind)}
    for name in names.union(CUPY_ATTRIBUTES):
        if not name.startswith("_") and not hasattr(cls, name):
            setattr(cls, name, property(operator.methodcaller("_other_attribute", name)))
    return cls


@_with_other_attributes
class ArrayMethods(Operators):
    """The attributes and methods of an array, all of which lead to NumPy's functions."""

    __slots__ = ()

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
        return bool(plain(self if self.dtype.kind == "b" else self != 0, "bool()", _GIVE_A_RULE))

    def __int__(self) -> int:
        if self.dtype.kind == "f":
            return int(plain(np.trunc(self), "int()", _GIVE_A_RULE))
        return int(plain(detach(self), "int()", _GIVE_A_RULE))

    def __index__(self) -> int:
        if self.dtype.kind not in "biu" or self.shape:
            return operator.index(peek(self))  # raises what NumPy or Python raises
        return operator.index(plain(self, "Indexing", _GIVE_A_RULE))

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

    def __hash__(self) -> int:
        if is_differentiated(self):  # a cache keyed on the value would lose the tangent
            raise DifferentiationError(
                "A traced value is unhashable, so it cannot be the key of a dict, a set or a "
                "cache. Bypass the cache, or use fwdgrad.stop_gradient if it is a constant."
            )
        return hash(plain(self, "Hashing", _GIVE_A_RULE))

    def __float__(self) -> float:
        return float(plain(self, "Converting to float", _GIVE_A_RULE))

    def __complex__(self) -> complex:
        return complex(plain(self, "Converting to complex", _GIVE_A_RULE))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(plain(self, "Converting to a plain array", _GIVE_A_RULE), dtype)

    def __reduce_ex__(self, protocol: Any) -> Any:
        value = plain(self, "Pickling", "Pickle fwdgrad.stop_gradient(x) instead.")
        return operator.getitem, ((value,), 0)

    def __copy__(self) -> Array | Self:
        return self

    def __deepcopy__(self, memo: Any) -> Array | Self:
        return self

    def __format__(self, spec: str) -> str:
        return format(true_value(self), spec)

    def __str__(self) -> str:
        return str(true_value(self))

    def __repr__(self) -> str:
        text = repr(true_value(self))
        return text if self._trace.ended else f"traced({text})"

    def __cupy_override_elementwise_kernel__(self, /, *args: Value, **kwargs: Value) -> Value:
        """CuPy calls this where NumPy would call ``__array_ufunc__``, and in ``array += x``."""
        definition = definition_of(ArrayMethods.__cupy_override_elementwise_kernel__).on_boxes
        assert definition is not None  # it is defined along with CuPy's functions
        return definition(self, *args, **kwargs)

    all = _as_method(np.all)
    any = _as_method(np.any)
    argmax = _as_method(np.argmax)
    argmin = _as_method(np.argmin)
    argpartition = _as_method(np.argpartition)
    argsort = _as_method(np.argsort)
    choose = _as_method(np.choose)
    conj = _as_method(np.conj)
    conjugate = _as_method(np.conjugate)
    cumprod = _as_method(np.cumprod)
    cumsum = _as_method(np.cumsum)
    diagonal = _as_method(np.diagonal)
    dot = _as_method(np.dot)
    max = _as_method(np.max)
    mean = _as_method(np.mean)
    min = _as_method(np.min)
    nonzero = _as_method(np.nonzero)
    prod = _as_method(np.prod)
    ravel = _as_method(np.ravel)
    repeat = _as_method(np.repeat)
    round = _as_method(np.round)
    searchsorted = _as_method(np.searchsorted)
    squeeze = _as_method(np.squeeze)
    std = _as_method(np.std)
    sum = _as_method(np.sum)
    swapaxes = _as_method(np.swapaxes)
    take = _as_method(np.take)
    trace = _as_method(np.trace)
    var = _as_method(np.var)

    # Methods whose arguments differ from those of the function of the same name.

    def reshape(self, *shape: Any, **options: Any) -> Array:
        return np.reshape(self, shape[0] if len(shape) == 1 else shape, **options)  # type: ignore[call-overload]

    def transpose(self, *axes: Any) -> Array:
        return np.transpose(self, axes[0] if len(axes) == 1 else axes or None)  # type: ignore[call-overload]

    def copy(self, order: Order = "C") -> Array | Self:
        return np.copy(self, order) if self.shape else self  # type: ignore[call-overload]

    def flatten(self, order: Order = "C") -> Array:
        return np.ravel(self, order).copy()  # type: ignore[call-overload]

    def astype(
        self,
        dtype: Any,
        order: Order = "K",
        casting: Any = "unsafe",
        subok: bool = True,
        copy: bool = True,
    ) -> Array:
        np.empty(0, self.dtype).astype(
            dtype, casting="unsafe" if casting == "same_value" else casting
        )
        result = dispatch(np.astype, (current(self), dtype), {})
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


as_python = Primitive(
    lambda x: x.item() if hasattr(x, "item") else x, "item", as_primitive(np.positive).rules
)


def python_scalar(x: Operand) -> Array:
    return as_python(from_device(x))
