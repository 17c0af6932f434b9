"""Checking that an integrator's callback is still the function that SciPy solved with.

The derivatives come from later calls of it, and by then a latch, a counter, a random draw or a rebound
parameter may have changed it. Two honest solves can differ widely, but two calls at one point cannot.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from fwdgrad.containers import map_leaves
from fwdgrad.library.numpy_calls import without_labels
from fwdgrad.linear.tape import Step
from fwdgrad.mutable.opening import opened
from fwdgrad.numpy.arrays import Array
from fwdgrad.rewriting.calls import call
from fwdgrad.rule_types import Function
from fwdgrad.singular.findings import quiet
from fwdgrad.tracer import Box

from ..callbacks import for_user, not_repeatable
from ..tangent_numbers import differ_in_some_order
from .sensitivities import Level

_MOST_SAMPLES = 32
_NEIGHBOURS = 3


class _Sample(NamedTuple):
    point: list[Any]  # what the solver supplied
    extra: Sequence[Any]
    result: Any


class RecordedCallback:
    """Stands in for a callback as `Watch.callback` does, and keeps an even spread of its calls."""

    def __init__(self, solver: Function, fun: Function, level: Level, supplied: int) -> None:
        self._solver, self._fun, self._level, self._supplied = solver, fun, level, supplied
        self._samples: list[_Sample] = []
        self._calls, self._stride, self._start = itertools.count(), 3, Step.next_number()

    def __call__(self, *args: object) -> Any:
        point, extra = args[: self._supplied], args[self._supplied :]
        result, _ = self._level.calling(self._evaluate, point, extra)
        if next(self._calls) % self._stride == 0:
            point_copy = [x.copy() if isinstance(x, np.ndarray) else x for x in point]
            self._samples.append(_Sample(point_copy, extra, _snapshot(result)))
            if len(self._samples) > _MOST_SAMPLES:
                self._samples, self._stride = self._samples[::2], 2 * self._stride
        return self._level.watch.bare(result)

    def _evaluate(self, point: Sequence[object], extra: Sequence[object]) -> Any:
        return opened(without_labels(call(self._fun, *map(for_user, point), *extra)))

    def check(self) -> None:
        # Backwards, so that a latch that resets itself at the start cannot retrace its history.
        self._require(self._samples[::-1], lambda: not_repeatable(self._solver))
        # A tie at an ordinary point is one of the parameters alone, as in `if rate == 0`.
        for sample in self._samples[1:][len(self._samples) // 3 :][:1]:
            with quiet(False):
                self._evaluate(sample.point, sample.extra)

    def check_near(self, times: Array, error: Callable[[], Exception]) -> None:
        """For a callback whose first argument is the time."""
        gaps = np.abs(np.subtract.outer(times, [sample.point[0] for sample in self._samples]))
        nearest = np.unique(np.argsort(gaps)[:, :_NEIGHBOURS])
        self._require([self._samples[i] for i in nearest], error)

    def _require(self, samples: list[_Sample], error: Callable[[], Exception]) -> None:
        try:
            again = [_snapshot(self._evaluate(sample.point, sample.extra)) for sample in samples]
        except Exception as failure:  # it did not fail at these points before
            raise error() from failure
        first = [sample.result for sample in samples]
        # The recent part of a tape is quick to run. All of it decides, since two earlier steps that
        # pass for separate inputs may be the same thing.
        if differ_in_some_order(first, again, self._start) and differ_in_some_order(
            first, again, 0
        ):
            raise error()


def _snapshot(result: object) -> Any:
    """The callback may return the same buffer each time."""
    return map_leaves(lambda x: x if isinstance(x, Box) else np.copy(x), result)
