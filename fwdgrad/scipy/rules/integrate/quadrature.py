"""`quad`, by Leibniz's rule: integrate the tangents, and add what the moving limits sweep out."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import integrate

from fwdgrad.containers import leaves_of
from fwdgrad.errors import refusal
from fwdgrad.library.numpy_calls import own_code, replaces
from fwdgrad.mutable.opening import opened, wrapped
from fwdgrad.numpy.arrays import Array
from fwdgrad.numpy.moduli import with_tangent_of
from fwdgrad.numpy.numpy_wrapper import static
from fwdgrad.numpy.signatures import Parameters
from fwdgrad.rule_types import Function, Keywords
from fwdgrad.tracer import is_differentiated

from ..callbacks import as_tuple, bare, solver_for, traceable
from ..refusals import def_refused
from .jumps import TimeSpan
from .moving_times import Time, carried, from_inside
from .replays import RecordedCallback
from .sensitivities import Level, with_sensitivities
from .subdivision import each_component
from .switches import MovingJump, not_located
from .weights import weighted

_FOR_ANY_WEIGHT = ("epsabs", "epsrel", "limit", "limlst", "maxp1", "complex_func")


@replaces(integrate.quad)
@solver_for("integral", "Leibniz's rule")
def _quad(*args: object, **kwargs: object) -> Any:
    given, level = Parameters(integrate.quad).by_name(args, kwargs), Level()
    fun, extra = given.pop("func"), as_tuple(given.pop("args", ()))
    limits = [opened(given.pop(name)) for name in "ab"]
    points = opened(given.pop("points", None))
    wvar = opened(given.pop("wvar", None))
    options = {name: static(opened(x), f"{name}= of quad") for name, x in given.items()}
    options |= {"points": bare(points), "wvar": bare(wvar)}
    a, b = map(bare, limits)
    is_python = callable(fun) and not hasattr(fun, "argtypes")
    extra = extra if is_python else static(opened(extra), "an argument of a compiled integrand")
    replay = RecordedCallback(integrate.quad, fun, level, 1)
    result = integrate.quad(replay if is_python else fun, a, b, extra, **options)
    limits_move = any(map(is_differentiated, limits))
    weight = options.get("weight")
    weight_moves = weight and (limits_move or any(map(is_differentiated, leaves_of(wvar))))
    in_pieces = points is not None and (limits_move or any(map(is_differentiated, points)))
    if level.trace is None and not (limits_move or weight_moves or in_pieces):
        return result
    replay.check()
    if (limits_move or weight_moves) and not is_python and not in_pieces:
        raise refusal(
            "quad in its limits or wvar if its integrand is compiled", "Wrap that in Python"
        )
    if weight_moves:
        kept = {name: x for name, x in options.items() if name in _FOR_ANY_WEIGHT}

        def quad(f: Function, *span: object, **weighting: object) -> Array:
            return opened(_quad(lambda x: wrapped(f(opened(x))), *span, **kept, **weighting)[0])

        return _with_tangent(result, weighted(quad, traceable(fun, extra), *limits, weight, wvar))
    if in_pieces:
        inner = sorted((x for x in points if min(a, b) < bare(x) < max(a, b)), key=bare)
        ends = itertools.pairwise([limits[0], *inner[:: 1 if a < b else -1], limits[1]])
        pieces = [_quad(fun, *span, extra, **options | {"points": None})[0] for span in ends]
        return _with_tangent(result, sum(pieces))
    integrand, total = traceable(fun, extra), np.asarray(result[0])[()]
    if any(is_differentiated(x) and _is_singular(integrand, bare(x), a, b) for x in limits):
        return _with_tangent(result, _on_moving_grid(integrand, limits[0], limits[1], options))

    def rate(x: Time, _: Array) -> Array:
        return np.reshape(integrand(x), ())

    solve = functools.partial(each_component, a, b, options)
    if level.trace is None:
        solve(lambda x, y: bare(rate(x, y)), total)  # to learn whether it converged
    else:
        span = TimeSpan(a, b, is_stepped=False)
        try:
            packed, unpack = with_sensitivities(solve, rate, total, level, span)
        except MovingJump as jump:
            if weight:
                raise not_located(jump.left.t, "the integral has a weight") from None
            delay, _ = jump.crossed(np.zeros_like(total))
            halves = (limits[0], jump.left.t + delay), (jump.right.t + delay, limits[1])
            return _with_tangent(result, sum(_quad(fun, *x, extra, **options)[0] for x in halves))
        total = with_tangent_of(total, unpack(packed))
    zero, inner_rate = np.float64(0), from_inside(rate, a, b)
    total = (
        total + carried(inner_rate, b, zero, limits[1]) - carried(inner_rate, a, zero, limits[0])
    )
    return wrapped(total), *result[1:]


def _with_tangent(result: tuple[Any, ...], total: Any) -> tuple[Any, ...]:
    return wrapped(with_tangent_of(np.asarray(result[0])[()], opened(total))), *result[1:]


def _is_singular(integrand: Callable[[Any], Array], end: Time, a: Time, b: Time) -> bool:
    """Whether it is undefined at that end or blows up there, as it does at a turning point."""
    if a == b or not np.isfinite(end):
        return False
    span = (b if end == a else a) - end
    span = span if np.isfinite(span) else np.sign(span) * (abs(end) or 1)
    try:
        with np.errstate(all="ignore"):
            at, near, far = (np.abs(bare(integrand(end + h * span))) for h in (0.0, 1e-6, 1e-4))
    except (ArithmeticError, ValueError):
        return True
    return bool(not np.isfinite(at) or at > 2 * near > 4 * far)


def _on_moving_grid(
    integrand: Callable[[Any], Array], a: Time, b: Time, options: Keywords
) -> Array:
    """The integral, in a variable whose limits stay still, so that they sweep out nothing."""
    if np.isfinite(bare(a)) and np.isfinite(bare(b)):

        def stretched(u: float) -> Array:  # flat at both ends, which smooths a square root there
            return integrand(a + (b - a) * u * u * (3 - 2 * u)) * (b - a) * 6 * u * (1 - u)

        return _quad(stretched, 0, 1, **options)[0]
    end = a if np.isfinite(bare(a)) else b
    return _quad(lambda u: integrand(end + u), bare(a - end), bare(b - end), **options)[0]


# These nest calls of quad.
for _func in (integrate.dblquad, integrate.tplquad, integrate.nquad):
    replaces(_func)(own_code(_func))

def_refused(integrate, "quad_vec cubature quadrature romberg tanhsinh", "Use quad or nquad")
