"""The list of steps. It names them, keeps the first ones, and follows each NaN from its start."""

from __future__ import annotations

import dataclasses
import math
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..containers import leaves_of
from ..core import JVPNode
from ..linear.tape import Step, TapeBox
from ..numpy.linear_core import getitem, positive
from ..operators.boundary import Call
from ..rule_types import Keywords, Tangent
from ..singular.findings import Finding
from ..singular.motion import MarkedNode
from ..tracer import Trace, peek
from ..wrappers import name_of
from . import notation
from .inputs import input_names
from .origins import Origin
from .sources import place
from .steps import STEP_LIMIT, ListedStep, Report, equation


class Fault(NamedTuple):
    """The step at which a value or a tangent becomes NaN or infinite."""

    step: ListedStep
    text: str
    cause: Fault | None  # of a tangent's: that of the value of an operand


class NamedNode(MarkedNode):
    """It has the faults from which its value and its tangent are NaN or infinite, if they are."""

    __slots__ = ("name", "tangent_fault", "value_fault")

    def __init__(
        self, old: JVPNode, name: str, value_fault: Fault | None, tangent_fault: Fault | None
    ) -> None:
        super().__init__(old.g)
        if isinstance(old, MarkedNode):
            self.recipe, self.taint, self.doubts = old.recipe, old.taint, old.doubts
        self.name = name
        self.value_fault, self.tangent_fault = value_fault, tangent_fault


class Log:
    def __init__(self, trace: Trace, call: Call, is_reverse: bool) -> None:
        self._trace, self.is_reverse = trace, is_reverse
        self._title = name_of(call.f)
        self._inputs = input_names(call)
        self._prefix = "_v" if any(re.fullmatch(r"v\d+", x) for x in self._inputs) else "v"
        self._steps: list[ListedStep] = []
        self._count = 0  # of the steps, also of those that are not kept
        self._first_fault: Fault | None = None  # of a tangent
        self._results: list[NamedNode] = []
        self._on_tape: dict[Step, int] = {}  # the number of each listed step
        self._bad_adjoint: Fault | None = None
        self._doubts: dict[Finding, tuple[int, set[str]]] = {}  # when, and about which steps

    def add(
        self,
        result: Any,
        operands: list[Any],
        origin: Origin,
        describe: Callable[[str], tuple[str, str, str]],
        written: Sequence[object] | None = None,
        was_read: bool = False,
    ) -> None:
        """``describe`` gives the operation, the rule and its place. ``written`` is a write's index."""
        number, name = self._count, self._next_name()
        value, g = peek(result), result._node.g if self._trace.owns(result) else None
        value_fault = _earliest(x._node.value_fault for x in operands)
        tangent_fault = _earliest(x._node.tangent_fault for x in operands)
        # To look at all of an array after each write would make a loop that fills it quadratic.
        bad_value = _flaw(value, None if value_fault else written)
        bad_tangent = _flaw(g, None if tangent_fault else written)
        value_begins, tangent_begins = (
            bad_value and not value_fault,
            bad_tangent and not tangent_fault,
        )
        if number < STEP_LIMIT or value_begins or tangent_begins:
            given = {x._node.name: peek(x) for x in operands}
            with np.errstate(all="ignore"):
                step = _step(number, name, value, g, tuple(given), origin, *describe(name))
            if number < STEP_LIMIT:
                self._steps.append(step)
            if tangent_begins:
                tangent_fault = Fault(step, _in_words(bad_tangent, step, given), value_fault)
                self._first_fault = self._first_fault or tangent_fault
            if value_begins:
                value_fault = Fault(step, _in_words(bad_value, step, given), None)
        if g is not None:
            result._node = NamedNode(
                result._node,
                name,
                value_fault if bad_value else None,
                tangent_fault if bad_tangent else None,
            )
        if type(g) is TapeBox and number < STEP_LIMIT:
            # x + 1 shares the tangent of x, but needs a step of the tape for an adjoint of its own.
            result._node.g = g if was_read else positive(g)
            self._on_tape[result._node.g._step] = number

    def add_adjoint(self, on_tape: Step, adjoint: Tangent) -> None:
        if (number := self._on_tape.get(on_tape)) is not None:
            step = dataclasses.replace(self._steps[number], tangent=notation.summary(adjoint))
            self._steps[number] = step
            if not self._bad_adjoint and (flaw := _flaw(adjoint, None)):
                self._bad_adjoint = Fault(step, _in_words(flaw, step, {}), None)

    def add_doubt(self, finding: Finding, operands: list[Any]) -> None:
        nodes = [x._node for x in operands if self._trace.owns(x)]
        self._doubts.setdefault(
            finding, (self._count, {x.name for x in nodes if isinstance(x, NamedNode)})
        )

    def _step_in_doubt(self, finding: Finding) -> ListedStep | None:
        """It is listed just before or after the doubt is raised, and reads what that is about."""
        count, names = self._doubts.get(finding, (math.inf, set()))
        steps = [x for x in self._steps if x.role == "function" and count <= STEP_LIMIT]
        steps = [x for x in steps if names.intersection(x.operands)] or steps
        return min(steps, key=lambda step: abs(step.number + 0.25 - count), default=None)

    def add_result(self, box: Any) -> None:
        self._results.append(box._node)

    def _next_name(self) -> str:
        number, inputs = self._count, len(self._inputs)
        self._count += 1
        return self._inputs[number] if number < inputs else f"{self._prefix}{number - inputs + 1}"

    def report(self, findings: Iterable[Finding]) -> Report:
        results, self._results = self._results, []
        first, last = self._first_fault, _earliest(node.tangent_fault for node in results)
        cause = (last and last.cause) or _earliest(node.value_fault for node in results)
        notes = []
        if self._count > STEP_LIMIT:
            notes.append(f"The list is cut at {STEP_LIMIT} of {self._count} steps.")
        if not results:
            notes.append(
                "No input reaches the result, so every adjoint is zero."
                if self.is_reverse
                else "No tangent reaches the result, so its own is zero."
            )
        in_doubt = {finding: self._step_in_doubt(finding) for finding in findings}
        for finding, step in in_doubt.items():
            at = f"{equation(step)} at " if step else ""
            notes.append(f"{at}{place(*finding.line)} is in doubt: {finding.cause}")
        if first:
            notes.append(f"A tangent first becomes {first.text}.")
        if first and not last:
            notes.append("The tangent of the result is finite all the same.")
        elif last and last is not first:
            notes.append(f"The one that reaches the result becomes {last.text}.")
        if cause and not (last and cause.step is last.step):
            notes.append(f"On the way to the result, a value becomes {cause.text}.")
        if self._bad_adjoint:
            notes.append(f"Going backwards, an adjoint is first {self._bad_adjoint.text}.")
        faults = (first, last, cause, self._bad_adjoint)
        marked = {fault.step.number: fault.step for fault in faults if fault}
        return Report(
            self._title,
            (*self._steps, *[marked[number] for number in sorted(marked) if number >= STEP_LIMIT]),
            frozenset(node.name for node in results),
            frozenset(step.name for step in marked.values()),
            frozenset(step.name for step in in_doubt.values() if step),
            tuple(notes),
            self.is_reverse,
        )


def _step(
    number: int,
    name: str,
    value: object,
    g: Tangent,
    operands: tuple[str, ...],
    origin: Origin,
    operation: str,
    rule: str,
    rule_location: str,
) -> ListedStep:
    return ListedStep(
        number=number,
        name=name,
        operation=operation,
        operands=operands,
        value=notation.summary(value),
        tangent="none" if g is None else "0" if type(g) is TapeBox else notation.summary(g),
        rule=rule,
        rule_location=rule_location,
        source=origin.source,
        source_location=origin.location,
        level=origin.level,
        role=origin.role,
    )


def _earliest(faults: Iterable[Fault | None]) -> Fault | None:
    return min(filter(None, faults), key=lambda fault: fault.step.number, default=None)


def _flaw(tree: object, index: Sequence[object] | None) -> str:
    """What is wrong with the numbers, or with those at the index, if anything."""
    for x in filter(notation.is_numeric, leaves_of(tree)):
        x = x if index is None else getitem(x, *map(peek, index))
        if not isinstance(x, int) and not np.isfinite(x).all():
            return "NaN" if np.isnan(x).any() else "infinite"
    return ""


def _in_words(flaw: str, step: ListedStep, given: Keywords) -> str:
    """The operands' values are in it because their own steps may be beyond the limit."""
    role = "" if step.role in ("input", "function") else f" ({step.role})"
    at = f" at {step.source_location}" if step.source_location else ""
    values = [f"{name} = {notation.summary(x)}" for name, x in list(given.items())[:3]]
    where = f", where {' and '.join(values)}" if values else ""
    return f"{flaw} in {equation(step)}{role}{at}{where}"
