"""Unique values and set operations. A value has the derivatives of its first occurrence."""

from __future__ import annotations

import numpy as np

from ...containers import leaves_of
from ...core import JVPNode, detach, register_notrace
from ..arrays import Array, ArrayLike, Axis
from ..ordering import stable_order
from .twins import constant_call, twin_of

for _name in ("isin", "in1d", "lexsort"):
    if hasattr(np, _name):  # in1d is gone since NumPy 2.4
        register_notrace(JVPNode, getattr(np, _name))


def _first_occurrences(ans: Array | tuple[Array, ...], *arrays: Array) -> Array:
    """The entries of ``arrays`` that make up the first result. NaNs are matched in their order."""
    values, pool = leaves_of(ans)[0], np.concatenate(arrays, axis=None)
    order, missing = stable_order(pool, 0), np.isnan(values)
    ranks = np.searchsorted(detach(pool)[order], values)
    nan_ranks = np.sum(~np.isnan(pool)) + np.cumsum(missing) - 1
    return pool[order[np.where(missing, nan_ranks, ranks)]]


@twin_of(np.unique)
def _unique(
    ans: Array | tuple[Array, ...],
    ar: ArrayLike,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: Axis = None,
    *,
    equal_nan: bool = True,
    sorted: bool = True,
) -> Array:
    if axis is None or ar.ndim == 1:
        return _first_occurrences(ans, ar)
    _, first = constant_call(np.unique, ar, return_index=True, axis=axis, equal_nan=equal_nan)
    return np.take(ar, first, axis)


@twin_of(np.unique_values, np.unique_counts, np.unique_inverse, np.unique_all)
def _unique_values(ans: Array | tuple[Array, ...], x: ArrayLike) -> Array:
    return _first_occurrences(ans, x)


@twin_of(np.union1d, np.intersect1d, np.setxor1d)
def _combination(
    ans: Array | tuple[Array, ...],
    ar1: ArrayLike,
    ar2: ArrayLike,
    assume_unique: bool = False,
    return_indices: bool = False,
) -> Array:
    return _first_occurrences(ans, ar1, ar2)


@twin_of(np.setdiff1d)
def _setdiff1d(ans: Array, ar1: ArrayLike, ar2: ArrayLike, assume_unique: bool = False) -> Array:
    if assume_unique:  # repeats are then kept, each with its own derivatives
        return np.ravel(ar1)[np.isin(np.ravel(ar1), ar2, assume_unique=True, invert=True)]
    return _first_occurrences(ans, ar1)
