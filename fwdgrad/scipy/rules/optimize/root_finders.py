"""A root finder is a residual, and a way to tell from its result that it converged."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize

from fwdgrad.containers import map_leaves
from fwdgrad.library.numpy_calls import replaces
from fwdgrad.mutable.opening import wrapped
from fwdgrad.numpy.arrays import Array
from fwdgrad.numpy.signatures import Named, Parameters
from fwdgrad.rewriting.calls import call
from fwdgrad.rule_types import Function

from ..callbacks import (
    DerivativeFound,
    Watch,
    as_tuple,
    bare,
    not_converged,
    solver_for,
    stopping,
    traceable,
)
from ..roots import traced_root
from .fits import Fit
from .results import as_guess, traced_fields

_HELPERS = ("fprime", "fprime2", "jac")  # they guide the search, and do not define its goal
_UNTRACED = ("fjac", "r", "qtf", "jac", "cov_x", "ipvt")  # would pass for constants if we kept them


class _RootFinder(NamedTuple):
    solver: Any
    finish: Callable[[Any, Callable[[Any], Array], Named], Any]  # see _scalar
    elementwise: bool = False

    @solver_for("root", "the implicit function theorem")
    def __call__(self, /, *args: object, **kwargs: object) -> Any:
        given = Parameters(self.solver).by_name(args, kwargs)
        given = {key: x if key == "args" else map_leaves(as_guess, x) for key, x in given.items()}
        name = next(iter(given))
        named = {key: x if key == "args" or callable(x) else bare(x) for key, x in given.items()}
        named |= {key: Watch().callback(given[key]) for key in _HELPERS if key in given}
        try:
            return self.solver(**named | {name: stopping.callback(given[name])})
        except DerivativeFound:  # start again, to differentiate
            named[name] = Watch().callback(given[name])
        fun = given[name]
        if any(given.get(key) and not callable(given[key]) for key in _HELPERS):
            fun = lambda *args: call(given[name], *args)[0]  # noqa: E731  # with its Jacobian
        extra = given.get("args", ())
        unpacks = self.solver in (optimize.fixed_point, optimize.newton)  # any sequence
        function = traceable(fun, extra if unpacks else as_tuple(extra))

        def residual(x: Array) -> Array:
            return function(x) - x if self.solver is optimize.fixed_point else function(x)

        if self.solver is optimize.root and str(given.get("method")).lower() == "lm":
            start = np.ravel(named["x0"]) * 1.0
            if residual(start).size > start.size:  # it is a least-squares fit
                result = self.solver(**named)
                failure = "" if result.success else result.message
                twins = Fit(self.solver, residual, {}).twins(result.x, start, failure)
                return type(result)(traced_fields(self.solver, result, twins))

        def traced(root: Array | float) -> Array:
            root = traced_root(self.solver, residual, root, self.elementwise)
            residual(root)  # so that whatever the callback stores moves with the root
            return wrapped(root)

        return self.finish(self.solver, traced, named)


def _scalar(solver: Function, traced: Callable[[Any], Array], named: Named) -> Any:
    """Solve, check for convergence, and put ``traced(root)`` in the place of the root."""
    result = solver(**named | {"full_output": True})
    if len(result) == 3:  # newton, on an array
        if not np.all(result.converged):
            raise not_converged(solver, "Some of its entries failed.")
        result = result._replace(root=traced(result.root))
    else:
        report = _with_traced_root(solver, traced, result[1])
        result = report.root, report
    return result if named.get("full_output") else result[0]


def _with_traced_root(solver: Function, traced: Callable[[Any], Array], results: Any) -> Any:
    if not results.converged:
        raise not_converged(solver, f"{results.flag}.")
    results.root = traced(results.root)
    return results


def _root_scalar(solver: Function, traced: Callable[[Any], Array], named: Named) -> Any:
    return _with_traced_root(solver, traced, solver(**named))


def _fsolve(solver: Function, traced: Callable[[Any], Array], named: Named) -> Any:
    x, info, status, message = solver(**named | {"full_output": True})
    if status != 1:
        raise not_converged(solver, message)
    info = {key: value for key, value in info.items() if key not in _UNTRACED}
    return (traced(x), info, status, message) if named.get("full_output") else traced(x)


def _root(solver: Function, traced: Callable[[Any], Array], named: Named) -> Any:
    result = solver(**named)
    if not result.success:
        raise not_converged(solver, result.message)
    kept = {key: value for key, value in result.items() if key not in _UNTRACED}
    return type(result)(kept, x=traced(result.x))


_BRACKETING = optimize.brentq, optimize.brenth, optimize.bisect, optimize.ridder, optimize.toms748
for _finder in [
    *[_RootFinder(solver, _scalar, elementwise=True) for solver in (*_BRACKETING, optimize.newton)],
    _RootFinder(optimize.root_scalar, _root_scalar, elementwise=True),
    _RootFinder(optimize.fsolve, _fsolve),
    _RootFinder(optimize.root, _root),
    _RootFinder(optimize.fixed_point, lambda solver, traced, named: traced(solver(**named))),
]:
    replaces(_finder.solver)(_finder.__call__)
