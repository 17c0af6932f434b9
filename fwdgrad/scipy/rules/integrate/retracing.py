"""Reverse mode through an ODE with many parameters: its steps are taken again, on the tape.

A solve with a random tangent has chosen steps that suit the derivative, and has found the jumps.
The backward pass through those steps is the adjoint solve, and gives all parameters at once. It never
calls the right-hand side, which may have changed by then.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy import integrate, sparse
from scipy.sparse.linalg import splu

from fwdgrad.core import detach
from fwdgrad.mutable.opening import opened, wrapped
from fwdgrad.numpy.arrays import Array
from fwdgrad.numpy.moduli import with_tangent_of
from fwdgrad.operators.jacobians import jacfwd
from fwdgrad.rewriting.calls import call

from ..callbacks import bare, order_of
from .moving_times import Rate
from .probes import Probes

Dense = Callable[[Array], Array]  # from times to states, with a column for each

_LARGEST_DENSE = 150  # equations of an implicit step

# Radau's method is the cubic that has the right slope at these parts of a step.
_NODES = np.array([(4 - 6**0.5) / 10, (4 + 6**0.5) / 10, 1])
_POWERS = np.vander(_NODES, 4, increasing=True)
_TO_CUBIC = np.linalg.inv(_POWERS[:, 1:])  # from the rises at the nodes to its coefficients
_TO_RISES = _POWERS[:, 1:] / [1, 2, 3] @ np.linalg.inv(_POWERS[:, :3])  # from the slopes there


class Mesh(NamedTuple):
    """The steps that RK45 has taken, or Radau if the problem ``is_stiff``, and the plain solution."""

    times: Array
    states: Dense
    is_stiff: bool
    probes: Probes | None = None  # of the solve, if it had no other level of derivative

    def retraced(self, rate: Rate, y0: Array) -> Dense:
        """The traced solution, which is a polynomial in each step."""
        if self.times[0] == self.times[-1]:
            return lambda wanted: y0[:, None] * np.ones(len(wanted))
        steps = self._implicit_steps if self.is_stiff else self._explicit_steps
        return self.polynomials(*[np.stack(parts) for parts in zip(*steps(rate, y0))])

    def polynomials(self, starts: Array, rises: Array) -> Dense:
        """From the first state of each step, and the higher coefficients of its polynomial."""
        times, sign = self.times, np.sign(self.times[-1] - self.times[0])

        def at(wanted: Array) -> Array:
            k = np.searchsorted(sign * times[1:-1], sign * wanted)
            parts = (wanted - times[k]) / (times[k + 1] - times[k])
            powers = parts[:, None, None] ** np.arange(1, rises.shape[1] + 1)
            return (starts[k] + (powers @ rises[k])[:, 0]).T

        return at

    def _explicit_steps(self, rate: Rate, y: Array) -> Iterator[tuple[Array, Array]]:
        method, slope = integrate.RK45, rate(self.times[0], y)
        for t, end in itertools.pairwise(self.times):
            h, slopes = end - t, [slope]
            for weights, part in zip(method.A[1:], method.C[1:]):
                rise = h * weights[: len(slopes)] @ np.stack(slopes)
                slopes.append(rate(t + part * h, y + rise))
            start, y = y, y + h * method.B @ np.stack(slopes)
            slope = rate(t + h, y)
            yield start, h * method.P.T @ np.stack([*slopes, slope])

    def _implicit_steps(self, rate: Rate, y: Array) -> Iterator[tuple[Array, Array]]:
        """The states at the nodes are known, and get their derivatives as a root does."""
        for t, end in itertools.pairwise(self.times):
            nodes, weights = t + _NODES * (end - t), (end - t) * _TO_RISES
            known = self.states(np.append(t, nodes)).reshape(-1, y.size, 4)[0].T
            y, states = with_tangent_of(known[0], y), known[1:]
            jacobians = [bare(jacfwd(rate, 1)(*point)) for point in zip(nodes, states)]
            solve = _newton_solver(weights, jacobians)
            done, order = 0, 1
            while done < order:
                error = states - y - weights @ np.stack(list(map(rate, nodes, states)))
                states = states - solve(np.ravel(error - detach(error))).reshape(states.shape)
                done, order = done + 1, order_of(error)
            yield y, _TO_CUBIC @ (states - y)
            y = states[-1]


def _newton_solver(weights: Array, jacobians: list[Array]) -> Callable[[Array], Array]:
    if (size := 3 * len(jacobians[0])) <= _LARGEST_DENSE:
        matrix = np.block([[w * block for w, block in zip(row, jacobians)] for row in weights])
        return functools.partial(np.linalg.solve, np.eye(size) - matrix)
    blocks = [sparse.coo_array(block) for block in jacobians]
    coupling = sparse.bmat([[w * block for w, block in zip(row, blocks)] for row in weights])
    factors = splu(sparse.csc_matrix(sparse.identity(size) - coupling))
    return lambda error: opened(call(factors.solve, wrapped(error)))
