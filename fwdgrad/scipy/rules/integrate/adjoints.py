"""The quick way for a first derivative of a non-stiff ODE: its whole solve is one step of the tape.

The probing solve has already recorded the derivative of each call of the right-hand side, so no step
has to be taken again. The result is that of `Mesh.retraced`.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np
from scipy.integrate import RK45

from fwdgrad.core import ZERO
from fwdgrad.linear.tape import Step, TapeBox
from fwdgrad.linear.transpose import Cotangents, Nested, transposed
from fwdgrad.numpy.arrays import Array, zeros
from fwdgrad.rule_types import TransposeRule, Value

from .probes import Linearisation
from .retracing import Dense, Mesh

_STAGES = len(RK45.B)  # calls in a step, whose first slope is the last one of the step before
_DEGREE = RK45.P.shape[1]
# Row i gives the state of call i + 1 from the slopes. The last call is at the end of the step.
_TO_STATES = np.vstack([np.pad(RK45.A[1:], [(0, 0), (0, 1)]), RK45.B])


def with_adjoint(mesh: Mesh, y0: Array) -> Dense | None:
    """The traced solution, or None if the recorded calls are not those of RK45 on that mesh."""
    if (probes := mesh.probes) is None or mesh.is_stiff:
        return None
    recorded = probes.linearisations
    times = [call.t for call in recorded]
    runs = {tuple(times[i : i + _STAGES]): i for i in range(len(times))}
    calls = recorded[:1]
    for t, end in itertools.pairwise(mesh.times):
        if (first := runs.get(tuple(t + np.append(RK45.C[1:], 1) * (end - t)))) is None:
            return None
        calls += recorded[first : first + _STAGES]
    tape, (value, g) = probes.tape, probes.trace.unbox(y0)
    start = None if g is ZERO else tape.step_of(g)
    solve = _LinearSolve(np.diff(mesh.times), calls, start, value)
    if not solve.sources:
        return None
    tangents = [TapeBox(tape, step) for step in solve.sources]
    like = [np.empty((len(mesh.times) - 1, *axes, y0.size), y0.dtype) for axes in ((), [_DEGREE])]
    tangent_at = mesh.polynomials(*tape.record(solve, [*range(len(tangents))], tangents, {}, like))
    return lambda times: probes.trace.box(
        mesh.states(times)[: y0.size], tangent_at(times), "a solver"
    )


class _LinearSolve(Nested):
    """From the tangents of the ``sources`` to the tangent's polynomial in each step."""

    def __init__(
        self, lengths: Array, calls: Sequence[Linearisation], start: Step | None, like: Array
    ) -> None:
        super().__init__(self.__call__, "solve_ivp")
        self._lengths, self._calls, self._start = lengths, calls, start
        self._zero = zeros(like.shape, like)
        used = [start, *[step for call in calls for step in call.sources]]
        self.sources = [step for step in dict.fromkeys(used) if step is not None]
        self.rules.transpose = TransposeRule(NotImplemented, range(len(self.sources)))

    def __call__(self, /, *tangents: Value, **_: Value) -> list[Array]:
        given, calls = dict(zip(self.sources, tangents)), iter(self._calls)

        def next_slope(state: Array) -> Array:
            recording = (call := next(calls)).recording
            seeds = [state if x is call.state else given.get(x) for x in recording.inputs]
            return self._zero if (slope := recording(seeds)[0]) is None else slope

        state = self._zero if self._start is None else given[self._start]
        starts, rises, slopes = [], [], [next_slope(state)]
        for h in self._lengths:
            starts.append(state)
            slopes = slopes[-1:]
            for weights in h * _TO_STATES:
                state = starts[-1] + weights[: len(slopes)] @ np.stack(slopes)
                slopes.append(next_slope(state))
            rises.append(h * RK45.P.T @ np.stack(slopes))
        return [np.stack(starts), np.stack(rises)]

    def pass_back(self, found: Cotangents, cts: dict[int, Array]) -> None:
        """The adjoint solve: the same steps, from the last to the first, each one transposed."""
        if not cts:
            return
        count, calls = len(self._lengths), reversed(self._calls)
        of_starts = cts.get(0, zeros((count, self._zero.size), self._zero))
        of_rises = cts.get(1, zeros((count, _DEGREE, self._zero.size), self._zero))

        def pass_to_state(of_slope: Array) -> Array:
            call, of_state = next(calls), self._zero
            for step, ct in zip(call.recording.inputs, transposed(call.recording, [of_slope])):
                if ct is not None and step is call.state:
                    of_state = ct
                elif ct is not None and step in call.sources:
                    found.add(step, ct)
            return of_state

        adjoint = of_first_slope = self._zero
        for k in reversed(range(count)):
            h = self._lengths[k]
            of_slopes = h * RK45.P @ of_rises[k]
            adjoint = of_state = adjoint + pass_to_state(of_slopes[-1] + of_first_slope)
            of_slopes = of_slopes[:-1]
            for stage in reversed(range(_STAGES)):
                of_slopes = of_slopes + h * _TO_STATES[stage, :, None] * of_state
                if stage:
                    adjoint = adjoint + (of_state := pass_to_state(of_slopes[stage]))
            adjoint, of_first_slope = adjoint + of_starts[k], of_slopes[0]
        adjoint = adjoint + pass_to_state(of_first_slope)
        if self._start is not None:
            found.add(self._start, adjoint)
