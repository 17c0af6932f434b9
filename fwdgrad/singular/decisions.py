"""Comparisons, signs and roundings that the smallest move of the inputs would reverse.

Only those of the user's code count. Our own composites have conventions for their ties.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from ..checked import holds_box
from ..core import JVPBox
from ..numpy.arrays import Array
from ..numpy.integers import CountingBox
from ..numpy.operators import COMPARISONS
from ..rule_types import Arguments, Function, Keywords, Value
from ..tracer import Box, is_differentiated, peek
from ..user_code import PACKAGE
from .findings import callers, is_quiet
from .motion import Motion, is_surely_still
from .steps import STILL, TOLERANCE, USE_LIMIT, is_on_host
from .wary import Question, WaryTrace

# Margins, as parts of the motion of what is compared.
TIE = 1e-9  # so that a million comparisons rarely meet one by chance
_CLOSE = 1e-3
_IN_A_ROW = 6  # close calls, which show a bisection if they go both ways

_TIED = (
    "the smallest change of the input would reverse this {}, and the derivative is only that of "
    f"the way that it went. {USE_LIMIT} If it is a bisection, use scipy.optimize.brentq."
)
_WITHIN_TOLERANCE = (
    "this test finds a value within a small tolerance, which the smallest change of the input "
    "would leave. So the derivative is that of a shortcut, or of an iteration that stopped before "
    f"its tangent had converged. {USE_LIMIT} SciPy's root finders are exact from any start."
)
_BISECTS = (
    "this comparison keeps coming out either way by a hair, as in a bisection, whose result has no "
    "derivative of its own. Use scipy.optimize.brentq, or a smooth step in the place of the switch."
)

ordering_files: set[str] = set()  # which compare for max, min or sorted: their ties are conventions


def note_comparison(
    a: Value, b: Value, what: str = "comparison", is_equality: bool = False
) -> None:
    x, y = peek(a), peek(b)
    if not (is_on_host(x) and is_on_host(y)) or is_quiet.get():
        return
    traces = _traces_of(a, b)
    if not traces:
        return
    for operand in (a, b):
        if isinstance(recorded := _beneath(operand), Box):
            recorded._trace.compares(_beneath(a), _beneath(b), is_equality)
            break
    traces[0].decision_count += 1
    if type(x) is np.ndarray or type(y) is np.ndarray:
        with np.errstate(all="ignore"):
            if not is_equality and _all_are_close(x, y):
                margin = np.ravel(np.real(x * 1.0 - y))[0]
                _note_close_call(traces[0], _CloseCall(traces[0].decision_count, a, b, margin))
            if _may_be_close(x, y):
                _examine(traces, a, b, what)
        return
    x, y = complex(x), complex(y)  # Python's own numbers are quick, and do not warn
    gap, size = abs(x - y), max(abs(x), abs(y))
    if gap <= _CLOSE * (size if x and y else 1) and gap < math.inf:
        _note_close_call(traces[0], _CloseCall(traces[0].decision_count, a, b, x.real - y.real))
    if gap <= TIE * size < math.inf or size <= TOLERANCE:
        with np.errstate(all="ignore"):
            _examine(traces, a, b, what)


def _all_are_close(x: Array, y: Array) -> bool:
    """As in a bisection of many problems at once. Mostly the first entries say no."""
    if not (np.size(x) and np.size(y)):
        return False
    first, other = (z.flat[0] if type(z) is np.ndarray else z for z in (x, y))
    if not abs(complex(first) - complex(other)) <= _CLOSE * (abs(other) or 1):
        return False
    return bool(np.all(np.abs(x * 1.0 - y) <= _CLOSE * np.where(y == 0, 1, np.abs(y))))


def _may_be_close(x: Array, y: Array) -> bool:
    x, y = (y, x) if np.ndim(x) == 0 else (x, y)
    if np.ndim(y) == 0 and np.isrealobj(x) and np.isrealobj(y):  # this needs no array of floats
        size = abs(float(y))
        reach = 2 * size if 0 < size <= TOLERANCE else TIE * (size or 1)
        return bool(((x >= y - reach) & (x <= y + reach)).any())
    return bool((np.abs(x - y) <= TIE * np.abs(y) + 2 * TOLERANCE).any())


def _examine(traces: list[WaryTrace], a: Value, b: Value, what: str) -> None:
    traces = [x for x in traces if not all(map(is_surely_still, _at_level(x, a, b, False)))]
    if not traces:
        return
    # Python's max takes one side of a tie and abs takes neither, which spoils max(x, 0) - abs(x) / 2.
    is_convention = len(traces) == 1 and _is_ordering()
    x, y = np.abs(peek(a)) * 1.0, np.abs(peek(b)) * 1.0
    gap, size, least = np.abs(np.subtract(peek(a), peek(b))), np.maximum(x, y), np.minimum(x, y)
    is_tie = (gap <= TIE * np.where((least == 0) & (not is_convention), 1, size)) & (size < np.inf)
    # Of two sides, a constant one is the tolerance.
    band = (
        size if is_differentiated(a) == is_differentiated(b) else y if is_differentiated(a) else x
    )
    is_within = (size == band) & (band > 0) & (band <= TOLERANCE) & ~is_tie
    for trace in traces:
        if np.any(is_tie):
            details = is_tie, gap, size
            _suspect(trace, _TIED.format(what), a, b, _reverses, *details, if_kinked=is_convention)
        if np.any(is_within):
            _suspect(trace, _WITHIN_TOLERANCE, a, b, _leaves, is_within, least, band)


def _suspect(
    trace: WaryTrace,
    cause: str,
    a: Value,
    b: Value,
    test: Function,
    *details: Value,
    if_kinked: bool = False,
) -> None:
    a, b = _at_level(trace, a, b)

    def answer(motion: Motion) -> Array:
        speed = np.abs(motion.of(a) - motion.of(b))
        return test(motion, np.where(np.isnan(speed), np.inf, speed), *details)

    trace.suspect(cause, Question(answer, [a, b]), if_kinked=if_kinked)


def _reverses(motion: Motion, speed: Array, is_tie: Array, gap: Array, size: Array) -> Array:
    noise = np.where(gap == size, STILL, 1e-8 * size)  # of two tangents that are really the same
    return is_tie & (speed > noise) & (gap <= TIE * speed)


def _leaves(motion: Motion, speed: Array, is_within: Array, value: Array, band: Array) -> bool:
    if np.any(
        is_within
        & (speed > STILL)
        & ((band <= TOLERANCE * speed) | ((band <= TOLERANCE) & (speed > 0.1)))
    ):
        return True
    # An input of 1e-12 moves by only that much. Far inside the tolerance, it stands for zero.
    is_deep = is_within & (value > 1e-15) & (100 * value <= band) & (value <= 100 * speed)
    return bool(np.any(is_deep)) and motion.has_input_near(np.max(np.where(is_deep, value, 0)))


# ----- Bisection -----


class _CloseCall(NamedTuple):
    number: int  # among all comparisons
    a: Value
    b: Value
    margin: float


def _note_close_call(trace: WaryTrace, call: _CloseCall) -> None:
    calls = trace.close_calls
    if calls and call.number > calls[-1].number + 8:
        calls.clear()
    if call.margin:
        calls.append(call if trace.owns(call.a) else call._replace(margin=-call.margin))
    if len(calls) < _IN_A_ROW:
        return
    row = list(calls)
    calls.popleft()
    if sum((x.margin > 0) != (y.margin > 0) for x, y in itertools.pairwise(row)) >= 2:

        def all_are_close(motion: Motion) -> bool:
            speeds = [np.abs(motion.of(x.a) - motion.of(x.b)).flat[0] for x in row]
            return all(abs(x.margin) <= _CLOSE * y and y > 1e-8 for x, y in zip(row, speeds))

        if not _is_ordering():
            trace.suspect(_BISECTS, Question(all_are_close, [y for x in row for y in (x.a, x.b)]))


# ----- The boxes of an operand -----


def _traces_of(*operands: Value) -> list[WaryTrace]:
    """From the top level down."""
    found = []
    for x in operands:
        while isinstance(x, JVPBox):
            if isinstance(x._trace, WaryTrace) and not x._trace.ended and x._trace not in found:
                found.append(x._trace)
            x = x._value
    return found if len(found) < 2 else sorted(found, key=lambda trace: -trace.level)


def _at_level(trace: WaryTrace, a: Value, b: Value, with_constants: bool = True) -> Iterator[Value]:
    for x in (a, b):
        while isinstance(x, JVPBox) and x._trace is not trace:
            x = x._value
        if with_constants or trace.owns(x):
            yield x


def _beneath(x: Value) -> Value:
    """The box of `jit`, or else the plain value."""
    while isinstance(x, JVPBox):
        x = x._value
    return x


def _is_ordering() -> bool:
    files = (frame.f_code.co_filename for frame in callers())
    ours = itertools.takewhile(lambda file: file.startswith(PACKAGE), files)
    return not ordering_files.isdisjoint(ours)


# ----- Functions that decide -----


def _sign(x: Value, *_: Value, **__: Value) -> None:
    note_comparison(x, 0.0, "sign")


def _truth(x: Value, *_: Value, **__: Value) -> None:
    note_comparison(x, 0.0, "test for zero", is_equality=True)


def _rounding(nearest_step: Callable[[Array], Array]) -> Function:
    def note(x: Value, decimals: Value = 0, *_: Value, **__: Value) -> None:
        is_counter = type(x) is CountingBox
        if type(decimals) is int and not decimals and is_on_host(peek(x)) and not is_counter:
            with np.errstate(all="ignore"):
                note_comparison(x, nearest_step(np.real(peek(x)) * 1.0), "rounding")

    return note


def _closeness(
    a: Value, b: Value, rtol: Value = 1e-5, atol: Value = 1e-8, *_: Value, **__: Value
) -> None:
    x, y, rtol, atol = map(_bare, (a, b, rtol, atol))
    if all(map(is_on_host, (x, y, rtol, atol))) and not is_quiet.get():
        with np.errstate(all="ignore"):
            gap, band = np.abs(np.subtract(x, y)), atol + rtol * np.abs(y)
        for trace in _traces_of(a, b) if np.any(gap <= band) else ():
            _suspect(trace, _WITHIN_TOLERANCE, a, b, _leaves, gap <= band, gap, band)


def _all_close(a: Value, b: Value, *args: Value, **kwargs: Value) -> None:
    """One entry that is far off decides it."""
    given = [_bare(x) for x in (a, b, *args)]
    if all(map(is_on_host, given)) and np.allclose(
        *given, **{k: peek(x) for k, x in kwargs.items()}
    ):
        _closeness(a, b, *args, **kwargs)


def _equal_arrays(a1: Value, a2: Value, *_: Value, **__: Value) -> None:
    x, y = _bare(a1), _bare(a2)
    if is_on_host(x) and is_on_host(y) and np.array_equal(x, y):
        a1, a2 = (z if isinstance(z, Box) else x for z in (a1, a2))
        note_comparison(a1, a2, is_equality=True)


def _bare(x: Value) -> Value:
    return np.array(x) if type(x) in (list, tuple) and not holds_box(x) else peek(x)


def _any(x: Value, *_: Value, **__: Value) -> None:
    if is_on_host(peek(x)) and not np.any(peek(x)):
        _truth(x)


def _comparison(ufunc: np.ufunc) -> Function:
    return lambda a, b: note_comparison(a, b, is_equality=ufunc in (np.equal, np.not_equal))


# What to call with the arguments of a function, which have been taken out of their handles.
deciding: dict[object, Function] = {op.ufunc: _comparison(op.ufunc) for op in COMPARISONS}
deciding |= dict.fromkeys([np.sign, np.signbit, np.heaviside], _sign)
deciding |= dict.fromkeys([np.nonzero, np.flatnonzero, np.argwhere, np.logical_not], _truth)
# At a whole number, floor alone gives the slope from above. Together with ceil it gives none.
deciding[np.ceil] = _rounding(np.rint)
deciding |= dict.fromkeys([np.rint, np.round, np.around], _rounding(lambda x: np.floor(x) + 0.5))
deciding |= {np.isclose: _closeness, np.allclose: _all_close, np.array_equal: _equal_arrays}
deciding |= {np.any: _any, np.count_nonzero: _any, np.copysign: lambda x, y: _sign(y)}
deciding[math.copysign] = deciding[np.copysign]
deciding[math.isclose] = lambda a, b, rel_tol=1e-9, abs_tol=0.0: _closeness(a, b, rel_tol, abs_tol)


def note_call(function: object, args: Arguments, kwargs: Keywords) -> None:
    """After the call, which has checked the arguments."""
    if (note := deciding.get(function)) is not None and args:
        note(*args, **kwargs)
