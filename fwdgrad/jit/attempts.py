"""Recording a call: with its loops and branches staged if that works, and else step by step."""

from __future__ import annotations

import contextlib
import functools
import weakref
from collections.abc import Hashable
from typing import Any

import numpy as np

from ..mutable.shadows import recorded_state
from ..mutable.watching import watched_by
from ..numpy.devices import DEVICE_TYPES, on_device
from ..operators.calling import call_user
from ..operators.reruns import Refusals
from ..rewriting.copies import visits
from ..rewriting.running import Running
from ..rule_types import Function, Value
from ..singular.findings import Findings
from ..tracer import plain
from . import build, compilers, record
from .arguments import Arguments, Uncompilable
from .control.taped import ControlTrace
from .control.tracing import Restart, Unstageable
from .frozen import FrozenState, Names
from .graph import GuardFailed
from .paths import Path
from .paths import record as record_path
from .record import REACHES_DEVICE, RecordTrace
from .staging.aliases import memory_of
from .staging.stager import Stager, StagerTrace

NO_RESULT = object()  # the function has to run uncompiled to give one


class Attempts:
    """``roots`` lead to the objects in which the function may leave traced values."""

    def __init__(self, f: Function, call: Arguments, roots: tuple[object, ...]) -> None:
        self._f, self._call, self._roots = f, call, roots

    def record(self, may_stage: bool) -> tuple[Value, Path | str]:
        """The result of the call, and its path or why there is none."""
        for_device = bool(DEVICE_TYPES) and any(map(on_device, self._call.inputs))
        with contextlib.nullcontext() if for_device else build.expecting_a_library():
            if may_stage and not for_device and _has_compiler() and (found := self.staged()):
                return found
            result, outcome = self._once(RecordTrace(for_device), None)
        if outcome == REACHES_DEVICE:  # through a constant, which the arguments did not foretell
            return self._once(RecordTrace(for_device=True), None)
        return result, outcome

    def staged(self, may_unroll: bool = True) -> tuple[Value, Path | str] | None:
        stager = Stager(trace := StagerTrace())
        stager.loops.may_unroll = may_unroll
        try:
            result, outcome = self._once(trace, stager)
        except (Restart, Unstageable) as error:
            is_long = trace.unrolled_size > record.MAX_NODES
            return (NO_RESULT, str(error)) if is_long else None
        finally:
            trace.stager = None
        return None if outcome == REACHES_DEVICE else (result, outcome)

    def _once(self, trace: RecordTrace, stager: Stager | None) -> tuple[Value, Path | str]:
        def run(boxes: list[Any]) -> Any:
            scope.traces.add(trace)
            with watched_by(stager):
                result = call_user(self._f, *self._call.rebuild(boxes))
            if stager is not None:
                stager.finish()
                if stager.trace.unrolled_size > record.MAX_NODES:
                    stager.trace.tripwires.drop_those_for_equality()
            for state in recorded_state(scope):
                plain(state, "Keeping", "")  # a guard, so that other values are stored too
            ran.append(Names(list(visits.values())))
            shadowed.update(scope.restores)
            if _may_catch_floating_point_errors(ran[0]):
                trace.give_up("it catches a floating-point error or warning")
            return result

        ran: list[Names] = []
        shadowed: set[int] = set()
        running = Running(*self._roots)
        undoing = contextlib.nullcontext() if stager is None else stager.undoing_on_failure()
        refusals, findings = Refusals(), Findings()
        with refusals, findings, contextlib.closing(running), running as scope, undoing:
            result, outcome = record_path(run, self._call.inputs, trace)
            if stager is not None:
                result = self._true_result(stager.trace, result, outcome, refusals, findings)
        if refusals.was_swallowed:
            return NO_RESULT, "it catches an error that only recording causes"
        if isinstance(outcome, Path):
            roots = [
                ("self", self._f),
                *[(f"argument {i}", x) for i, x in self._call.static.items()],
            ]
            is_written = functools.partial(_is_written, stager, ran[0], shadowed)
            outcome.frozen = FrozenState(roots, ran[0], is_written)
        if findings.has_uncertain and not findings.certain:  # a run in Python will tell
            return NO_RESULT, outcome
        if outcome != REACHES_DEVICE:
            findings.pass_on()
        return result, outcome

    def _true_result(
        self,
        trace: ControlTrace,
        result: Value,
        outcome: Path | str,
        refusals: Refusals,
        findings: Findings,
    ) -> Value:
        """What was recorded is only an example, so the compiled code has to give the first one too."""
        if isinstance(outcome, str):
            if trace.has_regions and trace.failure != outcome:  # the compiler has failed
                raise Restart(outcome)
        elif trace.has_examples and not refusals.was_swallowed:
            if trace.tripwires.exist:
                with trace.tripwires.armed(), contextlib.suppress(GuardFailed):
                    return outcome(self._call.inputs)
                findings.has_uncertain = True
            try:
                return outcome(self._call.inputs)
            except GuardFailed:
                raise Restart(trace.why_it_failed) from None
        return result


def _is_written(
    stager: Stager | None, names: Names, shadowed: set[int], owner: object, key: Hashable, name: str
) -> bool:
    """A stager has a journal of all writes. Without one, we go by the names in the code."""
    if type(owner) is np.ndarray:
        owner = memory_of(owner)
        if id(owner) in shadowed:
            return True
    if stager is None:
        return name in names.stored or (type(owner) is list and "append" in names.attributes)
    changes = stager.journal.frames[0].changes
    if type(owner) is np.ndarray:
        return (id(weakref.ref(owner)), None) in changes  # the journal holds that same reference
    return (id(owner), key) in changes or id(owner) in stager.journal.frames[0].appended


def _may_catch_floating_point_errors(names: Names) -> bool:
    """Compiled code raises none, whatever the caller's settings."""
    return (names.has_global("RuntimeWarning", "Warning") and record.warnings_raise()) or (
        names.has_global("FloatingPointError", "ArithmeticError")
        and "raise" in np.geterr().values()
    )


def compiled_result(f: Function, inputs: list[Value], *roots: object) -> Value:
    """The result of one call, if its loops compile, and else NO_RESULT."""
    with contextlib.suppress(Uncompilable):
        if _has_compiler() and not any(map(on_device, inputs)):
            found = Attempts(f, Arguments(inputs, {}, ()), roots).staged(may_unroll=False)
            return NO_RESULT if found is None else found[0]
    return NO_RESULT


def _has_compiler() -> bool:
    try:
        return bool(compilers.installed())
    except compilers.BuildError:
        return False
