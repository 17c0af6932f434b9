"""Functions of a matrix. No eigenvectors are used: they may not exist."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy import linalg

from fwdgrad.core import ZERO, defjvp, detach
from fwdgrad.errors import UnsupportedOption
from fwdgrad.numpy.arrays import Array, is_complex
from fwdgrad.numpy.dispatch import dispatch
from fwdgrad.numpy.linear_maps import def_linear_map
from fwdgrad.numpy.rules.degeneracy import undefined_at
from fwdgrad.numpy.rules.linalg import inverse_or_nan
from fwdgrad.tracer import is_differentiated, primitive

from ..refusals import def_refused
from .calls import linalg_rule, linalg_twin
from .sylvester import sylvester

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


@linalg_rule(linalg.expm)
def _expm(gs: Sequence[Array], ans: Array, A: Array) -> Array:
    return expm_slope(gs[0].reshape(ans.shape), A.reshape(ans.shape)) if ans.size else ZERO


# ----- Roots and logarithms -----


@linalg_rule(linalg.sqrtm)
def _sqrtm(gs: Sequence[Array | None], ans: Array, A: Array) -> Array:
    if A.ndim < 2:
        raise UnsupportedOption("fewer than two dimensions")
    return sylvester(gs[0], ans, ans)


@linalg_twin(linalg.logm)
def _logm(ans: Array, A: Array) -> Array:
    """Take roots until ``A = 1 + x`` with a small ``x``, and integrate ``x / (1 + t x)`` over t."""
    root, identity, power = np.atleast_2d(A), np.eye(ans.shape[-1]), 1.0
    while power < 2.0**64 and np.any(np.sum(np.abs(detach(root) - identity), -1) > 0.5):
        root, power = dispatch(linalg.sqrtm, (root,), {}), 2 * power
        root = root.astype(complex if is_complex(root) else float)  # older SciPy gives long doubles
    x = (root - identity)[..., None, :, :]
    integrand = inverse_or_nan(identity + (1 + _NODES[:, None, None]) / 2 * x) @ x
    log = power / 2 * np.sum(_WEIGHTS[:, None, None] * integrand, -3)
    # At a negative eigenvalue, rounding may put the two on different branches.
    return undefined_at(
        log, np.any(np.abs(np.imag(detach(log) - ans)) > 1e-2, (-2, -1), keepdims=True)
    )


@linalg_twin(linalg.fractional_matrix_power)
def _fractional_power(ans: Array, A: Array, t: Array) -> Array:
    if not is_differentiated(t) and t == np.round(t):  # then A may be singular
        return np.linalg.matrix_power(A, int(t))
    power = dispatch(linalg.expm, (t * dispatch(linalg.logm, (A,), {}),), {})
    if is_complex(power) and not is_complex(ans):
        raise UnsupportedOption("a traced whole exponent and a negative eigenvalue")
    return power.astype(ans.dtype)


def_refused(linalg, "funm", "Use expm, logm, sqrtm or eigh")
