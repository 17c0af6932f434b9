"""Handles: what the user's function sees in place of boxes. Each passes for its array or scalar."""

from __future__ import annotations

import functools
import inspect
import operator
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np

from .. import numpy as numpy_drop_in
from ..definitions import definition_of
from ..numpy.array_methods import ArrayMethods
from ..numpy.arrays import PYTHON_DTYPES, SCALAR_TYPES, Array, Order, zeros
from ..numpy.devices import class_to_show, download
from ..numpy.integers import CountingBox, counting
from ..numpy.numpy_boxes import ArrayBox, is_foreign_box, only_options
from ..numpy.numpy_wrapper import as_integer
from ..numpy.operators import EQ, MUL, NE, InPlaceOperators, Operator
from ..rule_types import Arguments, Function, Keywords, Value
from ..singular.decisions import note_comparison
from ..tracer import active_traces, peek, true_value
from .calls import call_function, call_ufunc
from .flat import Flat, put, unflat
from .objects import object_array
from .opening import (
    NOTHING_INSIDE,
    BaseArrayHandle,
    BaseHandle,
    boxes_in,
    buffer_of,
    contents,
    handle_classes,
    opened,
    view_on,
    without_class,
    wrapped,
)
from .real_arrays import real_array
from .sequences import followed_call, has_a_say, is_subclass, listed, with_holder_listed
from .subscripts import as_complex_or_pairs, read, store, write
from .text import printed

_METADATA = {"flags", "strides", "setflags", "device"}


class Handle(BaseHandle):
    """A traced scalar, and all that an array has in common with one."""

    __slots__ = ()
    __iter__: Any = None

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """So that isinstance(x, np.ndarray) and np.isscalar(x) answer as for the value."""
        return class_to_show(self)

    def _binary(self, op: Operator, other: Value, is_reflected: bool = False) -> Value:
        own, kind = self._value if type(self) is Handle else contents(self), type(other)
        if kind is Handle:
            value = other._value
        elif kind in SCALAR_TYPES:
            value = other
        elif kind is ArrayHandle or kind is np.ndarray:
            value = opened(other)
        elif is_foreign_box(other):
            return NotImplemented
        elif hasattr(kind, "nnz"):
            return _leave_to_sparse(other, op.method if is_reflected else op.reflected_method, self)
        elif has_a_say(kind):
            return self._with_one_that_has_a_say(op, other, is_reflected)
        elif kind is list and op is MUL and not self.shape and self.dtype.kind == "i":
            return other * operator.index(self)  # under jit
        else:  # a scalar may leave the step to a vector class of the user's, and so converts none
            value = opened(other := listed(other) if type(self) is ArrayHandle else other)
        if op.is_comparison:
            note_comparison(own, value, is_equality=op is EQ or op is NE)
        if isinstance(own, ArrayBox):
            try:
                return wrapped(own._binary(op, value, is_reflected))
            except ZeroDivisionError:  # to catch it is one more way to write `if x == 0`
                note_comparison(own if is_reflected else value, 0.0, "division by zero", True)
                raise
        if isinstance(value, ArrayBox):
            return wrapped(value._binary(op, own, not is_reflected))
        if type(other) in (list, tuple) and boxes_in(value):
            inputs = (other, self) if is_reflected else (self, other)
            return call_ufunc(op.ufunc, "__call__", inputs, {})
        return op.fun(value, own) if is_reflected else op.fun(own, value)

    def astype(self, *args: Value, **kwargs: Value) -> Value:
        return wrapped(ArrayMethods.astype(self, *args, **kwargs))

    def _with_one_that_has_a_say(self, op: Operator, other: Value, is_reflected: bool) -> Value:
        call, bare = followed_call[0], peek(self)
        if is_reflected:
            return call(op.ufunc, other, self)
        name = f"__{op.reflected_method}__"
        overrides = getattr(type(other), name, None) is not getattr(np.ndarray, name)
        is_first = overrides and is_subclass(type(other)) and type(bare) is np.ndarray  # to Python
        if type(bare) in PYTHON_DTYPES or getattr(other, "__array_ufunc__", ...) is None:
            return call(getattr(other, name), self) if hasattr(other, name) else NotImplemented
        if is_first and (result := call(getattr(other, name), self)) is not NotImplemented:
            return result
        return call(op.ufunc, self, other)

    def _unary(self, op: Operator) -> Value:
        own = contents(self)
        return wrapped(own._unary(op) if isinstance(own, ArrayBox) else op.fun(own))

    def __array_function__(
        self, func: Function, types: Collection[type], args: Arguments, kwargs: Keywords
    ) -> Value:
        if len(types) > 1 and any(map(has_a_say, types)):
            return followed_call[0](func, *args, **kwargs)
        if not (args and args[0] is self):
            args, kwargs = with_holder_listed(self, args, kwargs)
        return call_function(func, args, kwargs)

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, /, *inputs: Value, **kwargs: Value
    ) -> Value:
        if any(map(is_foreign_box, inputs)):
            return NotImplemented
        if any(map(has_a_say, map(type, (*inputs, *kwargs.get("out", ()))))):
            return followed_call[0](getattr(ufunc, method), *inputs, **only_options(kwargs))
        return call_ufunc(ufunc, method, inputs, kwargs and only_options(kwargs))

    def __array_namespace__(self, *, api_version: str | None = None) -> Value:
        np.empty(0).__array_namespace__(api_version=api_version)  # type: ignore[arg-type]  # its error
        return numpy_drop_in

    __array_priority__ = property(lambda self: peek(self).__array_priority__)

    def __array_wrap__(self, array: Array, context: Any = None, scalar: bool = False) -> Array:
        return array[()] if scalar else array

    def __getitem__(self, index: Value) -> Array:
        return wrapped(self._value[opened(index)])

    def view(self, *args: Value, **kwargs: Value) -> Value:
        """A NumPy scalar stays one, whatever the class."""
        return (
            without_class(view)[()]
            if is_subclass(type(view := self[...].view(*args, **kwargs)))
            else view[()]
        )

    def __index__(self) -> int:
        return operator.index(contents(self))

    def __format__(self, spec: str) -> str:
        value = contents(self)
        return printed(
            format(as_integer(value) if spec.endswith("d") else true_value(value), spec), [value]
        )

    def __str__(self) -> str:
        return printed(str(true_value(value := contents(self))), [value])

    def __repr__(self) -> str:
        return printed(repr(value := contents(self)), [value])

    def _other_attribute(self, name: str) -> Value:
        if name.startswith("_"):
            raise AttributeError(f"{type(peek(self)).__name__!r} object has no attribute {name!r}")
        value = contents(self)
        if type(value) is np.ndarray:  # a write to it would not reach the other views
            value = value.view()
            value.flags.writeable = False
        return getattr(value, name)


def _leave_to_sparse(matrix: Value, method_name: str, handle: Handle) -> Value:
    """SciPy's own method would convert the handle, so we call our definition of that method."""
    method = getattr(type(matrix), f"__{method_name}__", None)
    choose = definition_of(method).choose
    return choose(method, (matrix, handle))(matrix, handle) if choose else NotImplemented


def _part(func: Function) -> property:
    def setter(self: ArrayHandle, value: Value) -> None:
        if func is np.imag and self.dtype.kind != "c":
            raise TypeError("array does not have imaginary part to set")
        func(self)[...] = value

    return property(lambda self: func(self), setter)


class ArrayHandle(Handle, BaseArrayHandle, InPlaceOperators):
    """An array that is traced, or that shares its memory with one."""

    __slots__ = ()
    __hash__ = None  # type: ignore[assignment]
    flags: Any  # NumPy's or CuPy's, by way of `_other_attribute`

    def _in_place(self, op: Operator, other: Value) -> Value:
        if is_foreign_box(other):
            return NotImplemented
        if has_a_say(type(other)):
            return followed_call[0](op.ufunc, self, other, out=(self,))
        return store(self, op.fun(self, listed(other)), op.ufunc)

    def __len__(self) -> int:
        return len(self._value)

    def __iter__(self) -> Iterator[Array]:
        if not self.shape:
            raise TypeError("iteration over a 0-d array")
        return map(self.__getitem__, range(len(self)))

    def __reversed__(self) -> Iterator[Array]:
        return map(self.__getitem__, range(len(self))[::-1])

    def __getitem__(self, index: Value) -> Array:
        result = read(self, index)
        if type(result) is Handle and type(self._value) is CountingBox:
            result._value = counting(result._value)
        return result

    def __setitem__(self, index: Value, value: Value) -> None:
        write(self, index, unflat(value))

    def __delitem__(self, index: Value) -> None:
        raise ValueError("cannot delete array elements")

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Value:
        array = ArrayMethods.__array__(self, dtype)
        array.flags.writeable = bool(copy) or not active_traces.get()  # a write would be lost
        return array

    def to_device(self, device: Any, /, *, stream: Any = None) -> Value:
        np.empty(0).to_device(device, stream=stream)  # NumPy's error for any but its own
        return self

    def __buffer__(self, flags: int) -> memoryview:
        return memoryview(self.__array__())

    def __copy__(self) -> Array:
        return np.copy(self, "K")

    def __deepcopy__(self, memo: Any) -> Array:
        return self.__copy__()

    def _other_attribute(self, name: str) -> Value:
        if name in _METADATA:
            return getattr(buffer_of(self) and self._array, name)
        if name == "get" and hasattr(peek(self), name):
            return functools.partial(to_host, self)
        return super()._other_attribute(name)

    @property
    def base(self) -> Value:
        buffer = buffer_of(self)
        return None if self._array is buffer.layout else view_on(buffer, buffer.layout)

    def _set_shape(self, shape: Value) -> None:
        view = self.reshape(shape)
        if type(view) is not ArrayHandle or view._buffer is not self._buffer:
            raise AttributeError("Incompatible shape for in-place modification. Use `.reshape()`.")
        self._value, self._array, self._version = view._value, view._array, view._version

    shape = property(lambda self: self._value.shape, _set_shape)
    flat = property(Flat, lambda self, values: put(self, np.arange(self.size), values))
    real, imag = _part(np.real), _part(np.imag)

    # The methods that differ from those of a box.

    def copy(self, order: Order = "C") -> Array:
        return np.copy(self, order)

    def astype(
        self,
        dtype: Any,
        order: Order = "K",
        casting: Any = "unsafe",
        subok: bool = True,
        copy: bool = True,
    ) -> Value:
        if np.dtype(dtype) == object:
            return object_array(self)
        if not copy and self.dtype == dtype:  # noqa: SIM102
            if order not in ("C", "F") or self.flags[f"{order}_CONTIGUOUS"]:
                return self
        return wrapped(ArrayMethods.astype(contents(self), dtype, order, casting))

    def conj(self, out: Value = None) -> Value:
        return self if self.dtype.kind != "c" and out is None else np.conjugate(self, out=out)

    conjugate = conj

    def view(self, *args: Value, **kwargs: Value) -> Value:
        buffer_of(self)
        dtype, kind = dtype_and_class(*args, **kwargs)
        array = self._array.view() if dtype is None else self._array.view(dtype)
        if array.dtype == self.dtype:
            view = view_on(buffer_of(self), array)
        elif array.real.dtype == self._array.real.dtype:
            view = as_complex_or_pairs(self, array)
        else:
            view = super()._other_attribute("view")(array.dtype)
        return view if kind in (None, np.ndarray) else real_array(view).view(kind)

    def fill(self, value: Value) -> None:
        write(self, ..., np.reshape(value, ()))

    def put(self, indices: Value, values: Value, mode: Any = "raise") -> None:
        put(self, indices, values, mode)

    def sort(self, axis: Value = -1, *args: Value, **kwargs: Value) -> None:
        write(self, ..., np.sort(self, operator.index(axis), *args, **kwargs))

    def partition(self, kth: Value, axis: Value = -1, *args: Value, **kwargs: Value) -> None:
        write(self, ..., np.partition(self, kth, operator.index(axis), *args, **kwargs))

    def resize(self, *shape: Value, refcheck: bool = True) -> None:
        _resize(self, shape[0] if len(shape) == 1 else shape)


HANDLES = handle_classes.scalar, handle_classes.array = Handle, ArrayHandle
NUMBER_TYPES = {*SCALAR_TYPES, *HANDLES}
NOTHING_INSIDE.update(HANDLES)


def dtype_and_class(dtype: Value = None, type: Value = None) -> tuple[Value, Value]:
    """From the arguments of ``view``, whose first may be either."""
    return (
        (None, dtype) if inspect.isclass(dtype) and issubclass(dtype, np.ndarray) else (dtype, type)
    )


def to_host(
    a: Value, stream: Any = None, order: Order = "C", out: Value = None, blocking: bool = True
) -> Array:
    """CuPy's ``a.get()``."""
    host = wrapped(download(opened(a)))[...]
    return (
        call_function(np.copy, (host, order), {}) if out is None else store(out, host, "get", "no")
    )


def _resize(handle: ArrayHandle, shape: Value) -> None:
    """As NumPy: the elements in memory order, cut off or padded with zeros."""
    size = int(np.prod(shape))
    if size == handle.size and handle.flags.c_contiguous:
        handle.shape = shape
        return
    if handle.base is not None or not handle.flags.forc:
        raise ValueError("cannot resize this array: it does not own its data")
    flat, order = opened(np.ravel(handle, "K")), "C" if handle.flags.c_contiguous else "F"
    padded: Value = np.concatenate([flat, zeros((max(size - flat.size, 0),), flat)])
    handle._value, handle._buffer = np.copy(padded[:size].reshape(shape, order=order)), None
