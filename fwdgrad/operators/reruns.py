"""Runs of ``f`` that have to agree: the chunks of a Jacobian, and a run that caught one of our errors.

``except Exception: return 1e10`` catches a refusal too, and would pass off the penalty, with its slope
of zero, as the answer. But ``try: float(x)`` may be harmless. A second run, untraced, tells which.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np

from ..containers import leaves_of
from ..errors import DifferentiationError, listener
from ..mutable.handles import opened
from ..numpy.arrays import SCALAR_TYPES, Array
from ..numpy.devices import is_array
from ..tracer import peek
from ..user_code import PACKAGE

_CONVERSIONS = ("__int__", "__float__", "__complex__")


def numbers_of(tree: Any) -> list[Array]:
    """Copies, since ``f`` may return the same buffer each time."""
    leaves = [peek(opened(leaf)) for leaf in leaves_of(tree)]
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

    def check(self, values: Any, run_untraced: Callable[[], Any]) -> None:
        """Raise that error again if catching it has changed the values."""
        error, self._error = self._error, None
        if _was_swallowed(error) and not agree(numbers_of(values), numbers_of(run_untraced())):
            assert error is not None
            error.add_note("The function caught this error, and so gave another result than usual.")
            raise error


def _was_swallowed(error: DifferentiationError | None) -> bool:
    if error is None or error.__traceback__ is None:
        return False
    catcher = error.__traceback__.tb_frame.f_code  # a traceback starts where the error stopped
    if catcher.co_filename.startswith(PACKAGE):
        return catcher.co_name in _CONVERSIONS  # NumPy made a ValueError of it
    return DifferentiationError.__name__ not in catcher.co_names  # else it was expected
