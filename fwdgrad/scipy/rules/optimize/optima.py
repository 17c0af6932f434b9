"""The derivative of a minimum, by the optimality conditions of Karush, Kuhn and Tucker.

At a minimum the gradient of the Lagrangian is zero, and each active constraint is at its limit. Those
are equations for the point and its multipliers, and are differentiated as those of any root are.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from fwdgrad.core import detach
from fwdgrad.errors import DifferentiationError
from fwdgrad.linear.tape import Step
from fwdgrad.mutable.opening import opened
from fwdgrad.numpy.arrays import Array
from fwdgrad.numpy.numpy_wrapper import asarray
from fwdgrad.operators.jacobians import jacfwd, jacobian
from fwdgrad.rule_types import Function, Value
from fwdgrad.singular.findings import quiet

from ..callbacks import bare, not_converged, order_of
from ..tangent_numbers import moves_beside
from .active_sets import Limits, Quadratic

_MOST_STEPS = 10
# Distances, as parts of the size of each unknown:
_SETTLED = 1e-9  # a Newton step that is not worth taking
_NOISE = 1e-6  # a step that an inexact solver inside the objective may cause
_FAR = 0.05  # from the minimum, for a search that reports success
_FAR_AFTER_FAILURE = 1e-5  # one that reports a loss of precision is often at the minimum


class Constraint(NamedTuple):
    """``lower <= function(x) <= upper``. Either limit may be traced or infinite."""

    function: Callable[[Array], Array]
    lower: Value
    upper: Value


def between(lower: Value, upper: Value) -> Constraint:
    return Constraint(lambda x: x, lower, upper)


def slope_of(function: Callable[[Array], Array], x: Array) -> Array:
    return asarray(opened(jacobian(lambda x: function(opened(x)))(x)))


class Problem:
    """To minimise a function of a vector under constraints, as ``solver`` has tried to."""

    def __init__(
        self,
        solver: Function,
        objective: Callable[[Array], Array],
        constraints: Sequence[Constraint] = (),
    ) -> None:
        self._solver, self._function, self._constraints = solver, objective, constraints

    def objective(self, x: Array) -> Array:
        return np.reshape(self._function(x), ())

    def traced_minimum(self, found: Value, start: Value = 1.0, failure: str = "") -> Array:
        """The minimum next to the point that the solver has ``found``, with its derivatives.

        ``start`` tells the size of the unknowns, and ``failure`` is the solver's complaint.
        """
        found = np.ravel(found).astype(float)
        sizes = np.maximum(
            np.abs(found), np.where(np.ravel(start) == 0, 1, np.abs(np.ravel(start)))
        )
        lower, upper = self._limits(found)
        try:
            with np.errstate(all="ignore"):
                x, multipliers, sides, model = self._refined(found, sizes, lower, upper, failure)
        except np.linalg.LinAlgError:
            raise self._no_minimum(failure) from None
        with quiet(False):  # a tie here is one of the parameters alone, as in `if rate == 0`
            self.objective(found)
        since = Step.next_number()
        x, multipliers = self._moving(x, multipliers, sides, model, lower, upper)
        self._check_sides_last(x, multipliers, sides, model, lower, upper, since)
        return x

    def _values(self, x: Array) -> Array:
        return np.concatenate([np.zeros(0), *[np.ravel(c.function(x)) for c in self._constraints]])

    def _limits(self, x: Array) -> tuple[Array, Array]:
        lower, upper = [np.zeros(0)], [np.zeros(0)]
        for constraint in self._constraints:
            size = np.size(constraint.function(x))
            for limits, limit in (lower, constraint.lower), (upper, constraint.upper):
                limits.append(np.broadcast_to(np.ravel(asarray(opened(limit))) * 1.0, size))
        return np.concatenate(lower), np.concatenate(upper)

    def _lagrangian_slope(self, x: Array, multipliers: Array, sides: Array) -> Array:
        if not (held := np.flatnonzero(sides)).size:
            return slope_of(self.objective, x)
        return slope_of(lambda x: self.objective(x) + multipliers @ self._values(x)[held], x)

    def _refined(
        self, found: Array, sizes: Array, lower: Array, upper: Array, failure: str
    ) -> tuple[Array, Array, Array, Quadratic]:
        """Newton's method finishes the search, so that the solver's tolerance does not matter."""

        def linearised(x: Array) -> tuple[Array, Limits]:
            values = bare(self._values(x))
            normals = bare(slope_of(self._values, x)) if values.size else np.zeros((0, x.size))
            gradient = bare(slope_of(self.objective, x))
            if not all(np.isfinite(part).all() for part in (gradient, normals, values)):
                raise self._no_minimum(failure)
            return gradient, Limits(values, normals, bare(lower), bare(upper))

        x, earlier, last_distance = found, None, np.inf
        gradient, limits = linearised(x)
        sides, multipliers = limits.first_guess(gradient, _scale(sizes, np.zeros_like(sizes)))
        for _ in range(_MOST_STEPS):
            slope = jacfwd(lambda x, *rest: self._lagrangian_slope(opened(x), *rest))
            hessian = bare(slope(x, multipliers[sides != 0], sides))
            if not np.isfinite(hessian).all():
                break
            model = Quadratic(gradient, hessian, limits, _scale(sizes, np.diag(hessian)))
            step, multipliers, sides = model.minimum(sides)
            x, distance = x + step, np.max(np.abs(step) / model.scale)
            if not np.all(
                abs(x - found) <= (_FAR_AFTER_FAILURE if failure else _FAR) * model.scale
            ):
                raise self._no_minimum(failure)
            is_settled = distance < _SETTLED or last_distance / 2 < distance < _NOISE
            if is_settled and earlier is not None:
                if not (limits.are_met(model.scale) and model.is_strict_minimum(sides, earlier)):
                    break
                return x, multipliers[sides != 0], sides, model
            earlier, last_distance = hessian, distance
            gradient, limits = linearised(x)
        raise self._no_minimum(failure)

    def _moving(
        self,
        x: Array,
        multipliers: Array,
        sides: Array,
        model: Quadratic,
        lower: Array,
        upper: Array,
    ) -> tuple[Array, Array]:
        """A Newton step from the solution does not move it, but makes one more order right."""
        held, matrix, n = np.flatnonzero(sides), model.matrix(sides), x.size
        targets = np.where(sides < 0, lower, upper)[held]
        done, order = 0, 1
        while done < order:
            error = self._lagrangian_slope(x, multipliers, sides)
            if held.size:
                error = np.concatenate([error, self._values(x)[held] - targets])
            step = np.linalg.solve(matrix, error - detach(error))
            x, multipliers = x - step[:n], multipliers - step[n:]
            done, order = done + 1, order_of(error)
        return x, multipliers

    def _check_sides_last(
        self,
        x: Array,
        multipliers: Array,
        sides: Array,
        model: Quadratic,
        lower: Array,
        upper: Array,
        since: int,
    ) -> None:
        """A constraint that touches with no force has to go on doing so, or else there is a kink.

        It does go on where it follows from the others, as at a corner of a simplex.
        """
        held, values = sides != 0, self._values(x)
        is_idle = np.abs(bare(multipliers)) <= model.least_multipliers()[held]
        is_idle &= ~model.limits.is_equality[held]
        forces = (multipliers * model.limits.reach(model.scale)[held])[is_idle]
        changes = [forces / (model.scale @ np.abs(model.hessian) @ model.scale or 1)]
        for limit in lower, upper:
            touches = ~held & (np.abs(bare(values) - bare(limit)) <= 10 * model.least_slacks())
            reach = model.limits.reach(model.scale)[touches]
            changes.append((values[touches] - limit[touches]) / reach)
        if (change := np.concatenate(changes)).size and moves_beside(
            change, x / model.scale, since
        ):
            raise DifferentiationError(
                f"A bound or constraint of {self._solver.__name__} is only weakly active: the "
                "optimum touches it without pressing on it, and so has a kink here. Remove that "
                "constraint, or differentiate a little to one side."
            )

    def _no_minimum(self, failure: str) -> DifferentiationError:
        if failure:
            return not_converged(self._solver, failure)
        return DifferentiationError(
            f"{self._solver.__name__} did not converge to a smooth, isolated minimum, so its result "
            "has no derivative. It stopped early or at a kink, or the Hessian there is singular or "
            "not positive. Tighten the tolerances, remove redundant unknowns, or write a kink as a "
            "constraint."
        )


def _scale(sizes: Array, curvatures: Array) -> Array:
    """An unknown near zero takes its size from the others, by how much the objective feels each."""
    stiffness = np.sqrt(np.abs(curvatures))
    borrowed = np.fmin(np.max(stiffness * sizes) / stiffness, np.max(sizes))
    return np.maximum(sizes, np.minimum(borrowed, 1))
