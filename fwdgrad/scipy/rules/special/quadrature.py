"""Integrals and sums for twins, for many elements at once.

They are plain NumPy, so their derivatives follow by tracing them. The terms lie along a new first axis.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from fwdgrad.core import detach
from fwdgrad.errors import refusal
from fwdgrad.numpy.arrays import Array, Operand

from .partials import GIVE_A_RULE

_REACH = 4  # beyond it, the nodes are within 1e-37 of an end
_MOST_TERMS = 2**15


def tanh_sinh(per_unit: int, reach: float = _REACH) -> tuple[Array, Array, Array]:
    """Nodes ``u`` in (0, 1) that crowd towards both ends, ``1 - u``, and the weights."""
    t = np.arange(-reach * per_unit, reach * per_unit + 1) / per_unit
    odds = np.exp(np.pi * np.sinh(t))
    u, rest = odds / (1 + odds), 1 / (1 + odds)
    return u, rest, np.pi * np.cosh(t) * u * rest / per_unit


def _along_new_axis(x: Array, ndim: int) -> Array:
    return x.reshape(-1, *[1] * ndim)


def integral(f: Callable[[Array], Array], start: Array, end: Operand, what: str) -> Array:
    """From a finite ``start``, which has the shape of the result. Both limits may be traced.

    The step shrinks until leaving out every other node changes nothing. Only a smooth integrand gets
    there, and then the derivatives have converged too.
    """
    is_endless = np.isinf(end)
    unit = np.sign(detach(end)) * np.maximum(1, np.abs(detach(start)))
    span = np.where(is_endless, unit, end - start)
    for per_unit in (16, 64, 256):
        u, rest, weights = (_along_new_axis(x, np.ndim(start)) for x in tanh_sinh(per_unit))
        stretch = np.where(is_endless, 1 / rest, 1)
        points = start + span * (u * stretch)
        values = f(points)
        # At the outermost nodes a formula may overflow, or meet the very end of its domain.
        is_lost = (values == 0) | (~np.isfinite(values) & (u * rest < 1e-3))
        is_lost = is_lost | ((points == end) & (rest < 1e-14))
        terms = np.where(is_lost, 0, values) * (weights * stretch * stretch)
        total, bare = np.sum(terms, axis=0), detach(terms)
        change = np.sum(bare[::2], axis=0) - np.sum(bare[1::2], axis=0)
        if not np.any(np.abs(change) > 1e-8 * np.sum(np.abs(bare), axis=0)):
            return span * total
    raise refusal(f"{what} here, where its integral does not converge", GIVE_A_RULE)


def series(
    term: Callable[[Array], Array],
    ndim: int,
    what: str,
    count: Array | float = np.inf,
    may_start_late: Array | bool = False,
) -> Array:
    """The sum of ``term(j)`` over the first ``count`` whole numbers. The terms rise, then fall.

    Where it ``may_start_late``, terms that have all underflowed do not end it.
    """
    size = 32
    while size <= _MOST_TERMS:
        j = _along_new_axis(np.arange(float(size)), ndim)
        terms = np.where(j < count, term(np.where(j < count, j, 0)), 0)
        sizes = np.abs(detach(terms))
        total, last = np.sum(sizes, axis=0), np.sum(sizes[-size // 4 :], axis=0)
        may_rise_yet = (total == 0) & may_start_late
        if not np.any((size < count) & (may_rise_yet | (last > 1e-17 * total))):
            return np.sum(terms, axis=0)
        size *= 2
    raise refusal(f"{what} here, where its series converges too slowly", GIVE_A_RULE)
