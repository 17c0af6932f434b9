"""An ODE with its tangents, solved from one moving jump of its right-hand side to the next."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fwdgrad import speed_ups
from fwdgrad.numpy.arrays import Array
from fwdgrad.numpy.moduli import with_tangent_of

from .adjoints import with_adjoint
from .jumps import NarrowPeak, TimeSpan
from .moving_times import Rate, carried
from .retracing import Dense, Mesh
from .sensitivities import Level, with_sensitivities
from .switches import MovingJump, not_located

_MOST_JUMPS = 2000
_AHEAD = 1.618  # times the last piece, which is as far as a solve looks for the next jump


class _Piece(NamedTuple):
    start: float
    at: Dense


class Pieces:
    """``solve(start, end, rate, y0)`` gives the dense solution of a problem in plain numbers.

    ``find_mesh`` takes the same arguments and gives its steps, where those can be retraced.
    """

    def __init__(
        self,
        solve: Callable[..., Dense],
        find_mesh: Callable[..., Mesh] | None,
        rate: Rate,
        y0: Array,
        level: Level,
        span: TimeSpan,
    ) -> None:
        self._solve, self._find_mesh, self._rate, self._level = solve, find_mesh, rate, level
        self._direction = 1 if span.end >= span.start else -1
        self._pieces: list[_Piece] = []
        rest, start, y = span, span.start, y0
        while True:
            end, jump = self._add_piece(rest, y)
            if end == span.end:
                break
            y, ahead = self._pieces[-1].at(np.array([end]))[:, 0], _AHEAD * (end - start)
            if jump is not None:
                jump.check_is_passed(span.end - span.start)
                delay, y = jump.crossed(y)
                end, value = jump.right
                y = carried(rate, end + delay, with_tangent_of(value, y), end)
            if len(self._pieces) > _MOST_JUMPS:
                raise not_located(end, f"it has jumped {_MOST_JUMPS:,} times before")
            start = end
            rest = span._replace(start=start)
            if abs(ahead) < abs(span.end - start) / 2:
                rest = rest._replace(end=start + ahead, end_margin=0)

    def _add_piece(self, span: TimeSpan, y0: Array) -> tuple[float, MovingJump | None]:
        """As far as the first jump or peak. A shorter solve may meet that a little sooner."""
        jump = None
        while True:
            solve = functools.partial(self._solve, span.start, span.end)
            find_mesh = self._find_mesh and functools.partial(self._find_mesh, span.start, span.end)
            try:
                found = with_sensitivities(solve, self._rate, y0, self._level, span, find_mesh)
            except MovingJump as earlier:
                jump, span = earlier, span._replace(end=earlier.left.t, end_margin=1e-3)
            except NarrowPeak as peak:
                jump, span = None, span._replace(end=peak.t)
            else:
                self._pieces.append(_Piece(span.start, self._traced(y0, *found)))
                return span.end, jump

    def _traced(self, y0: Array, solution: Dense | Mesh, unpack: Callable[[Array], Array]) -> Dense:
        if isinstance(solution, Mesh):
            quick = with_adjoint(solution, y0) if speed_ups.are_on else None
            return quick or solution.retraced(self._rate, y0)
        return lambda times: unpack(solution(times))

    def at(self, times: Array) -> Array:
        """The traced states, with a column for each time."""
        if len(self._pieces) == 1:
            return self._pieces[0].at(times)
        starts = [self._direction * piece.start for piece in self._pieces[1:]]
        which = np.searchsorted(starts, self._direction * times, "right")
        columns = [self._pieces[k].at(times[which == k]) for k in np.unique(which)]
        return np.concatenate(columns, -1)[:, np.argsort(np.argsort(which, kind="stable"))]
