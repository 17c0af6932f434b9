"""Text is for reading: a number that is parsed from a printed traced value has lost its derivative.

So a scope remembers what it has printed, and whatever parses a number checks it against that.
"""

from __future__ import annotations

import re
from collections.abc import Iterable

from ..errors import DifferentiationError
from ..tracer import Box, active_traces
from .scopes import Printed, current_scope, open_scope

_NUMBER = re.compile(r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?")  # text may keep a sign apart from it
_NAME_OF_TYPE = re.compile(r"(?:float|complex|int)\d+")
_SEPARATOR = re.compile(r"(?<=\d)[,_](?=\d{3})")
_MOST_TEXT = 300_000  # characters, so that a long run does not grow; after that, any number counts
_TELLING = 5  # significant characters, with which a number counts even as a part of a printed one


def numbers_in(text: str) -> set[str]:
    return set(_NUMBER.findall(_NAME_OF_TYPE.sub("", text)))


def printed(text: str, values: Iterable[object], template: str = "") -> str:
    """Note that the numbers in ``text``, but not those of its template, show the ``values``."""
    levels = set()
    for x in values:
        while isinstance(x, Box):
            if not x._trace.ended:
                levels.add(x._trace.level)
            x = x._value
    if levels and (scope := open_scope()):
        known = scope.printed = scope.printed or Printed(set(), bytearray(), set())
        known.levels.intersection_update(trace.level for trace in active_traces.get())
        known.levels.update(levels)
        if len(known.text) < _MOST_TEXT:
            joined = _SEPARATOR.sub("", text)
            numbers = (numbers_in(text) | numbers_in(joined)) - numbers_in(template)
            known.numbers.update(map(float, numbers))
            known.text.extend(f"{joined} ".encode(errors="replace"))
    return text


def has_printed() -> bool:
    return (scope := current_scope.get()) is not None and scope.printed is not None


def was_printed(number: str) -> bool:
    if not ((scope := open_scope()) and (known := scope.printed)):
        return False
    if float(number) in known.numbers or len(known.text) >= _MOST_TEXT:
        return True
    return len(number.lstrip("0.")) >= _TELLING and number.encode() in known.text


def refuse_printed(numbers: Iterable[str]) -> None:
    """Check numbers that are being read from text."""
    if not ((scope := open_scope()) and scope.printed and any(map(was_printed, numbers))):
        return
    for trace in reversed(active_traces.get()):
        if trace.level in scope.printed.levels and not trace.ended:
            if trace.differentiates:
                raise read_from_text()
            trace.give_up("it reads a number back from text")


def read_from_text(kind: type[DifferentiationError] = DifferentiationError) -> DifferentiationError:
    return kind(
        "This number is read from text into which a traced value was printed, so its derivative is "
        "lost. Pass the value itself, or, if it is meant as a constant, print "
        "fwdgrad.stop_gradient(value)."
    )
