"""Differences between neighbouring elements."""

from __future__ import annotations

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from ...rule_types import Value
from ...tracer import Box
from .. import linear_core as core
from ..arrays import Array, ArrayLike, Axis, Unconverted
from ..devices import placed_with
from ..numpy_wrapper import composite
from .common import in_dtype, in_order_of, operand, shape_with, sliced


@composite(np.diff)
def _diff(
    a: ArrayLike,
    n: int = 1,
    axis: int = -1,
    prepend: ArrayLike | None = None,
    append: ArrayLike | None = None,
) -> Array:
    if n == 0:
        return a
    if n < 0:
        raise ValueError(f"The order of np.diff must be non-negative, not {n}.")
    axis = normalize_axis_index(axis, a.ndim)
    if prepend is not None or append is not None:
        layer = shape_with(a, axis, 1)
        parts = [part for part in (prepend, a, append) if part is not None]
        a = np.concatenate([x if x.ndim else core.broadcast_to(x, layer) for x in parts], axis)
    for _ in range(n):
        a = sliced(a, axis, 1) - sliced(a, axis, 0, -1)
    return a


@composite(np.ediff1d)
def _ediff1d(
    ary: ArrayLike, to_end: ArrayLike | None = None, to_begin: ArrayLike | None = None
) -> Array:
    flat = np.ravel(ary)
    parts = [part for part in (to_begin, flat[1:] - flat[:-1], to_end) if part is not None]
    return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=None, dtype=ary.dtype)


@composite(np.gradient)
def _gradient(
    f: ArrayLike, *varargs: Unconverted, axis: Axis = None, edge_order: int = 1
) -> Array | tuple[Array, ...]:
    axes = range(f.ndim) if axis is None else normalize_axis_tuple(axis, f.ndim)
    spacings = [operand(x) for x in varargs or [1.0]]
    if len(spacings) == 1 and np.ndim(spacings[0]) == 0:
        spacings *= len(axes)
    if len(spacings) != len(axes):
        raise TypeError("np.gradient takes one scalar spacing, or one spacing for each axis.")
    if edge_order > 2:
        raise ValueError("The edge_order of np.gradient must be 1 or 2.")
    f = _inexact(f)
    slopes = tuple(
        in_order_of(in_dtype(_slope(f, _steps(spacing, f, along), along, edge_order), f.dtype), f)
        for spacing, along in zip(spacings, axes)
    )
    return slopes[0] if len(slopes) == 1 else slopes


def _inexact(x: Array) -> Array:
    return x.astype(np.float64) if x.dtype.kind in "iu" else x


def _steps(spacing: Value, f: Array, axis: int) -> Array:
    """The distances between neighbours: one scalar, or an array that lies along ``axis``."""
    if np.ndim(spacing) == 0:
        return spacing
    if spacing.shape != (f.shape[axis],):
        raise ValueError("A spacing must be a scalar, or hold one coordinate for each element.")
    steps = np.diff(_inexact(spacing))
    # Traced coordinates keep all their steps even if these are equal: their tangents are not.
    if not isinstance(steps, Box) and (steps == steps[0]).all():
        return steps[0]
    return placed_with(steps, f).reshape([-1 if i == axis else 1 for i in range(f.ndim)])


def _slope(f: Array, steps: Array, axis: int, edge_order: int) -> Array:
    """The slope of the parabola through three neighbours; at the ends perhaps of a line."""
    if f.shape[axis] <= edge_order:
        raise ValueError("np.gradient needs more than edge_order elements along each axis.")

    def part(x: Array, start: int, stop: int | None = None) -> Array:
        return sliced(x, axis, start, stop) if np.ndim(x) else x

    if np.ndim(steps) == 0:
        inner = (part(f, 2) - part(f, 0, -2)) / (2.0 * steps)
    else:
        chords = np.diff(f, axis=axis) / steps
        left, right = part(steps, 0, -1), part(steps, 1)
        inner = (right * part(chords, 0, -1) + left * part(chords, 1)) / (left + right)
    first = (part(f, 1, 2) - part(f, 0, 1)) / part(steps, 0, 1)
    last = (part(f, -1) - part(f, -2, -1)) / part(steps, -1)
    if edge_order != 1:  # a parabola's slopes at the two ends of a chord average to the chord's
        first, last = 2 * first - part(inner, 0, 1), 2 * last - part(inner, -1)
    return np.concatenate([first, inner, last], axis)
