"""The second solve of an ODE, in which SciPy's methods carry the tangents as well."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import integrate, sparse

from fwdgrad.numpy.arrays import Array, Unconverted
from fwdgrad.numpy.signatures import Named
from fwdgrad.rule_types import Function

from ..callbacks import bare, not_converged
from .moving_times import Rate
from .retracing import Dense, Mesh
from .tolerances import sized_ahead, solved_accurately

_EPS = np.finfo(float).eps
SUCCESS = ("Integration successful.", "Nothing was done; the integration time was 0.")


def _newton_matrix(
    rate: Rate, jac: Function | Unconverted | None, like: Array, dense: bool
) -> Function:
    """An implicit method needs only a rough Jacobian: that of the ODE, once for each tangent."""
    n = like.shape[-1]

    def by_differences(t: float, y: Array) -> Array:
        steps = math.sqrt(_EPS) * np.maximum(np.abs(y), 1e-6 * (np.max(np.abs(y)) or 1))
        centre = bare(rate(t, y))
        return np.stack([bare(rate(t, y + h)) - centre for h in np.diag(steps)], 1) / steps

    def matrix(t: float, packed: Array) -> Any:
        block = by_differences if jac is None else jac
        block = sparse.csc_matrix(block(t, packed[:n]) if callable(block) else block)
        whole = sparse.block_diag([block] * (like.size // n), format="csc")
        return whole.toarray() if dense or like.size <= 64 else whole

    return matrix


class IvpMethod(NamedTuple):
    """``named`` has the plain options of `solve_ivp`, and ``own_rate`` is the ODE without tangents."""

    solver: Function  # that the user has called
    own_rate: Rate
    named: Named

    def dense(self, start: float, end: float, rate: Rate, y0: Array) -> Dense:
        solution = self._solved(self.named.get("method", "RK45"), start, end, rate, y0)
        return lambda times: solution(times).reshape(*y0.shape, len(times))

    def mesh_finder(self, is_stiff: bool, y0: Array, step: float) -> Callable[..., Mesh] | None:
        """``step`` is about as far as the value got in a step or two."""

        def find_mesh(start: float, end: float, rate: Rate, y0: Array) -> Mesh:
            ahead = 0.0 if is_stiff else min(step, abs(end - start))
            solution = self._solved("Radau" if is_stiff else "RK45", start, end, rate, y0, ahead)
            return Mesh(solution.ts, solution, is_stiff)

        return None if is_stiff and y0.dtype.kind == "c" else find_mesh  # Radau is only real

    def _solved(
        self, method: Any, start: float, end: float, rate: Rate, y0: Array, ahead: float = 0.0
    ) -> Any:
        named, name = self.named, getattr(method, "__name__", method)
        steps = ("max_step", "min_step") if name == "LSODA" else ("max_step",)
        options: Named = {key: named[key] for key in steps if key in named}
        if name in ("Radau", "BDF", "LSODA"):
            is_packed = named.get("lband") is not None or named.get("uband") is not None
            jac, extra = None if is_packed else named.get("jac"), named.get("args") or ()
            own = (lambda t, y: jac(t, y, *extra)) if callable(jac) else jac
            options["jac"] = _newton_matrix(self.own_rate, own, y0, dense=name == "LSODA")

        def solve(flat: Rate, **tolerances: Array | float) -> tuple[Array, Any]:
            found = integrate.solve_ivp(
                flat, (start, end), y0.ravel(), method, dense_output=True, **options, **tolerances
            )
            if not found.success:
                raise not_converged(self.solver, f"For the tangents: {found.message}")
            return found.y, found.sol

        sized = sized_ahead(solve, start, y0, ahead) if ahead else solve
        return solved_accurately(sized, rate, y0, named, (1e-3, 1e-6))[1]


def odeint_mesh_finder(
    own_rate: Rate, named: Named, report: Named, y0: Array
) -> Callable[..., Mesh] | None:
    """`odeint` does not tell its steps, so `solve_ivp` finds them, unless it has times to stop at."""
    stops = np.ravel(() if named.get("tcrit") is None else named["tcrit"])
    if np.any((np.min(named["t"]) < stops) & (stops < np.max(named["t"]))):
        return None
    options = {k: math.sqrt(_EPS) if named.get(k) is None else named[k] for k in ("rtol", "atol")}
    options["max_step"] = named.get("hmax") or np.inf
    step = np.ptp(named["t"]) / np.max(report["nst"], initial=1)
    return IvpMethod(integrate.odeint, own_rate, options).mesh_finder(report["nje"].any(), y0, step)


def solve_by_odeint(
    own_rate: Rate, named: Named, start: float, end: float, rate: Rate, y0: Array
) -> Dense:
    """It knows the state at the ends, and at the user's times between them."""
    sign, wanted = np.copysign(1, end - start), np.asarray(named["t"], float)
    grid = np.array(
        [start, *wanted[(sign * (wanted - start) > 0) & (sign * (end - wanted) > 0)], end]
    )
    options: Named = {name: named[name] for name in ("tcrit", "hmax", "hmin") if name in named}
    options |= {"mxstep": 10 * (named.get("mxstep") or 500), "full_output": True, "tfirst": True}
    if options.get("tcrit") is None:  # else it would step past the end of a piece, and interpolate
        options["tcrit"] = [end]
    options["Dfun"] = _newton_matrix(own_rate, None, y0, dense=True)

    def solve(flat: Rate, **tolerances: Array | float) -> tuple[Array, Any]:
        found, report = integrate.odeint(flat, y0.ravel(), grid, **options, **tolerances)
        if report["message"] not in SUCCESS:
            raise not_converged(integrate.odeint, f"For the tangents: {report['message']}")
        return found.T, None

    found, _ = solved_accurately(solve, rate, y0, named, (math.sqrt(_EPS),) * 2)
    columns = found.reshape(*y0.shape, -1)
    return lambda times: columns[..., np.searchsorted(sign * grid[:-1], sign * times)]
