"""The attributes and methods that boxes share with the handles of `mutable`."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from ..core import detach
from ..errors import DifferentiationError
from ..tracer import Box, Primitive, as_primitive, current, is_differentiated, peek, plain
from .arrays import PYTHON_DTYPES, SCALAR_TYPES, Array, Shape
from .devices import download, on_device
from .dispatch import call_function
from .numpy_wrapper import call_opaque

_GIVE_A_RULE = (
    "The code that asks for it cannot be followed, as compiled code cannot. Give that code a rule "
    "with fwdgrad.custom_jvp, or, if the value is a constant to it, pass fwdgrad.stop_gradient(x)."
)


class ArrayMethods(Box):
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


as_python = Primitive(lambda x: x.item() if hasattr(x, "item") else x, "item")
as_python.rules = as_primitive(np.positive).rules


def python_scalar(x: Array) -> Array:
    return as_python(download(x) if on_device(x) else x)


def as_method(func: Any) -> Callable[..., Any]:
    return lambda self, *args, **kwargs: func(self, *args, **kwargs)


METHOD_NAMES = """all any argmax argmin argpartition argsort choose conj conjugate cumprod cumsum
    diagonal dot max mean min nonzero prod ravel repeat round searchsorted squeeze std sum swapaxes take
    trace var""".split()
for _name in METHOD_NAMES:
    setattr(ArrayMethods, _name, as_method(getattr(np, _name)))


def answer_for(names: Iterable[str]) -> None:
    """Send those of these attributes that we do not define to ``_other_attribute``.

    A ``__getattr__`` would be simpler, but it keeps Python from speeding up the reading of slots,
    which costs a scalar step a fifth of its time.
    """
    for name in names:
        if not hasattr(ArrayMethods, name):
            setattr(ArrayMethods, name, property(operator.methodcaller("_other_attribute", name)))


def public_names(*types: type) -> set[str]:
    return {name for kind in types for name in dir(kind) if not name.startswith("_")}


answer_for(public_names(np.ndarray, np.memmap, *SCALAR_TYPES))
