"""What the generators of `random` do when a parameter is traced: they reparameterise the draw.

NumPy draws a standard variate and then shifts and scales it. We ask the same generator for that
variate, and do the rest in traced arithmetic. Each function takes the real generator first.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ..containers import map_leaves
from ..core import JVPNode, defjvp, detach, register_notrace
from ..definitions import load_definitions
from ..numpy.arrays import Array, Shape, ShapeLike, Unconverted
from ..numpy.linear_core import getitem, to_dtype
from ..numpy.numpy_wrapper import asarray
from ..numpy.rules.common import as_shape
from ..rule_types import Function
from ..tracer import Primitive, is_differentiated, peek, plain, primitive

_DOUBLE = np.dtype(np.float64)


def fixed(parameters: object, what: str) -> Any:
    """The plain values of parameters through which no derivative can flow."""
    fix = (
        "Write the draw as a function of one with constant parameters, or, if no derivative "
        "should flow through it, wrap the parameter in fwdgrad.stop_gradient."
    )
    return map_leaves(lambda x: plain(x, f"Drawing random numbers with {what}", fix), parameters)


def _validate(method: Function, /, *parameters: Array, **options: object) -> None:
    """Let NumPy object to the parameters. Given an empty size, it draws nothing."""
    op = Primitive(functools.partial(method, **options), method.__name__)
    register_notrace(JVPNode, op)
    op(*parameters)


def _prepared(
    method: Function, size: ShapeLike | None, *parameters: Unconverted
) -> tuple[Any, ...]:
    """The shape of the draw, or None for one number, and then the parameters as doubles."""
    arrays = [asarray(x) for x in parameters]
    common = np.broadcast_shapes(*[x.shape for x in arrays])
    shape = common if size is None else as_shape(size)
    if np.broadcast_shapes(shape, common) != shape:
        raise ValueError(f"Parameters of shape {common} do not broadcast to the size {shape}.")
    _validate(method, *arrays, size=(0, *shape))
    return shape or (None if size is None else ()), *[to_dtype(x, _DOUBLE) for x in arrays]


def _finished(draw: Array, shape: Shape | None) -> Array:
    """One number is a Python float, which leaves single precision alone."""
    return draw.item() if shape is None else draw


def _location_scale(name: str) -> Callable[..., Array]:
    def sample(
        generator: np.random.Generator | np.random.RandomState,
        loc: Any = 0.0,
        scale: Any = 1.0,
        size: ShapeLike | None = None,
    ) -> Array:
        method = getattr(generator, name)
        shape, loc, scale = _prepared(method, size, loc, scale)
        return _finished(loc + scale * method(size=shape), shape)

    return sample


def _scale_only(name: str) -> Callable[..., Array]:
    def sample(
        generator: np.random.Generator | np.random.RandomState,
        scale: Any = 1.0,
        size: ShapeLike | None = None,
    ) -> Array:
        method = getattr(generator, name)
        shape, scale = _prepared(method, size, scale)
        return _finished(scale * method(size=shape), shape)

    return sample


def _uniform(
    generator: np.random.Generator | np.random.RandomState,
    low: Any = 0.0,
    high: Any = 1.0,
    size: ShapeLike | None = None,
) -> Array:
    shape, low, high = _prepared(generator.uniform, size, low, high)
    return _finished(low + (high - low) * generator.random(shape), shape)


def _lognormal(
    generator: np.random.Generator | np.random.RandomState,
    mean: Any = 0.0,
    sigma: Any = 1.0,
    size: ShapeLike | None = None,
) -> Array:
    shape, mean, sigma = _prepared(generator.lognormal, size, mean, sigma)
    return _finished(np.exp(mean + sigma * generator.standard_normal(shape)), shape)


def _gamma(
    generator: np.random.Generator | np.random.RandomState,
    shape: Any,
    scale: Any = 1.0,
    size: ShapeLike | None = None,
) -> Array:
    size, shape, scale = _prepared(generator.gamma, size, shape, scale)
    return _finished(scale * asarray(_standard_gamma(generator, shape, size)), size)


def _chisquare(
    generator: np.random.Generator | np.random.RandomState, df: Any, size: ShapeLike | None = None
) -> Array:
    size, df = _prepared(generator.chisquare, size, df)
    return _gamma(generator, df / 2, 2.0, size)


def _standard_gamma(
    generator: np.random.Generator | np.random.RandomState,
    shape: Unconverted,
    size: ShapeLike | None = None,
    *args: object,
    **kwargs: object,
) -> Array:
    shape = asarray(shape)
    if (out := kwargs.pop("out", None)) is not None:  # the caller stores the result there
        kwargs["out"] = np.empty_like(peek(out))
    constant = fixed(detach(shape), "a traced shape for gamma")
    draw = generator.standard_gamma(constant, size, *args, **kwargs)
    if is_differentiated(shape):
        load_definitions("scipy.special")  # which has the rule
    return gamma_variate(shape, draw)


@primitive
def gamma_variate(shape: Array, draw: Array) -> Array:
    """The draw, which moves with the shape so as to stay the same quantile of its distribution.

    NumPy draws by rejection, so this is not the slope for a fixed seed, which jumps. But it gives
    the right derivative of every expectation.
    """
    return draw


# ----- The multivariate normal -----


def _multivariate_normal(
    generator: np.random.Generator | np.random.RandomState,
    mean: Unconverted,
    cov: Unconverted,
    size: ShapeLike | None = None,
    check_valid: str = "warn",
    tol: float = 1e-8,
    **options: Any,
) -> Array:
    mean, cov = asarray(mean), asarray(cov)
    checks = {"check_valid": check_valid, "tol": tol, **options}
    _validate(generator.multivariate_normal, mean, cov, size=0, **checks)
    shape = (*(() if size is None else as_shape(size)), len(mean))
    noise = generator.standard_normal(shape).reshape(-1, len(mean))
    legacy = isinstance(generator, np.random.RandomState)
    factor = _factor(to_dtype(cov, _DOUBLE), options.get("method", "legacy" if legacy else "svd"))
    return np.reshape(mean + noise @ factor.T, shape)


def _factor(cov: Array, method: str) -> Array:
    """The matrix ``F`` with ``F @ F.T == cov`` that NumPy uses."""
    if method == "cholesky":
        return np.linalg.cholesky(cov)
    if is_differentiated(cov):
        symmetric = np.tril(cov) + np.tril(cov, -1).T if method == "eigh" else (cov + cov.T) / 2
        factor = _spectral_factor(detach(cov), method)
        variances = np.sum(factor * factor, axis=0)
        if np.sum(_ties(variances)) > len(cov) and np.all(variances > 0):
            error = np.max(np.abs(factor @ factor.T - detach(symmetric)))
            if error <= 1e-12 * np.max(variances):  # else it is no covariance
                return _tied_factor(symmetric, factor)
    return _spectral_factor(cov, method)


def _spectral_factor(cov: Array, method: str) -> Array:
    if method == "eigh":
        values, vectors = np.linalg.eigh(cov)
        return vectors * np.sqrt(np.abs(values))
    u, values, vh = np.linalg.svd(cov)
    return (vh.T if method == "legacy" else u) * np.sqrt(values)


def _ties(variances: Array) -> Array:
    """Which pairs of eigenvalues are too close for rounding to tell their eigenvectors apart."""
    noise = 1e-15 * len(variances) * np.max(variances)
    pairs = variances + variances[:, None]
    return np.abs(variances - variances[:, None]) <= 1e-9 * pairs + noise


@primitive
def _tied_factor(cov: Array, factor: Array) -> Array:
    """The given factor of ``cov``, with a rule for repeated eigenvalues.

    Their eigenvectors have no derivative, but how they turn among themselves does not affect the
    distribution. So we hold them still, which keeps the derivative of every expectation right.
    """
    return factor


def _tied_factor_rule(g: Array, ans: Array, cov: Array, factor: Array) -> Array:
    # Any weights with w + w.T == 1 keep F @ F.T equal to cov. These follow the eigenvectors.
    variances = np.sum(ans * ans, axis=0)
    weights = np.where(_ties(detach(variances)), 0.5, variances / (variances - variances[:, None]))
    inverse = np.linalg.inv(ans)
    return ans @ (weights * (inverse @ g @ inverse.T))


defjvp(_tied_factor, _tied_factor_rule)

# ----- Choosing among traced values: the generator chooses among their positions -----


def _choice(
    generator: np.random.Generator | np.random.RandomState,
    a: Unconverted,
    size: ShapeLike | None = None,
    replace: bool | np.bool = True,
    p: Unconverted | None = None,
    *args: object,
    **kwargs: Any,
) -> Array:
    a = asarray(a)
    options = fixed((size, replace, p, *args), "traced probabilities for choice")
    if not a.ndim:
        return generator.choice(fixed(a, "a traced number for choice"), *options, **kwargs)
    positions = np.arange(a.size).reshape(a.shape)
    return getitem(np.ravel(a), generator.choice(positions, *options, **kwargs))


def _permuted(generator: Any, x: object, *, axis: Any = None, out: Any = None) -> Array:
    """The caller stores the result in ``out``, whose memory order decides the draw."""
    x = asarray(x)
    positions = np.empty_like(peek(x if out is None else out), np.intp)
    if positions.shape != x.shape:
        raise ValueError("out must have the same shape as x")
    positions[...] = np.arange(x.size).reshape(x.shape)
    return getitem(np.ravel(x), generator.permuted(positions, axis=axis, out=positions))


SAMPLERS: dict[str, Callable[..., Array]] = {
    **{name: _location_scale(name) for name in ("normal", "laplace", "logistic", "gumbel")},
    **{name: _scale_only(name) for name in ("exponential", "rayleigh")},
    "uniform": _uniform,
    "lognormal": _lognormal,
    "gamma": _gamma,
    "standard_gamma": _standard_gamma,
    "chisquare": _chisquare,
    "multivariate_normal": _multivariate_normal,
    "choice": _choice,
    "permuted": _permuted,
}
