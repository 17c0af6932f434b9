"""Forward sensitivities: an integral or an ODE is solved again, together with its tangents.

If ``y' = f(t, y)``, then the tangent ``s`` of ``y`` obeys ``s' = `` the tangent of ``f(t, y)``. So one
level of derivative is turned into more components of the state, until only numbers are left.

A tape takes one tangent for each number that the solve uses. If those are many, `Probes` take their
place, and the solve only finds a `Mesh` of steps, which the backward pass follows.
"""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fwdgrad.core import ZERO
from fwdgrad.linear.batch import Batch
from fwdgrad.linear.tangents import TangentBox
from fwdgrad.linear.tape import Recording, Step, Tape, TapeBox
from fwdgrad.numpy.arrays import Array, zeros
from fwdgrad.numpy.numpy_wrapper import asarray
from fwdgrad.observers import Observation, report
from fwdgrad.operators.chunks import apply_to_batch
from fwdgrad.rule_types import Function, Tangent, TransposeRule
from fwdgrad.tracer import Box, Primitive, Trace, current

from ..callbacks import Watch
from .jumps import Decision, Evaluation, Jumps, TimeSpan, first_flip, with_decisions
from .moving_times import Rate, Time
from .probes import Probes, unforeseen
from .retracing import Mesh
from .switches import Point, raise_if_moving

_MOST_UNITS = 40  # tangents of a tape; for more, an adjoint solve is quicker

# In the end, the tape's input for a trial state becomes this: a callback's buffer may still lead to it.
_no_tangent = Primitive(lambda like: zeros(like.shape, like), "trial state")
_no_tangent.rules.transpose = TransposeRule(lambda *given: [], ())


class Level:
    """The top level of derivative among the values that a solve meets, and its kind of tangent.

    It packs a traced ``y`` into an array: ``y`` itself, and then one row for each of its tangents.
    """

    def __init__(self, below: float = math.inf) -> None:
        self.trace: Any = None
        self.reading: Any = None  # the batch or tape of its tangents, if they are not arrays
        self.sources: dict[Step, None] = {}  # on a tape: the earlier steps that the solve uses
        self.watch = Watch(lambda box: self._notice(box._trace, box._node.g))
        self._start, self._below = Step.next_number(), below
        self._trial_inputs: list[Step] = []

    def calling(self, fun: Function, *args: object) -> tuple[Any, list[Decision]]:
        """A traced value that the callback only compares counts too: it may place a jump."""
        result, decisions = with_decisions(fun, *args)
        for decision in decisions:
            for g in decision.tangents if decision.trace.level < self._below else ():
                self._notice(decision.trace, g)
        return result, decisions

    def _notice(self, trace: Trace, g: Array) -> None:
        if self.trace is None or trace.level > self.trace.level:
            self.trace, self.reading, self.sources = trace, None, {}
        if trace is self.trace and isinstance(g := current(g), TangentBox):
            self.reading = g._trace
            if isinstance(g, TapeBox):
                sources = Recording.since(self._start, g._step).inputs
                self.sources |= {step: None for step in sources if step.number < self._start}

    @functools.cached_property
    def count(self) -> int:
        """How many tangents there are. For a tape, one for each real number in its sources."""
        if isinstance(self.reading, Tape):
            return sum(_dimension(step.example) for step in self.sources)
        return 1 if self.reading is None else self.reading.size

    @functools.cached_property
    def _units(self) -> dict[Step, Array]:
        units, start = {}, 0
        for step in self.sources:
            x = step.example
            rows = np.eye(self.count, _dimension(x), -start)
            rows = rows[:, : x.size] + 1j * rows[:, x.size :] if x.dtype.kind == "c" else rows
            units[step] = np.broadcast_to(rows.astype(x.dtype), rows.shape).reshape(-1, *x.shape)
            start += _dimension(x)
        return units

    def pack(self, y: Array, given: dict[Step, Array] | None = None) -> Array:
        if isinstance(y := current(y), Box) and y._trace.level > self.trace.level:
            raise unforeseen()
        report(Observation("solver", self.trace, [y]))
        value, g = self.trace.unbox(y)
        value, rows = asarray(value), None if g is ZERO else self._rows(current(g), given or {})
        rows = zeros((self.count, *value.shape), value) if rows is None else rows
        return np.concatenate([value[None], rows])

    def _rows(self, g: Tangent, given: dict[Step, Array]) -> Array | None:
        if self.reading is None:
            if isinstance(g, TangentBox):
                raise unforeseen()
            return asarray(g)[None]
        if isinstance(self.reading, Batch):
            return self.reading.stack_of(g)
        if (last := self.reading.step_of(g)) is None:
            return None
        recording = Recording.since(self._start, last)
        if any(x.number < self._start and x not in self.sources for x in recording.inputs):
            raise unforeseen()
        seeds = [given.get(step, self._units.get(step)) for step in recording.inputs]
        return apply_to_batch(recording, seeds, Batch(self.count))[0]

    def unpack(self, packed: Array) -> Array:
        rows = packed[1:]
        if isinstance(self.reading, Tape):
            parts = [np.ravel(TapeBox(self.reading, x)) for x in self.sources]
            parts = [np.concatenate([x.real, x.imag]) if x.dtype.kind == "c" else x for x in parts]
            g = np.tensordot(np.concatenate(parts), rows, 1)
        else:
            g = rows[0] if self.reading is None else self.reading.box(rows)
        return self._box(packed[0], g)

    def _box(self, value: Array, g: Tangent) -> Array:
        y = self.trace.box(value, g, "a solver")
        report(Observation("solver", self.trace, result=y, name="a solver"))
        return y

    def lift(self, rate: Rate) -> Rate:
        def packed_rate(t: Time, packed: Array) -> Array:
            if not isinstance(self.reading, Tape):
                return self.pack(rate(t, self.unpack(packed)))
            g = self.trial_input(packed)
            y = self._box(packed[0], g)
            return self.pack(rate(t, y), {g._step: packed[1:]})

        return packed_rate

    def trial_input(self, packed: Array) -> TapeBox:
        g = self.reading.input(packed.shape[1:], packed)
        self._trial_inputs.append(g._step)
        return g

    def close_trial_inputs(self) -> None:
        while self._trial_inputs:
            step = self._trial_inputs.pop()
            step.op, step.args = _no_tangent, [step.example]


def _dimension(x: Array) -> int:
    return math.prod(x.shape) * (1 + (x.dtype.kind == "c"))


def with_sensitivities(
    solve: Callable[[Rate, Array], Any],
    rate: Rate,
    y0: Array,
    level: Level,
    span: TimeSpan,
    find_mesh: Callable[[Rate, Array], Mesh] | None = None,
) -> tuple[Any, Callable[[Array], Array]]:
    """Call ``solve`` on plain numbers, starting from the ``level`` that watched the first solve.

    Return its result, and a function that turns packed states, or stacks of them along last axes,
    into traced ones. If ``rate`` has a `MovingJump` or a `NarrowPeak`, that is raised.

    Once a tape is probed, ``find_mesh`` takes the place of ``solve``, and nothing can be unpacked.
    """
    levels: list[Any] = []
    solution, own_rate, shape = None, rate, y0.shape

    def at_jump(*sides: Evaluation) -> None:
        left, right = (Point(x.t, np.reshape(x.y, (-1, *shape))[0]) for x in sides)
        raise_if_moving(own_rate, left, right, is_decided=first_flip(*sides) is not None)

    with contextlib.ExitStack() as held:
        while level.trace is not None:
            is_probed = find_mesh and isinstance(level.reading, Tape) and level.count > _MOST_UNITS
            packing = Probes(level.trace, level.reading, level.trial_input) if is_probed else level
            solve = find_mesh if find_mesh and is_probed else solve
            levels.append(packing)
            held.callback(level.close_trial_inputs)
            if isinstance(batch := level.reading, Batch):  # the state has a row for each tangent
                held.callback(setattr, batch, "limit", batch.limit)
                batch.limit = math.inf
            rate, y0, level = packing.lift(rate), packing.pack(y0), Level(level.trace.level)
            solution = _solve_packed(solve, rate, y0, packing, level, Jumps(span), at_jump)
    if isinstance(solution, Mesh) and len(levels) == 1:
        solution = solution._replace(probes=levels[0])
    return solution, lambda y: functools.reduce(lambda y, x: x.unpack(y), levels[::-1], y)


def _solve_packed(
    solve: Function,
    rate: Rate,
    y0: Array,
    packed: Level | Probes,
    lower: Level,
    jumps: Jumps,
    at_jump: Function,
) -> Any:
    """One solve, which carries the tangents of the level ``packed``, and looks for a ``lower`` one."""

    def call(t: Any, y: Array) -> tuple[Array, Evaluation]:
        slopes, decisions = lower.calling(rate, t, np.array(y))
        slopes = lower.watch.bare(slopes)
        own = [x for x in decisions if x.trace is packed.trace]
        return slopes, Evaluation(t, y, slopes[0], own, np.abs(slopes[1:]).max(initial=0))

    def plainly(t: Time, y: Array) -> Array:
        slopes, record = call(t, y)
        jumps.add(record)
        return slopes

    solution = solve(plainly, lower.watch.bare(y0))
    for sides in jumps.places(lambda t, y: call(t, y)[1]):
        at_jump(*sides)
    return solution
