"""Refusing an integrand or a right-hand side that jumps at a place that moves with a traced value.

Integrating the tangents misses what such a jump sweeps out. But it comes from a decision, such as
``t < a``, that goes one way in one call and the other way in the next. Bisection between the two
calls shows whether the result jumps there or only has a kink.
"""

from __future__ import annotations

import itertools
import math
from collections import defaultdict, deque
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fwdgrad.core import ZERO
from fwdgrad.errors import DifferentiationError
from fwdgrad.numpy.arrays import SCALAR_TYPES, Array
from fwdgrad.observers import Observation, Observer, observing
from fwdgrad.rule_types import Function
from fwdgrad.tracer import peek

_STEP_FUNCTIONS = {*"sign heaviside floor ceil rint trunc fix round around floor_divide".split()}
_NEGLIGIBLE = 1e-4  # of a component's size; a callback's own iteration may leave such a step
_REVOCABLE = 24  # calls, within which a stepper has accepted or rejected a step
_MOST_PLACES = 32
_HALVINGS = 50


class Decision(NamedTuple):
    trace: Any
    kind: tuple[Any, ...]
    outcome: bytes
    operands: list[Array]
    tangents: list[Array]


class _Decisions(Observer):
    """Collects the piecewise constant steps that have a traced operand."""

    def __init__(self) -> None:
        self.found: list[Decision] = []

    def notice(self, step: Observation) -> None:
        if step.kind != "primitive":
            return
        if (outcome := _outcome(step)) is not None:
            operands = [np.multiply(x, 1.0) for x in map(peek, step.args) if _is_on_host(x)]
            kind = step.name, *[x.shape for x in operands]
            gs = [x._node.g for x in step.args if step.trace.owns(x)]
            self.found.append(Decision(step.trace, kind, (outcome + 0).tobytes(), operands, gs))


def _outcome(step: Observation) -> Array | None:
    """The part of a step's result that is piecewise constant, if there is one."""
    name, ans = step.name.removeprefix("math."), step.result
    if type(ans) is tuple and ans:
        ans = ans[0] if name == "divmod" else ans[-1]
    if not _is_on_host(ans := peek(ans)):
        return None
    if name == "copysign":
        return np.signbit(ans) if step.trace.owns(step.args[1]) else None
    is_step = name == "divmod" or (name in _STEP_FUNCTIONS and step.tangent is ZERO)
    return np.asarray(ans) if is_step or np.asarray(ans).dtype.kind in "biu" else None


def with_decisions(fun: Function, *args: object) -> tuple[Any, list[Decision]]:
    """The result of a call, and the decisions in it."""
    with observing(decisions := _Decisions()):
        result = fun(*args)
    found, decisions.found = decisions.found, []  # the steps of a tape keep their observers alive
    return result, [x for x in found if not x.trace.ended]


def _is_on_host(x: object) -> bool:
    return type(x) in SCALAR_TYPES or type(x) is np.ndarray


class TimeSpan(NamedTuple):
    """Where a jump counts. One at an end does not: splitting the span there is the remedy."""

    start: float
    end: float
    is_stepped: bool  # through from start to end, with trial steps that are taken back
    end_margin: float = 1e-6

    def holds(self, t: float) -> bool:
        length = self.end - self.start
        margin = 1e-12 if self.is_stepped else self.end_margin  # a stiff solve spans many decades
        return not math.isfinite(length) or margin < (t - self.start) / length < 1 - self.end_margin


class Evaluation(NamedTuple):
    t: float
    y: Array
    result: Array
    decisions: list[Decision]


def _first_flip(a: Evaluation, b: Evaluation) -> int | None:
    for i, (first, second) in enumerate(zip(a.decisions, b.decisions)):
        if first.kind != second.kind or first.outcome != second.outcome:
            return i if first.kind == second.kind else None
    return None


class Jumps:
    """Collects pairs of neighbouring calls between which a decision flips."""

    def __init__(self, span: TimeSpan) -> None:
        self._span = span
        self._recent: deque[Evaluation] = deque()
        self._pairs: dict[int, list[tuple[Evaluation, Evaluation]]] = defaultdict(list)
        self._size: Array | float = 0.0

    def add(self, call: Evaluation) -> None:
        span, recent = self._span, self._recent
        if not (call.decisions or recent):
            return
        while span.is_stepped and recent and (call.t - recent[-1].t) * (span.end - span.start) <= 0:
            recent.pop()
        kept = [x._replace(tangents=[]) for x in call.decisions]  # a batch of them may be large
        recent.append(Evaluation(call.t, np.array(call.y), np.array(call.result), kept))
        if len(recent) > _REVOCABLE:
            self._settle()

    def _settle(self) -> None:
        a, b = self._recent.popleft(), self._recent[0]
        self._size = np.fmax(self._size, np.fmax(np.abs(a.result), np.abs(b.result)))
        if (flip := _first_flip(a, b)) is not None:
            pairs = self._pairs[flip]
            pairs[:] = [*pairs[:2], *pairs[2:][-1:], (a, b)]  # the first two and the last two

    def check(
        self, call: Callable[[float, Array], Evaluation], moves: Callable[[Decision], bool]
    ) -> None:
        """``moves`` says whether a decision of the latest call has a tangent that is not zero."""
        while len(self._recent) > 1:
            self._settle()
        in_turn = itertools.chain.from_iterable(itertools.zip_longest(*self._pairs.values()))
        for a, b in itertools.islice(filter(None, in_turn), _MOST_PLACES):
            left, right = self._narrowed(a, b, call)
            flip = _first_flip(left, right)
            if flip is None or not (self._differ(left, right) and self._span.holds(left.t)):
                continue
            if _is_crossing(a, b, left, right, flip) and moves(call(*left[:2]).decisions[flip]):
                raise _moving_jump(left.t)

    def _narrowed(
        self, a: Evaluation, b: Evaluation, call: Callable[..., Evaluation]
    ) -> tuple[Evaluation, Evaluation]:
        for _ in range(_HALVINGS):
            if not self._differ(a, b):
                break
            middle = call((a.t + b.t) / 2, (a.y + b.y) / 2)
            a, b = (middle, b) if _first_flip(a, middle) is None else (a, middle)
        return a, b

    def _differ(self, a: Evaluation, b: Evaluation) -> bool:
        with np.errstate(invalid="ignore"):
            return bool(np.any(np.abs(a.result - b.result) > _NEGLIGIBLE * self._size))


def _is_crossing(
    a: Evaluation, b: Evaluation, left: Evaluation, right: Evaluation, flip: int
) -> bool:
    """Whether the operands of a decision have closed in on its threshold, from ``a`` and ``b``.

    If they jump themselves, as ``t % 1`` does, the place is fixed. ``x == 0`` holds at a point only.
    """
    before, after = left.decisions[flip], right.decisions[flip]
    if before.kind[0] in ("equal", "not_equal") and {left.t, right.t} & {a.t, b.t}:
        return False
    ends = [x.decisions[flip] for x in (a, b) if flip < len(x.decisions)]
    spread = max(_distance(before, end) for end in [after, *ends] if end.kind == before.kind)
    return _distance(before, after) <= 1e-3 * spread


def _distance(a: Decision, b: Decision) -> float:
    with np.errstate(invalid="ignore"):
        gaps = [np.abs(x - y) for x, y in zip(a.operands, b.operands)]
    return max(np.max(gap, where=np.isfinite(gap), initial=0) for gap in gaps)


def _moving_jump(t: float) -> DifferentiationError:
    return DifferentiationError(
        f"The solver's callback jumps near {t:.6g}, at a place that depends on a traced value, and "
        "the solve would miss what that adds to the derivative. (For a second derivative, a kink is "
        "such a jump.) Give quad the place in points=. Split an ODE's span there, or end the solve "
        "with an event and start another. Or smooth the step, or, to hold the place fixed, compare "
        "fwdgrad.stop_gradient of the values."
    )
