"""`scipy.optimize.elementwise`, which solves a problem in one unknown for each entry of an array."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fwdgrad.library.numpy_calls import replaces
from fwdgrad.mutable.opening import opened
from fwdgrad.numpy.arrays import Array
from fwdgrad.numpy.numpy_wrapper import asarray
from fwdgrad.operators.forward import deriv
from fwdgrad.rewriting.calls import call
from fwdgrad.rule_types import Function, Value

from ..callbacks import bare, for_user, not_converged, solver_for, traceable
from ..roots import traced_root
from .results import Twins, traced_fields
from .searches import Search

Entrywise = Callable[[Array], Array]


def _root(solver: Function, function: Entrywise, x: Array) -> Twins:
    x = traced_root(solver, function, x, elementwise=True)
    return {"x": lambda: x, "f_x": lambda: function(x)}


def _minimum(solver: Function, function: Entrywise, x: Array) -> Twins:
    def slope(x: Array) -> Array:
        return asarray(opened(deriv(function)(x)))

    if np.any(bare(deriv(slope)(x)) < 0):
        raise not_converged(solver, "It stopped at a kink, where the function curves downwards.")
    x = traced_root(solver, slope, x, elementwise=True)
    return {"x": lambda: x, "f_x": lambda: function(x)}


class _Elementwise(NamedTuple):
    """A search for a bracket has no ``solution``: all that it returns are byproducts."""

    solver: Function
    solution: Callable[[Function, Entrywise, Array], Twins] | None = None

    @solver_for("solution", "the implicit function theorem")
    def __call__(self, /, *args: Value, **kwargs: Value) -> Value:
        search = Search(self.solver, args, kwargs)
        extra = search.given["args"]
        is_one = not np.iterable(bare(extra))
        extra = [asarray(opened(call(np.asarray, x))) for x in ([extra] if is_one else extra)]
        result = search.run(args=search.plain(tuple(extra)))  # SciPy drops the finished entries
        if not search.is_traced:
            return result
        twins: Twins = {}
        if self.solution:
            if not np.all(result.success):
                status = np.unique(np.extract(~result.success, result.status)).tolist()
                raise not_converged(self.solver, f"Some of its entries have the status {status}.")
            x = np.asarray(result.x)
            extra = [for_user(np.broadcast_to(part, x.shape)) for part in extra]
            twins = self.solution(self.solver, traceable(search.given["f"], extra), x)
        return type(result)(traced_fields(self.solver, result, twins))


with contextlib.suppress(ImportError):  # it is new in SciPy 1.15
    from scipy.optimize import elementwise

    for _finder in [
        _Elementwise(elementwise.find_root, _root),
        _Elementwise(elementwise.find_minimum, _minimum),
        _Elementwise(elementwise.bracket_root),
        _Elementwise(elementwise.bracket_minimum),
    ]:
        replaces(_finder.solver)(_finder.__call__)
