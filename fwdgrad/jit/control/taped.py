"""A loop or a branch as one step of a tape, which holds the steps of its regions.

To apply or to transpose that step is another loop or branch, which replays the first. The steps
inside use the first one's values as they are: `residuals` sees to it that those are at hand.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable
from typing import cast

import numpy as np

from ...errors import DifferentiationError
from ...linear.tangents import example
from ...linear.tape import Recording, Step, Tape, TapeBox, pick, steps_to
from ...linear.transpose import Cotangents, Nested, can_transpose
from ...numpy.arrays import Array, zeros
from ...rule_types import Function, TransposeRule, Value
from ...tracer import Box
from ..graph import Region
from .flow import Flow, Pass, State, Stretch
from .forms import Part, Taped


class ControlTrace(Flow):
    """Records loops and branches in every mode."""

    def __init__(self) -> None:
        super().__init__()
        self.families = defaultdict[tuple[Tape, Region], list[TapedBody]](list)

    def either(self, condition: Box, then: Function, otherwise: Function) -> Value:
        if not self.is_in_region:
            return super().either(condition, then, otherwise)

        def side(run: Function) -> Function:
            return lambda: {"result": run()}.copy

        return self.branch(condition, [side(then), side(otherwise)])["result"]

    def _on_tape(
        self, tape: Tape, own: list[int], test: Value, firsts: list[Part], stretches: list[Stretch]
    ) -> list[TapeBox]:
        def steps_of(found: list[Part]) -> list[Step | None]:
            return [
                None if found[i][0] is None else tape.step_of(found[i][0]) for i in own if found
            ]

        forms = [cast(Taped, stretches[0].results[i][1]) for i in own]
        examples = [example(form.shape, np.zeros((), form.dtype)) for form in forms]
        op = TapedFlow(self, test, steps_of(firsts), examples)
        for stretch in stretches:
            given = [cast(TapeBox, stretch.given[i])._step for i in own if stretch.given]
            op.bodies.append(TapedBody(op, tape, stretch, given, steps_of(stretch.results)))
        op.connect()
        for body in op.bodies:
            self.families[tape, body.region.family].append(body)
        self.has_taped_regions = True
        return [TapeBox(tape, Step(pick, [0], (op.step, j), {}, x)) for j, x in enumerate(examples)]


class TapedBody:
    """The steps of one region.

    Under reverse mode over reverse mode, a backward loop uses tangents from inside the forward one.
    Those are ``exports`` of the one and ``imports`` of the other.
    """

    def __init__(
        self,
        op: TapedFlow,
        tape: Tape,
        stretch: Stretch,
        given: list[Step],
        results: list[Step | None],
    ) -> None:
        self.op, self.tape, self.given, self.results = op, tape, given, results
        self.region, self.numbers = stretch.region, stretch.steps
        self.exports: list[Step] = []
        self.imports: dict[Step, TapedBody] = {}
        self.exported: dict[Step, Value] = {}  # their tangents, in the latest forward replay
        self.returned: dict[tuple[TapedBody, Step], Array] = {}  # cotangents for them

    def _holder_of(self, step: Step) -> TapedBody | None:
        """The earlier region of our family that holds a step, if one does."""
        if self.region.family is self.region:
            return None
        family = self.op.trace.families[self.tape, self.region.family]
        return next((x for x in family if step.number in x.numbers), None)

    def connect(self) -> None:
        outputs, since = [*self.results, *self.exports], self.numbers[0]
        self.outer: list[Step] = []
        for step in [x for x in steps_to(outputs, since) if x.number < since]:
            if holder := self._holder_of(step):
                self.imports[step] = holder
                holder.export(step)
                step = holder.op.step
            if step not in self.outer:
                self.outer.append(step)
        self.recording = Recording([*self.given, *self.outer, *self.imports], outputs, since)

    def export(self, step: Step) -> None:
        if step not in self.exports:
            self.exports.append(step)
        self.op.connect()

    def forward(self, given: list[Value], outer: dict[Step, Value]) -> State:
        imported = [holder.exported[step] for step, holder in self.imports.items()]
        found = self.recording([*given, *map(outer.get, self.outer), *imported])
        self.exported = dict(zip(self.exports, found[len(self.results) :]))
        pairs = enumerate(zip(found, self.op.step.example))
        return {j: zeros(like.shape, like) if g is None else g for j, (g, like) in pairs}

    def backward(self, state: State) -> State:
        """The state has the cotangents of the results by position, and of outer steps by step."""
        found = Cotangents()
        found.totals = {step: state[step] for step in self.outer if step in state}
        for step, ct in [(step, state.get(j)) for j, step in enumerate(self.results)] + [
            (step, ct) for (_, step), ct in self.returned.items()
        ]:
            if step is not None and ct is not None:
                found.add(step, ct)
        for step in reversed(self.recording.steps):
            found.pass_back(step)
        for step in self.imports.keys() & found.totals:
            self.imports[step].returned[self, step] = found.totals[step]
        changed = [x for x in self.outer if found.totals.get(x) is not state.get(x)]
        before: State = {j: found.totals.get(step) for j, step in enumerate(self.given)}
        return before | {step: found.totals[step] for step in changed}


class TapedFlow(Nested):
    """``test`` is the number of steps or the condition. Only a loop has ``firsts``."""

    def __init__(
        self, trace: ControlTrace, test: Value, firsts: list[Step | None], examples: list[Array]
    ) -> None:
        super().__init__(self.__call__, "a compiled loop or branch")
        self.trace, self._test, self._firsts = trace, test, firsts
        self.bodies: list[TapedBody] = []
        self.step = Step(self, [], [], {}, examples)

    def connect(self) -> None:
        for body in self.bodies:
            body.connect()
        used = [*self._firsts, *[step for body in self.bodies for step in body.outer]]
        self._inputs = self.step.args = list(dict.fromkeys(filter(None, used)))
        self.step.argnums = list(range(len(self._inputs)))
        can = all(can_transpose(body.recording) for body in self.bodies)
        self.rules.transpose = TransposeRule(NotImplemented, self.step.argnums) if can else None

    def _require_trace(self) -> None:
        if self.trace.ended:
            raise DifferentiationError(
                "This derivative was taken through a loop inside jit, and ended with that call. "
                "Apply it inside the compiled function, or take it outside jit."
            )

    def __call__(self, /, *tangents: Value, **_: Value) -> Value:
        self._require_trace()
        outer, body = dict(zip(self._inputs, tangents)), self.bodies[0]
        if len(self.bodies) == 2:
            sides = [lambda x=x: x.forward([], outer).copy for x in self.bodies]
            found = self.trace.branch(self._test, sides, [x.region for x in self.bodies])
        else:
            start: State = {j: outer.get(step) for j, step in enumerate(self._firsts)}  # type: ignore[arg-type]

            def step(index: Value, given: State) -> Pass:
                return Pass(body.forward([*(start | given).values()], outer))

            region = body.region
            found = self.trace.loop(
                self._test, step, start.get, replays=region, is_reversed=region.is_reversed
            )
        return [found[j] for j in range(len(self.step.example))]

    def _is_awaited(self) -> bool:
        return any(body.returned for body in self._all_bodies())

    def _all_bodies(self) -> list[TapedBody]:
        steps = [step for body in self.bodies for step in body.recording.steps]
        inner = [step.op for step in steps if isinstance(step.op, TapedFlow)]
        return self.bodies + [body for op in inner for body in op._all_bodies()]

    def pass_back(self, found: Cotangents, cts: dict[int, Array]) -> None:
        if not (cts or self._is_awaited()):
            return
        self._require_trace()
        start: State = {step: found.totals[step] for step in self._inputs if step in found.totals}
        start = {key: x for key, x in start.items() if type(x) is not dict} | cts  # type: ignore[assignment]
        after = (self._back_through_branch if len(self.bodies) == 2 else self._back_through_loop)(
            start
        )
        for step in self._inputs:
            if step in after:
                found.totals[step] = after[step]
                found.private.discard(step)
        for j, step in enumerate(self._firsts):
            if step is not None and after.get(j) is not None:
                found.add(step, after[j])
        if self.trace.graph.region.family is self.trace.graph.region:
            for body in self._all_bodies():  # no loop around this one will ask again
                body.returned.clear()

    def _back_through_loop(self, start: State) -> State:
        body, region = self.bodies[0], self.bodies[0].region

        def step(index: Value, given: State) -> Pass:
            state = start | given
            changed = body.backward(state)
            for j, step in enumerate(
                body.given
            ):  # what a step overwrites has no cotangent before it
                if changed[j] is None and state.get(j) is not None:
                    changed[j] = zeros(step.example.shape, step.example)
            return Pass(given | changed)

        return self.trace.loop(
            self._test, step, start.get, replays=region, is_reversed=not region.is_reversed
        )

    def _back_through_branch(self, start: State) -> State:
        changed: dict[Hashable, None] = {}

        def side(body: TapedBody) -> Function:
            found = body.backward(start)
            changed.update(dict.fromkeys(found))
            return lambda: {key: found.get(key, start.get(key)) for key in changed}

        sides = [lambda x=x: side(x) for x in self.bodies]
        return self.trace.branch(self._test, sides, [x.region for x in self.bodies])
