"""The observer that tells a log of the steps of one trace. That trace is an ordinary one."""

from __future__ import annotations

import functools
from collections.abc import Callable

from ..containers import flatten, leaves_of
from ..core import CONSTANT, JVPNode, JVPTrace
from ..numpy.linear_core import scatter
from ..observers import Observation, Observer, Phase
from ..rule_types import Arguments, Tangent, Value
from ..tracer import Box, current, peek
from . import notation
from .formulas import backward_formula, custom_formula, formula
from .log import Log, NamedNode
from .origins import Origin, Situation, Solve


class SolverNode(JVPNode):
    """Of a value from inside a solver. It becomes a step only if something outside reads it."""

    __slots__ = ("solve",)

    def __init__(self, g: Tangent, solve: Solve) -> None:
        self.g, self.solve = g, solve


class Explainer(Observer):
    needs_whole_tape = True

    def __init__(self, trace: JVPTrace, log: Log, situation: Situation) -> None:
        self._trace, self._log, self._situation = trace, log, situation

    def within(self, phase: Phase) -> Explainer:
        if phase.kind == "rule" and phase.trace is self._trace:  # it takes no step that we list
            return self
        taped_in = next((x._situation for x in phase.origin if isinstance(x, Explainer)), None)
        return Explainer(self._trace, self._log, self._situation.entering(phase, taped_in))

    def notice(self, step: Observation) -> None:
        if step.kind == "doubt":  # perhaps of an inner operator, whose boxes hold ours
            self._log.add_doubt(step.result, list(map(self._own_box, step.args)))
        if step.trace is not self._trace or step.kind == "doubt":
            return
        boxes = [x for x in map(current, step.args) if self._trace.owns(x)]
        self._read(boxes)
        if step.kind == "input":
            for box in step.result:
                self._log.add(
                    box,
                    [],
                    Origin(role="input"),
                    lambda _: ("input", "" if self._log.is_reverse else "given", ""),
                )
        elif step.kind == "result":
            for box in boxes:
                self._log.add_result(box)
        elif step.kind == "custom rule":
            self._note(step, lambda *_: self._in_direction(*custom_formula(step.rules)))
        elif step.kind == "solver":
            self._note(step, lambda *_: ("", ""))
        elif (op := step.op) and not (self._situation.roles and op.rules.jvp is CONSTANT):
            # What a rule compares or detaches on its way would only be clutter.
            argnums = [i for i, x in enumerate(step.args) if self._trace.owns(x)]
            spell = backward_formula if self._log.is_reverse else formula
            rule = functools.partial(spell, op, argnums, list(map(peek, step.args)))
            self._note(step, rule, step.args[2:] if op is scatter else None)

    def _in_direction(self, rule: str, at: str) -> tuple[str, str]:
        if self._log.is_reverse:
            rule = (
                rule.removeprefix("the transpose of ")
                if rule.startswith("the transpose of ")
                else f"transpose of {rule}"
            )
        return rule, at

    def _own_box(self, x: Value) -> Value:
        while isinstance(x, Box) and x._trace is not self._trace:
            x = x._value
        return x

    def _read(self, boxes: list[Value]) -> None:
        """A solver is shown as one step, which reads whatever it and its callbacks read."""
        reader = self._situation.solve
        for x in boxes:
            if isinstance(x._node, SolverNode):
                if (solve := x._node.solve) is reader:
                    continue
                self._log.add(
                    x, list(solve.reads.values()), solve.origin, solve.describe, was_read=True
                )
            elif not isinstance(x._node, NamedNode):
                self._log.add(
                    x, [], Origin(), lambda _: ("steps in another thread", "", ""), was_read=True
                )
            if reader:
                reader.reads[x._node.name] = x

    def _note(
        self,
        step: Observation,
        rule: Callable[[list[str], str], tuple[str, str]],
        written: Arguments | None = None,
    ) -> None:
        """List each leaf of the result."""
        owns = self._trace.owns
        if solve := self._situation.solve:
            for leaf in filter(owns, leaves_of(step.result)):
                leaf._node = SolverNode(leaf._node.g, solve)
            return

        def describe(suffix: str, name: str) -> tuple[str, str, str]:
            texts = [x._node.name if owns(x) else notation.constant(peek(x)) for x in step.args]
            return notation.operation(step.name, texts, step.kwargs or {}) + suffix, *rule(
                texts, name
            )

        leaves, structure = flatten(step.result)
        for i, leaf in enumerate(leaves if step.name else ()):
            texts = functools.partial(describe, f"[{i}]" if structure else "")
            operands = list(filter(owns, step.args))
            self._log.add(leaf, operands, self._situation.origin(), texts, written)
