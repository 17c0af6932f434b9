"""Finding the places where an integrand or a right-hand side jumps.

If such a place moves with a traced value, integrating the tangents misses what it sweeps out. Between
two neighbouring calls, a decision such as ``t < a`` goes the other way, or the result changes far more
than next door. Bisection between the two shows whether it jumps there.
"""

from __future__ import annotations

import itertools
import math
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from fwdgrad.core import ZERO
from fwdgrad.numpy.arrays import Array
from fwdgrad.observers import Observation, Observer, observing
from fwdgrad.rule_types import Function
from fwdgrad.singular.steps import is_on_host
from fwdgrad.tracer import Trace, peek

_STEP_FUNCTIONS = {*"sign heaviside floor ceil rint trunc fix round around floor_divide".split()}
# Where this argument changes its sign, the result or a quotient of it may jump.
_BY_SIGN = {"copysign": 1, "divide": 1, "reciprocal": 0, "absolute": 0, "fabs": 0, "arctan2": 0}
_BY_SIGN |= {"atan2": 0, "euclidean": 0}
_NEGLIGIBLE = 1e-4  # of a component's size; a callback's own iteration may leave such a step
_REVOCABLE = 24  # calls, within which a stepper has accepted or rejected a step
_MOST_PLACES = 32
_HALVINGS = 50
_BACK_OFF = 1e-10  # from a jump, so that rounding cannot put a point on the wrong side


class Decision(NamedTuple):
    trace: Trace
    name: str
    outcome: bytes
    tangents: list[Array]


class _Decisions(Observer):
    """Collects the piecewise constant steps that have a traced operand."""

    def __init__(self) -> None:
        self.found: list[Decision] = []

    def notice(self, step: Observation) -> None:
        if step.kind == "primitive" and (outcome := _outcome(step)) is not None:
            gs = [x._node.g for x in step.args if step.trace.owns(x)]
            self.found.append(Decision(step.trace, step.name, (outcome + 0).tobytes(), gs))


def _outcome(step: Observation) -> Array | None:
    """The part of a step's result that is piecewise constant, if there is one."""
    name, ans = step.name.removeprefix("math."), step.result
    if type(ans) is tuple and ans:
        ans = ans[0] if name == "divmod" else ans[-1]
    if not is_on_host(ans := peek(ans)):
        return None
    if name in _BY_SIGN:
        x = step.args[_BY_SIGN[name]]
        return np.signbit(np.real(peek(x))) if step.trace.owns(x) else None
    if name in ("remainder", "fmod"):
        with np.errstate(all="ignore"):
            return np.rint((peek(step.args[0]) - ans) / peek(step.args[1]))
    is_step = name == "divmod" or (name in _STEP_FUNCTIONS and step.tangent is ZERO)
    return np.asarray(ans) if is_step or np.asarray(ans).dtype.kind in "biu" else None


def with_decisions(fun: Function, *args: object) -> tuple[Any, list[Decision]]:
    """The result of a call, and the decisions in it."""
    with observing(decisions := _Decisions()):
        result = fun(*args)
    found, decisions.found = decisions.found, []  # the steps of a tape keep their observers alive
    return result, [x for x in found if not x.trace.ended]


class TimeSpan(NamedTuple):
    """Where a jump counts. One at an end does not, since the span has been split there."""

    start: float
    end: float
    is_stepped: bool  # through from start to end, with trial steps that are taken back
    end_margin: float = 1e-6

    def holds(self, t: float) -> bool:
        if not math.isfinite(length := self.end - self.start):
            return all(abs(t - x) > 1e-6 * min(abs(x) or 1, 1e300) for x in (self.start, self.end))
        margin = 1e-12 if self.is_stepped else self.end_margin  # a stiff solve spans many decades
        return margin < (t - self.start) / length < 1 - self.end_margin


class Evaluation(NamedTuple):
    t: float
    y: Array
    result: Array
    decisions: list[Decision]
    tangent_size: float


class NarrowPeak(BaseException):  # not an Exception, which a callback might catch
    """Ends a solve that has stepped over a peak of the tangent. One that is split there will see it."""

    def __init__(self, t: float) -> None:
        self.t = t


Pair: TypeAlias = tuple[Evaluation, Evaluation]
Evaluate: TypeAlias = Callable[[float, Array], Evaluation]


def first_flip(a: Evaluation, b: Evaluation) -> int | None:
    for i, (first, second) in enumerate(zip(a.decisions, b.decisions)):
        if first.name != second.name or first.outcome != second.outcome:
            return i if first.name == second.name else None
    return None


def stands_out(slopes: Sequence[Array]) -> Array:
    """Whether the middle of five is far steeper than the outer two. A call may lie on a step itself."""
    return slopes[2] > 3 * np.maximum(slopes[0], slopes[-1])


class Jumps:
    """Collects the pairs of neighbouring calls between which there may be one."""

    def __init__(self, span: TimeSpan) -> None:
        self._span, self._direction = span, 1 if span.end > span.start else -1
        self._recent: deque[Evaluation] = deque()
        self._pairs: dict[int | None, list[Pair]] = defaultdict(list)  # by the decision that flips
        self._slopes: deque[tuple[Array, Pair | None]] = deque([(np.zeros(()), None)] * 2, 5)
        self._size: Array | float = 0.0
        self._largest: tuple[float, list[Pair]] = (
            0.0,
            [],
        )  # change: long steps may hide it from slopes

    def add(self, call: Evaluation) -> None:
        recent = self._recent
        while self._span.is_stepped and recent and (call.t - recent[-1].t) * self._direction <= 0:
            recent.pop()
        kept = [x._replace(tangents=[]) for x in call.decisions]  # a batch of them may be large
        recent.append(
            call._replace(y=np.array(call.y), result=np.array(call.result), decisions=kept)
        )
        if self._span.is_stepped and len(recent) > _REVOCABLE:
            self._settle()

    def _settle(self) -> None:
        a, b = self._recent.popleft(), self._recent[0]
        self._size = np.fmax(self._size, np.fmax(np.abs(a.result), np.abs(b.result)))
        if (flip := first_flip(a, b)) is not None:
            self._keep(flip, (a, b))
        if a.t != b.t:
            with np.errstate(all="ignore"):
                self._note_slope(np.abs(b.result - a.result) / abs(b.t - a.t), (a, b))
                if (change := np.abs(b.result - a.result).max(initial=0)) > self._largest[0]:
                    self._largest = change, [(a, b)]

    def _note_slope(self, slope: Array, pair: Pair | None) -> None:
        slopes = self._slopes
        slopes.append((slope, pair))
        if len(slopes) == 5 and (middle := slopes[2][1]) is not None:
            is_steep = stands_out([x for x, _ in slopes])
            if is_steep.any() and (is_steep & self._changes(*middle)).any():
                self._keep(None, middle)

    def _keep(self, flip: int | None, pair: Pair) -> None:
        pairs, first = self._pairs[flip], 8 if flip is None else 2
        pairs[:] = [*pairs[:first], *pairs[first:][-1:], pair]  # the first few and the last two

    def places(self, call: Evaluate) -> Iterator[Pair]:
        """The two sides of each jump, in order."""
        self._recent = deque(sorted(self._recent, key=self._time))
        while len(self._recent) > 1:
            self._settle()
        for _ in range(2):
            self._note_slope(np.zeros(()), None)
        in_turn = itertools.chain.from_iterable(
            itertools.zip_longest(*self._pairs.values(), self._largest[1])
        )
        pairs = {pair[0].t: pair for pair in itertools.islice(filter(None, in_turn), _MOST_PLACES)}
        for a, b in sorted(pairs.values(), key=lambda pair: self._time(pair[0])):
            if (sides := self._sides(a, b, call)) and self._span.holds(sides[0].t):
                yield sides

    def _time(self, call: Evaluation) -> float:
        return call.t * self._direction

    def _sides(self, a: Evaluation, b: Evaluation, call: Evaluate) -> Pair | None:
        def at(part: float) -> Evaluation:
            with np.errstate(all="ignore"):
                return call(a.t + part * (b.t - a.t), a.y + part * (b.y - a.y))

        left, right, low, high, shrinking = a, b, 0.0, 1.0, 0
        back_off = min(_BACK_OFF * max(abs(a.t), abs(b.t)) / abs(b.t - a.t), 1e3)
        for _ in range(_HALVINGS):
            if shrinking == 2 or not self._changes(left, right).any():
                self._check_is_resolved(a, b, max(left, right, key=lambda x: x.tangent_size))
                return None
            if high - low < 1e-3 * back_off:
                break
            try:
                middle = at(part := (low + high) / 2)
            except ZeroDivisionError:  # on the jump itself
                middle = at(part := 0.4 * low + 0.6 * high)
            whole, first, second = map(self._change, (left, left, middle), (right, middle, right))
            if first_flip(left, right) is not None:
                is_beyond = first_flip(left, middle) is None
            else:
                is_beyond, shrinking = (
                    second > first,
                    (shrinking + 1) * (max(first, second) < 0.75 * whole),
                )
            left, low, right, high = (
                (middle, part, right, high) if is_beyond else (left, low, middle, part)
            )
        # A pole grows on, and what `x == 0` selects holds at one point only.
        near, far = ((at(low - k * back_off), at(high + k * back_off)) for k in (1, 8))
        is_level = max(map(self._change, near, far)) < 1e-2 * self._change(*near)
        return near if is_level and self._changes(*near).any() else None

    def _check_is_resolved(self, a: Evaluation, b: Evaluation, between: Evaluation) -> None:
        """For a step that is steep, but no jump. `subdivision` does this for an integral."""
        is_peak = 20 * max(a.tangent_size, b.tangent_size) < between.tangent_size < math.inf
        if is_peak and self._span.is_stepped and self._span.holds(between.t):
            raise NarrowPeak(between.t)

    def _changes(self, a: Evaluation, b: Evaluation) -> Array:
        with np.errstate(invalid="ignore"):
            return ~(np.abs(a.result - b.result) <= _NEGLIGIBLE * self._size)

    def _change(self, a: Evaluation, b: Evaluation) -> float:
        with np.errstate(all="ignore"):
            return np.max(np.abs(a.result - b.result) / (self._size + 1e-300), initial=0)
