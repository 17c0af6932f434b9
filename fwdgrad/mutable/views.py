"""Functions that may return a view. NumPy itself is asked whether they do, and of what."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib import stride_tricks

from ..containers import flatten, leaves_of, unflatten
from ..numpy import dispatch
from ..numpy.devices import ARRAY_TYPES, is_array, on_device, overlap
from ..numpy.numpy_wrapper import composites, static
from ..numpy.rules.shapes import must_copy
from ..tracer import Box, peek
from .handles import (
    Arguments,
    ArrayHandle,
    Keywords,
    boxes_in,
    buffer_of,
    call_engine,
    is_at_hand,
    opened,
    opened_call,
    view_on,
    wrapped,
)

_VIEWING = """reshape ravel transpose swapaxes moveaxis rollaxis matrix_transpose squeeze expand_dims
    flip fliplr flipud rot90 broadcast_to split array_split hsplit vsplit dsplit unstack diagonal diag
    real imag asarray asanyarray ascontiguousarray asfortranarray require"""
_ONE_RESULT_EACH = {np.atleast_1d, np.atleast_2d, np.atleast_3d, np.broadcast_arrays}
_ONE_RESULT_EACH |= {np.meshgrid, np.ix_}
_ALWAYS: set[Any] = {getattr(np, name) for name in _VIEWING.split() if hasattr(np, name)}
_ALWAYS |= {np.linalg.diagonal, np.linalg.matrix_transpose, np.ndarray.view, *_ONE_RESULT_EACH}
_ALWAYS |= {stride_tricks.as_strided, stride_tricks.sliding_window_view}
MAY_VIEW: dict[Any, Callable[..., bool]] = {
    **dict.fromkeys(_ALWAYS, lambda *args, **kwargs: True),
    **dict.fromkeys(
        (np.array, np.astype, np.meshgrid), lambda *args, copy=True, **kwargs: not must_copy(copy)
    ),
    np.einsum: lambda *args, **kwargs: sum(isinstance(x, Box) or is_array(x) for x in args) == 1,
    np.diff: lambda a, n=1, *args, **kwargs: peek(n) == 0,
    np.linalg.matrix_power: lambda a, n: peek(n) == 1,
}


def call_viewing(func: Any, args: Arguments, kwargs: Keywords) -> Any:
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
        options = {name: layout(x) for name, x in kwargs.items()}
        arrays, structure = flatten(native(*map(layout, args), **options))
    owners = args if func in _ONE_RESULT_EACH else sources[:1] * len(arrays)
    is_view = [
        type(owner) is ArrayHandle and overlap(x, layout(owner)) for x, owner in zip(arrays, owners)
    ]
    values: list[Any] = [None] * len(arrays)
    if not all(is_view) or (func in composites and all(map(is_at_hand, sources))):
        values = leaves_of(dispatch.call_function(func, *opened_call(args, kwargs)))
    results = []
    for x, owner, shared, value in zip(arrays, owners, is_view, values):
        if not shared:
            kept = type(owner) in ARRAY_TYPES  # a view of the user's own array
            results.append(x if kept else wrapped(value, [peek(opened(owner))]))
        elif x is owner._array:
            results.append(owner)
        else:
            results.append(view_on(owner._node, x, value, owner._pins))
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
