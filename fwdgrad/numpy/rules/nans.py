"""Reductions that skip NaN. Each first puts a constant in its place, which also drops its tangent."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ...core import JVPNode, register_notrace
from ...rule_types import Function
from ..arrays import Array, ArrayLike, Axis, Operand
from ..moduli import as_root
from ..numpy_wrapper import composite
from .common import axes_of
from .cupy_gaps import unless_default
from .twins import twin_of, twinned

_EVERYWHERE: ArrayLike = True  # type: ignore[assignment]  # a default is not converted

register_notrace(JVPNode, np.nanargmax)
register_notrace(JVPNode, np.nanargmin)


def _filled(a: Array, fill: int) -> Array:
    return np.where(np.isnan(a), fill, a)


def _skipping(
    func: Function, neutral: int, /, a: ArrayLike, *args: object, **kwargs: object
) -> Array:
    return func(_filled(a, neutral), *args, **kwargs)


composite(np.nansum)(functools.partial(_skipping, np.sum, 0))
composite(np.nanprod)(functools.partial(_skipping, np.prod, 1))
composite(np.nancumsum)(functools.partial(_skipping, np.cumsum, 0))
composite(np.nancumprod)(functools.partial(_skipping, np.cumprod, 1))


@twin_of(np.nanmax, np.nanmin)
def _nan_extreme(
    ans: Array,
    a: ArrayLike,
    axis: Axis = None,
    out: None = None,
    keepdims: bool = False,
    initial: Operand | None = None,
    where: ArrayLike = _EVERYWHERE,
) -> Array:
    """The mean of the entries that equal the answer."""
    axes = axes_of(a, axis)
    best = np.reshape(ans, [1 if i in axes else n for i, n in enumerate(a.shape)])
    hit = (a == best) & where
    total, ties = (np.sum(x, axes, keepdims=True) for x in (np.where(hit, a, 0), hit))
    if initial is not None:
        total, ties = total + np.where(initial == best, initial, 0), ties + (initial == best)
    return total / np.maximum(ties, 1)


@twin_of(np.nanmean)
def _nanmean(
    ans: Array,
    a: ArrayLike,
    axis: Axis = None,
    dtype: DTypeLike | None = None,
    out: None = None,
    keepdims: bool = False,
    *,
    where: ArrayLike = _EVERYWHERE,
) -> Array | np.floating[Any]:
    return np.mean(_filled(a, 0), axis, dtype, out, where=~np.isnan(a) & where)


def _spread(
    func: Function,
    /,
    ans: Array,
    a: ArrayLike,
    *args: object,
    where: ArrayLike = _EVERYWHERE,
    **kwargs: object,
) -> Array:
    return func(_filled(a, 0), *args, where=~np.isnan(a) & where, **kwargs)


twin_of(np.nanvar)(functools.partial(_spread, np.var))
_root_of_nanvar = twinned(np.nanstd, functools.partial(_spread, np.std))


@composite(np.nanstd)
def _nanstd(a: ArrayLike, *args: Any, where: ArrayLike = _EVERYWHERE, **kwargs: Any) -> Array:
    kwargs |= unless_default(where=where)
    root = _root_of_nanvar(a, *args, **kwargs)
    return as_root(root, lambda a: np.nanvar(a, *args, **kwargs), a)
