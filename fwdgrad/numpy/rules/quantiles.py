"""Medians and quantiles: each is a mean of two neighbours in the stable order.

Which two, and with what shares, NumPy tells us: the same quantile of the ranks 0, 1, 2, ... is the
position in that order, whatever the method and the weights.
"""

from __future__ import annotations

import functools
import math

import numpy as np
from numpy.typing import DTypeLike

from ...core import detach
from ...rule_types import Function
from ...tracer import is_differentiated
from ..arrays import Array, ArrayLike, Axis, Unconverted, array_module
from ..devices import placed_with
from ..linear_core import along_last_axis
from ..moduli import with_tangent_of
from ..numpy_wrapper import asarray, composite
from ..ordering import stable_order
from .common import axes_of
from .cupy_gaps import unless_default
from .statistics import weight_of_each
from .twins import constant_call

# Hyndman and Fan's alpha and beta, for the methods that are continuous in q. The others are steps.
_CONTINUOUS = {
    "interpolated_inverted_cdf": (0, 1),
    "hazen": (1 / 2, 1 / 2),
    "weibull": (0, 0),
    "linear": (1, 1),
    "median_unbiased": (1 / 3, 1 / 3),
    "normal_unbiased": (3 / 8, 3 / 8),
}
_SKIPS_NAN = (np.nanmedian, np.nanquantile, np.nanpercentile)


def _as_rows(a: Array, axis: Axis) -> Array:
    """A matrix with one row for each slice that is reduced."""
    slices = along_last_axis(a, axes_of(a, axis))
    return slices.reshape(-1, slices.shape[-1])


class _Ranked:
    """The slices of an array, read by rank. A position is a row for each q, a column for each slice."""

    def __init__(self, func: Function, a: Array, axis: Axis) -> None:
        self.func, self.xp = func, array_module(a)
        rows = _as_rows(a, axis)
        self.order, missing = stable_order(rows, 1), np.isnan(rows)
        self.counts = np.sum(~missing, 1)
        # A NaN is either without influence, or it spoils its slice.
        self.rows = np.where(missing, 0, rows) if func in _SKIPS_NAN else rows

    def position(self, q: Unconverted, method: str, weights: Array | None) -> Array:
        dtype = float if method in _CONTINUOUS else _rank_dtype(self.rows)
        ranks = self.xp.arange(self.rows.shape[1], dtype=dtype)  # CuPy misreads a (1, n) array
        if weights is not None:
            weights = np.take_along_axis(weights, self.order, 1)
            ranks = self.xp.broadcast_to(ranks, self.rows.shape)
        if self.func in _SKIPS_NAN:
            ranks = np.where(ranks < self.counts[:, None], ranks, np.nan)
        position = constant_call(
            self.func, ranks, q, -1, method=method, **unless_default(weights=weights)
        )
        return np.where(np.isnan(position), 0, position).reshape(-1, math.prod(ranks.shape[:-1]))

    def at(self, rank: Array) -> Array:
        slices = self.xp.arange(len(self.rows))
        return self.rows[slices, self.order[slices, rank.astype(np.intp)]]

    def between(self, position: Array) -> Array:
        below, above = np.floor(position), np.ceil(position)
        return self.at(below) * (1 - (position - below)) + self.at(above) * (position - below)

    def slope(self, position: Array, q: Array, alpha: float, beta: float) -> Array:
        """In q. At a data point, where it changes, the two sides share it equally."""
        last, speed = np.maximum(self.counts - 1, 0), self.counts + (1 - alpha - beta)
        left, right = np.maximum(np.ceil(position) - 1, 0), np.minimum(np.floor(position) + 1, last)
        unclipped = q * speed + (alpha - 1)
        chord = (self.at(right) - self.at(left)) / (right - left)
        return np.where((unclipped >= 0) & (unclipped <= last) & (left < right), speed * chord, 0)

    def attach(self, ans: Array, twin: Array) -> Array:
        if self.func not in _SKIPS_NAN:
            twin = twin * np.where(self.counts < self.rows.shape[1], np.nan, 1)
        return with_tangent_of(ans, twin.reshape(ans.shape))


def _median(
    func: Function,
    /,
    a: ArrayLike,
    axis: Axis = None,
    out: None = None,
    overwrite_input: bool = False,
    keepdims: bool = False,
) -> Array:
    ans = constant_call(func, a, axis, keepdims=keepdims)
    if not (a.size and is_differentiated(a)):
        return ans
    with np.errstate(all="ignore"):
        ranked = _Ranked(func, a, axis)
        return ranked.attach(ans, ranked.between(np.maximum(ranked.counts - 1, 0) / 2))


def _quantile(
    func: Function,
    whole: int,
    /,
    a: ArrayLike,
    q: Unconverted,
    axis: Axis = None,
    out: None = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
    *,
    weights: ArrayLike | None = None,
) -> Array:
    ans = constant_call(
        func, a, q, axis, method=method, keepdims=keepdims, **unless_default(weights=weights)
    )
    fraction = asarray(q).reshape(-1, 1) / whole
    if not (a.size and (is_differentiated(a) or is_differentiated(fraction))):
        return ans
    fraction = placed_with(fraction, a)
    if weights is not None:
        weights = _as_rows(weight_of_each(a, detach(weights), axis), axis)
    with np.errstate(all="ignore"):
        ranked = _Ranked(func, a, axis)
        position = ranked.position(q, method, weights)
        twin = ranked.between(position)
        if method in _CONTINUOUS and is_differentiated(fraction):
            here = detach(fraction)
            twin = twin + (fraction - here) * ranked.slope(position, here, *_CONTINUOUS[method])
        return ranked.attach(ans, twin)


def _rank_dtype(rows: Array) -> DTypeLike:
    """That of the data if it holds every rank: older NumPy rounds q to it, which can move a step."""
    fits = rows.dtype.kind == "f" and rows.shape[1] <= 2 ** np.finfo(rows.dtype).nmant
    return rows.dtype if fits else float


composite(np.median)(functools.partial(_median, np.median))
composite(np.nanmedian)(functools.partial(_median, np.nanmedian))
composite(np.quantile)(functools.partial(_quantile, np.quantile, 1))
composite(np.nanquantile)(functools.partial(_quantile, np.nanquantile, 1))
composite(np.percentile)(functools.partial(_quantile, np.percentile, 100))
composite(np.nanpercentile)(functools.partial(_quantile, np.nanpercentile, 100))
