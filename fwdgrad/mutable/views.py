"""Functions that may return a view. NumPy itself is asked whether they do, and of what."""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np
from numpy.lib import stride_tricks

from ..containers import flatten, leaves_of, unflatten
from ..definitions import Kind, define, definition_of
from ..numpy.devices import ARRAY_TYPES, is_array, namesake_for, overlap
from ..numpy.dispatch import dispatch
from ..numpy.numpy_wrapper import static
from ..numpy.rules.shapes import must_copy
from ..rule_types import Arguments, Function, Keywords, Value
from ..tracer import Box, peek
from .calls import call_on_contents
from .handles import ArrayHandle
from .opening import (
    boxes_in,
    buffer_of,
    call_engine,
    has_current_contents,
    opened,
    opened_call,
    view_on,
    wrapped,
)

_VIEWING = """reshape ravel transpose swapaxes moveaxis rollaxis matrix_transpose squeeze expand_dims
    flip rot90 broadcast_to split array_split diagonal diag real imag asarray asanyarray require
    ascontiguousarray asfortranarray atleast_1d atleast_2d atleast_3d broadcast_arrays ix_"""
_ONE_RESULT_EACH = {np.atleast_1d, np.atleast_2d, np.atleast_3d, np.broadcast_arrays}
_ONE_RESULT_EACH |= {np.meshgrid, np.ix_}


def _def_viewing(*funcs: Function, when: Callable[..., bool] = lambda *_, **__: True) -> None:
    def on_handles(func: Function, /, *args: Value, **kwargs: Value) -> Value:
        may_view = when(*args, **kwargs) and kwargs.get("out") is None
        return (_call_viewing if may_view else call_on_contents)(func, args, kwargs)

    for func in funcs:
        define(func, Kind.LINEAR, on_handles=functools.partial(on_handles, func))


def _call_viewing(func: Function, args: Arguments, kwargs: Keywords) -> Value:
    given = (*args, *kwargs.values())
    sources = [x for x in given if type(x) is ArrayHandle and x._value.size]
    if not sources or any(type(x) in (list, tuple) and _has_arrays(x) for x in given):
        return call_engine(func, args, kwargs)

    def layout(x: Value) -> Value:
        if type(x) is ArrayHandle and (x.dtype.kind in "fc" or x is sources[0]):
            return buffer_of(x) and x._array
        return peek(x) if func in _ONE_RESULT_EACH else static(opened(x), "an option")

    if func in (np.array, np.asarray) and len(args) == 1 and not kwargs:
        return args[0]
    definition = definition_of(func)  # if CuPy lacks the function, ours shows what is a view
    with np.errstate(all="ignore"):  # the numbers in a layout mean nothing
        native = namesake_for(sources[0], func) or definition.on_boxes or func
        options = {name: layout(x) for name, x in kwargs.items()}
        arrays, structure = flatten(native(*map(layout, args), **options))
    owners = args if func in _ONE_RESULT_EACH else sources[:1] * len(arrays)
    is_view = [
        type(owner) is ArrayHandle and overlap(x, layout(owner)) for x, owner in zip(arrays, owners)
    ]
    values: list[Value] = [None] * len(arrays)
    is_cheap = definition.on_boxes and all(map(has_current_contents, sources))
    if not all(is_view) or is_cheap or definition.primitive:  # that has a rule of the user's
        values = leaves_of(dispatch(func, *opened_call(args, kwargs)))
    results = []
    for x, owner, shared, value in zip(arrays, owners, is_view, values):
        if not shared:
            kept = type(owner) in ARRAY_TYPES  # a view of the user's own array
            results.append(x if kept else wrapped(value, [peek(opened(owner))]))
        elif x is owner._array:
            results.append(owner)
        else:
            results.append(view_on(buffer_of(owner), x, value))
    return unflatten(structure, results)


def _has_arrays(sequence: Value) -> bool:
    return any(x.dtype.kind in "fc" for x in boxes_in(sequence))


_def_viewing(*[getattr(np, name) for name in _VIEWING.split() if hasattr(np, name)])
_def_viewing(np.linalg.matrix_transpose, np.ndarray.view)
_def_viewing(stride_tricks.as_strided, stride_tricks.sliding_window_view)
_def_viewing(np.array, np.astype, np.meshgrid, when=lambda *_, copy=True, **__: not must_copy(copy))
_def_viewing(np.diff, when=lambda a, n=1, *_, **__: peek(n) == 0)
_def_viewing(
    np.einsum, when=lambda *args, **_: sum(isinstance(x, Box) or is_array(x) for x in args) == 1
)
