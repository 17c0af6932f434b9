"""NumPy's functions that write into an argument, or that ask about memory."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from ..definitions import Kind, define
from ..numpy.arrays import Array
from ..numpy.devices import is_array
from ..numpy.dispatch import dispatch
from ..numpy.indexing import normal_index
from ..numpy.linear_core import to_dtype
from ..numpy.numpy_wrapper import asarray, call_writer, static
from ..rule_types import Function, Value
from ..tracer import peek
from .flat import plain_option, put
from .handles import HANDLES, ArrayHandle
from .opening import buffer_of, call_engine, opened, seen
from .subscripts import assign, store
from .windows import Window


def _writer(func: Function) -> Callable[[Function], Function]:
    """Define ``func`` on handles. A rule has none, and can only write constants into a plain array."""

    def register(definition: Function) -> Function:
        on_boxes = lambda *args, **kwargs: call_writer(func, args, kwargs)  # noqa: E731
        define(func, Kind.COMPOSITE, on_handles=definition, on_boxes=on_boxes)
        return definition

    return register


def _by_positions(func: Function, target_name: str, values_name: str) -> None:
    """Let ``func`` write the positions of its values, and then write the values to those places."""

    @_writer(func)
    def definition(*args: Value, **kwargs: Value) -> None:
        given = dict(zip(_parameters(func), args)) | kwargs
        target, values = given.pop(target_name), asarray(opened(given.pop(values_name)))
        places = np.full(target.shape, -1)
        options = {name: plain_option(x) for name, x in given.items()}
        options[values_name] = np.arange(values.size).reshape(values.shape)
        func(places, *[options.pop(name) for name in _parameters(func)[1:] if name in options])
        written = np.nonzero(places >= 0) if target.ndim else (places >= 0)
        assign(target, written, np.ravel(values)[places[written]], f"with np.{func.__name__}")


def _parameters(func: Function) -> list[str]:
    return ["a", "mask", "values"] if func is np.putmask else [*inspect.signature(func).parameters]


_by_positions(np.fill_diagonal, "a", "val")
_by_positions(np.place, "arr", "vals")
_by_positions(np.putmask, "a", "values")
_by_positions(np.put_along_axis, "arr", "values")
_writer(np.put)(put)


@_writer(np.copyto)
def _copyto(dst: Value, src: Value, casting: Any = "same_kind", where: Value = True) -> None:
    src = opened(src)
    src = src if np.isscalar(peek(src)) else asarray(src)
    example = peek(src) if np.isscalar(peek(src)) else np.zeros((), src.dtype)
    np.copyto(np.empty((), dst.dtype), example, casting)  # NumPy's error if it may not be cast
    assign(dst, ..., src if where is True else np.where(where, src, dst), "with np.copyto")


@_writer(np.ufunc.at)
def _at(ufunc: np.ufunc, a: Value, indices: Value, *operands: Value) -> None:
    how, operands = f"with {ufunc.__name__}.at", tuple(asarray(opened(x)) for x in operands)
    if ufunc in (np.add, np.subtract):
        terms = operands[0]
        if ufunc is np.subtract:  # an unsigned integer has no negative
            terms = -to_dtype(terms, np.result_type(a.dtype, terms.dtype))
        assign(a, indices, terms, how, accumulate=True)
        return
    # In rounds, each of which meets an element at most once.
    places = np.arange(a.size).reshape(a.shape)[normal_index(plain_option(indices))]
    rest = [np.ravel(np.broadcast_to(x, np.shape(places))) for x in operands]
    places, waiting = np.ravel(places), np.arange(np.size(places))
    a = a[None]  # so that there is an axis to index
    addresses = np.dot(a.strides, np.unravel_index(places, a.shape))
    while waiting.size:
        first = np.unique(addresses[waiting], return_index=True)[1]
        now, waiting = waiting[first], np.delete(waiting, first)
        index = np.unravel_index(places[now], a.shape)
        assign(a, index, ufunc(seen(a)[index], *[x[now] for x in rest]), how)


def _nan_to_num(x: Value, copy: Any = True, *args: Value, **kwargs: Value) -> Array:
    result = call_engine(np.nan_to_num, (x, True, *args), kwargs)
    return result if copy or not is_array(x) else store(x, result, np.nan_to_num)


def _share(func: Function, a: Value, b: Value, *args: Value, **kwargs: Value) -> bool:
    if type(a) is type(b) is ArrayHandle and _memory_of(a) is _memory_of(b):
        return func(a._array, b._array, *args, **kwargs)
    return False


def _memory_of(array: Value) -> object:
    """Its address is about to be relied on, so jit has to guard what led to it."""
    buffer = buffer_of(array) if type(array := seen(array)) is ArrayHandle else array
    if type(buffer) is not Window:
        return buffer
    static(buffer.index, "an index")
    return _memory_of(buffer.array)


def _describe(func: Function, /, *args: Value, **kwargs: Value) -> Value:
    """Old contents have the same shape and dtype. To read new ones makes the next write copy."""
    return dispatch(func, [x._value if type(x) in HANDLES else opened(x) for x in args], kwargs)


define(np.nan_to_num, on_handles=_nan_to_num)
for _func in (np.shares_memory, np.may_share_memory):
    define(_func, Kind.CONSTANT, on_handles=functools.partial(_share, _func))
for _question in (np.shape, np.ndim, np.size, np.result_type, np.iscomplexobj, np.isrealobj):
    define(_question, on_handles=functools.partial(_describe, _question))
