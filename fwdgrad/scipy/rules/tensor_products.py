"""What `scipy.interpolate` and `scipy.ndimage` share: weighted sums of nearby samples."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fwdgrad.numpy.arrays import Array, Operand
from fwdgrad.numpy.linear_core import getitem
from fwdgrad.rule_types import Value


class Stencil(NamedTuple):
    """For each point, along a last axis: which samples of one axis count, and how much."""

    indices: Array
    weights: Array


def per_row(v: Value, ndim: int) -> Array:
    """``v``, with so many more axes of length one."""
    return np.reshape(v, np.shape(v) + (1,) * ndim)


def clamped(x: Array, low: Operand, high: Operand) -> Array:
    """Unlike `np.clip`, it gives a point on a bound the slope from inside."""
    return np.where(x < low, low, np.where(x > high, high, x))


def weighted_sum(samples: Array, stencils: Sequence[Stencil]) -> Array:
    """Over the first axes of ``samples``, whose place the axes of the points take."""
    count, rest = len(stencils), samples.ndim - len(stencils)

    def placed(x: Value, before: int, after: int) -> Array:
        return x[..., *[None] * before, :, *[None] * after]

    total = getitem(samples, *[placed(s.indices, i, count - 1 - i) for i, s in enumerate(stencils)])
    for i in reversed(range(count)):
        total = np.sum(total * placed(stencils[i].weights, i, rest), -1 - rest)
    return total
