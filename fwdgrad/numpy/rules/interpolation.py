"""Piecewise linear functions of samples: `np.interp` and `np.unwrap`."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...core import JVPNode, defjvp, defjvp_argnums, register_notrace
from ...rule_types import Arguments, Keywords, Tangent
from ...tracer import Box, Primitive, is_differentiated, primitive
from ..arrays import Array, ArrayLike, array_module
from ..devices import can_read_without_waiting
from ..linear_core import getitem, scale, to_dtype
from ..numpy_wrapper import composite
from .cupy_gaps import take_clipped

_DOUBLE = np.dtype(np.float64)

interp = Primitive(np.interp)


@composite(np.interp)
def _interp(
    x: ArrayLike,
    xp: ArrayLike,
    fp: ArrayLike,
    left: Any = None,
    right: Any = None,
    period: Any = None,
) -> Array:
    if period is None:
        return interp(x, xp, fp, left, right)
    if period == 0:
        raise ValueError("The period of np.interp must not be zero.")
    if xp.ndim != 1 or xp.shape != fp.shape:
        raise ValueError("np.interp needs xp and fp to be one-dimensional and of one length.")
    period = abs(period)
    x, xp = (to_dtype(array, _DOUBLE) % period for array in (x, xp))
    order = np.argsort(xp)
    xp, fp = getitem(xp, order), getitem(fp, order)
    xp = np.concatenate([xp[-1:] - period, xp, xp[:1] + period])
    return interp(x, xp, np.concatenate([fp[-1:], fp, fp[:1]]), None, None)


@primitive
def _segments(x: Array, xp: Array) -> tuple[Array, Array]:
    """The segments just before and just after each point, which differ only on a knot.

    Segment ``i`` starts at knot ``i``. Points outside the knots are in -1 or ``len(xp)``.
    """
    # NumPy's own search is quick on sorted points, and decides what unsorted knots mean.
    position = np.interp(x, xp, array_module(xp).arange(len(xp)), -1, len(xp))
    after = np.where(np.isnan(position), 0, position).astype(np.intp)
    knot = take_clipped(xp, after)
    after = after - ((after > 0) & (x < knot))  # a position may have been rounded up
    is_jump = (after > 0) & (take_clipped(xp, after - 1) == knot)
    return after - ((x == knot) & ~is_jump), after


def _on_segment(segment: Array, gs: dict[int, Array], x: Array, xp: Array, fp: Array) -> Tangent:
    """The tangent of the line through the ends of a segment, which is level outside the knots."""
    start, end = (np.minimum(np.maximum(i, 0), len(xp) - 1) for i in (segment, segment + 1))
    origin, is_level = getitem(xp, start), start == end
    width = getitem(xp, end) - origin
    fraction = np.where(is_level | (origin == -np.inf), 1, (x - origin) / width)

    def between(g: Array) -> Array:
        first = scale(getitem(g, start), 1 - fraction, either=True)
        return first + scale(getitem(g, end), fraction, either=True)

    terms = [between(gs[2])] if 2 in gs else []
    if 0 in gs or 1 in gs:
        slope = np.where(is_level, 0, (getitem(fp, end) - getitem(fp, start)) / width)
        slope = np.where(np.isnan(x), np.nan, slope)
        terms += [scale(gs[0], slope, either=True)] if 0 in gs else []
        terms += [scale(between(gs[1]), -slope, either=True)] if 1 in gs else []
    return sum(terms[1:], terms[0]) if terms else 0


def _interp_rule(
    argnums: list[int], gs: list[Array], ans: Array, args: Arguments, kwargs: Keywords
) -> Array:
    given = dict(zip(argnums, gs))
    x, xp, fp = map(to_dtype, args[:3], (_DOUBLE, _DOUBLE, ans.dtype))
    before, after = _segments(x, xp)
    g = _on_segment(after, given, x, xp, fp)
    moves = argnums[0] < 2 or is_differentiated(x) or is_differentiated(xp)
    # Under jit, looking at the points would make the compiled code branch on them.
    may_look = can_read_without_waiting(after) and not isinstance(after, Box)
    if moves and (not may_look or (before != after).any()):
        # On a knot the two sides share the derivative, as in a tie of np.maximum.
        g = 0.5 * (g + _on_segment(before, given, x, xp, fp))
    for argnum, outside in ((3, -1), (4, len(xp))):
        if args[argnum] is not None:
            g = np.where(after == outside, given.get(argnum, 0), g)
    return g


register_notrace(JVPNode, _segments)
defjvp_argnums(interp, _interp_rule)


@primitive
def unwrap(p: Array, period: float, discont: float | None, axis: int) -> Array:
    return np.unwrap(p, discont, axis, period=period)


@composite(np.unwrap)
def _unwrap(
    p: ArrayLike,
    discont: Array | float | None = None,
    axis: int = -1,
    *,
    period: Array | float = 2 * np.pi,
) -> Array:
    return unwrap(p, period, discont, axis)


# It only adds whole periods.
defjvp(
    unwrap,
    lambda g, ans, p, period, *_: g,
    lambda g, ans, p, period, *_: scale(g, np.rint((ans - p) / period)),
    None,
)
