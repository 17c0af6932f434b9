"""`solve_ivp` and `odeint`, solved again with tangents. The values are those of SciPy's own solve."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import integrate

from fwdgrad.errors import DifferentiationError
from fwdgrad.library.numpy_calls import replaces
from fwdgrad.mutable.opening import opened, wrapped
from fwdgrad.numpy.arrays import Array
from fwdgrad.numpy.linear_core import to_dtype
from fwdgrad.numpy.moduli import with_tangent_of
from fwdgrad.numpy.numpy_wrapper import asarray
from fwdgrad.numpy.signatures import Named, Parameters
from fwdgrad.rule_types import Function
from fwdgrad.tracer import is_differentiated

from ..callbacks import Watch, as_tuple, bare, for_user, not_converged, solver_for, traceable
from ..roots import traced_root
from .jumps import TimeSpan
from .methods import SUCCESS, IvpMethod, odeint_mesh_finder, solve_by_odeint
from .moving_times import Rate, Time, carried, from_inside
from .pieces import Pieces
from .replays import RecordedCallback
from .sensitivities import Level

_finds_solution = solver_for("solution", "solve again, with tangents")


def _at_traced_times(rate: Rate, states: Array, times: Array) -> Array:
    if not is_differentiated(times) or not times.size:
        return states
    fixed = bare(times)
    return np.stack([carried(rate, fixed[i], states[:, i], t) for i, t in enumerate(times)], 1)


def _start(rate: Rate, t0: Any, y0: Any, dtype: Any, level: Level) -> Array:
    """The state at the plain initial time. ``level`` gets to see it."""
    y0 = carried(rate, t0, to_dtype(np.atleast_1d(asarray(opened(y0))), dtype), bare(t0))
    level.watch.bare(y0)
    return y0


@replaces(integrate.solve_ivp)
@_finds_solution
def _solve_ivp(*args: object, **kwargs: object) -> Any:
    given, level = Parameters(integrate.solve_ivp).by_name(args, kwargs), Level()
    traced_times: list[Any] = []
    events = given.get("events")
    events = [events] if callable(events) else list(events or ())
    watches = {"y0": level.watch} | dict.fromkeys(("t_span", "t_eval"), Watch(traced_times.append))
    named = {
        name: x if name in ("args", "method") else watches.get(name, Watch()).callback(x, 2)
        for name, x in given.items()
        if name != "events"
    }
    named["fun"] = RecordedCallback(integrate.solve_ivp, given["fun"], level, 2)
    if events:
        named["events"] = [Watch(traced_times.append).callback(x, 2) for x in events]
    result = integrate.solve_ivp(**named)
    if level.trace is None and not traced_times:
        return result
    if result.status < 0:
        raise not_converged(integrate.solve_ivp, result.message)
    named["fun"].check()
    return _Trajectory(given, named, result, level).traced_result(events)


class _Trajectory:
    """A successful `solve_ivp`, as a traced function of time.

    ``given`` are the user's arguments, and ``named`` the plain ones that SciPy was called with.
    """

    def __init__(self, given: Named, named: Named, result: Any, level: Level) -> None:
        self._given, self._named, self._result = given, named, result
        self._extra = tuple(given.get("args") or ())
        self._function = traceable(given["fun"], self._extra)
        self._t0, self._t1 = (opened(t) for t in given["t_span"])
        self._span = float(bare(self._t0)), float(bare(self._t1))
        if result.status == 1:  # an event ended it
            times = np.concatenate(result.t_events)
            self._span = self._span[0], times[np.argmax(np.abs(times - self._span[0]))]
        dtype = np.result_type(np.asarray(named["y0"]), float)
        self._inner_rate = from_inside(self.rate, *self._span)
        y0 = _start(self._inner_rate, self._t0, given["y0"], dtype, level)
        # A second solve may reach the event, where the callback is free to jump, a little earlier.
        span = TimeSpan(
            *self._span, is_stepped=True, end_margin=1e-2 if result.status == 1 else 1e-6
        )
        method = IvpMethod(integrate.solve_ivp, self.rate, named)
        step = abs(span.end - span.start) * min(12 / max(result.nfev, 1), 1)
        find_mesh = method.mesh_finder(result.nlu > 0, y0, step)
        self._pieces = level.trace and Pieces(method.dense, find_mesh, self.rate, y0, level, span)
        if result.status == 1 and self._pieces:
            times = np.array([span.end, span.end - 1e-3 * (span.end - span.start)])
            last, earlier = bare(self._pieces.at(times)).T
            self._inner_rate = from_inside(self.rate, *self._span, 1e-7 * (earlier - last))

    def rate(self, t: Time, y: Array) -> Array:
        slope = self._function(t, y[:, None] if self._given.get("vectorized") else y)
        slope = slope if slope.shape == y.shape else np.broadcast_to(np.ravel(slope), y.shape)
        return to_dtype(slope, y.dtype)

    def states(self, values: Array, times: Array) -> Array:
        """SciPy's ``values``, one column for each of ``times``, with their derivatives."""
        if self._pieces and times.size:
            values = with_tangent_of(values, self._pieces.at(bare(times)))
        return _at_traced_times(self._inner_rate, values, times)

    def _event_time(self, event: Function, t: float, y: Array) -> Array:
        state = self.states(y[:, None], np.array([t]))[:, 0]
        condition = traceable(event, self._extra)

        def residual(time: Array) -> Array:
            return condition(time, carried(self._inner_rate, t, state, time))

        return traced_root(integrate.solve_ivp, residual, t, elementwise=True)

    def traced_result(self, events: list[Any]) -> Any:
        result, end = self._result, self._t1
        for i, event in enumerate(events):
            if len(result.t_events[i]):
                found = zip(result.t_events[i], result.y_events[i])
                times = asarray([self._event_time(event, t, y) for t, y in found])
                if result.status == 1 and result.t_events[i][-1] == self._span[1]:
                    end = times[-1]
                result.y_events[i] = for_user(self.states(result.y_events[i].T, times).T)
                result.t_events[i] = for_user(times)
        times = np.asarray(result.t, float)
        if self._given.get("t_eval") is not None:
            times = to_dtype(asarray(opened(self._given["t_eval"]))[: len(times)], times.dtype)
        elif is_differentiated(self._t0) or is_differentiated(end):
            times = np.concatenate([asarray([self._t0]), times[1:-1], asarray([end])])
        if times.size:
            result.t, result.y = for_user(times), for_user(self.states(result.y, times))
        if result.sol is not None:
            result.sol = _DenseOutput(result.sol, self.states, self._named["fun"])
        return result


class _DenseOutput:
    def __init__(
        self, original: Any, states: Callable[[Array, Array], Array], replay: RecordedCallback
    ) -> None:
        self._original, self._states, self._replay = original, states, replay
        self.ts, self.t_min, self.t_max = original.ts, original.t_min, original.t_max

    @_finds_solution
    def __call__(self, t: Any) -> Array:
        t = asarray(opened(t))
        values = self._original(bare(t))
        if is_differentiated(t):
            self._replay.check_near(np.ravel(bare(t)), _changed_since_the_solve)
        states = self._states(values.reshape(len(values), -1), np.ravel(t) * 1.0)
        return for_user(states.reshape(values.shape))


def _changed_since_the_solve() -> DifferentiationError:
    return DifferentiationError(
        "The slope of a dense output comes from the function given to solve_ivp, which has changed "
        "since the solve. Give each solve its own parameters through args= (copy an array that you "
        "overwrite), or evaluate the dense output before they change."
    )


@replaces(integrate.odeint)
@_finds_solution
def _odeint(*args: object, **kwargs: object) -> Any:
    given, level = Parameters(integrate.odeint).by_name(args, kwargs), Level()
    traced_times: list[Any] = []
    watches = {"y0": level.watch, "t": Watch(traced_times.append)}
    named = {
        name: x if name == "args" else watches.get(name, Watch()).callback(x, 2)
        for name, x in given.items()
    }
    replay = RecordedCallback(integrate.odeint, given["func"], level, 2)
    values, report = integrate.odeint(**named | {"func": replay, "full_output": True})
    if level.trace is not None or traced_times:
        if report["message"] not in SUCCESS:
            raise not_converged(integrate.odeint, report["message"])
        replay.check()
        function = traceable(given["func"], as_tuple(given.get("args", ())))

        def rate(t: Time, y: Array) -> Array:
            slope = function(t, y) if given.get("tfirst") else function(y, t)
            return to_dtype(
                slope if slope.shape == y.shape else np.reshape(slope, y.shape), y.dtype
            )

        times = asarray(opened(given["t"])) * 1.0
        span = TimeSpan(bare(times[0]), bare(times[-1]), is_stepped=True)
        inner_rate = from_inside(rate, span.start, span.end)
        y0 = _start(inner_rate, times[0], given["y0"], values.dtype, level)
        states, solve = values.T, functools.partial(solve_by_odeint, rate, named)
        if level.trace is not None:
            find_mesh = odeint_mesh_finder(rate, named, report, y0)
            pieces = Pieces(solve, find_mesh, rate, y0, level, span)
            states = with_tangent_of(states, pieces.at(bare(times)))
        values = _at_traced_times(inner_rate, states, times).T
    values = wrapped(values)
    return (values, report) if given.get("full_output") else values
