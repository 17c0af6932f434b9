"""The kernels of ``groupby`` and ``resample``. pandas gives the values, and twins the slopes.

``values`` has a row for each entry of ``labels``. A label of -1 is in no group.
"""

from __future__ import annotations

import operator
from collections.abc import Callable

import numpy as np
from pandas._libs import groupby

from ...containers import map_leaves
from ...mutable.opening import opened, wrapped
from ...numpy import linear_core as core
from ...numpy.arrays import Array
from ...numpy.rules.twins import constant_call, twinned
from ...rewriting.calls import call
from ...rule_types import Function, Keywords, Value
from ...tracer import peek
from .kernels import kernel, untraced

_AGGREGATING, _TRANSFORMING = ("out", "counts", "values", "labels"), ("out", "values", "labels")


def _group_kernel(
    names: str, parameters: tuple[str, ...] = _AGGREGATING
) -> Callable[[Function], Function]:
    """For a ``twin(ans, values, labels, compute, options)``. ``compute`` runs the kernel."""

    def register(twin: Function) -> Function:
        @kernel(groupby, names)
        def ours(f: Function, /, *args: Value, **kwargs: Value) -> None:
            options = dict(zip(parameters, args)) | kwargs
            out, values = options.pop("out"), opened(options.pop("values"))
            options = map_leaves(untraced, options)
            blank = {
                name: np.copy(x)
                for name, x in options.items()
                if name in ("counts", "result_mask") and x is not None
            }
            f(
                out=np.array(peek(out)), values=np.array(peek(values)), **options
            )  # it fills the counts
            start = np.array(peek(out))

            def compute(values: Array) -> Array:
                f(
                    out=(found := start.copy()),
                    values=np.array(values),
                    **options | map_leaves(np.copy, blank),
                )
                return found

            ans = twinned(
                compute, lambda ans, x: twin(ans, x, options["labels"], compute, options)
            )(values)
            call(operator.setitem, out, ..., wrapped(ans))

        return twin

    return register


def present(values: Array) -> Array:
    """With zeros for what is missing."""
    return np.where(np.isnan(values), 0, values)


def _sums(values: Array, labels: Array, ans: Array) -> Array:
    zeros = np.zeros((len(ans) + 1, *values.shape[1:]), ans.dtype)  # the last is for no group
    return core.scatter(zeros, core.to_dtype(values, ans.dtype), labels, accumulate=True)[:-1]


def _means(values: Array, labels: Array, ans: Array) -> Array:
    counts = _sums(1.0 * (values == values), labels, ans)
    return _sums(present(values), labels, ans) / np.maximum(counts, 1)


@_group_kernel("group_sum")
def _sum(ans: Array, values: Array, labels: Array, *_: Value) -> Array:
    return _sums(present(values), labels, ans)


@_group_kernel("group_mean")
def _mean(ans: Array, values: Array, labels: Array, *_: Value) -> Array:
    return _means(values, labels, ans)


@_group_kernel("group_var")
def _variance(ans: Array, values: Array, labels: Array, _: Function, options: Keywords) -> Array:
    counts = _sums(1.0 * (values == values), labels, ans)
    squares = _sums(present(values - _means(values, labels, ans)[labels]) ** 2, labels, ans)
    variance = squares / np.maximum(counts - options.get("ddof", 1), 1)
    name = options.get("name", "var")
    return variance if name == "var" else np.sqrt(variance / counts if name == "sem" else variance)


def _members(labels: Array, count: int) -> list[Array]:
    order = np.argsort(labels, kind="stable")
    return np.split(order, np.searchsorted(labels[order], np.arange(count)))[1:]


def _each_group(reduce: Function) -> Function:
    def twin(ans: Array, values: Array, labels: Array, *_: Value) -> Array:
        groups = _members(labels, len(ans))
        return np.stack(
            [
                reduce(values[rows], axis=0) if len(rows) else np.zeros(ans.shape[1:])
                for rows in groups
            ]
        )

    return twin


def _along_each_group(accumulate: Function) -> Function:
    def twin(ans: Array, values: Array, labels: Array, *_: Value) -> Array:
        groups = [np.flatnonzero(labels < 0), *_members(labels, labels.max(initial=-1) + 1)]
        joined = np.concatenate([accumulate(values[rows], axis=0) for rows in groups])
        return joined[np.argsort(np.concatenate(groups))]

    return twin


def median(values: Array, axis: int = 0) -> Array:
    """Of what is present. It does not warn if nothing is."""
    return np.nanmedian(np.where(np.isnan(values).all(axis), 0, values), axis)


_group_kernel("group_prod")(_each_group(np.nanprod))
_group_kernel("group_median_float64")(_each_group(median))
_group_kernel("group_cumsum", _TRANSFORMING)(_along_each_group(np.nancumsum))
_group_kernel("group_cumprod", _TRANSFORMING)(_along_each_group(np.nancumprod))


def selected(compute: Function, values: Array) -> Array:
    """For a kernel that picks entries by their place or their order, as it does from their ranks."""

    def places(values: Array) -> Array:
        order = np.argsort(values, None)
        ranks = np.where(np.isnan(values), np.nan, np.argsort(order).reshape(values.shape))
        return order[
            np.nan_to_num(compute(ranks.astype(values.dtype)), posinf=0, neginf=0).astype(np.intp)
        ]

    return core.getitem(np.ravel(values), constant_call(places, values))


@_group_kernel("group_min group_max group_nth group_last group_ohlc")
@_group_kernel("group_cummin group_cummax", _TRANSFORMING)
def _selection(ans: Array, values: Array, labels: Array, compute: Function, _: Keywords) -> Array:
    return selected(compute, values)


_group_kernel("group_idxmin_idxmax")(lambda *_: ())
_group_kernel("group_rank", _TRANSFORMING)(lambda *_: ())
