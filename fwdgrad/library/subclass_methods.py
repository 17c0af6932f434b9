"""The methods that a subclass of ``ndarray`` inherits, or reaches by ``super()``."""

from __future__ import annotations

import functools
import operator

import numpy as np
from numpy._core import _methods  # type: ignore[attr-defined]

from ..mutable.handles import dtype_and_class
from ..mutable.opening import without_class
from ..mutable.real_arrays import like
from ..numpy.arrays import Array
from ..numpy.operators import UNARY
from ..rewriting.calls import call
from ..rewriting.members import python_method
from ..rewriting.operations import AS_UFUNCS
from ..rule_types import Function, Value
from .overrides import array_wrap, as_plain_class, by_plain_arrays, function_without_overrides

_READ_NO_VALUES = {"__array_finalize__", "__len__", "setflags", "__new__", "__init__"}
_REDUCTIONS = {name: f"_{name}" for name in "sum prod any all mean var std clip".split()}
_REDUCTIONS |= {"max": "_amax", "min": "_amin"}
_ACCUMULATING = {"cumsum": np.add, "cumprod": np.multiply}


def call_inherited(method: Function, self: Array, /, *args: Value, **kwargs: Value) -> Value:
    name = method.__name__
    if name in _SPECIAL:
        return _SPECIAL[name](self, *args, **kwargs)
    if name in _READ_NO_VALUES or (name == "view" and dtype_and_class(*args, **kwargs)[0] is None):
        return method(self, *args, **kwargs)
    if python_method(type(self), "__array_ufunc__") or python_method(type(self), "__array_wrap__"):
        if name in _REDUCTIONS:  # NumPy writes these with ufuncs, in which the class has a say
            return call(getattr(_methods, _REDUCTIONS[name]), self, *args, **kwargs)
        if name in _ACCUMULATING:
            return _accumulate(_ACCUMULATING[name], self, *args, **kwargs)

    def ours(array: Array, /, *args: Value, **kwargs: Value) -> Value:
        return call(getattr(array, name), *args, **kwargs)

    return by_plain_arrays(method, ours, (self, *args), kwargs)


def _accumulate(
    ufunc: np.ufunc, self: Array, axis: int | None = None, *args: Value, **kwargs: Value
) -> Value:
    flat = call(np.ndarray.ravel, self) if axis is None else self
    return call(ufunc.accumulate, flat, axis or 0, *args, **kwargs)


def _getitem(self: Array, index: Value) -> Value:
    index = as_plain_class(index)
    part = call(operator.getitem, without_class(self), index)
    return like(self, part) if isinstance(part, np.ndarray) else part


def _setitem(self: Array, index: Value, value: Value) -> None:
    call(operator.setitem, np.asarray(self), as_plain_class(index), as_plain_class(value))


def _items(self: Array) -> Value:
    return (call(operator.getitem, self, i) for i in range(len(self)))


def _array_ufunc(
    self: Array, ufunc: np.ufunc, method: str, /, *inputs: Value, **kwargs: Value
) -> Value:
    if any(python_method(type(x), "__array_ufunc__") for x in (*inputs, *kwargs.get("out", ()))):
        return NotImplemented
    return call(getattr(ufunc, method), *inputs, **kwargs)


def _binary(name: str, self: Array, other: Value) -> Value:
    if name in ("__eq__", "__ne__") and isinstance(other, str | None):
        return like(self, getattr(without_class(self), name)(other))
    if hasattr(type(other), "__array_ufunc__"):
        gives_way = type(other).__array_ufunc__ is None
    else:
        gives_way = getattr(other, "__array_priority__", -1) > self.__array_priority__
    return NotImplemented if gives_way else AS_UFUNCS[name](self, other)


def _shown(text: Function, self: Array, *args: Value) -> str:
    return text(without_class(self), *args)


_SPECIAL: dict[str, Function] = {
    "__getitem__": _getitem,
    "__setitem__": _setitem,
    "__iter__": _items,
    "__array__": lambda self, *args, **kwargs: call(np.asarray, self, *args, **kwargs),
    "__array_wrap__": array_wrap,
    "__array_ufunc__": _array_ufunc,
    "__array_function__": lambda self, f, _, args, kwargs: function_without_overrides(
        f, args, kwargs
    ),
    "__bool__": lambda self: bool(without_class(self)),
    "__int__": lambda self: int(without_class(self)),
    "__float__": lambda self: call(float, without_class(self)),
    "__complex__": lambda self: call(complex, without_class(self)),
    "__contains__": lambda self, item: as_plain_class(item) in without_class(self),
    "__repr__": functools.partial(_shown, repr),
    "__str__": functools.partial(_shown, str),
    "__format__": functools.partial(_shown, format),
}
_SPECIAL |= {f"__{op.method}__": functools.partial(call, op.ufunc) for op in UNARY}
_SPECIAL |= {name: functools.partial(_binary, name) for name in AS_UFUNCS}
