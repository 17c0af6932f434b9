"""Text is for reading: a number that is parsed from a printed traced value has lost its derivative.

So a scope remembers the numbers that it has printed, and the levels of the traces that they had.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterable

from ..errors import DifferentiationError
from ..tracer import Box, active_traces
from .scopes import current_scope, open_scope

_NUMBER = re.compile(r"(?<![\w.])(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?")
_MOST_NUMBERS = 20_000  # so that a long run that prints does not grow; after that, any counts
_ANY = math.inf


def numbers_in(text: str) -> set[float]:
    """Without their signs, which text may keep apart from them."""
    return set(map(float, _NUMBER.findall(text)))


def printed(text: str, values: Iterable[object], template: str = "") -> str:
    """Note that the numbers in ``text``, but not those of its template, show the ``values``."""
    levels = set()
    for x in values:
        while isinstance(x, Box):
            if not x._trace.ended:
                levels.add(x._trace.level)
            x = x._value
    if levels and (scope := open_scope()):
        is_full = len(scope.printed) >= _MOST_NUMBERS
        for number in [_ANY] if is_full else numbers_in(text) - numbers_in(template):
            scope.printed[number] = levels | scope.printed.get(number, levels)
    return text


def has_printed() -> bool:
    return (scope := current_scope.get()) is not None and bool(scope.printed)


def refuse_printed(numbers: Iterable[float]) -> None:
    """Check numbers that have just been read from text."""
    if not (scope := open_scope()):
        return
    levels: set[float] = set()
    for number in numbers:
        levels.update(scope.printed.get(abs(number), ()), scope.printed.get(_ANY, ()))
    for trace in reversed(active_traces.get()):
        if trace.level in levels and not trace.ended:
            if trace.differentiates:
                raise DifferentiationError(
                    "This number is read from text into which a traced value was printed, so its "
                    "derivative is lost. Pass the value itself, or, if it is meant as a constant, "
                    "print fwdgrad.stop_gradient(value)."
                )
            trace.give_up("it reads a number back from text")  # type: ignore[attr-defined]
