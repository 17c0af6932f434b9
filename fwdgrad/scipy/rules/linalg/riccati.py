"""The algebraic Riccati equations. The tangent of a solution solves a Lyapunov equation.

The optimal gain ``k`` makes the equation stationary, so it can be held fixed while the rest moves.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy import linalg

from fwdgrad.numpy.arrays import Array
from fwdgrad.numpy.rules.linalg import adjoint, inverse_or_nan

from .calls import linalg_rule, total
from .sylvester import stein, sylvester


def _tangent(
    gs: Sequence[Array | None], x: Array, arrays: Sequence[Array | None], is_discrete: bool
) -> Array:
    da, db, dq, dr, de, ds = (g if g is None else np.atleast_2d(g) for g in gs)
    a, b, _, r = (np.atleast_2d(m) for m in arrays[:4])  # type: ignore[arg-type]
    e = np.eye(x.shape[-1], dtype=x.dtype) if arrays[4] is None else np.atleast_2d(arrays[4])
    cross = 0 if arrays[5] is None else adjoint(np.atleast_2d(arrays[5]))
    if is_discrete:
        gain = inverse_or_nan(r + adjoint(b) @ x @ b) @ (adjoint(b) @ x @ a + cross)
    else:
        gain = inverse_or_nan(r) @ (adjoint(b) @ x @ e + cross)
    closed_loop = a - b @ gain
    beside_a, beside_e = (closed_loop, -e) if is_discrete else (e, closed_loop)
    half = total(  # of the change in the equation; the other half is its adjoint
        None if da is None else adjoint(da) @ x @ beside_a,
        None if db is None else -(adjoint(db @ gain) @ x @ beside_a),
        None if de is None else adjoint(de) @ x @ beside_e,
        None if ds is None else -(ds @ gain),
        None if dr is None else adjoint(gain) @ dr @ gain / 2,
        None if dq is None else dq / 2,
    )
    inverse = inverse_or_nan(e)
    change, loop = adjoint(inverse) @ (half + adjoint(half)) @ inverse, closed_loop @ inverse
    return stein(change, adjoint(loop)) if is_discrete else sylvester(-change, adjoint(loop), loop)


@linalg_rule(linalg.solve_continuous_are)
def _continuous(
    gs: Sequence[Array | None], x: Array, a: Array, b: Array, q: Array, r: Array, e: Array, s: Array
) -> Array:
    return _tangent(gs, x, (a, b, q, r, e, s), is_discrete=False)


@linalg_rule(linalg.solve_discrete_are)
def _discrete(
    gs: Sequence[Array | None], x: Array, a: Array, b: Array, q: Array, r: Array, e: Array, s: Array
) -> Array:
    return _tangent(gs, x, (a, b, q, r, e, s), is_discrete=True)
