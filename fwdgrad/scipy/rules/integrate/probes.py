"""One random tangent, which stands in for all those of a tape when a solve chooses its steps."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fwdgrad.core import ZERO, JVPTrace
from fwdgrad.errors import DifferentiationError
from fwdgrad.linear.tape import Recording, Step, Tape, TapeBox
from fwdgrad.numpy.arrays import Array, zeros
from fwdgrad.numpy.numpy_wrapper import asarray
from fwdgrad.tracer import Box, current

from .moving_times import Rate, Time


class Linearisation(NamedTuple):
    """The derivative of one call, in the ``state`` and in the ``sources`` from before the solve."""

    t: Time
    recording: Recording
    state: Step
    sources: list[Step]


class Probes:
    """It packs and lifts as a `Level` does, but whatever is on the tape so far moves at random."""

    def __init__(
        self, trace: JVPTrace, tape: Tape, trial_input: Callable[[Array], TapeBox]
    ) -> None:
        self.trace, self.tape, self._trial_input = trace, tape, trial_input
        self.linearisations: list[Linearisation] = []
        self._start, self._random = Step.next_number(), np.random.default_rng(0)
        self._directions: dict[Step, Array] = {}

    def pack(self, y: Array) -> Array:
        return self._packed(*self._recorded(y), {})

    def lift(self, rate: Rate) -> Rate:
        def packed_rate(t: Time, packed: Array) -> Array:
            g = self._trial_input(packed)
            value, recording = self._recorded(rate(t, self.trace.box(packed[0], g, "a solver")))
            sources = [step for step in recording.inputs if step.number < self._start]
            self.linearisations.append(Linearisation(t, recording, g._step, sources))
            return self._packed(value, recording, {g._step: packed[1]})

        return packed_rate

    def _recorded(self, y: Array) -> tuple[Array, Recording]:
        if isinstance(y := current(y), Box) and y._trace.level > self.trace.level:
            raise unforeseen()
        value, g = self.trace.unbox(y)
        last = None if g is ZERO else self.tape.step_of(g)
        recording = Recording([], [None]) if last is None else Recording.since(self._start, last)
        return asarray(value), recording

    def _packed(self, value: Array, recording: Recording, given: dict[Step, Array]) -> Array:
        [g] = recording([given[x] if x in given else self._direction(x) for x in recording.inputs])
        return np.stack([value, zeros(value.shape, value) if g is None else g])

    def _direction(self, step: Step) -> Array | None:
        if step.number < self._start and step not in self._directions:
            real, imaginary = self._random.standard_normal((2, *step.example.shape))
            draws = real + 1j * imaginary if step.example.dtype.kind == "c" else real
            self._directions[step] = draws.astype(step.example.dtype)
        return self._directions.get(step)


def unforeseen() -> DifferentiationError:
    return DifferentiationError(
        "The solver's callback uses a traced value only at points that the solver stepped over. "
        "Make its steps smaller, or solve piece by piece."
    )
