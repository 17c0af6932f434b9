"""A minimisation near one point, in plain numbers: which constraints bind, and Newton's step.

A constraint's *side* is -1 if it is held at its lower limit, 1 at its upper one, and 0 if it is free.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import linalg, optimize

from fwdgrad.numpy.arrays import Array

_CLOSE = 1e-2  # an interior-point method may stop this far from a limit that binds
_ROUNDING = 1e-11


class Limits(NamedTuple):
    """The values of all constraints, their Jacobian, and what they have to lie between."""

    values: Array
    normals: Array
    lower: Array
    upper: Array

    @property
    def is_equality(self) -> Array:
        return self.lower == self.upper

    def reach(self, scale: Array) -> Array:
        """How much each changes when the unknowns change by their own size."""
        return np.abs(self.normals) @ scale + np.finfo(float).tiny

    def are_met(self, scale: Array) -> bool:
        """An equality that is left out, as following from the others, may contradict them."""
        excess = np.maximum(self.lower - self.values, self.values - self.upper)
        return bool(np.all(excess <= 1e-5 * (self.reach(scale) + np.abs(self.values))))

    def first_guess(self, gradient: Array, scale: Array) -> tuple[Array, Array]:
        """Sides and multipliers: independent constraints close by that balance the gradient."""
        reach, sides = self.reach(scale), np.zeros(len(self.values), int)
        rows, slope = self.normals * scale / reach[:, None], gradient * scale
        free = np.eye(len(scale))
        if (equalities := np.flatnonzero(self.is_equality)).size:
            q, r, order = linalg.qr(rows[equalities].T, pivoting=True)
            rank = np.count_nonzero(np.abs(np.diag(r)) > 1e-9)
            sides[equalities[order[:rank]]], free = 1, q[:, rank:]
        below, above = self.values - self.lower, self.upper - self.values
        is_close = (np.minimum(below, above) < _CLOSE * reach) & ~self.is_equality
        close = np.flatnonzero(is_close & (np.linalg.norm(rows @ free, axis=1) > 1e-9))
        if close.size:
            nearer = np.where(below < above, -1, 1)[close]
            pulls = (nearer[:, None] * rows[close] @ free).T
            forces = optimize.nnls(pulls, -slope @ free, maxiter=30 * close.size)[0]
            sides[close] = nearer * (forces > _ROUNDING * np.max(np.abs(slope)))
        multipliers, held = np.zeros(len(sides)), sides != 0
        multipliers[held] = np.linalg.lstsq(rows[held].T, -slope)[0] / reach[held]
        return sides, multipliers


class Quadratic(NamedTuple):
    """``hessian`` is that of the Lagrangian, and ``scale`` has the size of each unknown."""

    gradient: Array
    hessian: Array
    limits: Limits
    scale: Array

    def matrix(self, sides: Array) -> Array:
        """The Jacobian of the optimality conditions, in the unknowns and the multipliers."""
        normals = self.limits.normals[sides != 0]
        return np.block([[self.hessian, normals.T], [normals, np.zeros((len(normals),) * 2)]])

    def least_multipliers(self) -> Array:
        """For each constraint, the multiplier that rounding could explain."""
        forces = np.abs(self.gradient) + np.abs(self.hessian) @ self.scale
        normals = np.abs(self.limits.normals) * self.scale
        lengths = np.sum(normals**2, 1) + np.finfo(float).tiny
        return _ROUNDING * (normals @ (forces * self.scale)) / lengths

    def least_slacks(self) -> Array:
        return _ROUNDING * (self.limits.reach(self.scale) + np.abs(self.limits.values))

    def minimum(self, sides: Array) -> tuple[Array, Array, Array]:
        """The step to it, its multipliers and its sides. These are mended one at a time."""
        limits, n, sides = self.limits, len(self.scale), sides.copy()
        reach, least = limits.reach(self.scale), self.least_multipliers()
        for _ in range(2 * len(sides) + 1):
            held, multipliers = sides != 0, np.zeros(len(sides))
            gaps = np.where(sides < 0, limits.lower, limits.upper) - limits.values
            found = np.linalg.solve(self.matrix(sides), np.r_[-self.gradient, gaps[held]])
            step, multipliers[held] = found[:n], found[n:]
            reached = limits.values + limits.normals @ step
            excess = np.maximum(limits.lower - reached, reached - limits.upper)
            is_broken = (excess > self.least_slacks()) & ~held & ~limits.is_equality
            pulls = (sides * multipliers < -least) & ~limits.is_equality
            if pulls.any():
                sides[np.argmin(np.where(pulls, sides * multipliers * reach, 0))] = 0
            elif is_broken.any():
                worst = np.argmax(np.where(is_broken, excess / reach, 0))
                sides[worst] = -1 if reached[worst] < limits.lower[worst] else 1
            else:
                sides[held & limits.is_equality & (multipliers < 0)] = -1
                return step, multipliers, sides
        raise np.linalg.LinAlgError("No set of active constraints fits.")

    def is_strict_minimum(self, sides: Array, earlier_hessian: Array) -> bool:
        """Whether it curves upwards in each direction that is free, and by about as much as before.

        On the way to a flat minimum, the curvature falls by half or more in each of Newton's steps.
        """
        diagonal = np.abs(np.diag(self.hessian))
        energy = np.max(diagonal * self.scale**2) or 1.0
        is_curved = diagonal * self.scale**2 > 1e-20 * energy
        units = np.where(is_curved, np.sqrt(energy / np.where(is_curved, diagonal, 1)), self.scale)
        normals = self.limits.normals[sides != 0] * units
        free = units[:, None] * np.linalg.qr(normals.T, "complete")[0][:, len(normals) :]
        curvatures, axes = np.linalg.eigh(free.T @ self.hessian @ free)
        if np.any(curvatures <= 1e-13 * energy):
            return False
        free = free @ axes / np.sqrt(curvatures)
        return bool(np.all(np.abs(free.T @ (self.hessian - earlier_hessian) @ free) < 0.02))
