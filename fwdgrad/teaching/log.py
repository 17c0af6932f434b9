"""The list of steps. It names them, keeps the first ones, and follows each NaN from its start."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..containers import leaves_of
from ..core import JVPNode
from ..numpy.linear_core import getitem
from ..operators.boundary import Call
from ..rule_types import Keywords, Tangent
from ..tracer import Trace, peek
from ..wrappers import name_of
from . import notation
from .inputs import input_names
from .origins import Origin
from .steps import STEP_LIMIT, ListedStep, Report, equation


class Fault(NamedTuple):
    """The step at which a value or a tangent becomes NaN or infinite."""

    step: ListedStep
    text: str
    cause: Fault | None  # of a tangent's: that of the value of an operand


class NamedNode(JVPNode):
    """It has the faults from which its value and its tangent are NaN or infinite, if they are."""

    __slots__ = ("name", "tangent_fault", "value_fault")

    def __init__(
        self, g: Tangent, name: str, value_fault: Fault | None, tangent_fault: Fault | None
    ) -> None:
        self.g, self.name = g, name
        self.value_fault, self.tangent_fault = value_fault, tangent_fault


class Log:
    def __init__(self, trace: Trace, call: Call) -> None:
        self._trace = trace
        self._title = name_of(call.f)
        self._inputs = input_names(call)
        self._prefix = "_v" if any(re.fullmatch(r"v\d+", x) for x in self._inputs) else "v"
        self._steps: list[ListedStep] = []
        self._count = 0  # of the steps, also of those that are not kept
        self._first_fault: Fault | None = None  # of a tangent
        self._results: list[NamedNode] = []

    def add(
        self,
        result: Any,
        operands: list[Any],
        origin: Origin,
        describe: Callable[[], tuple[str, str, str]],
        written: Sequence[object] | None = None,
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
                step = _step(number, name, value, g, tuple(given), origin, *describe())
            if number < STEP_LIMIT:
                self._steps.append(step)
            if tangent_begins:
                tangent_fault = Fault(step, _in_words(bad_tangent, step, given), value_fault)
                self._first_fault = self._first_fault or tangent_fault
            if value_begins:
                value_fault = Fault(step, _in_words(bad_value, step, given), None)
        if g is not None:
            result._node = NamedNode(
                g, name, value_fault if bad_value else None, tangent_fault if bad_tangent else None
            )

    def add_result(self, box: Any) -> None:
        self._results.append(box._node)

    def _next_name(self) -> str:
        number, inputs = self._count, len(self._inputs)
        self._count += 1
        return self._inputs[number] if number < inputs else f"{self._prefix}{number - inputs + 1}"

    def report(self) -> Report:
        results, self._results = self._results, []
        first, last = self._first_fault, _earliest(node.tangent_fault for node in results)
        cause = (last and last.cause) or _earliest(node.value_fault for node in results)
        notes = []
        if self._count > STEP_LIMIT:
            notes.append(f"The list is cut at {STEP_LIMIT} of {self._count} steps.")
        if not results:
            notes.append("No tangent reaches the result, so its own is zero.")
        if first:
            notes.append(f"A tangent first becomes {first.text}.")
        if first and not last:
            notes.append("The tangent of the result is finite all the same.")
        elif last and last is not first:
            notes.append(f"The one that reaches the result becomes {last.text}.")
        if cause and not (last and cause.step is last.step):
            notes.append(f"On the way to the result, a value becomes {cause.text}.")
        marked = {fault.step.number: fault.step for fault in (first, last, cause) if fault}
        return Report(
            self._title,
            (*self._steps, *[marked[number] for number in sorted(marked) if number >= STEP_LIMIT]),
            frozenset(node.name for node in results),
            frozenset(step.name for step in marked.values()),
            tuple(notes),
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
        tangent="none" if g is None else notation.summary(g),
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
