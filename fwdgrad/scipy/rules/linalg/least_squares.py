"""Pseudoinverses and least squares, at the rank that SciPy chose."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import linalg

from fwdgrad.core import ZERO, detach
from fwdgrad.errors import UnsupportedOption
from fwdgrad.numpy.arrays import Array
from fwdgrad.numpy.rules.least_squares import lstsq_tangent, pseudoinverse
from fwdgrad.numpy.rules.twins import constant_call

from .calls import columns, linalg_rule, linalg_twin
from .solves import as_assumed


def pseudoinverse_at_rank(a: Array, rank: Array) -> Array:
    u, s, vh = np.linalg.svd(detach(a), full_matrices=False)
    return pseudoinverse(a, u, s, vh, np.arange(s.shape[-1]) < np.expand_dims(rank, -1))


@linalg_twin(linalg.pinv)
def _pinv(
    ans: Any,
    a: Array,
    *,
    atol: Array | float | None = None,
    rtol: Array | float | None = None,
    return_rank: bool = False,
) -> Array:
    if not return_rank:
        ans = constant_call(linalg.pinv, a, atol=atol, rtol=rtol, return_rank=True)
    return pseudoinverse_at_rank(a, ans[1])


@linalg_twin(linalg.pinvh)
def _pinvh(
    ans: Any,
    a: Array,
    *,
    atol: Array | float | None = None,
    rtol: Array | float | None = None,
    lower: bool = True,
    return_rank: bool = False,
) -> Array:
    if not return_rank:
        ans = constant_call(linalg.pinvh, a, atol, rtol, lower, True, False)
    return pseudoinverse_at_rank(as_assumed(a, "her", lower), ans[1])


@linalg_rule(linalg.lstsq)
def _lstsq(
    gs: Any,
    ans: tuple[Array, Array, int, Array | None],
    a: Array,
    b: Array,
    *,
    cond: float | None = None,
) -> Any:
    x, squares, rank, s = ans
    if a.ndim > 2 or b.ndim > 2:
        raise UnsupportedOption("a stack of matrices")
    if not x.size or not a.size:
        return ZERO
    if s is None:
        if cond is not None and rank < min(a.shape):  # it cuts off a QR factor, not the SVD
            raise UnsupportedOption("lapack_driver='gelsy' and a cond= that lowers the rank")
        s = np.zeros(min(a.shape), np.finfo(x.dtype).dtype)  # only its size and dtype are read
    given = {i: g for i, g in enumerate([gs[0], columns(gs[1], b)]) if g is not None}
    values, args = (columns(x, b), squares, rank, s), (a, columns(b, b), cond)
    dx, dsquares, _, ds = lstsq_tangent(list(given), list(given.values()), values, args, {})
    dsquares = dsquares.reshape(squares.shape) if squares.size else ZERO
    return dx.reshape(x.shape), dsquares, ZERO, None if ans[3] is None else ds
