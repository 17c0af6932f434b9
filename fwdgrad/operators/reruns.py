"""Runs of ``f`` that have to agree: the chunks of a Jacobian, and a run that caught one of our errors.

``except Exception: return 1e10`` catches a refusal too, and would pass off the penalty, with its slope
of zero, as the answer. But to try a cache first, or to log in a ``try``, is harmless. Untraced runs
tell which: one at the same point, and one nearby, since the two results may agree by chance.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np

from ..containers import flatten
from ..errors import DifferentiationError, Suspicion, listener
from ..labelled.wrappers import open_any
from ..mutable.opening import opened
from ..numpy.arrays import SCALAR_TYPES, Array, array_module, shape_of
from ..numpy.devices import is_array
from ..rewriting.running import Running
from ..tracer import active_traces, peek
from ..user_code import PACKAGE
from .boundary import Call

_CONVERSIONS = ("__int__", "__float__", "__complex__")


def numbers_of(tree: Any) -> list[Array]:
    """Copies, since ``f`` may return the same buffer each time."""
    leaves = [peek(opened(leaf)) for leaf in flatten(tree, open_any)[0]]
    arrays = [np.copy(x) for x in leaves if type(x) in SCALAR_TYPES or is_array(x)]
    return [x if x.dtype.kind in "fc" else x * 1.0 for x in arrays if x.dtype.kind in "biufc"]


def agree(first: Sequence[Array], again: Sequence[Array]) -> bool:
    return len(first) == len(again) and all(map(_is_same, first, again))


def _is_same(first: Array, again: Array) -> bool:
    """Up to rounding, which threads or the alignment of memory may change."""
    if again.shape != first.shape:
        return False
    scale = np.max(np.abs(np.where(np.isfinite(first), first, 0))) if first.size else 0
    return bool(np.allclose(first, again, 0, 64 * np.finfo(first.dtype).eps * float(scale), True))


class Refusals:
    """A context that keeps the first of our errors to be caught by other code than ours."""

    _error: DifferentiationError | None = None

    def __enter__(self) -> Self:
        self._token = listener.set(self._note)
        return self

    def __exit__(self, *exception: object) -> None:
        listener.reset(self._token)

    def _note(self, error: DifferentiationError) -> None:
        if not _was_swallowed(self._error):
            self._error = error

    @property
    def was_swallowed(self) -> bool:
        return _was_swallowed(self._error)

    def blame(self, failure: Exception, call: Call) -> None:
        """Raise that error again if the function went on to fail, and does not fail untraced."""
        error = self._error
        if error and self.was_swallowed and not isinstance(failure, DifferentiationError):
            with contextlib.suppress(Exception), Refusals(), Running(call.f):
                call.run(call.leaves)
                self._error = None
            if self._error is None:
                raise DifferentiationError(*error.args).with_traceback(
                    error.__traceback__
                ) from failure

    def check(self, values: Any, call: Call, run_traced: Callable[[list[Any]], Any]) -> None:
        """Raise that error again if catching it changes the values, here or nearby."""
        error, self._error = self._error, None
        assert error is not None
        nearby = [x if i in call.integers else _moved(x) for i, x in enumerate(call.leaves)]
        with self:  # so that an outer operator does not check these runs too
            same = agree(numbers_of(values), self._untraced(call, call.leaves))
            same = same and agree(numbers_of(run_traced(nearby)), self._untraced(call, nearby))
        if not same:
            if isinstance(error, Suspicion):
                raise DifferentiationError(*error.args)
            error.add_note("The function caught this error, and so gave another result than usual.")
            raise error

    def _untraced(self, call: Call, leaves: list[Any]) -> list[Array]:
        """With no numbers if it catches an error too, as traced values from a closure can cause."""
        self._error = None
        token = active_traces.set(())
        try:
            with Running(call.f, call.args, call.kwargs):
                numbers = numbers_of(call.run(map(peek, leaves)))
        finally:
            active_traces.reset(token)
        return [] if self.was_swallowed else numbers


def _moved(x: Any) -> Any:
    """A little larger, by another amount in each entry."""
    if type(peek(x)) not in SCALAR_TYPES and not is_array(x):
        return x
    xp, shape = array_module(x), shape_of(x)
    steps = 1e-5 * (1 + xp.arange(math.prod(shape)).reshape(shape) % 7 / 7) if shape else 1e-5
    size = abs(peek(x)) + (peek(x) == 0)
    return x + (steps * size).astype(x.dtype) if shape else x + steps * size


def _was_swallowed(error: DifferentiationError | None) -> bool:
    if error is None or error.__traceback__ is None:
        return isinstance(error, Suspicion)
    catcher = error.__traceback__.tb_frame.f_code  # a traceback starts where the error stopped
    if catcher.co_filename.startswith(PACKAGE):
        return catcher.co_name in _CONVERSIONS  # NumPy made a ValueError of it
    return DifferentiationError.__name__ not in catcher.co_names  # else it was expected
