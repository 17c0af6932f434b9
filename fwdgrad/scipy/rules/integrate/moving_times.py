"""What a traced time adds to a state: a limit of an integral, an end of a span, or an event."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from fwdgrad.numpy.arrays import Array
from fwdgrad.numpy.linear_core import scale, to_dtype
from fwdgrad.rule_types import Value

from ..callbacks import bare, order_of

Time = Array | float
Rate = Callable[[Time, Array], Array]  # (t, y) -> y'


def from_inside(rate: Rate, a: Time, b: Time, step_back: Array | None = None) -> Rate:
    """``rate``, taken just inside the span at either end, since it may jump there.

    It may also jump at the state where an event ends the span. ``step_back`` leads away from that.
    """

    def one_sided(t: Time, y: Array) -> Array:
        if (at := bare(t)) in (a, b) and a != b:
            gap = 4 * max(np.spacing(abs(at)), 1e-100)
            t = t + (gap if at == min(a, b) else -gap)
            y = y + step_back if at == b and step_back is not None else y
        return rate(t, y)

    return one_sided


def carried(rate: Rate, t: Time, y: Value, to: Time) -> Array:
    """The state ``y`` at ``t``, carried to a time that has the same value but other derivatives."""
    if not np.isfinite(bare(t)):
        return y
    return _advanced(rate, t, y, to - t, max(order_of(t), order_of(to)))


def _advanced(rate: Rate, t: Time, y: Array, step: Time, order: int) -> Array:
    """Picard's iteration: each round, by Gauss's rule, is right to one more order in the step."""
    if not order:
        return y
    if order == 1:
        slope: Array | float = rate(t, y)
    else:
        nodes, weights = np.polynomial.legendre.leggauss((order + 1) // 2)
        slope = sum(
            weight / 2 * rate(t + part * step, _advanced(rate, t, y, part * step, order - 1))
            for part, weight in zip((nodes + 1) / 2, weights)
        )
    with np.errstate(invalid="ignore"):
        return y + scale(step, to_dtype(slope, np.result_type(slope, y)))
