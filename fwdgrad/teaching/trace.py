"""A JVP trace that takes notes. The derivatives are those of the ordinary one."""

from __future__ import annotations

import functools
import re
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .. import core
from ..containers import flatten, leaves_of
from ..core import JVPNode, JVPTrace
from ..numpy.linear_core import getitem, scatter
from ..operators import custom, forward
from ..operators.boundary import Call
from ..tracer import Primitive, current, peek
from . import notation
from .formulas import custom_formula, formula, place
from .origins import IN_SOLVER, Origin, Origins
from .steps import STEP_LIMIT, Report, Step

_UNLISTED = "(callback)"


class NamedNode(JVPNode):
    """``culprit`` is the step from which a tangent that is NaN or infinite has it."""

    __slots__ = ("culprit", "name")

    def __init__(self, g: Any, name: str, culprit: Step | None) -> None:
        self.g, self.name, self.culprit = g, name, culprit


class ExplainingTrace(JVPTrace):
    def __init__(self, call: Call) -> None:
        super().__init__()
        self._title = getattr(call.f, "__name__", type(call.f).__name__)
        self._inputs = notation.input_names(call)
        self._prefix = "_v" if any(re.fullmatch(r"v\d+", x) for x in self._inputs) else "v"
        self._origins = Origins(self)
        self._steps: list[Step] = []
        self._count = 0  # of the steps, also of those that are not kept
        self._first_fault: Step | None = None
        self._results: list[NamedNode] = []
        # A solver is shown as one step, which reads whatever its callbacks read.
        self._solver_location, self._solver_reads = "", dict[str, Any]()

    def process(self, op: Primitive, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        origin = self._origins.find()
        result = super().process(op, args, kwargs)
        # What a rule compares or detaches on its way would only be clutter.
        if origin.role == "function" or op.rules[JVPNode] is not None:
            argnums = [i for i, x in enumerate(args) if self.owns(x)]
            rule = functools.partial(formula, op, argnums, list(map(peek, args)))
            written = args[2:] if op is scatter else None
            self._note_all(result, op.name, args, kwargs, origin, rule, written)
        return result

    def unbox(self, x: Any) -> tuple[Any, Any]:
        caller = sys._getframe(1).f_globals
        if self.owns(x := current(x)):
            if caller is vars(forward):
                self._results.append(x._node)
            elif caller is not vars(custom):
                self._read_by_solver([x], self._origins.find())
        return super().unbox(x)

    def box(self, value: Any, g: Any, source: str) -> Any:
        """Inputs, and the results of custom rules and solvers, do not pass through `process`."""
        result, caller = super().box(value, g, source), sys._getframe(1)
        if caller.f_globals is vars(core):
            return result
        if caller.f_globals is vars(forward):
            self._note(result, [], Origin(role="input"), lambda: ("input", "given", ""))
            return result
        if caller.f_globals is vars(custom):
            name, args = source, caller.f_locals["leaves"]
            rule = functools.partial(custom_formula, caller.f_locals["self"])
            self._note_all(result, name, args, {}, self._origins.find(), rule)
        else:
            texts = "solve again, with tangents", place(caller.f_code.co_filename, caller.f_lineno)
            args = list(self._solver_reads.values())
            self._note_all(result, "solver", args, {}, self._origins.find(), lambda: texts)
        return result

    def _read_by_solver(self, args: Sequence[Any], origin: Origin) -> None:
        if origin.location != self._solver_location:
            self._solver_location, self._solver_reads = origin.location, {}
        named = {x._node.name: x for x in args if self.owns(x)}
        self._solver_reads |= {name: x for name, x in named.items() if name != _UNLISTED}

    def _note_all(
        self,
        result: Any,
        name: str,
        args: Sequence[Any],
        kwargs: dict[str, Any],
        origin: Origin,
        rule: Callable[[], tuple[str, str]],
        written: Any = None,
    ) -> None:
        def describe(suffix: str) -> tuple[str, str, str]:
            texts = [x._node.name if self.owns(x) else notation.constant(peek(x)) for x in args]
            return notation.operation(name, texts, kwargs) + suffix, *rule()

        leaves, structure = flatten(result)
        if origin.role == IN_SOLVER:
            self._read_by_solver(args, origin)
            for leaf in filter(self.owns, leaves):
                leaf._node = NamedNode(leaf._node.g, _UNLISTED, None)
            return
        for i, leaf in enumerate(leaves):
            texts = functools.partial(describe, f"[{i}]" if structure else "")
            self._note(leaf, [x for x in args if self.owns(x)], origin, texts, written)

    def _note(
        self,
        result: Any,
        operands: list[Any],
        origin: Origin,
        describe: Callable[[], tuple[str, str, str]],
        written: Any = None,
    ) -> None:
        number, inputs = self._count, len(self._inputs)
        self._count += 1
        name = self._inputs[number] if number < inputs else f"{self._prefix}{number - inputs + 1}"
        g = result._node.g if self.owns(result) else None
        culprit = next((x._node.culprit for x in operands if x._node.culprit), None)
        # To look at all of an array after each write would make a loop that fills it quadratic.
        fault = _fault(g if written is None or culprit or g is None else getitem(g, *written))
        begins = bool(fault) and culprit is None
        if begins or number < STEP_LIMIT:
            with np.errstate(all="ignore"):
                operation, rule, rule_location = describe()
                equation = f"{name} = {operation}" if operands else name
                given = {x._node.name: x for x in operands}
                step = Step(
                    name,
                    operation,
                    notation.small_copy(peek(result)),
                    notation.small_copy(g),
                    rule,
                    rule_location,
                    *origin,
                    _number=number,
                    _operands=tuple(given),
                    _value_text=notation.summary(peek(result)),
                    _tangent_text="none" if g is None else notation.summary(g),
                    _fault=_with_circumstances(fault, equation, origin, given) if begins else "",
                )
            if number < STEP_LIMIT:
                self._steps.append(step)
            if begins:
                culprit, self._first_fault = step, self._first_fault or step
        if g is not None:
            result._node = NamedNode(g, name, culprit if fault else None)

    def report(self) -> Report:
        self._origins.settle()
        results, self._results, self._solver_reads = self._results, [], {}
        notes, first = [], self._first_fault
        if self._count > STEP_LIMIT:
            notes.append(f"The list is cut at {STEP_LIMIT} of {self._count} steps.")
        culprits = [node.culprit for node in results if node.culprit]
        last = min(culprits, key=lambda step: step._number, default=None)
        faults = list(dict.fromkeys(step for step in (first, last) if step))
        if first:
            notes.append(f"A tangent first becomes {first._fault}.")
        if first and not last:
            notes.append("The tangent of the result is finite all the same.")
        elif last and last is not first:
            notes.append(f"The one that reaches the result becomes {last._fault}.")
        return Report(
            self._title,
            (*self._steps, *[step for step in faults if step._number >= STEP_LIMIT]),
            frozenset(node.name for node in results),
            frozenset(step.name for step in faults),
            tuple(notes),
        )


def _fault(g: Any) -> str:
    for x in leaves_of(g):
        if notation.is_numeric(x) and not np.isfinite(x).all():
            return "NaN" if np.isnan(x).any() else "infinite"
    return ""


def _with_circumstances(fault: str, equation: str, origin: Origin, given: dict[str, Any]) -> str:
    """The operands' values are in it because their own steps may be beyond the limit."""
    at = f" at {origin.location}" if origin.location else ""
    values = [f"{key} = {notation.summary(peek(x))}" for key, x in list(given.items())[:3]]
    return f"{fault} in {equation}{at}" + (f", where {' and '.join(values)}" if values else "")
