"""What transformed code calls in the place of ``if``, ``for``, ``while``, ``and``, ``or`` and ``not``.

On plain values each does what Python does. A function ``dead`` or ``unset`` is only there for the
variables in its closure.
"""

from __future__ import annotations

from types import CellType
from typing import cast

import numpy as np

from ...mutable.handles import Handle
from ...mutable.opening import opened, wrapped
from ...mutable.watching import watcher
from ...numpy.array_methods import python_scalar
from ...numpy.arrays import SCALAR_TYPES
from ...rewriting.calls import call
from ...rule_types import Function, Value
from .journal import DEAD as DEAD
from .journal import attribute_place, cell_place
from .parts import Parts


def _stager() -> Parts:
    return cast(Parts, watcher.get())


def _cells(holder: Function | None) -> tuple[CellType, ...]:
    return getattr(holder, "__closure__", None) or ()


def enter(variables: Function) -> None:
    for cell in _cells(variables):
        _stager().note_new(cell)


def forget(dead: Function) -> None:
    if _stager().trace.is_in_region:
        for cell in _cells(dead):
            _stager().journal.store(cell_place(cell), DEAD)


def truth(x: Value) -> Value:
    """``bool(x)``, or the handle of a recorded truth value."""
    return x if x is True or x is False else _stager().truth(x)


def negated(x: Value) -> Value:
    test = truth(x)
    return (
        wrapped(python_scalar(np.logical_not(opened(test)))) if type(test) is Handle else not test
    )


def choose(test: Value, then: Function, otherwise: Function, dead: Function | None = None) -> Value:
    if type(test := truth(test)) is Handle:
        return _stager().branches.run(test, (then, otherwise), _cells(dead))
    return call(then if test else otherwise)


branch = choose


def check(test: Value, fail: Function) -> None:
    choose(test, lambda: None, fail)


def both(first: Value, second: Function) -> Value:
    return choose(first, second, lambda: first)


def either(first: Value, second: Function) -> Value:
    return choose(first, lambda: first, second)


def compared(left: Value, test: Function, operand: Function, *rest: Function) -> Value:
    """A chain such as ``a < b < c``."""
    result = call(test, left, right := call(operand))
    return both(result, lambda: compared(right, *rest)) if rest else result


def iterator(f: Value, /, *args: Value, **kwargs: Value) -> Value:
    return _stager().sequences.made_by(f, args, kwargs)


def each(
    items: Value, step: Function, stop: Function | None, unset: Function, dead: Function
) -> None:
    _stager().loops.each(items, step, stop, _cells(unset), _cells(dead))


def repeat(step: Function, stop: Function, unset: Function, dead: Function) -> None:
    _stager().loops.repeat(step, stop, _cells(unset), _cells(dead))


class Sum:
    """``sum`` of a generator. Plain numbers are left to Python, which may round them better."""

    def __init__(self, start: Value = 0) -> None:
        _stager().note_new(self)
        self.total, self._numbers = start, [start] if type(start) in SCALAR_TYPES else None
        call(sum, (), start)  # its error for a string

    def append(self, item: Value) -> None:
        stager = _stager()
        is_plain = type(item) in SCALAR_TYPES and type(self.total) in SCALAR_TYPES
        if self._numbers is not None and is_plain and stager.journal.is_new(self):
            self._numbers.append(item)
            self._plain_total = self.total = self.total + item
        else:
            stager.journal.store(
                attribute_place(self, "total"), stager.step("add", self.total, item)
            )

    def result(self) -> Value:
        is_plain = self._numbers is not None and self.total is vars(self).get("_plain_total")
        return sum(self._numbers[1:], self._numbers[0]) if is_plain else self.total  # type: ignore[index]
