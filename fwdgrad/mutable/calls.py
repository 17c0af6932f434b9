"""NumPy's functions on handles: open them, let NumPy or the engine compute, and wrap the result."""

from __future__ import annotations

import functools
import math
import sys
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.lib import stride_tricks

from ..containers import flatten, is_container, leaves_of, map_leaves, unflatten
from ..errors import DifferentiationError
from ..numpy import numpy_wrapper
from ..numpy.devices import ARRAY_TYPES, DEVICE_TYPES, is_array, on_device
from ..numpy.numpy_vspaces import SCALAR_TYPES
from ..numpy.numpy_wrapper import Array, asarray, composites, full_name, out_position, static
from ..numpy.rules.shapes import must_copy
from ..tracer import Box, active_traces, dispatched, peek, plain
from ..user_code import caller, is_users
from .handles import (
    HANDLES,
    ArrayHandle,
    Handle,
    buffer_of,
    contents,
    is_at_hand,
    is_plain,
    opened,
    view_on,
    wants_handle,
    wrapped,
    write,
)

F = TypeVar("F", bound=Callable[..., Any])
Arguments = Sequence[Any]
Keywords = dict[str, Any]

# Definitions that take handles, since they write, return views or call the user's code.
on_handles: dict[Any, Callable[..., Any]] = {}

# What may return a view. NumPy is asked whether it does.
_VIEWING = """reshape ravel transpose swapaxes moveaxis rollaxis matrix_transpose squeeze expand_dims
    flip fliplr flipud rot90 broadcast_to split array_split hsplit vsplit dsplit unstack diagonal diag
    real imag asarray asanyarray ascontiguousarray asfortranarray require"""
_ONE_RESULT_EACH = {np.atleast_1d, np.atleast_2d, np.atleast_3d, np.broadcast_arrays, np.meshgrid}
_ALWAYS: set[Any] = {getattr(np, name) for name in _VIEWING.split() if hasattr(np, name)}
_ALWAYS |= {np.linalg.diagonal, np.linalg.matrix_transpose, np.ndarray.view, *_ONE_RESULT_EACH}
_ALWAYS |= {stride_tricks.as_strided, stride_tricks.sliding_window_view}
_MAY_VIEW: dict[Any, Callable[..., bool]] = {
    **dict.fromkeys(_ALWAYS, lambda *args, **kwargs: True),
    **dict.fromkeys(
        (np.array, np.astype, np.meshgrid), lambda *args, copy=True, **kwargs: not must_copy(copy)
    ),
    np.einsum: lambda *args, **kwargs: sum(isinstance(x, Box | np.ndarray) for x in args) == 1,
    np.diff: lambda a, n=1, *args, **kwargs: peek(n) == 0,
    np.linalg.matrix_power: lambda a, n: peek(n) == 1,
}
_READS_NO_VALUES = {np.shape, np.ndim, np.size, np.result_type, np.iscomplexobj, np.isrealobj}
NOTHING_INSIDE = {*SCALAR_TYPES, str, type(None), slice, np.ndarray, type}


def handle_function(*funcs: Any) -> Callable[[F], F]:
    """Define functions in terms of handles, as the user's own code would."""

    def register(definition: F) -> F:
        on_handles.update(dict.fromkeys(funcs, definition))
        return definition

    return register


def boxes_in(values: Any) -> list[Any]:
    """The handles and boxes among the values, and in the lists and tuples among them."""
    found = []
    for x in values:
        kind = type(x)
        if kind is list or kind is tuple:
            if not NOTHING_INSIDE.issuperset(map(type, x)):
                found += boxes_in(x)
        elif kind not in NOTHING_INSIDE and isinstance(x, Box):
            found.append(x)
    return found


def call_function(func: Any, args: Arguments, kwargs: Keywords) -> Any:
    """Any function of NumPy or SciPy, whose arguments may be handles or lists of them."""
    boxes = boxes_in((*args, *kwargs.values()) if kwargs else args)
    if all(map(is_plain, boxes)):
        try:
            return call_plain(func, args, kwargs, boxes)
        except DifferentiationError:  # a callback or an iterator had something traced
            if func not in on_handles:
                raise
    if func in on_handles:
        return on_handles[func](*args, **kwargs)
    if (
        not kwargs
        and func in composites
        and func not in dispatched
        and len(args) <= _only_computes(func)
    ):
        args = [contents(x) if type(x) in HANDLES else opened(x) for x in args]
        return wrapped(composites[func](*args), args)
    if func in _READS_NO_VALUES and isinstance(args[0] if args else None, Handle):
        return numpy_wrapper.call_function(func, (args[0]._value, *opened(args[1:])), kwargs)
    if func in _MAY_VIEW and _MAY_VIEW[func](*args, **kwargs) and kwargs.get("out") is None:
        return _call_viewing(func, args, kwargs)
    if not (func in composites or func in dispatched or hasattr(func, "_implementation")):
        return _call_unknown(func, args, kwargs)
    position = out_position(func)
    if position is not None and position < len(args) and args[position] is not None:
        rest = (*args[:position], None, *args[position + 1 :])
        return store(args[position], call_engine(func, rest, kwargs), func)
    if kwargs.get("out") is not None:
        rest_by_name = {name: x for name, x in kwargs.items() if name != "out"}
        return store(kwargs["out"], call_engine(func, args, rest_by_name), func)
    return call_engine(func, args, kwargs)


@functools.cache
def _only_computes(func: Any) -> float:
    """With up to how many arguments a composite neither views, writes nor ignores the values."""
    if func in _MAY_VIEW or func in _READS_NO_VALUES:
        return -1
    return math.inf if out_position(func) is None else out_position(func)  # type: ignore[return-value]


def call_engine(func: Any, args: Arguments, kwargs: Keywords) -> Any:
    args, kwargs = opened(tuple(args)), _each(opened, kwargs)
    result = numpy_wrapper.call_function(func, args, kwargs)
    return wrapped(result, (*args, *kwargs.values()))


def _each(fun: Callable[[Any], Any], kwargs: Keywords) -> Keywords:
    return {name: fun(x) for name, x in kwargs.items()} if kwargs else kwargs


def _call_unknown(func: Any, args: Arguments, kwargs: Keywords) -> Any:
    """It may be Python code that we can trace. If it converts its arguments, that raises."""
    try:
        return _adopted(func(*args, **kwargs), [], args)
    except DifferentiationError as error:
        raise DifferentiationError(
            f"Cannot differentiate {full_name(func)}: it needs plain numbers. Give it a rule with "
            "fwdgrad.custom_jvp, or, if no derivative should flow through it, wrap its arguments "
            "in fwdgrad.stop_gradient."
        ) from error


# ----- With nothing traced -----


def call_plain(func: Any, args: Arguments, kwargs: Keywords, handles: list[ArrayHandle]) -> Any:
    """NumPy itself, on the real memory of the handles."""
    if handles:
        args, kwargs = opened(tuple(args)), _each(opened, kwargs)
    return _adopted(func(*args, **kwargs), handles, (*args, *kwargs.values()))


def _adopted(result: Any, handles: list[ArrayHandle], args: Arguments) -> Any:
    """Fresh float arrays become handles, and views of a handle stay tied to it."""
    kind: Any = type(result)
    if kind in ARRAY_TYPES:
        return _adopted_array(result, handles, args, {})
    if kind in NOTHING_INSIDE or isinstance(result, Box):
        return result
    if not isinstance(result, tuple | list) or not is_container(kind):
        if not isinstance(result, bytes | np.dtype):
            for handle in handles:  # an object that may have kept the array
                if not isinstance(result, np.ndarray) or np.may_share_memory(result, handle._value):
                    buffer_of(handle).lent_to(result)
        return result
    if NOTHING_INSIDE.issuperset(kinds := set(map(type, result))) and ARRAY_TYPES.isdisjoint(kinds):
        return result
    fresh: dict[int, ArrayHandle] = {}
    return map_leaves(
        lambda x: _adopted_array(x, handles, args, fresh) if type(x) in ARRAY_TYPES else x, result
    )


def _adopted_array(
    x: Array, handles: list[ArrayHandle], args: Arguments, fresh: dict[int, ArrayHandle]
) -> Array:
    for handle in handles:
        if x is handle._value or (_may_be_view(x) and _overlap(x, handle._value)):
            if active_traces.get() and not is_users(caller().f_globals):
                return buffer_of(handle).lend(x)
            if x is handle._value:
                return handle
            buffer = buffer_of(handle)
            same_kind = x.dtype in (buffer.layout.dtype, buffer.layout.real.dtype)
            return view_on(buffer, x) if same_kind and active_traces.get() else buffer.lend(x)
    owner = x if x.base is None else x.base
    if not wants_handle(x) or type(owner) not in ARRAY_TYPES or not owner.flags.owndata:
        return x
    if any(_holds_memory(arg, owner) for arg in args):
        return x
    if x.dtype not in (owner.dtype, owner.real.dtype):
        x = owner = x.copy("K")
    root = fresh.setdefault(id(owner), ArrayHandle(owner))
    return root if x is owner else view_on(buffer_of(root), x)


def _holds_memory(arg: Any, owner: Array) -> bool:
    if type(arg) in ARRAY_TYPES:
        return arg is owner or (_may_be_view(arg) and _overlap(arg, owner))
    if type(arg) in NOTHING_INSIDE or isinstance(arg, Box | type) or not hasattr(arg, "__array__"):
        return False
    return not on_device(owner) and np.may_share_memory(arg, owner)


def _may_be_view(x: Array) -> bool:
    return x.base is not None or type(x) in DEVICE_TYPES  # CuPy's as_strided names no base


def _overlap(a: Array, b: Array) -> bool:
    return on_device(a) == on_device(b) and np.may_share_memory(a, b)


# ----- Views -----


def _call_viewing(func: Any, args: Arguments, kwargs: Keywords) -> Any:
    given = (*args, *kwargs.values())
    sources = [x for x in given if type(x) is ArrayHandle and x._value.size]
    if not sources or any(type(x) in (list, tuple) and _has_arrays(x) for x in given):
        return call_engine(func, args, kwargs)

    def layout(x: Any) -> Any:
        if type(x) is ArrayHandle and (x.dtype.kind in "fc" or x is sources[0]):
            return buffer_of(x) and x._array
        return peek(x) if func in _ONE_RESULT_EACH else static(opened(x), "an option")

    if func in (np.array, np.asarray) and len(args) == 1 and not kwargs:
        return args[0]
    with np.errstate(all="ignore"):  # the numbers in a layout mean nothing
        native = _on_device_layouts(func) if on_device(sources[0]) else func
        arrays, structure = flatten(native(*map(layout, args), **_each(layout, kwargs)))
    owners = args if func in _ONE_RESULT_EACH else sources[:1] * len(arrays)
    is_view = [
        type(owner) is ArrayHandle and _overlap(x, layout(owner))
        for x, owner in zip(arrays, owners)
    ]
    values: list[Any] = [None] * len(arrays)
    if not all(is_view) or (func in composites and all(map(is_at_hand, sources))):
        values = leaves_of(
            numpy_wrapper.call_function(func, opened(tuple(args)), _each(opened, kwargs))
        )
    results = []
    for x, owner, shared, value in zip(arrays, owners, is_view, values):
        if not shared:
            kept = type(owner) in ARRAY_TYPES  # a view of the user's own array
            results.append(x if kept else wrapped(value, [peek(opened(owner))]))
        elif x is owner._array:
            results.append(owner)
        else:
            known = None if is_plain(owner) else value
            results.append(view_on(owner._node, x, known, owner._pins))
    return unflatten(structure, results)


def _on_device_layouts(func: Any) -> Any:
    """CuPy's function of that name. Where it has none, our own definition shows what is a view."""
    cupy, name, definition = sys.modules["cupy"], func.__name__, composites.get(func, func)
    for theirs, ours in (np, cupy), (stride_tricks, cupy.lib.stride_tricks):
        if getattr(theirs, name, None) is func and hasattr(ours, name):
            return getattr(ours, name)
    return definition


def _has_arrays(sequence: Any) -> bool:
    return any(x.dtype.kind in "fc" for x in boxes_in(sequence))


# ----- Ufuncs and out= -----


def call_ufunc(ufunc: Any, method: str, inputs: Arguments, kwargs: Keywords) -> Any:
    func = ufunc if method == "__call__" else getattr(ufunc, method)
    if method == "__call__" and len(inputs) > ufunc.nin:
        inputs, kwargs = inputs[: ufunc.nin], kwargs | {"out": tuple(inputs[ufunc.nin :])}
    boxes = boxes_in((*inputs, *kwargs.values()) if kwargs else inputs)
    if all(map(is_plain, boxes)):
        return call_plain(func, inputs, kwargs, boxes)
    if method == "at":
        return on_handles[np.ufunc.at](ufunc, *inputs, **kwargs)
    operands = [asarray(opened(x)) if type(x) in (list, tuple) else opened(x) for x in inputs[:2]]
    if method in ("reduce", "accumulate"):
        operands[1:] = inputs[1:2]  # an axis
    operands += opened(tuple(inputs[2:]))
    if not kwargs:
        return wrapped(func(*operands), operands)
    kwargs = kwargs.copy()
    out = kwargs.pop("out", None)
    outs = out if type(out) is tuple else (None if out is ... else out,) * ufunc.nout
    options = _each(opened, kwargs)
    if any(isinstance(x, Box) for x in (*operands, *options.values())):
        result = func(*operands, **options)
    else:  # only the output is traced
        result = numpy_wrapper.call_ufunc(ufunc, method, operands, options)
    results = result if type(result) is tuple else (result,)
    where = options.get("where", True) if method in ("__call__", "outer") else True
    casting = options.get("casting", "same_kind") if method == "__call__" else "unsafe"
    results = tuple(
        wrapped(x, operands) if out is None else store(out, x, ufunc, casting, where)
        for x, out in zip(results, outs)
    )
    return results if type(result) is tuple else results[0]


def store(out: Any, result: Any, func: Any, casting: Any = "same_kind", where: Any = True) -> Any:
    """Put a result where ``out=`` says."""
    result = asarray(opened(result))
    if not is_array(out):
        raise TypeError("return arrays must be of ArrayType")
    if result.dtype != out.dtype:  # NumPy's error if it may not be cast
        nothing = np.empty(0, result.dtype)
        np.maximum(nothing, nothing, out=np.empty(0, out.dtype), casting=casting)
    if result.shape != out.shape and np.broadcast_shapes(result.shape, out.shape) != out.shape:
        raise ValueError(f"The output has shape {out.shape}, but the result has {result.shape}.")
    if where is not True:
        result = np.where(where, result, opened(out))
    assign(out, ..., result, f"with {getattr(func, '__name__', func)}")
    return out


def assign(target: Any, index: Any, value: Any, how: str, accumulate: bool = False) -> None:
    """``target[index] = value``, where the target may be a real array too."""
    if type(target) is ArrayHandle:
        write(target, index, value, accumulate)
        return
    if isinstance(target, Box):
        raise TypeError(
            f"Cannot write into a scalar, or into a value that a rule was given, {how}."
        )
    fix = "Make that array with one of NumPy's functions: np.copy(a) for a or a.copy()."
    index, value = map_leaves(
        lambda x: plain(x, f"Writing into a plain array {how}", fix), (index, value)
    )
    if accumulate:
        np.add.at(target, index, value)
    else:
        target[index] = value
