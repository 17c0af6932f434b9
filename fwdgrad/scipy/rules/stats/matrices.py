"""The linear algebra beneath `gaussian_kde` and the multivariate distributions that we follow."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy import linalg, stats

from fwdgrad.core import detach
from fwdgrad.errors import refusal
from fwdgrad.library.numpy_calls import copy_of, def_helper, replaces
from fwdgrad.mutable.opening import opened, wrapped
from fwdgrad.numpy.arrays import Array
from fwdgrad.numpy.moduli import with_tangent_of
from fwdgrad.numpy.numpy_wrapper import asarray
from fwdgrad.rewriting.calls import call
from fwdgrad.singular.findings import quiet
from fwdgrad.tracer import is_differentiated

from .. import linalg as _linalg_rules  # noqa: F401
from .kernels import def_kernel

# ----- Kernel density estimates -----


def _log_bumps(centres: Array, points: Array, factor: Array) -> Array:
    """The normal log-density of each point (a row) about each centre (a column)."""
    centres, points = (np.linalg.solve(factor, x.T) for x in (centres, points))
    squares = sum(np.square(x[:, None] - centre) for x, centre in zip(points, centres))
    log_size = np.sum(np.log(np.diagonal(factor))) + len(factor) * math.log(2 * math.pi) / 2
    return -0.5 * squares - log_size


def _estimate(
    ans: Array, centres: Array, weights: Array, points: Array, factor: Array, dtype: object
) -> Array:
    return np.exp(_log_bumps(centres, points, factor)) @ weights


def _log_estimate(
    ans: Array, centres: Array, weights: Array, points: Array, factor: Array, dtype: object
) -> Array:
    logs = _log_bumps(centres, points, factor)
    return np.log(np.exp(logs - ans) @ weights)


for _name, _twin in ("estimate", _estimate), ("estimate_log", _log_estimate):
    _fused = getattr(getattr(stats, "_stats", None), f"gaussian_kernel_{_name}", None)
    for _kernel in getattr(_fused, "__signatures__", {}).values():
        def_kernel(_kernel, _twin)

# ----- Covariances -----

_MODULE = getattr(stats, "_multivariate", None)
_PSD: Any = getattr(_MODULE, "_PSD", None)


def _decompose(self: Any, M: Any, *args: object, **kwargs: object) -> None:
    """SciPy whitens by eigenvectors, which have no derivative at a repeated eigenvalue.

    Any square root of the precision gives the same densities, so Cholesky's gives the derivatives.
    """
    matrix = asarray(opened(M))
    with quiet():
        copy_of(_PSD.__init__)(self, wrapped(detach(matrix)), *args, **kwargs)
    if not is_differentiated(matrix):
        return
    if self.rank < len(matrix):
        raise refusal(
            "a distribution of scipy.stats in a singular covariance, where it jumps",
            "Add a small multiple of the identity",
        )
    factor, root = np.linalg.cholesky(matrix), opened(self.U)
    varying = np.linalg.solve(factor.T, detach(factor).T @ root)
    log_determinant = 2 * np.sum(np.log(np.diagonal(factor)))
    self._M, self.U = M, wrapped(with_tangent_of(root, varying))
    self.log_pdet = wrapped(with_tangent_of(opened(self.log_pdet), log_determinant))


if _PSD is not None:
    replaces(_PSD.__init__)(_decompose)


def _solve_triangular(alpha: float, a: Array, b: Array, side: int = 0, lower: bool = False) -> Any:
    """BLAS's ``trsm``, which solves from the right if ``side`` is 1."""
    if side:
        return alpha * call(linalg.solve_triangular, a, b.T, trans=1, lower=lower).T
    return alpha * call(linalg.solve_triangular, a, b, lower=lower)


def _blas_functions(names: object, *args: object, **kwargs: object) -> Any:
    if names == "trsm":
        return _solve_triangular
    return call(linalg.get_blas_funcs, names, *args, **kwargs)


def_helper(linalg.get_blas_funcs, _blas_functions, within="scipy.stats._multivariate")
