"""pandas's kernels that move values. We give them positions to move, and then move the values."""

from __future__ import annotations

import functools
import operator

import numpy as np
from pandas._libs import algos, reshape

from ...mutable.objects import object_array
from ...mutable.opening import opened
from ...numpy.arrays import Array
from ...rewriting.calls import call
from ...rewriting.unfollowed import call_unseen
from ...rule_types import Function, Value
from ...tracer import Box, peek
from .kernels import kernel, untraced

_UNTOUCHED, _FILLED = -1, -2


def _moved(f: Function, args: list[Value], source: int, target: int, fill: Value = None) -> None:
    values, out = args[source], args[target]
    if values.dtype.kind != "f":  # integers and booleans of jit's
        args = [*map(untraced, args)]
        f(*args)
        if args[target] is not out:
            out[...] = args[target]
        return
    if values.size > 2 ** np.finfo(values.dtype).nmant:
        call_unseen(f, *args)  # which refuses
    masks: dict[int, Value] = {
        i: x for i, x in enumerate(args) if isinstance(x, Box) and i not in (source, target)
    }
    args = [np.array(untraced(x)) if i in masks else x for i, x in enumerate(args)]
    args[target] = np.full(out.shape, _UNTOUCHED, out.dtype)
    args[source] = np.arange(values.size, dtype=values.dtype).reshape(values.shape)
    f(*args)
    places = args[target].astype(np.intp)
    for i, mask in masks.items():
        if not np.array_equal(peek(opened(mask)), args[i]):
            mask[...] = args[i]
    call(operator.setitem, out, places >= 0, call(np.take, values, places[places >= 0]))
    if np.any(places == _FILLED):
        call(operator.setitem, out, places == _FILLED, fill)


@kernel(algos, "take_*")
def _take(
    f: Function,
    values: Array,
    indexer: Array,
    out: Array,
    fill_value: Value = np.nan,
    **options: Value,
) -> None:
    if out.dtype == object:
        return f(object_array(values), untraced(indexer), out, fill_value, **options)
    fill = _FILLED if values.dtype.kind == "f" else fill_value
    _moved(functools.partial(f, **options), [values, indexer, out, fill], 0, 2, fill_value)


@kernel(algos, "pad_inplace pad_2d_inplace backfill_inplace backfill_2d_inplace")
def _fill_gaps(f: Function, /, *args: Value, **kwargs: Value) -> None:
    _moved(functools.partial(f, **kwargs), [*args], 0, 0)


@kernel(reshape, "unstack")
def _unstack(f: Function, /, *args: Value) -> None:
    _moved(f, [*args], 0, 5)


@kernel(algos, "scalar_fillna_inplace scalar_fillna_2d_inplace")
def _fill(f: Function, values: Array, value: Value, *args: Value, **kwargs: Value) -> Value:
    marks = np.where(untraced(call(np.isnan, values)), np.nan, 0).astype(values.dtype)
    result = f(marks, 1.0, *args, **kwargs)
    call(operator.setitem, values, marks == 1, value)
    return result


@kernel(algos, "diff_2d")
def _diff(f: Function, values: Array, out: Array, periods: int, axis: int, **_: bool) -> None:
    values, out = (call(np.moveaxis, x, axis, 0) for x in (values, out))
    later, earlier = (
        slice(max(periods, 0), periods if periods < 0 else None),
        slice(max(-periods, 0), -periods if periods > 0 else None),
    )
    call(operator.setitem, out, later, values[later] - values[earlier])


@kernel(algos, "kth_smallest")
def _kth_smallest(f: Function, values: Array, k: int) -> Value:
    return np.sort(values)[k]
