"""Histograms. The bin of a sample is piecewise constant; its weight and the edges of the bins vary."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...checked import holds_box
from ...rule_types import Value
from .. import linear_core as core
from ..arrays import Array, ArrayLike, Unconverted, array_module, zeros
from ..devices import placed_with
from ..moduli import with_tangent_of
from ..numpy_wrapper import asarray
from .common import with_ndim
from .twins import twin_of


def _totals(places: Array, weights: Value, length: int) -> Array:
    weights = core.to_dtype(weights, np.promote_types(weights.dtype, float))
    return core.scatter(zeros((length,), weights), weights, places, accumulate=True)


@twin_of(np.bincount)
def _bincount(
    ans: Array, x: ArrayLike, /, weights: ArrayLike | None = None, minlength: int = 0
) -> Array:
    return _totals(x.astype(np.intp), weights, len(ans))


@twin_of(np.histogram_bin_edges)
def _edges(
    ans: Array,
    a: ArrayLike,
    bins: Unconverted = 10,
    range: Any = None,
    weights: ArrayLike | None = None,
) -> Array:
    if asarray(bins).ndim:
        return asarray(bins) if holds_box(bins) else ans
    if range is None and not a.size:
        return ans
    first, last = (np.min(a), np.max(a)) if range is None else range
    # The value matters to a density, and NumPy widens a range of length zero.
    return with_tangent_of(
        ans, np.linspace(placed_with(first, ans), placed_with(last, ans), len(ans))
    )


def _heights(
    ans: Array,
    columns: Sequence[Array],
    edges: Sequence[Array],
    density: Any,
    weights: Array | None,
) -> Array:
    if weights is None and not density:
        return ans
    places: Value = 0  # in a grid with one more bin at each end, for what lies outside
    for column, bounds in zip(columns, edges):
        place = np.searchsorted(bounds, column, side="right") - (column == bounds[-1])
        places = places * (len(bounds) + 1) + place
    grid = [len(bounds) + 1 for bounds in edges]
    weights = array_module(ans).ones(places.shape) if weights is None else np.ravel(weights)
    totals = _totals(places, weights, math.prod(grid)).reshape(grid)[(slice(1, -1),) * len(grid)]
    if not density:
        return totals
    heights = totals / np.sum(totals)
    for axis, bounds in enumerate(edges):
        heights = heights / np.diff(bounds).reshape(-1, *[1] * (len(grid) - 1 - axis))
    return heights


@twin_of(np.histogram)
def _histogram(
    ans: Any,
    a: ArrayLike,
    bins: Unconverted = 10,
    range: Unconverted | None = None,
    density: bool | None = None,
    weights: ArrayLike | None = None,
) -> tuple[Array, Array]:
    edges = _edges(ans[1], a, bins, range)
    return _heights(ans[0], [np.ravel(a)], [edges], density, weights), edges


@twin_of(np.histogramdd)
def _histogramdd(
    ans: Any,
    sample: Any,
    bins: Any = 10,
    range: Any = None,
    density: bool | None = None,
    weights: ArrayLike | None = None,
) -> Any:
    is_table = getattr(sample, "ndim", 0) == 2  # anything else is a sequence of coordinates
    columns = list(asarray(sample).T if is_table else with_ndim(asarray(sample), 2))
    bins = bins if _length(bins) else [bins] * len(columns)
    ranges = [None] * len(columns) if range is None else range
    edges = list(map(_edges, ans[1], columns, bins, ranges))
    return _heights(ans[0], columns, edges, density, weights), edges


@twin_of(np.histogram2d)
def _histogram2d(
    ans: Any,
    x: ArrayLike,
    y: ArrayLike,
    bins: Any = 10,
    range: Any = None,
    density: bool | None = None,
    weights: ArrayLike | None = None,
) -> tuple[Array, ...]:
    bins = [bins, bins] if _length(bins) > 2 else bins
    return _histogramdd((ans[0], ans[1:]), [x, y], bins, range, density, weights)


def _length(bins: Any) -> int:
    """0 for a single number. The entries of a list may differ in shape."""
    return len(bins) if isinstance(bins, list | tuple) or np.ndim(bins) else 0
