"""How the place of a jump moves with the traced values, and what that does to the state.

Somewhere in the callback, a step jumps although its operands do not. It does so where a function of
them, such as ``t - a`` for ``t < a``, passes a fixed level. The place moves so as to keep it there.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fwdgrad.containers import leaves_of
from fwdgrad.core import ZERO, detach
from fwdgrad.errors import DifferentiationError
from fwdgrad.mutable.opening import opened
from fwdgrad.numpy.arrays import Array
from fwdgrad.numpy.moduli import with_tangent_of
from fwdgrad.observers import Observation, Observer, observing
from fwdgrad.operators.forward import make_jvp
from fwdgrad.rule_types import Value
from fwdgrad.singular.motion import irregular
from fwdgrad.singular.steps import is_on_host
from fwdgrad.tracer import Trace, is_differentiated, peek

from ..callbacks import bare, order_of
from ..tangent_numbers import differ_in_some_order
from .moving_times import Rate, carried


class Point(NamedTuple):
    t: float
    y: Array


class _Moving(NamedTuple):
    """A number in the callback, with all its derivatives, and its slope along a line."""

    value: Value
    slope: Array

    def __sub__(self, other: _Moving) -> _Moving:
        return _Moving(self.value - other.value, self.slope - other.slope)


class _Step(NamedTuple):
    name: str
    operands: list[_Moving]
    results: list[_Moving]


class _Steps(Observer):
    """Those of the first trace to begin, by their name and how often it has come before."""

    def __init__(self) -> None:
        self.found: dict[tuple[str, int], _Step] = {}
        self._trace: Trace | None = None
        self._counts = Counter[str]()

    def notice(self, step: Observation) -> None:
        self._trace = self._trace or step.trace
        if step.trace is self._trace and step.name and step.op is not detach:
            name = step.name.removeprefix("math.")
            self._counts[name] += 1
            parts = [[*self._numbers(leaves_of(x))] for x in (step.args, step.result)]
            self.found[name, self._counts[name]] = _Step(name, *parts)

    def _numbers(self, values: Sequence[Value]) -> Iterator[_Moving]:
        for x in values:
            if is_on_host(peek(x)) and np.asarray(peek(x)).dtype.kind in "biufc":
                value, g = self._trace.unbox(x)  # type: ignore[union-attr]
                yield _Moving(
                    value, np.zeros(np.shape(peek(x))) if g is ZERO else np.array(peek(g))
                )


def _steps(rate: Rate, t: Value, y: Value, direction: Point) -> dict[tuple[str, int], _Step]:
    def along(u: Value) -> Array:
        return rate(t + opened(u) * direction.t, y + opened(u) * direction.y)

    with observing(steps := _Steps()), np.errstate(all="ignore"):
        make_jvp(along)(0.0)(1.0)
    found, steps.found = steps.found, {}
    return found


# ----- The function that passes a level -----


def _quotient(a: _Moving, b: _Moving) -> _Moving:
    x, y = peek(a.value), peek(b.value)
    return _Moving(np.divide(a.value, b.value), (a.slope - x / y * b.slope) / y)


def _from_nearest(x: _Moving, knots: _Moving) -> _Moving:
    nearest = np.argmin(np.abs(np.subtract.outer(peek(x.value), peek(knots.value))), -1)
    return x - _Moving(knots.value[nearest], knots.slope[nearest])


def _by_names(
    text: str, level: Callable[[_Step], _Moving]
) -> dict[str, Callable[[_Step], _Moving]]:
    return dict.fromkeys(text.split(), level)


_KINKS = (
    _by_names("absolute fabs", lambda step: step.operands[0])
    | _by_names("maximum minimum fmax fmin", lambda step: step.operands[0] - step.operands[1])
    | _by_names("sqrt hypot euclidean", lambda step: step.results[0])
    | _by_names("interp", lambda step: _from_nearest(*step.operands[:2]))
)
_LEVELS = (
    _KINKS
    | _by_names("less less_equal greater greater_equal", _KINKS["maximum"])
    | _by_names("remainder fmod floor_divide divmod", lambda step: _quotient(*step.operands))
    | _by_names("divide copysign", lambda step: step.operands[1])
    | _by_names("arctan2 atan2 heaviside power", _KINKS["absolute"])
    | _by_names("digitize", _KINKS["interp"])
    | _by_names("searchsorted", lambda step: _from_nearest(*step.operands[1::-1]))
)


def _level(step: _Step) -> _Moving | None:
    if step.name in _LEVELS:
        return _LEVELS[step.name](step)
    varying = [x for x in step.operands if np.any(x.slope) or is_differentiated(x.value)]
    if len(varying) != 1:
        return None
    x, is_elementwise = varying[0], varying[0].slope.shape == step.results[0].slope.shape
    if np.iscomplexobj(peek(x.value)):  # branch cuts lie along the real axis, or else we refuse
        x = _Moving(np.imag(x.value), np.imag(x.slope))
        return (
            x
            if np.min(np.abs(peek(x.value)), initial=1) <= 1e-6 * np.max(np.abs(x.slope))
            else None
        )
    return x if x.slope.size == 1 or (is_elementwise and step.name in dir(np)) else None


def _jumps(before: _Moving, after: _Moving) -> Array:
    """The slopes are those along the way from the one point to the other."""
    x, y = (np.asarray(peek(z.value)) * 1.0 for z in (before, after))
    if x.shape != y.shape:
        return np.ones((), bool)
    allowed = 0.3 * np.maximum(abs(before.slope), abs(after.slope)) + 1e-14 * (1 + abs(x))
    return abs(y - x - (before.slope + after.slope) / 2) > allowed


def _breaks(before: _Step, after: _Step) -> Array:
    """The entries at which the step itself jumps, or has a kink."""
    if any(np.any(x) for x in map(_jumps, before.operands, after.operands)):
        return np.zeros((), bool)
    found: Array = np.zeros((), bool)
    for x, y in zip(before.results, after.results):
        found = found | _jumps(x, y)
        if before.name in _KINKS and not any(map(_bends, before.operands, after.operands)):
            found = found | _bend(x, y)
    return found


def _bend(before: _Moving, after: _Moving) -> Array:
    return abs(after.slope - before.slope) > 1e-4 * (abs(after.slope) + abs(before.slope))


def _bends(before: _Moving, after: _Moving) -> bool:
    """But for a smooth minimum at zero, as that of a square."""
    is_square = np.abs(peek(before.value)) <= 1e-15
    return bool(np.any(_bend(before, after) & ~(is_square & (abs(before.slope) < 1e-15))))


# ----- The jump -----


class MovingJump(BaseException):  # not an Exception, which a callback might catch
    """Ends a solve, which has to go in pieces: up to ``left``, and on from ``right``."""

    def __init__(
        self, rate: Rate, left: Point, right: Point, sources: dict[tuple[str, int], Array]
    ):
        self._rate, self.left, self.right, self._sources = rate, left, right, sources

    def crossed(self, y: Array) -> tuple[Array, Array]:
        """Given the state on the left, the traced delay of the jump, and the state at that time."""
        (t, value), rate = self.left, self._rate
        y = with_tangent_of(value, y)
        flow = Point(1.0, bare(rate(t, value)))
        delay: Value = 0.0
        for done in range(16):
            state = carried(rate, t, y, t + delay)
            levels = self._levels(t + delay, state, flow)
            slopes = np.concatenate([x.slope for x in levels])
            values = np.concatenate([x.value for x in levels])
            if not np.all(np.isfinite(slopes) & (slopes != 0)):
                raise not_located(t, "the solution only touches that place")
            steps = (values - detach(values)) / slopes
            if len(slopes) > 1 and differ_in_some_order([steps], [steps[:1] + 0 * slopes], 0):
                raise not_located(t, "several jumps fall together there, and would move apart")
            delay = delay - steps[0]
            if done + 1 >= order_of(values):  # each of Newton's steps makes one more order right
                break
        return delay, carried(rate, t, y, t + delay)

    def _levels(self, t: Value, y: Value, direction: Point) -> list[_Moving]:
        steps, found = _steps(self._rate, t, y, direction), []
        for key, entries in self._sources.items():
            if key not in steps or (level := _level(steps[key])) is None:
                raise not_located(self.left.t, f"it does so inside {key[0]}")
            shape = np.broadcast_shapes(np.shape(entries), level.slope.shape)
            chosen = np.broadcast_to(entries, shape)
            found.append(_Moving(*[np.broadcast_to(x, shape)[chosen] for x in level]))
        return found

    def check_is_passed(self, length: float) -> None:
        """Else the solution sticks to the place, as a block with dry friction does."""
        before, after = (np.asarray(bare(self._rate(*x))) for x in (self.left, self.right))
        step = 100 * (self.right.t - self.left.t) + 1e-9 * length
        later = bare(self._rate(self.right.t + step, self.right.y + step * after))
        jump = np.max(np.abs(after - before))
        if np.max(np.abs(later - before)) < 0.1 * jump and jump > 1e-5 * np.max(np.abs(after)):
            raise not_located(self.left.t, "the solution slides along that place")


def raise_if_moving(rate: Rate, left: Point, right: Point, is_decided: bool) -> None:
    """``is_decided`` says that a decision on a traced value goes the other way on the right."""
    across = Point(right.t - left.t, right.y - left.y)
    try:
        before, after = (_steps(rate, *side, across) for side in (left, right))
    except DifferentiationError:  # it hands the time or the state to code that we cannot follow
        before = after = {}
    sources = {}
    with np.errstate(all="ignore"):
        for key, other in zip(before, after):
            if key != other:
                break
            if np.any(entries := _breaks(before[key], after[key])):
                sources[key] = entries
    if not sources:
        if is_decided and before.keys() == after.keys():  # an inner solver takes other steps
            raise not_located(left.t, "the step that jumps could not be found")
        return
    in_state = Point(0.0, irregular(0, np.size(left.y)).reshape(np.shape(left.y)))
    by_state = _steps(rate, *left, in_state)
    for key in sources:
        level = _level(by_state[key]) if _level(before[key]) else None
        numbers = [level] if level else by_state[key].operands
        if any(np.any(x.slope) or is_differentiated(x.value) for x in numbers):
            raise MovingJump(rate, left, right, sources)


def not_located(t: float, why: str) -> DifferentiationError:
    return DifferentiationError(
        f"The solver's callback jumps near {t:.6g}, at a place that depends on a traced value. What "
        f"that adds to the derivative cannot be found, since {why}. (For a second derivative, a kink "
        "is such a jump.) Give quad the place in points=. Split an ODE's span there, or end the solve "
        "with an event and start another. Or smooth the step, or, to hold the place fixed, compare "
        "fwdgrad.stop_gradient of the values."
    )
