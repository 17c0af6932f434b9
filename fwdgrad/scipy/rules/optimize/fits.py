"""Least squares, with or without bounds and a robust loss, as a `Problem`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

import numpy as np
from scipy import optimize, sparse

from fwdgrad.library.numpy_calls import replaces
from fwdgrad.mutable.opening import opened
from fwdgrad.numpy.arrays import Array
from fwdgrad.numpy.numpy_wrapper import asarray
from fwdgrad.numpy.signatures import Named
from fwdgrad.rewriting.calls import call
from fwdgrad.rule_types import Function, Value

from ..callbacks import as_tuple, bare, for_user, traceable
from .optima import Constraint, Problem, between, slope_of
from .results import Twins, traced_fields
from .searches import Search, finds_optimum

_LOSSES: dict[str, Callable[[Array], Array]] = {  # of a squared residual
    "linear": lambda z: z,
    "soft_l1": lambda z: 2 * np.sqrt(1 + z) - 2,
    "huber": lambda z: np.where(z > 1, 2 * np.sqrt(np.where(z > 1, z, 1)) - 1, z),
    "cauchy": np.log1p,
    "arctan": np.arctan,
}
_MINPACK_SUCCESS = (1, 2, 3, 4)


class Fit:
    """``options`` may have the ``bounds``, ``loss`` and ``f_scale`` of `least_squares`."""

    def __init__(self, solver: Function, residuals: Function, options: Named) -> None:
        self._function, self._loss = residuals, options.get("loss", "linear")
        self._margin = opened(options.get("f_scale", 1.0))
        self._problem = Problem(solver, self._cost, _bounds(options.get("bounds")))

    def _residuals(self, x: Array) -> Array:
        return np.ravel(self._function(x))

    def _cost(self, x: Array) -> Array:
        squares = (self._residuals(x) / self._margin) ** 2
        is_named = isinstance(self._loss, str)
        losses = _LOSSES[self._loss](squares) if is_named else traceable(self._loss, ())(squares)[0]
        return self._margin**2 / 2 * np.sum(losses)

    def twins(self, found: Array, start: Value = 1.0, failure: str = "") -> Twins:
        """All the fields that SciPy's fits have, under each of their names."""
        x = self._problem.traced_minimum(found, start, failure)
        residuals = functools.cache(lambda: self._residuals(x))
        twins: dict[str, Callable[[], Value]] = {
            "x": lambda: x,
            "fun": residuals,
            "fvec": residuals,
            "rnorm": lambda: np.linalg.norm(residuals()),
            "cost": lambda: self._cost(x),
            "grad": lambda: slope_of(self._cost, x),
        }
        if self._loss == "linear":  # else SciPy reweights its Jacobian
            twins["jac"] = lambda: slope_of(self._residuals, x)
            twins["cov_x"] = lambda: _inverse_gram(slope_of(self._residuals, x))
        return twins


def _inverse_gram(jacobian: Array) -> Array:
    """The inverse of ``J.T @ J``, with unit columns in between, for parameters of unlike sizes."""
    lengths = np.linalg.norm(bare(jacobian), axis=0)
    inverse = np.linalg.pinv(jacobian / lengths) / lengths[:, None]
    return inverse @ inverse.T


def _bounds(given: Value) -> Sequence[Constraint]:
    if given is None:
        return ()
    limits = (given.lb, given.ub) if isinstance(given, optimize.Bounds) else given
    is_bounded = any(np.isfinite(bare(limit)).any() for limit in limits)
    return [between(*limits)] if is_bounded else ()


def _array(x: Value) -> Array:
    return asarray(opened(call(x.toarray) if sparse.issparse(x) else call(np.asarray, x))) * 1.0


def _traced_result(search: Search, fit: Fit, result: Value, start: Value = 1.0) -> Value:
    twins = dict(fit.twins(result.x, start, "" if result.success else result.message))
    if not isinstance(result.get("jac"), np.ndarray):  # it is sparse, or an operator
        twins.pop("jac", None)
    return type(result)(traced_fields(search.solver, result, twins))


@replaces(optimize.least_squares)
@finds_optimum
def _least_squares(*args: Value, **kwargs: Value) -> Value:
    search = Search(optimize.least_squares, args, kwargs)
    result, given = search.run(), search.given
    if not search.is_traced:
        return result
    residuals = traceable(functools.partial(given["fun"], **given["kwargs"] or {}), given["args"])
    fit = Fit(search.solver, residuals, given)
    return _traced_result(search, fit, result, search.plain(given["x0"]))


@replaces(optimize.leastsq)
@finds_optimum
def _leastsq(*args: Value, **kwargs: Value) -> Value:
    search = Search(optimize.leastsq, args, kwargs)
    result, given = search.run(), search.given
    if not search.is_traced:
        return result
    status = result[-1]
    fit = Fit(search.solver, traceable(given["func"], as_tuple(given["args"])), {})
    failure = "" if status in _MINPACK_SUCCESS else f"Its status is {status}."
    twins = fit.twins(result[0], search.plain(given["x0"]), failure)
    if not given["full_output"]:
        return traced_fields(search.solver, {"x": result[0]}, twins)["x"], status
    leading = traced_fields(search.solver, {"x": result[0], "cov_x": result[1]}, twins)
    return *leading.values(), traced_fields(search.solver, result[2], twins), *result[3:]


@replaces(optimize.curve_fit)
@finds_optimum
def _curve_fit(*args: Value, **kwargs: Value) -> Value:
    search = Search(optimize.curve_fit, args, kwargs)
    result, given = search.run(), search.given  # which raises if it does not converge
    if not search.is_traced:
        return result
    (popt, pcov), (residuals, count) = result[:2], _weighted_residuals(given)
    start = 1.0 if given["p0"] is None else search.plain(given["p0"])
    twins = dict(Fit(search.solver, residuals, given).twins(popt, start))

    def covariance() -> Array:
        if not np.isfinite(pcov).all():  # there are too few points, wherever they lie
            return pcov
        if given["absolute_sigma"]:
            return twins["cov_x"]()
        return twins["cov_x"]() * np.sum(twins["fun"]() ** 2) / (count - len(popt))

    if "cov_x" in twins:
        twins["pcov"] = covariance
    leading = traced_fields(search.solver, {"x": popt, "pcov": pcov}, twins)
    info = [traced_fields(search.solver, info, twins) for info in result[2:3]]
    return *leading.values(), *info, *result[3:]


def _weighted_residuals(given: Named) -> tuple[Function, int]:
    """Those that `curve_fit` minimises, and their number."""
    points, observed = given["xdata"], _array(given["ydata"])
    sigma = np.ones(()) if given["sigma"] is None else _array(given["sigma"])
    if isinstance(bare(points), list | tuple | np.ndarray):  # the model may take any object
        points = _array(points)
    if given.get("nan_policy") == "omit":
        gaps = np.isnan(bare(_array(points))).reshape(-1, observed.size).any(0)
        if not (kept := ~(gaps | np.isnan(bare(observed)))).all():
            points, observed = _array(points)[..., kept], observed[kept]
            sigma = sigma[np.ix_(*[kept] * sigma.ndim)] if sigma.size > 1 else sigma
    root = np.linalg.cholesky(sigma) if sigma.ndim == 2 and sigma.size > 1 else None

    def model(parameters: Array) -> Array:
        return call(given["f"], for_user(points), *parameters)

    def residuals(parameters: Array) -> Array:
        misfit = _array(traceable(model, ())(parameters)) - observed
        return misfit / np.ravel(sigma) if root is None else np.linalg.solve(root, misfit)

    return residuals, observed.size


def _linear_fit(search: Search, bounds: Value) -> Fit:
    matrix, target = _array(search.given["A"]), np.ravel(_array(search.given["b"]))
    return Fit(search.solver, lambda x: matrix @ x - target, {"bounds": bounds})


@replaces(optimize.nnls)
@finds_optimum
def _nnls(*args: Value, **kwargs: Value) -> Value:
    search = Search(optimize.nnls, args, kwargs)
    x, norm = search.run()
    if not search.is_traced:
        return x, norm
    twins = _linear_fit(search, (0.0, np.inf)).twins(x, np.max(x))
    return tuple(traced_fields(search.solver, {"x": x, "rnorm": norm}, twins).values())


@replaces(optimize.lsq_linear)
@finds_optimum
def _lsq_linear(*args: Value, **kwargs: Value) -> Value:
    search = Search(optimize.lsq_linear, args, kwargs)
    result = search.run()
    if not search.is_traced:
        return result
    return _traced_result(search, _linear_fit(search, search.given["bounds"]), result)
