"""pandas's compiled code that asks what a value is, or converts between numbers and objects."""

from __future__ import annotations

import numpy as np
from pandas._libs import algos, lib, missing

from ...containers import map_leaves
from ...mutable.handles import HANDLES, Handle
from ...mutable.objects import holds_handles, object_array
from ...mutable.opening import opened, seen
from ...numpy.arrays import Array
from ...numpy.rules.twins import constant_call
from ...rewriting.calls import call
from ...rewriting.choosers import chooses_for
from ...rule_types import Function, Value
from ...tracer import peek
from .kernels import kernel, untraced

# ----- Questions -----


@kernel(lib, "is_* infer_dtype")
def _about_type(f: Function, /, *args: Value, **kwargs: Value) -> Value:
    def shown(x: Value) -> Value:
        return np.frompyfunc(peek, 1, 1)(x) if holds_handles(x) else peek(x)

    if (
        f is lib.infer_dtype
        or f.__name__.endswith("_array")
        or not any(type(x) is np.ndarray for x in args)
    ):
        return f(*map_leaves(shown, args), **kwargs)
    return f(*map(untraced, args), **kwargs)


kernel(missing, "checknull")(lambda f, x, *_, **__: not np.ndim(x) and bool(x != x))
kernel(missing, "isnaobj")(
    lambda f, x, *args, **kwargs: f(np.frompyfunc(_nan_or_zero, 1, 1)(x), *args, **kwargs)
)
kernel(lib, "has_infs")(lambda f, x: bool(np.isinf(x).any()))
kernel(lib, "has_nans")(lambda f, x: bool(np.isnan(x).any()))
kernel(lib, "all_nans")(lambda f, x: bool(np.isnan(x).all()))


def _nan_or_zero(x: Value) -> Value:
    return (np.nan if np.isnan(x) else 0.0) if type(x) is Handle else x


@kernel(algos, "rank_1d rank_2d is_monotonic")
@kernel(lib, "array_equivalent_float has_only_ints_or_nan")
@kernel(missing, "is_matching_na isposinf_scalar isneginf_scalar")
def _piecewise_constant(f: Function, /, *args: Value, **kwargs: Value) -> Value:
    return map_leaves(untraced, constant_call(f, *opened(args), **kwargs))


# ----- Conversions -----

kernel(lib, "item_from_zerodim")(lambda f, x: x[()] if type(x) in HANDLES and not x.ndim else x)
kernel(algos, "ensure_float64")(lambda f, x, *_: call(np.asarray, x, float))
kernel(algos, "ensure_object")(lambda f, x: object_array(x))
kernel(lib, "to_object_array to_object_array_tuples")(
    lambda f, rows, *args: f(
        [[*row] for row in rows] if f is lib.to_object_array else [tuple(row) for row in rows],
        *args,
    )
)


@kernel(lib, "maybe_convert_objects maybe_convert_numeric")
def _to_numbers(f: Function, objects: Array, /, *args: Value, **kwargs: Value) -> Value:
    """The plain numbers decide the dtype."""
    found = f(np.frompyfunc(peek, 1, 1)(objects), *args, **kwargs)
    model = found[0] if type(found) is tuple else found
    if type(model) is np.ndarray and model.dtype.kind in "biufc":
        items = [x if type(x) in HANDLES else y for x, y in zip(objects, model)]
        objects = call(np.array, items, model.dtype)
    return (objects, None) if type(found) is tuple else objects


@chooses_for(lib.map_infer)
def _choose_map(f: Function, args: tuple[Value, ...]) -> Function:
    def mapped(
        items: Array, function: Function, convert: bool = True, ignore_na: bool = False
    ) -> Value:
        results = np.empty(len(items), object)
        for i, x in enumerate(seen(items)):
            skips = ignore_na and call(missing.checknull, x)
            results[i] = x if skips else call(lib.item_from_zerodim, call(function, x))
        return (
            call(lib.maybe_convert_objects, results, convert_non_numeric=False)
            if convert
            else results
        )

    return mapped
