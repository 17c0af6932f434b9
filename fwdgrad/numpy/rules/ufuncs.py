"""The keywords and methods that every ufunc has, in terms of plain calls of it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ...core import detach
from ...definitions import Kind, define
from ...errors import UnsupportedOption
from ...rule_types import Function, Keywords, Value
from ...tracer import Box, is_differentiated, peek
from .. import linear_core as core
from ..arrays import PYTHON_DTYPES, Array, Casting, Order, Shape, Unconverted, dtype_of, zeros
from ..linear_core import along_last_axis
from ..moduli import as_root, with_tangent_of
from ..numpy_wrapper import asarray, static
from .common import axes_of, in_dtype, in_order, in_order_of, sliced

_REDUCTIONS: dict[Any, Any] = {
    np.add: np.sum,
    np.multiply: np.prod,
    np.maximum: np.max,
    np.minimum: np.min,
}
_RUNNING: dict[Any, Any] = {np.add: np.cumsum, np.multiply: np.cumprod}
_ASSOCIATIVE = {np.maximum, np.minimum, np.fmax, np.fmin, np.hypot, np.logaddexp, np.logaddexp2}
_IDENTITY: Any = object()  # the default of initial=, where None means the first entry


def _call(
    ufunc: np.ufunc,
    *inputs: Any,
    where: Array | bool = True,
    dtype: DTypeLike | None = None,
    signature: Any = None,
    casting: Casting = "same_kind",
    order: Order = "K",
    subok: bool = True,
    **unknown: object,
) -> Any:
    if unknown:
        raise UnsupportedOption(", ".join(f"{name}=" for name in unknown))
    inputs = tuple(x if type(x) in (int, float, complex) else asarray(x) for x in inputs)
    kinds = [type(peek(x)) if _is_weak(x) else x.dtype for x in inputs]
    signature = signature or (None,) * ufunc.nin + (dtype and np.dtype(dtype),) * ufunc.nout
    loop = ufunc.resolve_dtypes(
        (*kinds, *[None] * ufunc.nout), signature=signature, casting=casting
    )
    operands = [core.to_dtype(x, kind) for x, kind in zip(inputs, loop)]
    if where is not True:  # ones stand in for the rest, so that NumPy has nothing to warn of
        operands = [np.where(where, x, True) for x in operands]
    result = ufunc(*operands)
    return in_order(result, order) if order in ("C", "F") and np.ndim(result) > 1 else result


def _is_weak(x: object) -> bool:
    return type(peek(x)) in PYTHON_DTYPES and type(peek(x)) is not bool


def _outer(ufunc: np.ufunc, a: Unconverted, b: Unconverted, /, **options: object) -> Any:
    a, b = asarray(a), asarray(b)
    return ufunc(core.reshape(a, a.shape + (1,) * b.ndim), b, **options)


def _prepared(method: Function, a: Unconverted, *args: object, **options: object) -> Array:
    """``a`` in the dtype of the result. A tiny call finds that, or raises NumPy's own error."""
    a = asarray(a)
    with np.errstate(all="ignore"):
        probe = method(np.ones([min(n, 1) for n in a.shape], a.dtype), *args, **options)
    return in_dtype(a, probe.dtype)


def _reduce(
    ufunc: np.ufunc,
    a: Unconverted,
    axis: int | Shape | None = 0,
    dtype: DTypeLike | None = None,
    keepdims: bool = False,
    initial: object = _IDENTITY,
    where: Array | bool = True,
) -> Array:
    axis = static(axis, "axis=")
    given: Keywords = {} if initial is _IDENTITY else {"initial": None if initial is None else 1}
    given |= {} if where is True else {"where": np.array(True)}
    a = _prepared(ufunc.reduce, a, axis, dtype, **given)
    if ufunc in _REDUCTIONS:
        initial = None if initial is _IDENTITY else initial
        return _REDUCTIONS[ufunc](a, axis, keepdims=keepdims, initial=initial, where=where)
    axes = axes_of(a, axis)
    shape = tuple(1 if i in axes else n for i, n in enumerate(a.shape) if keepdims or i not in axes)
    initial = ufunc.identity if initial is _IDENTITY else initial
    mask = None if where is True else along_last_axis(np.broadcast_to(where, a.shape), axes)
    a = along_last_axis(a, axes)
    if ufunc in _ASSOCIATIVE:
        neutral = np.nan if ufunc.identity is None else ufunc.identity  # fmax skips a NaN
        a, mask = _in_pairs(ufunc, a if mask is None else np.where(mask, a, neutral)), None
    total: Value = None if initial is None else in_dtype(asarray(initial), a.dtype)
    for i in range(a.shape[-1]):
        term = a[..., i] if mask is None else np.where(mask[..., i], a[..., i], 1)
        step: Array = term if total is None else ufunc(total, term)
        total = step if mask is None else np.where(mask[..., i], step, total)
    return core.copy(core.reshape(core.to_shape(total, a.shape[:-1]), shape), "C")[()]


def _in_pairs(ufunc: np.ufunc, a: Array) -> Array:
    """Halve the last axis until one entry is left, which takes few steps however long it is."""
    while (n := a.shape[-1]) > 1:
        a = np.concatenate([ufunc(a[..., :-1:2], a[..., 1::2]), a[..., n - n % 2 :]], -1)
    return a


def _accumulate(
    ufunc: np.ufunc, a: Unconverted, axis: int | Shape | None = 0, dtype: DTypeLike | None = None
) -> Array:
    axis = static(axis, "axis=")
    a = _prepared(ufunc.accumulate, a, axis, dtype)
    (axis,) = axes_of(a, axis)
    if ufunc in _RUNNING:
        return _RUNNING[ufunc](a, axis)
    return in_order_of(_running(ufunc, a, axis), a)


def _running(ufunc: np.ufunc, a: Array, axis: int) -> Array:
    if ufunc in _ASSOCIATIVE or not a.size:  # each round doubles how far back an entry reaches
        for reach in [2**k for k in range(max(a.shape[axis] - 1, 0).bit_length())]:
            later = ufunc(sliced(a, axis, 0, -reach), sliced(a, axis, reach))
            a = np.concatenate([sliced(a, axis, 0, reach), later], axis)
        return core.copy(a, "K")
    totals = [sliced(a, axis, 0, 1)]
    for i in range(1, a.shape[axis]):
        totals.append(ufunc(totals[-1], sliced(a, axis, i, i + 1)))
    return np.concatenate(totals, axis)


def _reduceat(
    ufunc: np.ufunc,
    a: Unconverted,
    indices: Unconverted,
    axis: int | Shape | None = 0,
    dtype: DTypeLike | None = None,
) -> Array:
    a, (starts, axis) = asarray(a), static((indices, axis), "indices")
    with np.errstate(all="ignore"):  # for NumPy's errors, and the shape and dtype
        probe = ufunc.reduceat(np.ones(a.shape, a.dtype), starts, axis, dtype)
    a, (axis,), starts = in_dtype(a, probe.dtype), axes_of(a, axis), np.asarray(starts, np.intp)
    lengths = np.maximum(np.diff(starts, append=a.shape[axis]), 1)
    result, before = zeros(probe.shape, probe), (slice(None),) * axis
    if not probe.size:
        return probe
    for done, length in enumerate(np.unique(lengths)):  # all segments of one length at once
        (which,) = np.nonzero(lengths == length)
        segments = a[(*before, starts[which, None] + np.arange(length))]
        totals = _reduce(ufunc, segments, axis + 1, initial=None)
        result = core.scatter(result, totals, *before, which, in_place=done > 0)
    return result


def smooth_length(length: Array, square: Function, *operands: Array) -> Array:
    """A ``length`` from a chain of `np.hypot`, with the curvature of ``sqrt(square(*operands))``.

    A link of the chain may be zero where the whole is not, and its kink would hide that curvature.
    """
    is_nested = isinstance(length, Box) and is_differentiated(length._value)
    if not is_nested:  # the first derivative is right as it is
        return length
    with np.errstate(all="ignore"):
        total = square(*operands)
        in_range = np.isfinite(total) & (total > np.sqrt(np.finfo(dtype_of(length)).tiny))
        root = np.copysign(np.sqrt(total), detach(length))  # a chain of one entry keeps its sign
        length = with_tangent_of(detach(length), np.where(in_range, root, length))
    return as_root(length, square, *operands)


def _smooth_for_hypot(fold: Callable[..., Array]) -> Callable[..., Array]:
    def method(ufunc: np.ufunc, a: Unconverted, *args: Any, **options: Any) -> Array:
        result = fold(ufunc, a, *args, **options)
        if ufunc is not np.hypot:
            return result

        def square(a: Array) -> Array:
            initial = options.get("initial")
            squared = {} if initial is None else {"initial": np.square(initial)}
            return fold(np.add, np.square(a), *args, **options | squared)

        return smooth_length(result, square, in_dtype(asarray(a), result.dtype))

    return method


define(vars(np.ufunc)["__call__"], Kind.COMPOSITE, on_boxes=_call)
define(np.ufunc.outer, Kind.COMPOSITE, on_boxes=_outer)
define(np.ufunc.reduce, Kind.COMPOSITE, on_boxes=_smooth_for_hypot(_reduce))
define(np.ufunc.accumulate, Kind.COMPOSITE, on_boxes=_smooth_for_hypot(_accumulate))
define(np.ufunc.reduceat, Kind.COMPOSITE, on_boxes=_smooth_for_hypot(_reduceat))
