"""Sylvester's equation, and Lyapunov's, which is a case of it."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy import linalg

from fwdgrad.core import defjvp
from fwdgrad.numpy.arrays import Array
from fwdgrad.numpy.linear_maps import def_linear_map
from fwdgrad.numpy.rules.linalg import adjoint, inverse_or_nan
from fwdgrad.tracer import primitive

from .calls import linalg_rule, total


@primitive
def sylvester(q: Array, a: Array, b: Array) -> Array:
    """Solve ``a @ x + x @ b = q``, or give NaN. ``q`` has the leading axes of both, and maybe more."""
    x = np.empty(q.shape, np.result_type(q, a, b))
    stack = q.shape[q.ndim - max(a.ndim, b.ndim) : -2]
    a, b = (np.broadcast_to(m.astype(x.dtype), stack + m.shape[-2:]) for m in (a, b))
    for index in np.ndindex(stack) if x.size else ():
        x[..., *index, :, :] = _sylvester_for_one_pair(q[..., *index, :, :], a[index], b[index])
    return np.where(np.any(q, (-2, -1), keepdims=True), x, 0)  # zero times infinity is zero


def _sylvester_for_one_pair(q: Array, a: Array, b: Array) -> Array | float:
    if not (np.isfinite(a).all() and np.isfinite(b).all()):
        return np.nan
    (s, u), (t, v) = linalg.schur(a), linalg.schur(b)
    y, solve_triangles = adjoint(u) @ q @ v, linalg.get_lapack_funcs("trsyl", (s, t))
    for index in np.ndindex(y.shape[:-2]):
        solution, scale, singular = solve_triangles(s, t, y[index])
        y[index] = np.nan if singular else solution / scale
    return u @ y @ adjoint(v)


def_linear_map(sylvester, lambda ct, q, a, b: sylvester(ct, a.mT, b.mT), axes=2)
defjvp(
    sylvester,
    "same",
    lambda g, x, q, a, b: -sylvester(g @ x, a, b),
    lambda g, x, q, a, b: -sylvester(x @ g, a, b),
)


@linalg_rule(linalg.solve_sylvester)
def _solve_sylvester(gs: Sequence[Array | None], x: Array, a: Array, b: Array, q: Array) -> Array:
    da, db, dq = gs
    change = total(dq, None if da is None else -(da @ x), None if db is None else -(x @ db))
    return sylvester(np.broadcast_to(change, x.shape), a, b)


@linalg_rule(linalg.solve_continuous_lyapunov)
def _continuous_lyapunov(gs: Sequence[Array | None], x: Array, a: Array, q: Array) -> Array:
    da, a = None if gs[0] is None else np.atleast_2d(gs[0]), np.atleast_2d(a)
    return _solve_sylvester((da, None if da is None else adjoint(da), gs[1]), x, a, adjoint(a), q)


def stein(q: Array, a: Array) -> Array:
    """Solve ``x - a x aᴴ = q``, which the Cayley transform of ``a`` makes a continuous equation."""
    identity = np.eye(a.shape[-1], dtype=q.dtype)
    inverse = inverse_or_nan(identity + a)
    cayley = inverse @ (identity - a)
    return sylvester(2 * inverse @ q @ adjoint(inverse), cayley, adjoint(cayley))


@linalg_rule(linalg.solve_discrete_lyapunov)
def _discrete_lyapunov(gs: Sequence[Array | None], x: Array, a: Array, q: Array) -> Array:
    da, dq = gs
    return stein(total(dq, None if da is None else da @ x @ adjoint(a) + a @ x @ adjoint(da)), a)
