"""Peaks. Which samples they are is piecewise constant, while their sizes vary with the signal."""

from __future__ import annotations

import numpy as np
from scipy import signal

from fwdgrad.numpy.arrays import Array, ArrayLike
from fwdgrad.numpy.rules.twins import twin_of
from fwdgrad.rule_types import Function

from ..indices import def_piecewise_constant


def _kernels(*names: str) -> list[Function]:
    """Those that this version of SciPy has."""
    module = getattr(signal, "_peak_finding_utils", None)
    return [getattr(module, name) for name in names if hasattr(module, name)]


def_piecewise_constant(signal.argrelextrema, signal.argrelmax, signal.argrelmin)
def_piecewise_constant(*_kernels("_local_maxima_1d", "_select_by_peak_distance"))


@twin_of(*_kernels("_peak_prominences"))
def _prominences(ans: tuple[Array, ...], x: ArrayLike, peaks: Array, wlen: int) -> Array:
    _, left_bases, right_bases = ans
    return x[peaks] - np.maximum(x[left_bases], x[right_bases])


def _crossings(x: Array, heights: Array, outer: Array, inwards: int) -> Array:
    """How far from the samples ``outer`` the line to the next one reaches the heights."""
    rise = x[np.clip(outer + inwards, 0, len(x) - 1)] - x[outer]
    crosses = (x[outer] <= heights) & (rise > 0)  # or else the search has stopped at a base
    return inwards * np.where(crosses, (heights - x[outer]) / np.where(crosses, rise, 1), 0)


@twin_of(*_kernels("_peak_widths"))
def _widths(
    ans: tuple[Array, ...],
    x: ArrayLike,
    peaks: Array,
    rel_height: ArrayLike,
    prominences: ArrayLike,
    *bases: Array,
) -> tuple[Array, ...]:
    heights = x[peaks] - rel_height * prominences
    left = _crossings(x, heights, np.floor(ans[2]).astype(np.intp), 1)
    right = _crossings(x, heights, np.ceil(ans[3]).astype(np.intp), -1)
    return right - left, heights, left, right
