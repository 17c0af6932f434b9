"""Functions of a matrix, and Sylvester's equation. No eigenvectors are used: they may not exist."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import linalg

from fwdgrad.core import ZERO, defjvp, detach
from fwdgrad.errors import UnsupportedOption
from fwdgrad.numpy.linear_maps import def_linear_map
from fwdgrad.numpy.numpy_wrapper import Array, composites, is_complex
from fwdgrad.numpy.rules.degeneracy import spoiled
from fwdgrad.numpy.rules.linalg import adjoint, inverse_or_nan
from fwdgrad.tracer import primitive

from .calls import by_rule, by_twin, total

_TAYLOR_TERMS = 20  # for a matrix of size one, the next is below rounding error
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(10)

# ----- The exponential -----


@primitive
def expm_slope(g: Array, a: Array) -> Array:
    """The derivative of ``expm(a)`` along ``g``: halve ``a``, sum the series, and square again."""
    dtype = np.result_type(g, a)
    a, identity = a.astype(np.result_type(a, float)), np.eye(a.shape[-1])
    with np.errstate(all="ignore"):
        # Powers tell the size better than the norm does, and needless squarings cost digits.
        fourth = np.linalg.matrix_power(a, 4)
        norms = [np.linalg.norm(m, 1, (-2, -1), True) for m in (fourth, fourth @ a)]
        halvings = np.maximum(np.frexp(np.maximum(norms[0] ** (1 / 4), norms[1] ** (1 / 5)))[1], 0)
        a, g = a * 0.5**halvings, g * 0.5**halvings
        value, slope = identity + a / _TAYLOR_TERMS, g / _TAYLOR_TERMS
        for k in range(_TAYLOR_TERMS - 1, 0, -1):
            value, slope = identity + a @ value / k, (g @ value + a @ slope) / k
        for done in range(halvings.max(initial=0)):
            slope = np.where(done < halvings, value @ slope + slope @ value, slope)
            value = value @ value
        return slope.astype(dtype, copy=False)


def _blocks(diagonal: Array, corner: Array) -> Array:
    diagonal, corner = np.broadcast_arrays(diagonal, corner)
    return np.block([[diagonal, corner], [np.zeros(corner.shape, corner.dtype), diagonal]])


def _expm_curvature(da: Array, ans: Array, g: Array, a: Array) -> Array:
    """The slope is the corner of ``expm([[a, g], [0, a]])``, so each order follows from the first."""
    n = a.shape[-1]
    return expm_slope(_blocks(da, np.zeros(g.shape, da.dtype)), _blocks(a, g))[..., :n, n:]


def_linear_map(expm_slope, lambda ct, g, a: expm_slope(ct, a.mT), axes=2)
defjvp(expm_slope, "same", _expm_curvature)


@by_rule(linalg.expm)
def _expm(gs: Any, ans: Array, A: Array) -> Array:
    return expm_slope(gs[0].reshape(ans.shape), A.reshape(ans.shape)) if ans.size else ZERO


# ----- Sylvester's equation -----


@primitive
def sylvester(q: Array, a: Array, b: Array) -> Array:
    """Solve ``a @ x + x @ b = q``, or give NaN. ``q`` has the leading axes of both, and maybe more."""
    x = np.empty(q.shape, np.result_type(q, a, b))
    stack = q.shape[q.ndim - max(a.ndim, b.ndim) : -2]
    a, b = (np.broadcast_to(m.astype(x.dtype), stack + m.shape[-2:]) for m in (a, b))
    for index in np.ndindex(stack) if x.size else ():
        x[..., *index, :, :] = _sylvester_for_one_pair(q[..., *index, :, :], a[index], b[index])
    return np.where(np.any(q, (-2, -1), keepdims=True), x, 0)  # zero times infinity is zero


def _sylvester_for_one_pair(q: Array, a: Array, b: Array) -> Array:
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


@by_rule(linalg.solve_sylvester)
def _solve_sylvester(gs: Any, x: Array, a: Array, b: Array, q: Array) -> Array:
    da, db, dq = gs
    change = total(dq, None if da is None else -(da @ x), None if db is None else -(x @ db))
    return sylvester(np.broadcast_to(change, x.shape), a, b)


@by_rule(linalg.solve_continuous_lyapunov)
def _continuous_lyapunov(gs: Any, x: Array, a: Array, q: Array) -> Array:
    da, a = None if gs[0] is None else np.atleast_2d(gs[0]), np.atleast_2d(a)
    return _solve_sylvester((da, None if da is None else adjoint(da), gs[1]), x, a, adjoint(a), q)


@by_rule(linalg.solve_discrete_lyapunov)
def _discrete_lyapunov(gs: Any, x: Array, a: Array, q: Array) -> Array:
    """``dx - a dx aᴴ = change``, which the Cayley transform of ``a`` makes a continuous equation."""
    (da, dq), identity = gs, np.eye(a.shape[-1], dtype=x.dtype)
    change = total(dq, None if da is None else da @ x @ adjoint(a) + a @ x @ adjoint(da))
    inverse = inverse_or_nan(identity + a)
    cayley = inverse @ (identity - a)
    return sylvester(2 * inverse @ change @ adjoint(inverse), cayley, adjoint(cayley))


# ----- Roots and logarithms -----


@by_rule(linalg.sqrtm)
def _sqrtm(gs: Any, ans: Array, A: Array) -> Array:
    if A.ndim < 2:
        raise UnsupportedOption("fewer than two dimensions")
    return sylvester(gs[0], ans, ans)


@by_twin(linalg.logm)
def _logm(ans: Array, A: Array) -> Array:
    """Take roots until ``A = 1 + x`` with a small ``x``, and integrate ``x / (1 + t x)`` over t."""
    root, identity, power = np.atleast_2d(A), np.eye(ans.shape[-1]), 1.0
    while power < 2.0**64 and np.any(np.sum(np.abs(detach(root) - identity), -1) > 0.5):
        root, power = composites[linalg.sqrtm](root), 2 * power
        root = root.astype(complex if is_complex(root) else float)  # older SciPy gives long doubles
    x = (root - identity)[..., None, :, :]
    integrand = inverse_or_nan(identity + (1 + _NODES[:, None, None]) / 2 * x) @ x
    log = power / 2 * np.sum(_WEIGHTS[:, None, None] * integrand, -3)
    # At a negative eigenvalue, rounding may put the two on different branches.
    return spoiled(log, np.any(np.abs(np.imag(detach(log) - ans)) > 1e-2, (-2, -1), keepdims=True))
