"""`minimize`, `minimize_scalar`, and their older spellings, each as a `Problem`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import optimize, sparse

from fwdgrad.library.numpy_calls import replaces
from fwdgrad.mutable.opening import opened
from fwdgrad.numpy.arrays import Array
from fwdgrad.numpy.numpy_wrapper import asarray
from fwdgrad.numpy.signatures import Named
from fwdgrad.rewriting.calls import call
from fwdgrad.rule_types import Function, Value

from ..callbacks import as_tuple, traceable
from .optima import Constraint, Problem, between, slope_of
from .results import Twins, traced_fields
from .searches import Search, finds_optimum

# SciPy only warns that these methods ignore what they are given.
_IGNORE_BOUNDS = "cg bfgs newton-cg dogleg trust-ncg trust-exact trust-krylov".split()
_IGNORE_CONSTRAINTS = [*_IGNORE_BOUNDS, "nelder-mead", "powell", "l-bfgs-b", "tnc"]


def _bounds(given: Value) -> list[Constraint]:
    if isinstance(given, optimize.Bounds):
        return [between(given.lb, given.ub)]
    if given is None or not len(pairs := [*map(tuple, given)]):
        return []
    lower = [-np.inf if low is None else np.reshape(opened(low), ()) for low, _ in pairs]
    upper = [np.inf if high is None else np.reshape(opened(high), ()) for _, high in pairs]
    return [between(lower, upper)]


def _constraint(given: Value) -> Constraint:
    if isinstance(given, dict):
        upper = 0.0 if given["type"].lower() == "eq" else np.inf
        return Constraint(traceable(given["fun"], given.get("args", ())), 0.0, upper)
    if isinstance(given, optimize.NonlinearConstraint):
        return Constraint(traceable(given.fun, ()), given.lb, given.ub)
    matrix = call(given.A.toarray) if sparse.issparse(given.A) else given.A
    return Constraint(lambda x: asarray(opened(matrix)) @ x, given.lb, given.ub)


def _objective(fun: Function, extra: Value, gives_gradient: bool) -> Function:
    return traceable((lambda *args: call(fun, *args)[0]) if gives_gradient else fun, extra)


def _of_a_scalar(objective: Function) -> Function:
    return lambda x: objective(x[0])


def _size_of(search: Search, *intervals: Value) -> float:
    """That of a scalar unknown, from the interval in which it is sought."""
    ends = [
        np.max(np.abs(x)) for ends in intervals if ends is not None for x in search.plain([*ends])
    ]
    return min(max(ends, default=1.0), 1.0)


def _twins(problem: Problem, x: Array, gradient: str = "jac") -> Twins:
    return {
        "x": lambda: x,
        gradient: lambda: slope_of(problem.objective, x),
        "fun": lambda: problem.objective(x),
    }


def _traced_result(problem: Problem, search: Search, result: Value, start: Value) -> Value:
    failure = "" if result.get("success", True) else result.get("message") or "It has failed."
    x = problem.traced_minimum(result.x, start, failure)
    twins = _twins(problem, x, "grad" if "grad" in result else "jac")
    return type(result)(traced_fields(search.solver, result, twins))


@replaces(optimize.minimize)
@finds_optimum
def _minimize(*args: Value, **kwargs: Value) -> Value:
    search = Search(optimize.minimize, args, kwargs)
    given = search.given
    # An iterator can only be read once.
    listed = {k: [*given[k]] for k in ("bounds", "constraints") if isinstance(given[k], Iterator)}
    given |= listed
    result = search.run(**search.plain(listed))
    if not search.is_traced:
        return result
    method, constraints = str(given["method"]).lower(), given["constraints"] or ()
    is_one = isinstance(constraints, dict) or hasattr(constraints, "lb")
    limits = [] if method in _IGNORE_BOUNDS else _bounds(given["bounds"])
    if method not in _IGNORE_CONSTRAINTS:
        limits += map(_constraint, [constraints] if is_one else constraints)
    objective = _objective(given["fun"], as_tuple(given["args"]), given["jac"] is True)
    problem = Problem(search.solver, objective, limits)
    return _traced_result(problem, search, result, search.plain(given["x0"]))


@replaces(optimize.minimize_scalar)
@finds_optimum
def _minimize_scalar(*args: Value, **kwargs: Value) -> Value:
    search = Search(optimize.minimize_scalar, args, kwargs)
    result, given = search.run(), search.given
    if not search.is_traced:
        return result
    objective = _of_a_scalar(traceable(given["fun"], as_tuple(given["args"])))
    bounds = _bounds(None if given["bounds"] is None else [given["bounds"]])
    problem = Problem(search.solver, objective, bounds)
    start = _size_of(search, given["bounds"], given["bracket"])
    return _traced_result(problem, search, result, start)


def _older_constraints(given: Named) -> Iterator[Constraint]:
    yield from _bounds([(given["x1"], given["x2"])] if "x1" in given else given.get("bounds"))
    extra = given["args"] if given.get("consargs") is None else given["consargs"]
    for name in ("eqcons", "f_eqcons", "ieqcons", "f_ieqcons", "cons"):
        functions = given.get(name) or ()
        upper = 0.0 if name in ("eqcons", "f_eqcons") else np.inf
        for function in [functions] if callable(functions) else functions:
            yield Constraint(traceable(function, extra), 0.0, upper)


class _OlderSpelling(NamedTuple):
    """``outputs`` names the parts of the full output. The first ``brief`` are always returned."""

    solver: Function
    outputs: str
    brief: int = 1

    @finds_optimum
    def __call__(self, /, *args: Value, **kwargs: Value) -> Value:
        search = Search(self.solver, args, kwargs)
        given = search.given
        found = search.run(full_output=True) if "full_output" in given else search.run()
        names = [*self.outputs.split(), "allvecs"]
        fields = dict(zip(names, found if isinstance(found, tuple) else [found]))
        if search.is_traced:
            fields = self._traced(search, fields)
        if not given.get("full_output"):
            fields = {k: x for k, x in fields.items() if k in (*names[: self.brief], "allvecs")}
        return tuple(fields.values()) if len(fields) > 1 else fields["x"]

    def _traced(self, search: Search, fields: Named) -> Named:
        given, info = search.given, fields.pop("info", {})
        gives_gradient = "approx_grad" in given and not (given["approx_grad"] or given["fprime"])
        objective = _objective(next(iter(given.values())), as_tuple(given["args"]), gives_gradient)
        if "x0" in given:
            start = search.plain(given["x0"])
        else:
            ends = (given["x1"], given["x2"]) if "x1" in given else given["brack"]
            objective, start = _of_a_scalar(objective), _size_of(search, ends)
        problem = Problem(self.solver, objective, [*_older_constraints(given)])
        # Only fmin_tnc has a status, and three of its values mean success.
        flag = (fields | info).get("warnflag") or fields.get("status", 0) not in (0, 1, 2)
        failure = "It reports a failure." if flag else ""
        twins = _twins(problem, problem.traced_minimum(fields["x"], start, failure), "grad")
        fields = traced_fields(self.solver, fields, twins)
        return fields | {"info": traced_fields(self.solver, info, twins)} if info else fields


for _spelling in [
    _OlderSpelling(optimize.fmin, "x fun nit nfev warnflag"),
    _OlderSpelling(optimize.fmin_powell, "x fun direc nit nfev warnflag"),
    _OlderSpelling(optimize.fmin_bfgs, "x fun grad Bopt nfev njev warnflag"),
    _OlderSpelling(optimize.fmin_cg, "x fun nfev njev warnflag"),
    _OlderSpelling(optimize.fmin_ncg, "x fun nfev njev nhev warnflag"),
    _OlderSpelling(optimize.fmin_l_bfgs_b, "x fun info", brief=3),
    _OlderSpelling(optimize.fmin_tnc, "x nfev status", brief=3),
    _OlderSpelling(optimize.fmin_slsqp, "x fun nit warnflag message"),
    _OlderSpelling(optimize.fmin_cobyla, "x"),
    _OlderSpelling(optimize.fminbound, "x fun warnflag nfev"),
    _OlderSpelling(optimize.brent, "x fun nit nfev"),
    _OlderSpelling(optimize.golden, "x fun nfev"),
]:
    replaces(_spelling.solver)(_spelling.__call__)
