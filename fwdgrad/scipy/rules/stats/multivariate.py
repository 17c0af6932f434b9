"""Twins for the multivariate normal and Dirichlet distributions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special, stats

from fwdgrad.core import detach
from fwdgrad.errors import refusal
from fwdgrad.numpy.arrays import Array, Unconverted, array_module
from fwdgrad.numpy.linear_core import scale
from fwdgrad.numpy.numpy_wrapper import asarray
from fwdgrad.numpy.rules.twins import twinned
from fwdgrad.rule_types import Function
from fwdgrad.tracer import is_differentiated

from ..special.partials import double

_SINGULAR = 1e6 * np.finfo(float).eps  # SciPy's bound on an eigenvalue over the largest one

# ----- Normal -----


def dimension(mean: Unconverted, cov: object) -> int:
    shape = cov.shape if isinstance(cov, stats.Covariance) else np.shape(asarray(cov))
    if len(shape) >= 2:
        return shape[-1]
    return 1 if mean is None else np.size(asarray(mean))


def covariance_matrix(mean: Unconverted, cov: object) -> Array:
    """A number or a vector stands for a diagonal matrix."""
    if isinstance(cov, stats.Covariance):
        return cov.covariance
    cov = double(asarray(1.0 if cov is None else cov))
    return cov if np.ndim(cov) == 2 else cov * array_module(cov).eye(dimension(mean, cov))


def _is_singular(cov: Array) -> bool:
    eigenvalues = np.linalg.eigvalsh(detach(cov))
    is_singular = bool(eigenvalues[0] <= _SINGULAR * eigenvalues[-1])
    if is_singular and is_differentiated(cov):
        raise refusal(
            "scipy.stats.multivariate_normal in a singular covariance, where it jumps",
            "Add a small multiple of the identity",
        )
    return is_singular


def _half_log_determinant(factor: Array) -> Array:
    return np.sum(np.log(np.diagonal(factor)))


def _normal_logpdf(
    ans: Array, x: object, mean: Any = None, cov: Any = 1, allow_singular: bool = False
) -> Array:
    """SciPy reads the lower triangle of the covariance, and so does `cholesky`."""
    size, x = dimension(mean, cov), asarray(x)
    points = x[:, None] if size == 1 == np.ndim(x) else x
    offsets = points - (np.zeros(size) if mean is None else asarray(mean))
    offsets = double(np.reshape(offsets, (-1, size)))
    if isinstance(cov, stats.Covariance):
        result = -0.5 * np.sum(np.square(offsets @ cov.whiten(np.eye(size))), axis=1)
    elif allow_singular and _is_singular(cov := covariance_matrix(mean, cov)):
        precision = np.linalg.pinv(cov, _SINGULAR, hermitian=True)
        result = -0.5 * np.sum(offsets @ precision * offsets, axis=1)
    else:
        factor = np.linalg.cholesky(covariance_matrix(mean, cov))
        white = np.linalg.solve(factor, offsets.T)
        result = -0.5 * np.sum(white * white, axis=0) - _half_log_determinant(factor)
    return np.where(np.ravel(ans) == -np.inf, 0, result)


def _normal_pdf(ans: Array, *args: Any, **kwargs: Any) -> Array:
    log = _normal_logpdf(np.log(ans), *args, **kwargs)
    return np.ravel(ans) * np.exp(log - detach(log))


def _normal_entropy(ans: Array, mean: Any = None, cov: Any = 1) -> Array:
    cov = covariance_matrix(mean, cov)
    if not is_differentiated(cov) or _is_singular(cov):
        return ans
    return _half_log_determinant(np.linalg.cholesky(cov))


# ----- Dirichlet -----


def _log_beta(alpha: Array) -> Array:
    return np.sum(special.gammaln(alpha)) - special.gammaln(np.sum(alpha))


def _on_simplex(x: Unconverted, alpha: Unconverted) -> tuple[Array, Array]:
    """Points as columns, with the last coordinate that the caller may leave out."""
    x, alpha = double(asarray(x)), double(asarray(alpha))
    x = np.reshape(x, (len(x), -1))
    if len(x) < len(alpha):
        x = np.concatenate([x, 1 - np.sum(x, axis=0, keepdims=True)])
    return x, alpha[:, None]


def _dirichlet_logpdf(ans: Array, x: Unconverted, alpha: Unconverted) -> Array:
    x, alpha = _on_simplex(x, alpha)
    result = np.sum(special.xlogy(alpha - 1, x), axis=0) - _log_beta(alpha)
    return np.where(result == -np.inf, 0, result)


def _dirichlet_pdf(ans: Array, x: Unconverted, alpha: Unconverted) -> Array:
    """A coordinate that is zero enters as a power, which has a slope where its logarithm has none."""
    x, alpha = _on_simplex(x, alpha)
    log = np.sum((alpha - 1) * np.log(np.where(x == 0, 1, x)), axis=0) - _log_beta(alpha)
    return scale(np.prod(np.where(x == 0, x ** (alpha - 1), 1), axis=0), np.exp(log))


def _dirichlet_entropy(ans: Array, alpha: Unconverted) -> Array:
    alpha = double(asarray(alpha))
    return _log_beta(alpha) + np.sum(
        (alpha - 1) * (special.psi(np.sum(alpha)) - special.psi(alpha))
    )


def _dirichlet_mean(ans: Array, alpha: Unconverted) -> Array:
    return asarray(alpha) / np.sum(asarray(alpha))


def _dirichlet_var(ans: Array, alpha: Unconverted) -> Array:
    mean = _dirichlet_mean(ans, alpha)
    return mean * (1 - mean) / (np.sum(asarray(alpha)) + 1)


_TWINS: dict[type, dict[str, Callable[..., Array]]] = {
    type(stats.multivariate_normal): {
        "logpdf": _normal_logpdf,
        "pdf": _normal_pdf,
        "entropy": _normal_entropy,
    },
    type(stats.dirichlet): {
        "logpdf": _dirichlet_logpdf,
        "pdf": _dirichlet_pdf,
        "entropy": _dirichlet_entropy,
        "mean": _dirichlet_mean,
        "var": _dirichlet_var,
    },
}


def definition_of(distribution: object, name: str) -> Function | None:
    """A method of a distribution for traced arguments, if we have it."""
    twin = _TWINS.get(type(distribution), {}).get(name)
    return twin and twinned(getattr(distribution, name), twin)
