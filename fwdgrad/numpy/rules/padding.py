"""`np.pad`: axis by axis, a margin is joined to each end."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ...errors import UnsupportedOption
from ...rule_types import Keywords
from .. import linear_core as core
from ..arrays import Array, ArrayLike, Order, ShapeLike, Unconverted
from ..devices import placed_with
from ..movers import move
from ..numpy_wrapper import asarray, composite, static
from .common import in_dtype, in_order, layout_of, placeholder, shape_with, sliced

# Called with the array, the axis, the side (0 before, 1 after) and a positive width.
Margin = Callable[[Array, int, int, int], Array]


@composite(np.pad)
def _pad(array: ArrayLike, pad_width: Any, mode: Any = "constant", **options: Any) -> Array:
    if callable(mode):
        raise UnsupportedOption("a function as mode=")
    np.pad(np.zeros(1), 0, mode, **dict.fromkeys(options, 1))  # NumPy's errors for unknown names
    widths = _widths(static(pad_width, "pad_width="), array.ndim)
    if mode not in ("constant", "empty") and array.size == 0:
        return np.pad(placeholder(array), widths.tolist(), mode)  # an error, or still empty
    if mode in ("edge", "wrap", "reflect", "symmetric") and options.get("reflect_type") != "odd":
        return move(
            lambda x: np.pad(x, pad_width=widths.tolist() or 0, mode=mode), array, name="numpy.pad"
        )
    margin, padded = _margin_of(mode, options, array), array
    for axis, pair in enumerate(widths.tolist()):
        before, after = (
            [margin(padded, axis, side, width)] if width else [] for side, width in enumerate(pair)
        )
        if before or after:
            padded = np.concatenate([*before, padded, *after], axis)
    order: Order = "F" if layout_of(array).flags.fnc else "C"
    return core.copy(array, order) if padded is array else in_order(padded, order)


def _widths(pad_width: Unconverted | dict[int, ShapeLike], ndim: int) -> Any:
    if isinstance(pad_width, dict):
        np.pad(np.zeros(1), {0: 0})  # type: ignore[call-overload]  # older NumPy refuses a dict
        given = {normalize_axis_index(axis, ndim): width for axis, width in pad_width.items()}
        pad_width = [np.broadcast_to(given.get(axis, 0), 2) for axis in range(ndim)]
    if np.asarray(pad_width).dtype.kind != "i":
        raise TypeError("pad_width must hold signed integers.")
    return _counts(pad_width, ndim)


def _pairs(option: Unconverted, ndim: int) -> Array:
    """An option's value for each axis and side."""
    return np.broadcast_to(asarray(option), (ndim, 2))


def _counts(option: Unconverted, ndim: int) -> Any:
    counts = np.round(_pairs(option, ndim)).astype(np.intp)
    if (counts < 0).any():
        raise ValueError("The widths and lengths of np.pad cannot be negative.")
    return counts


def _margin_of(mode: str, options: Keywords, array: Array) -> Margin:
    if mode in ("constant", "empty"):
        values = in_dtype(
            placed_with(asarray(options.get("constant_values", 0)), array), array.dtype
        )
        return functools.partial(_constant, _pairs(values, array.ndim))
    if mode == "linear_ramp":
        ends = placed_with(asarray(options.get("end_values", 0)), array)
        return functools.partial(_ramp, _pairs(ends, array.ndim))
    if mode in ("reflect", "symmetric"):
        return functools.partial(_odd_reflection, mode == "symmetric")
    given = static(options.get("stat_length"), "stat_length=")
    lengths = _counts(max(array.shape, default=1) if given is None else given, array.ndim)
    if mode in ("maximum", "minimum") and not lengths.all():
        raise ValueError(f"There is no {mode} of a stat_length of 0.")
    return functools.partial(_statistic, _STATISTICS[mode], lengths)


def _end(a: Array, axis: int, side: int, length: int) -> Array:
    """Up to ``length`` elements at one end of an axis."""
    return sliced(a, axis, max(a.shape[axis] - length, 0)) if side else sliced(a, axis, 0, length)


def _constant(values: Array, a: Array, axis: int, side: int, width: int) -> Array:
    return core.broadcast_to(values[axis, side], shape_with(a, axis, width))


def _ramp(ends: Array, a: Array, axis: int, side: int, width: int) -> Array:
    edge = np.squeeze(_end(a, axis, side, 1), axis)
    inwards = np.linspace(ends[axis, side], edge, width, endpoint=False, dtype=a.dtype, axis=axis)
    return np.flip(inwards, axis) if side else inwards


def _odd_reflection(repeats_edge: bool, a: Array, axis: int, side: int, width: int) -> Array:
    skipped = 0 if repeats_edge or a.shape[axis] == 1 else 1
    a = _end(a, axis, side, width + skipped)
    a = a if side else np.flip(a, axis)  # so that the margin comes last
    length = a.shape[axis]
    while (missing := length + width - a.shape[axis]) > 0:  # a wide margin reflects itself
        mirrored = sliced(np.flip(a, axis), axis, skipped, skipped + missing)
        a = np.concatenate([a, 2 * sliced(a, axis, -1) - mirrored], axis)
    margin = sliced(a, axis, length)
    return margin if side else np.flip(margin, axis)


def _statistic(reduce: Any, lengths: Any, a: Array, axis: int, side: int, width: int) -> Array:
    value = reduce(_end(a, axis, side, lengths[axis, side]), axis, keepdims=True)
    return core.broadcast_to(value, shape_with(a, axis, width))


_STATISTICS = {"maximum": np.max, "minimum": np.min, "mean": np.mean, "median": np.median}
