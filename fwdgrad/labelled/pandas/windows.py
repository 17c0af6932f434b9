"""The kernels of ``rolling``, ``expanding`` and ``ewm``. pandas gives the values, and twins the slopes.

The window of entry ``i`` is ``values[start[i] : end[i]]``.
"""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np
from pandas._libs import algos
from pandas._libs.window import aggregations

from ...mutable.opening import opened, seen, wrapped
from ...numpy import linear_core as core
from ...numpy.arrays import Array
from ...numpy.rules.twins import twinned
from ...rewriting.calls import call
from ...rewriting.choosers import chooses_for
from ...rule_types import Function, Value
from .groups import median, present, selected
from .kernels import kernel


def _twin_of(names: str, module: Value = aggregations) -> Callable[[Function], Function]:
    def register(twin: Function) -> Function:
        @kernel(module, names)
        def ours(f: Function, /, *args: Value, **kwargs: Value) -> Array:
            def compute(values: Array, /, *args: Value, **kwargs: Value) -> Array:
                return f(np.array(values), *args, **kwargs)  # a kernel may want to write

            options = {name: opened(x) for name, x in kwargs.items()}
            return wrapped(
                twinned(compute, functools.partial(twin, compute))(*opened(args), **options)
            )

        return twin

    return register


def _sums(values: Array, start: Array, end: Array) -> Array:
    totals = np.concatenate([np.zeros(1), np.cumsum(values)])
    return core.getitem(totals, end) - core.getitem(totals, start)


def _counts(values: Array, start: Array, end: Array) -> Array:
    return np.maximum(_sums(1.0 * (values == values), start, end), 1)


@_twin_of("roll_sum")
def _sum(f: Function, ans: Array, values: Array, start: Array, end: Array, *_: int) -> Array:
    return _sums(present(values), start, end)


@_twin_of("roll_mean")
def _mean(f: Function, ans: Array, values: Array, start: Array, end: Array, *_: int) -> Array:
    return _sums(present(values), start, end) / _counts(values, start, end)


@_twin_of("roll_var")
def _variance(
    f: Function, ans: Array, values: Array, start: Array, end: Array, minp: int, ddof: int = 1
) -> Array:
    centred, counts = present(values - median(values)), _counts(values, start, end)
    squares = _sums(centred**2, start, end) - _sums(centred, start, end) ** 2 / counts
    return squares / np.maximum(counts - ddof, 1)


@_twin_of("roll_median_c")
def _median(f: Function, ans: Array, values: Array, start: Array, end: Array, *_: int) -> Array:
    places = start[:, None] + np.arange(max(np.max(end - start), 1))
    padded = np.concatenate([values, [np.nan]])
    return median(padded[np.where(places < end[:, None], places, -1)].T)


@_twin_of("roll_min roll_max roll_first roll_last")
def _selection(f: Function, ans: Array, values: Array, *args: Value) -> Array:
    return selected(lambda ranks: f(ranks, *args), values)


@_twin_of("ewm")
def _exponential(
    f: Function,
    ans: Array,
    values: Array,
    start: Array,
    end: Array,
    minp: int,
    com: Value,
    adjust: bool,
    ignore_na: bool,
    deltas: Array | None = None,
    normalize: bool = True,
) -> Array:
    rate, is_present = 1 / (1 + com), np.asarray(values == values)
    results = [np.float64(0)] * len(values)
    for first, stop in zip(start, end):
        mean, weight = None, 1.0
        for i in range(first, stop):
            if mean is None:
                mean = values[i] if is_present[i] else None
            elif is_present[i] or not ignore_na:
                decay = 1 - rate if deltas is None else (1 - rate) ** deltas[i - 1]
                if not normalize:
                    mean = decay * mean + (values[i] if is_present[i] else 0)
                elif is_present[i]:
                    old, new = (
                        weight * decay,
                        1 if adjust else rate if deltas is None else 1 - weight * decay,
                    )
                    mean, weight = (
                        (old * mean + new * values[i]) / (old + new),
                        old + new if adjust else 1.0,
                    )
                else:
                    weight = weight * decay
            results[i] = results[i] if mean is None else mean
    return np.stack(results)


@chooses_for(aggregations.roll_apply)
def _choose_apply(f: Function, args: tuple[Value, ...]) -> Function:
    def apply(
        obj: Value,
        start: Array,
        end: Array,
        minp: int,
        function: Function,
        raw: bool,
        args: Value,
        kwargs: Value,
    ) -> Array:
        values = call(np.asarray, obj)
        counts = _sums(1.0 * np.asarray(call(np.isfinite, values)), start, end)
        rows = seen(values) if raw else obj.iloc
        windows = (call(rows.__getitem__, slice(*ends)) for ends in zip(start, end))
        results = [
            call(function, x, *args, **kwargs) if n >= minp else np.nan
            for x, n in zip(windows, counts)
        ]
        return call(np.array, results, float)

    return apply


@_twin_of("nancorr", algos)
def _correlation(
    f: Function, ans: Array, values: Array, cov: bool = False, minp: int | None = None
) -> Array:
    """Each pair of columns counts the rows in which both are present."""
    weights, x = 1.0 * (values == values), present(values - median(values))
    counts, sums = np.maximum(weights.T @ weights, 1), x.T @ weights
    products = x.T @ x - sums * sums.T / counts
    if cov:
        return products / np.maximum(counts - 1, 1)
    squares = (x * x).T @ weights - sums**2 / counts
    return products / np.sqrt(squares * squares.T)
