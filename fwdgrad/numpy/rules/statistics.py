"""Weighted means, covariances and correlations."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.typing import DTypeLike

from ..arrays import Array, ArrayLike, Axis, array_module
from ..numpy_wrapper import composite
from .common import in_dtype, with_ndim
from .twins import twin_of, twinned


def weight_of_each(a: Array, weights: Array, axis: Axis) -> Array:
    """Weights in the shape of ``a``. They may be given along the reduced axes only."""
    if weights.shape == a.shape:
        return weights
    axes = normalize_axis_tuple(axis, a.ndim)
    aligned = np.moveaxis(with_ndim(weights, a.ndim), range(-len(axes), 0), axes)
    return np.broadcast_to(aligned, a.shape)


@twin_of(np.average)
def _average(
    ans: Any,
    a: ArrayLike,
    axis: Axis = None,
    weights: ArrayLike | None = None,
    returned: bool = False,
    *,
    keepdims: bool = False,
) -> Any:
    if weights is None:
        return np.mean(a, axis)
    weights = weight_of_each(a, in_dtype(weights, (ans[0] if returned else ans).dtype), axis)
    total = np.sum(weights, axis)
    mean = np.sum(a * weights, axis) / total
    return (mean, total) if returned else mean


def _cov(
    ans: Array,
    m: ArrayLike,
    y: ArrayLike | None = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    fweights: ArrayLike | None = None,
    aweights: ArrayLike | None = None,
    *,
    dtype: DTypeLike | None = None,
) -> Array:
    tables = [in_dtype(with_ndim(x, 2), ans.dtype) for x in (m, y) if x is not None]
    rows = np.concatenate([x if rowvar or len(x) == 1 else x.T for x in tables])
    if len(rows) ** 2 != ans.size:  # newer NumPy reads one row as one observation: no spread
        return ans
    ddof = int(not bias) if ddof is None else ddof
    if fweights is None and aweights is None:
        weighted = deviations = rows - np.sum(rows, 1, keepdims=True) / rows.shape[1]
        freedom = rows.shape[1] - ddof
    else:
        counts, trust = (1.0 if w is None else in_dtype(w, float) for w in (fweights, aweights))
        weights = counts * trust
        total = np.sum(weights)
        deviations = rows - np.sum(rows * weights, 1, keepdims=True) / total
        weighted, freedom = deviations * weights, total - ddof * np.sum(weights * trust) / total
    return deviations @ np.conj(weighted).T / np.where(freedom > 0, freedom, 0)


def _numpy_cov(
    m: Any,
    y: Any = None,
    rowvar: Any = True,
    bias: Any = False,
    ddof: Any = None,
    fweights: Any = None,
    *args: Any,
    **kwargs: Any,
) -> Array:
    """NumPy may multiply ``fweights`` in place, so it gets a copy."""
    return np.cov(m, y, rowvar, bias, ddof, copy.copy(fweights), *args, **kwargs)


composite(np.cov)(twinned(_numpy_cov, _cov))


@twin_of(np.corrcoef)
def _corrcoef(
    ans: Array,
    x: ArrayLike,
    y: ArrayLike | None = None,
    rowvar: bool = True,
    *,
    dtype: DTypeLike | None = None,
) -> Array:
    """Without NumPy's clipping to 1, which only mends rounding."""
    covariance = with_ndim(_cov(ans, x, y, rowvar), 2)
    spread = np.sqrt(np.real(np.diagonal(covariance)))
    correlation = covariance / spread[:, None] / spread
    return np.where(array_module(x).eye(len(spread), dtype=bool), ans, correlation)
