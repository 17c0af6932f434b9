"""NumPy's functions that call the user's code, which has to be followed."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import DTypeLike

from ..mutable.calls import call_function
from ..mutable.opening import boxes_in, opened, seen, wrapped
from ..mutable.subscripts import assign
from ..numpy.arrays import Array, Unconverted, array_module, shape_of
from ..numpy.linear_core import laid_out_as
from ..numpy.rules.common import corner
from ..rewriting.calls import call
from ..rewriting.operations import as_traced_array
from ..rule_types import Function, Value
from .numpy_calls import beside_arguments, def_followed, def_on_handles, own_code, replaces

def_followed(np.piecewise, np.apply_over_axes)


def _asarray(x: Unconverted, dtype: DTypeLike | None = None) -> Array:
    x = as_traced_array(x)
    if array_module(x) is not np and not boxes_in([x]):  # NumPy refuses to convert CuPy's
        return x if dtype is None else x.astype(dtype)
    return call_function(np.asarray, (x,) if dtype is None else (x, dtype), {})


def _apply_along_axis(
    func1d: Function, axis: int, arr: Unconverted, *args: object, **kwargs: object
) -> Array:
    arr = _asarray(arr)
    axis = normalize_axis_index(axis, arr.ndim)
    rows = np.moveaxis(arr, axis, -1)
    if 0 in rows.shape[:-1]:
        raise ValueError("Cannot apply_along_axis when any iteration dimensions are 0")
    results: Value = None
    for index in np.ndindex(rows.shape[:-1]):
        result = _asarray(call(func1d, seen(rows[*index, ...]), *args, **kwargs))
        if results is None:  # the first result sets the shape and the dtype
            results = array_module(arr).zeros(rows.shape[:-1] + result.shape, result.dtype)
        assign(results, (*index, ...), result, "with np.apply_along_axis")
    inner = np.arange(result.ndim)
    return np.moveaxis(seen(results), list(inner - result.ndim), list(inner + axis))


def_on_handles(np.apply_along_axis, _apply_along_axis)


@replaces(np.pad)
def _pad(
    array: Unconverted, pad_width: object, mode: str | Function = "constant", **options: object
) -> Array:
    if callable(mode):
        return beside_arguments(own_code(np.pad), array, pad_width, mode, **options)
    return call_function(np.pad, (as_traced_array(array), pad_width, mode), options)


@replaces(np.vectorize._vectorize_call)  # type: ignore[attr-defined]
def _vectorize_call(self: Any, func: Function, args: Any) -> Any:
    """NumPy's loop goes through arrays of objects, which cannot be traced. This one uses lists."""
    if self.signature is not None:
        return call(self._vectorize_call_with_signature, func, args)
    if not args:
        return call(func)
    arrays = [x if boxes_in([x]) else np.asarray(x, object) for x in args]
    arrays = np.broadcast_arrays(*[_asarray(x) for x in arrays])  # type: ignore[assignment]
    if self.otypes is None and not arrays[0].size:
        raise ValueError("cannot call `vectorize` on size 0 inputs unless `otypes` is set")
    results, dtypes = [], self.otypes
    if dtypes is None:  # a trial call decides
        trial = call(func, *[_asarray(x).flat[0] for x in args])
        dtypes = [_asarray(y).dtype.char for y in (trial if isinstance(trial, tuple) else [trial])]
        results = [trial] if self.cache else []
    calls = list(zip(*[x.ravel().tolist() for x in arrays]))
    results += [call(func, *scalars) for scalars in calls[len(results) :]]
    like = np.frompyfunc(lambda *_: 0, len(arrays), 1)(*[corner(opened(x)) for x in arrays])
    columns = (
        [results] if len(dtypes) == 1 else [[y[i] for y in results] for i in range(len(dtypes))]
    )
    outputs = [_collected(ys, dtype, arrays[0].shape, like) for ys, dtype in zip(columns, dtypes)]
    return outputs[0] if len(dtypes) == 1 else tuple(outputs)


def _collected(results: list[Any], dtype: DTypeLike, shape: tuple[int, ...], like: Array) -> Array:
    if not boxes_in(results):
        return _asarray(laid_out_as(np.fromiter(results, object).reshape(shape), like), dtype)
    if any(map(shape_of, opened(results))):
        raise ValueError("setting an array element with a sequence.")
    return wrapped(laid_out_as(opened(_asarray(results, dtype).reshape(shape)), like))
