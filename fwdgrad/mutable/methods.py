"""The methods and attributes with which a handle passes for its array or scalar."""

from __future__ import annotations

import functools
import importlib
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ..errors import DifferentiationError
from ..numpy.array_methods import ArrayMethods
from ..numpy.arrays import Array, zeros
from ..numpy.devices import ARRAY_TYPES, download, on_device
from ..numpy.integers import CountingBox, counting
from ..numpy.numpy_boxes import is_foreign_box, only_options
from ..numpy.numpy_wrapper import as_integer
from ..tracer import active_traces, peek
from .calls import call_function, call_ufunc
from .flat import Flat, put, unflat
from .handles import (
    ArrayHandle,
    Handle,
    buffer_of,
    contents,
    opened,
    view_on,
    wrapped,
)
from .sequences import showing
from .shortcuts import element
from .subscripts import read, store, write
from .text import printed

_METADATA = {"flags", "strides", "setflags", "device"}


def _extends(cls: type) -> Callable[[type], type]:
    """Add the members of a class body to a class of `handles`, which these members build on."""

    def extend(body: type) -> type:
        for name, member in vars(body).items():
            if callable(member) or isinstance(member, property):
                setattr(cls, name, member)
        return body

    return extend


@_extends(Handle)
class _Scalar:
    def __array_function__(self: Any, func: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if not (args and args[0] is self):
            args, kwargs = showing(self, args, kwargs)
        return call_function(func, args, kwargs)

    def __array_ufunc__(self: Any, ufunc: Any, method: str, /, *inputs: Any, **kwargs: Any) -> Any:
        if any(map(is_foreign_box, inputs)):
            return NotImplemented
        return call_ufunc(ufunc, method, inputs, kwargs and only_options(kwargs))

    def __array_namespace__(self: Any, *, api_version: str | None = None) -> Any:
        np.empty(0).__array_namespace__(api_version=api_version)  # type: ignore[arg-type]  # its error
        return importlib.import_module("fwdgrad.numpy")

    def __array_wrap__(self: Any, array: Array, context: Any = None, scalar: bool = False) -> Array:
        return array[()] if scalar else array

    def __getitem__(self: Any, index: Any) -> Array:
        return wrapped(self._value[opened(index)])

    def __index__(self: Any) -> int:
        return operator.index(contents(self))

    def __format__(self: Any, spec: str) -> str:
        value = contents(self)
        return printed(
            format(as_integer(value) if spec.endswith("d") else peek(value), spec), [value]
        )

    def __str__(self: Any) -> str:
        return printed(str(peek(value := contents(self))), [value])

    def __repr__(self: Any) -> str:
        return printed(repr(value := contents(self)), [value])

    def _other_attribute(self: Any, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(f"{type(peek(self)).__name__!r} object has no attribute {name!r}")
        value = contents(self)
        if type(value) is np.ndarray:  # a write to it would not reach the other views
            value = value.view()
            value.flags.writeable = False
        return getattr(value, name)


@_extends(ArrayHandle)
class _Array:
    def __len__(self: Any) -> int:
        return len(self._value)

    def __iter__(self: Any) -> Iterator[Array]:
        if not self.shape:
            raise TypeError("iteration over a 0-d array")
        return map(self.__getitem__, range(len(self)))

    def __reversed__(self: Any) -> Iterator[Array]:
        return map(self.__getitem__, range(len(self))[::-1])

    def __getitem__(self: Any, index: Any) -> Array:
        if (result := element(self, index)) is not None:
            return result
        result = read(self, index)
        if type(result) is Handle and type(self._value) is CountingBox:
            result._value = counting(result._value)
        return result

    def __setitem__(self: Any, index: Any, value: Any) -> None:
        write(self, index, unflat(value))

    def __delitem__(self: Any, index: Any) -> None:
        raise ValueError("cannot delete array elements")

    def __array__(self: Any, dtype: Any = None, copy: bool | None = None) -> Any:
        array = ArrayMethods.__array__(self, dtype)
        array.flags.writeable = bool(copy) or not active_traces.get()  # a write would be lost
        return array

    def to_device(self: Any, device: Any, /, *, stream: Any = None) -> Array:
        np.empty(0).to_device(device, stream=stream)  # NumPy's error for any but its own
        return self

    def __buffer__(self: Any, flags: int) -> memoryview:
        return memoryview(self.__array__())

    def __copy__(self: Any) -> Array:
        return np.copy(self, "K")

    def __deepcopy__(self: Any, memo: Any) -> Array:
        return self.__copy__()

    def _other_attribute(self: Any, name: str) -> Any:
        if name in _METADATA:
            return getattr(buffer_of(self) and self._array, name)
        if name == "get" and on_device(self):
            return functools.partial(to_host, self)
        return _Scalar._other_attribute(self, name)

    @property
    def base(self: Any) -> Array:
        buffer = buffer_of(self)
        return None if self._array is buffer.layout else view_on(buffer, buffer.layout)

    def _set_shape(self: Any, shape: Any) -> None:
        view = self.reshape(shape)
        if type(view) is not ArrayHandle or view._node is not self._node:
            raise AttributeError("Incompatible shape for in-place modification. Use `.reshape()`.")
        self._value, self._array, self._version = view._value, view._array, view._version

    shape = property(lambda self: self._value.shape, _set_shape)
    flat = property(Flat, lambda self, values: put(self, np.arange(self.size), values))


def to_host(
    a: Any, stream: Any = None, order: Any = "C", out: Any = None, blocking: bool = True
) -> Array:
    """CuPy's ``a.get()``."""
    host = wrapped(download(opened(a)))[...]
    return (
        call_function(np.copy, (host, order), {}) if out is None else store(out, host, "get", "no")
    )


@_extends(ArrayHandle)
class _Mutable:
    """The methods that differ from those of a box."""

    def copy(self: Any, order: Any = "C") -> Array:
        return np.copy(self, order)

    def astype(self: Any, dtype: Any, order: Any = "K", *args: Any, **kwargs: Any) -> Array:
        copy = kwargs.get("copy", args[2] if len(args) > 2 else True)
        if (
            not copy
            and self.dtype == dtype
            and (order not in "CF" or self.flags[f"{order}_CONTIGUOUS"])
        ):
            return self
        return wrapped(ArrayMethods.astype(contents(self), dtype, order, *args, **kwargs))

    def conj(self: Any, out: Any = None) -> Array:
        return self if self.dtype.kind != "c" and out is None else np.conjugate(self, out=out)

    conjugate = conj

    def view(self: Any, *args: Any, **kwargs: Any) -> Array:
        buffer_of(self)
        array = self._array.view(*args, **kwargs)
        if type(array) not in ARRAY_TYPES:
            raise DifferentiationError(f"A traced array cannot become a {type(array).__name__}.")
        if array.dtype != self.dtype:
            return _Scalar._other_attribute(self, "view")(*args, **kwargs)
        return view_on(self._node, array, None, self._pins)

    def fill(self: Any, value: Any) -> None:
        write(self, ..., np.reshape(value, ()))

    def put(self: Any, indices: Any, values: Any, mode: Any = "raise") -> None:
        put(self, indices, values, mode)

    def sort(self: Any, axis: Any = -1, *args: Any, **kwargs: Any) -> None:
        write(self, ..., np.sort(self, operator.index(axis), *args, **kwargs))

    def partition(self: Any, kth: Any, axis: Any = -1, *args: Any, **kwargs: Any) -> None:
        write(self, ..., np.partition(self, kth, operator.index(axis), *args, **kwargs))

    def resize(self: Any, *shape: Any, refcheck: bool = True) -> None:
        _resize(self, shape[0] if len(shape) == 1 else shape)


def _resize(handle: Any, shape: Any) -> None:
    """As NumPy: the elements in memory order, cut off or padded with zeros."""
    size = int(np.prod(shape))
    if size == handle.size and handle.flags.c_contiguous:
        handle.shape = shape
        return
    if handle.base is not None or not handle.flags.forc:
        raise ValueError("cannot resize this array: it does not own its data")
    flat, order = opened(np.ravel(handle, "K")), "C" if handle.flags.c_contiguous else "F"
    padded: Array = np.concatenate([flat, zeros((max(size - flat.size, 0),), flat)])
    handle._value, handle._node = np.copy(padded[:size].reshape(shape, order=order)), None


def _part(func: Any) -> property:
    def setter(self: Any, value: Any) -> None:
        if func is np.imag and self.dtype.kind != "c":
            raise TypeError("array does not have imaginary part to set")
        func(self)[...] = value

    return property(lambda self: func(self), setter)


ArrayHandle.real, ArrayHandle.imag = _part(np.real), _part(np.imag)  # type: ignore[method-assign,assignment]
