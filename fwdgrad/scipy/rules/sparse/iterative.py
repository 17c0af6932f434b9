"""Iterative solvers, by their equation. The same method then solves for the tangents."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from fwdgrad.errors import DifferentiationError
from fwdgrad.library.numpy_calls import replaces
from fwdgrad.mutable.opening import opened, wrapped
from fwdgrad.numpy.arrays import Array
from fwdgrad.numpy.rules.twins import twinned
from fwdgrad.numpy.signatures import Parameters
from fwdgrad.rule_types import Function, Keywords
from fwdgrad.tracer import peek

from ..refusals import call_or_refuse, constants, def_refused
from .matrices import as_traced, dense, is_traced
from .solves import System, is_matrix, sparse_solve, square

_TIGHT = 1e4  # times the rounding error: what we ask of a tangent, whatever was asked of the value


def _not_converged(solver: Function, what: str) -> DifferentiationError:
    return DifferentiationError(
        f"scipy.sparse.linalg.{solver.__name__} has not converged for {what}. Give it a "
        "preconditioner or more iterations, or use spsolve."
    )


class _Iteration:
    """It has the ``solve`` of a factorised matrix."""

    def __init__(self, solver: Function, options: Keywords, matrix: sparse.csc_array) -> None:
        self._solver, self._options, self._matrix = solver, options, matrix

    def solve(self, sides: Array, trans: str) -> Array:
        if sides.ndim == 2:
            return np.stack([self.solve(side, trans) for side in sides.T], -1)
        size, eps = np.linalg.norm(sides), np.finfo(self._matrix.dtype).eps
        if not 0 < size < np.inf:
            return sides * size
        matrix = self._matrix.T if trans == "T" else self._matrix
        asked = min(self._options.get("rtol") or 1, 1e-5)
        if shift := self._options.get("shift"):
            matrix = matrix - shift * sparse.eye_array(len(sides))
        options = {"M": self._options["M"]} if "M" in self._options else {}
        for solver in self._solver, linalg.lgmres:  # some methods break down at a unit vector
            rtol = min(_TIGHT * eps, asked)
            options |= {} if solver is linalg.minres else {"atol": 0.0}  # SciPy 1.13 asks for it
            x, _ = solver(matrix, sides / size, rtol=rtol, **options)
            if np.linalg.norm(matrix @ x - sides / size) <= max(asked, np.sqrt(eps)):
                return (x * size).astype(matrix.dtype)
        raise _not_converged(self._solver, "a derivative")


def _values_of(x: Any) -> Any:
    """A first guess or a preconditioner has no effect on the solution, so it needs no derivative."""
    if not is_traced(x):
        return x
    if sparse.issparse(x):
        return as_traced(x)._maker()(peek(opened(as_traced(x).entries)))
    return peek(opened(dense(x)))


def _solve(solver: Function, /, *args: object, **kwargs: object) -> tuple[Array, int]:
    options = Parameters(solver).by_name(args, kwargs)
    A, b = options.pop("A"), options.pop("b")
    what = f"scipy.sparse.linalg.{solver.__name__} with a linear operator or a traced option"
    if not is_traced([A, b]) or not is_matrix(A):
        return call_or_refuse(solver, args, kwargs, what, "Pass the matrix itself")
    constants(what, "Subtract the shift from the matrix", options.get("shift"))
    options, b = {name: _values_of(x) for name, x in options.items()}, dense(b)
    matrix = square(A, b)
    system = System(matrix)
    system.factorise = functools.partial(_Iteration, solver, options)

    def value(entries: Array, b: Array) -> Array:
        plain = sparse.csr_array((entries, (system.rows, system.columns)), system.shape)
        x, failure = solver(plain, b, **options)
        if failure:
            raise _not_converged(solver, "its solution, which so has no derivative")
        return x

    def twin(x: Array, entries: Array, b: Array) -> Array:
        return sparse_solve(np.ravel(b), entries, system, False)

    return wrapped(twinned(value, twin)(opened(matrix.entries), opened(b))), 0


for _name in "bicg bicgstab cg cgs gcrotmk gmres lgmres minres qmr tfqmr".split():
    replaces(getattr(linalg, _name))(functools.partial(_solve, getattr(linalg, _name)))
def_refused(linalg, "lsmr lsqr", "Use spsolve or scipy.linalg.lstsq")
def_refused(linalg, "funm_multiply_krylov onenormest", "Use a dense array")
