"""pandas's compiled code: what only looks at values, moves them, or calls back into Python.

Its kernels differ between versions, so we find them by name. Any other refuses a derivative.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from types import ModuleType

import numpy as np
from pandas._libs import algos, arrays, lib, missing, ops_dispatch, properties, reshape
from pandas.core import nanops
from pandas.core.computation import expressions

from ...containers import map_leaves
from ...definitions import define
from ...mutable.handles import HANDLES, Handle
from ...mutable.objects import holds_handles, object_array
from ...mutable.opening import boxes_in, opened, seen, seen_inside
from ...mutable.real_arrays import real_array
from ...numpy.arrays import Array
from ...numpy.rules.twins import constant_call
from ...rewriting.attributes import compiled_getters
from ...rewriting.calls import call
from ...rewriting.choosers import chooses_for
from ...rewriting.unfollowed import call_seen, call_unseen, choose_original, choose_unseen
from ...rule_types import Function, Value
from ...tracer import Box, is_differentiated, peek, plain


def named(module: ModuleType, *starts: str) -> list[Function]:
    return [f for name, f in vars(module).items() if name.startswith(starts) and callable(f)]


def kernel(module: ModuleType, names: str) -> Callable[[Function], Function]:
    """Define those that exist as ``ours(kernel, *args)``, for the calls that have a traced argument."""

    def register(ours: Function) -> Function:
        def choose(f: Function, args: tuple[Value, ...]) -> Function:
            is_traced = boxes_in(args) or any(map(holds_handles, args))
            return functools.partial(call_seen, ours, f) if is_traced else f

        for name in names.split():
            found = named(module, name[:-1]) if name.endswith("*") else [vars(module).get(name)]
            for f in filter(None, found):
                define(f, choose=choose)
        return ours

    return register


def untraced(x: Value) -> Value:
    """What only `jit` follows becomes a guard."""
    return x if not isinstance(x, Box) or is_differentiated(x) else plain(x, "A step of pandas", "")


@chooses_for("pandas._libs")
def _choose_compiled(f: Function, args: tuple[Value, ...]) -> Function:
    return functools.partial(_call_compiled, f) if boxes_in(args) else choose_unseen(f, args)


def _call_compiled(f: Function, /, *args: Value, **kwargs: Value) -> Value:
    args, kwargs = map_leaves(untraced, seen_inside((args, kwargs)))
    return call_unseen(f, *args, **kwargs)


# ----- Code that keeps an array without looking at it, or calls back -----

chooses_for("pandas._libs.internals pandas._libs.indexing")(choose_original)
chooses_for(nanops._bn_ok_dtype)(lambda f, args: lambda *args: False)  # bottleneck is compiled
chooses_for(expressions.evaluate)(
    lambda f, args: lambda op, a, b, **_: call(op, a, b)
)  # so is numexpr
chooses_for(expressions.where)(lambda f, args: lambda *args, **_: call(np.where, *args))


@chooses_for("pandas._libs.arrays")
def _choose_backed(f: Function, args: tuple[Value, ...]) -> Function:
    """NDArrayBacked takes only a real array, and its methods are that array's of the same name."""

    def method(self: Value, /, *args: Value, **kwargs: Value) -> Value:
        return call(
            self._from_backing_data, call(getattr(self._ndarray, f.__name__), *args, **kwargs)
        )

    if boxes_in(args):
        return lambda *args, **kwargs: f(
            *[real_array(x) if type(x) in HANDLES else x for x in args], **kwargs
        )
    name = getattr(f, "__name__", "")
    if name == "_concat_same_type":
        return _joined
    if name in ("_from_backing_data", "_simple_new", "__init__", "__len__"):
        return f
    is_traced = args and isinstance(args[0], arrays.NDArrayBacked) and boxes_in([args[0]._ndarray])
    if is_traced and name in ("copy", "ravel", "reshape", "repeat", "swapaxes", "transpose"):
        return method
    return choose_unseen(f, args)


def _joined(kind: type, parts: list[Value], axis: int = 0) -> Value:
    return call(
        parts[0]._from_backing_data, call(np.concatenate, [x._ndarray for x in parts], axis)
    )


def _cached_property(member: Value, owner: Value, kind: type) -> Value:
    cache = getattr(owner, "_cache", None)
    if cache is None and not hasattr(owner, "__dict__"):
        return member.__get__(owner, kind)
    if cache is None:
        object.__setattr__(owner, "_cache", cache := {})
    if (name := member.fget.__name__) not in cache:
        cache[name] = call(member.fget, owner)
    return cache[name]


compiled_getters[properties.CachedProperty] = _cached_property


class _Noting:
    """Passes for an operand, to find out which of its methods pandas would call."""

    def __getattr__(self, name: str) -> Function:
        return lambda *args: (name, args)


@chooses_for(ops_dispatch.maybe_dispatch_ufunc_to_dunder_op)
def _choose_dunder(f: Function, args: tuple[Value, ...]) -> Function:
    def dispatch(
        self: Value, ufunc: np.ufunc, method: str, *inputs: Value, **kwargs: Value
    ) -> Value:
        spy = _Noting()
        found = f(spy, ufunc, method, *[spy if x is self else x for x in inputs], **kwargs)
        if found is NotImplemented:
            return found
        name, others = found
        if not hasattr(self, name):
            return NotImplemented
        return call(getattr(self, name), *[self if x is spy else x for x in others])

    return dispatch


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


# ----- Kernels that move values: we give them positions to move -----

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
