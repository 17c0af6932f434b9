"""Tolerances for an ODE that carries tangents, whose size is arbitrary while ``atol`` is not."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fwdgrad.numpy.arrays import Array
from fwdgrad.rule_types import Keywords

from .moving_times import Rate

_EPS = np.finfo(float).eps
_SLACK = 100  # how much too loose a tolerance may be before it is worth another solve
_NUDGE = 1e-10


def solved_accurately(
    solve: Callable[..., tuple[Array, Any]],
    rate: Rate,
    y0: Array,
    given: Keywords,
    defaults: tuple[float, float],
) -> tuple[Array, Any]:
    """``solve(flat_rate, rtol=, atol=)``, repeated if a tangent was too small for ``atol`` to see.

    The last axis of ``y0`` is the state. The first result of ``solve`` has a column for each time.
    """
    n = y0.shape[-1]
    rtol, atol = (
        np.asarray(default if given.get(name) is None else given[name], float)
        for name, default in zip(("rtol", "atol"), defaults)
    )
    rows = math.prod(y0.shape[:-1])
    calls, samples = itertools.count(), []

    def flat(t: float, y: Array) -> Array:
        if next(calls).bit_count() <= 2:  # a few dozen, early and late
            samples.append((t, y.copy()))
        return np.ravel(rate(t, y.reshape(y0.shape)))

    def peaks(columns: Array) -> Array:
        return np.max(np.abs(columns).reshape(rows, -1), axis=1, initial=0)

    # SciPy bounds the mean square of the error, which the tangents must not water down.
    rtol, atol = np.maximum(rtol / math.sqrt(rows), 101 * _EPS), atol / math.sqrt(rows)
    each_rtol = np.broadcast_to(rtol, (rows, n)).ravel() if rtol.ndim else float(rtol)
    scales = np.ones(rows)
    for _ in range(4):  # a solve that was too loose can also be wrong about the sizes
        found = solve(flat, rtol=each_rtol, atol=np.outer(scales, atol * np.ones(n)).ravel())
        sizes = peaks(found[0])
        visible = min(np.max(atol / rtol), sizes[0] or 1)  # the least size that atol suits
        too_small = (sizes > 0) & (_SLACK * sizes < scales * visible)
        if too_small.any() and samples:  # rounding noise cannot be solved for: a nudge changes it
            start, points = samples[0][0], samples.copy()
            slopes, nudged = (
                np.stack([flat(t + h * (start - t), y * (1 + h)) for t, y in points], 1)
                for h in (0, _NUDGE)
            )
            too_small &= peaks(slopes - nudged) < 1e-3 * peaks(slopes)
        if not too_small.any():
            break
        scales[too_small] = sizes[too_small] / visible
    return found


def sized_ahead(
    solve: Callable[..., tuple[Array, Any]], start: float, y0: Array, ahead: float
) -> Callable[..., tuple[Array, Any]]:
    """``solve``, with ``rtol`` taken of the size that each tangent is about to have.

    A tangent starts at zero, where its own size would ask for many needless steps.
    """

    def sized(flat: Rate, rtol: Array | float, atol: Array) -> tuple[Array, Any]:
        sizes = np.nan_to_num(ahead * np.abs(flat(start, y0.ravel())), posinf=0)
        sizes[: y0.shape[-1]] = 0  # the value keeps the user's tolerances
        found = solve(flat, rtol=rtol, atol=np.maximum(atol, rtol * sizes))
        was_too_loose = (rtol * sizes > atol) & (sizes > 10 * np.max(np.abs(found[0]), axis=1))
        return solve(flat, rtol=rtol, atol=atol) if was_too_loose.any() else found

    return sized
