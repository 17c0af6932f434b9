"""`quad` and its kin, by Leibniz's rule: integrate the tangents, and add what the limits sweep out."""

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
from fwdgrad.numpy.numpy_wrapper import asarray, static
from fwdgrad.numpy.signatures import Parameters
from fwdgrad.rule_types import Function
from fwdgrad.tracer import is_differentiated

from ..callbacks import as_tuple, bare, not_converged, solver_for, traceable
from ..optimize.results import Byproduct, moving_like
from ..refusals import call_or_refuse, def_refused
from .jumps import TimeSpan
from .moving_times import Time, carried, from_inside
from .replays import RecordedCallback
from .sensitivities import Level, with_sensitivities
from .subdivision import each_component, each_entry
from .switches import MovingJump, not_located
from .weights import Quad, weighted


@replaces(integrate.quad)
def _quad(*args: object, **kwargs: object) -> Any:
    given = Parameters(integrate.quad).by_name(args, kwargs)
    return _integral(integrate.quad, given.pop("func"), **given)


@replaces(integrate.quad_vec)
def _quad_vec(*args: object, **kwargs: object) -> Any:
    given = Parameters(integrate.quad_vec).by_name(args, kwargs)
    if given.get("workers", 1) != 1:
        what = "scipy.integrate.quad_vec with workers"
        return call_or_refuse(integrate.quad_vec, args, kwargs, what, "Leave out workers=")
    result = _integral(integrate.quad_vec, given.pop("f"), **given)
    if given.get("full_output") and is_differentiated(result[0]):
        result[2].integrals = Byproduct(integrate.quad_vec, "integrals", result[2].integrals)
    return result


@solver_for("integral", "Leibniz's rule")
def _integral(solver: Function, fun: Any, a: Any, b: Any, args: object = (), **given: Any) -> Any:
    level, extra, limits = Level(), as_tuple(args), (opened(a), opened(b))
    points, wvar = opened(given.get("points")), opened(given.get("wvar"))
    options = {
        name: bare(x) if name in ("points", "wvar") else static(opened(x), f"{name}= of quad")
        for name, x in given.items()
    }
    a, b = map(bare, limits)
    is_python = callable(fun) and not hasattr(fun, "argtypes")
    extra = extra if is_python else static(opened(extra), "an argument of a compiled integrand")
    replay = RecordedCallback(solver, fun, level, 1)
    result = solver(replay if is_python else fun, a, b, args=extra, **options)
    limits_move, weight = any(map(is_differentiated, limits)), options.get("weight")
    weight_moves = weight and (limits_move or any(map(is_differentiated, leaves_of(wvar))))
    in_pieces = points is not None and (limits_move or any(map(is_differentiated, points)))
    if level.trace is None and not (limits_move or weight_moves or in_pieces):
        return result
    replay.check()

    def part(f: Function, start: Time, end: Time, **changes: object) -> Array:
        return opened(_integral(solver, f, start, end, **options | changes)[0])

    if in_pieces and not weight:
        inner = sorted((x for x in points if min(a, b) < bare(x) < max(a, b)), key=bare)
        ends = itertools.pairwise([limits[0], *inner[:: 1 if a < b else -1], limits[1]])
        return _with_tangent(result, sum(part(fun, *x, args=extra, points=None) for x in ends))
    if not is_python:
        raise refusal(
            "quad in its limits or wvar if its integrand is compiled", "Wrap that in Python"
        )
    integrand, total = traceable(fun, extra), np.asarray(result[0])[()]
    if weight_moves:
        unweighted = functools.partial(part, weight=None, wvar=None, wopts=None, points=None)
        twin = weighted(unweighted, integrand, limits[0], limits[1], given["weight"], wvar)
        return _with_tangent(result, twin)
    if any(is_differentiated(x) and _is_singular(integrand, bare(x), a, b) for x in limits):
        return _with_tangent(result, _on_moving_grid(part, integrand, *limits))

    def rate(x: Time, _: Array) -> Array:
        return np.reshape(integrand(x), total.shape)

    solve = functools.partial(each_component, a, b, options)
    if solver is integrate.quad_vec:
        solve = functools.partial(each_entry, a, b, options, total)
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
            return _with_tangent(result, sum(part(fun, *x, args=extra) for x in halves))
        total = with_tangent_of(total, unpack(packed))
    zero, inner_rate = np.zeros(total.shape)[()], from_inside(rate, a, b)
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
    return bool(np.any(~np.isfinite(at) | ((at > 2 * near) & (near > 2 * far))))


def _on_moving_grid(quad: Quad, integrand: Callable[[Any], Array], a: Time, b: Time) -> Array:
    """The integral, in a variable whose limits stay still, so that they sweep out nothing."""
    if np.isfinite(bare(a)) and np.isfinite(bare(b)):

        def stretched(u: float) -> Array:  # flat at both ends, which smooths a square root there
            return integrand(a + (b - a) * u * u * (3 - 2 * u)) * (b - a) * 6 * u * (1 - u)

        return quad(stretched, 0, 1)
    end = a if np.isfinite(bare(a)) else b
    return quad(lambda u: integrand(end + u), bare(a - end), bare(b - end))


@solver_for("integral", "Leibniz's rule")
def _tanhsinh(*args: object, **kwargs: object) -> Any:
    """SciPy gives the values, and `quad` the derivative of each."""
    given, level, solver = (
        Parameters(integrate.tanhsinh).by_name(args, kwargs),
        Level(),
        integrate.tanhsinh,
    )
    if given.get("log") or given.get("preserve_shape"):
        what = "scipy.integrate.tanhsinh with log or preserve_shape"
        return call_or_refuse(solver, args, kwargs, what, "Use quad or quad_vec")
    fun, extra = given.pop("f"), given.pop("args", ())
    extra = extra if np.iterable(bare(extra)) else [extra]
    operands = [asarray(opened(x)) for x in (given.pop("a"), given.pop("b"), *extra)]
    a, b, *extra = map(level.watch.bare, operands)
    replay = RecordedCallback(solver, fun, level, 1 + len(extra))
    result = solver(replay, a, b, args=tuple(extra), **{k: bare(x) for k, x in given.items()})
    if level.trace is None:
        return result
    if not np.all(result.success):
        raise not_converged(solver, "Some of its entries failed.")
    operands = [np.ravel(np.broadcast_to(x, np.shape(result.integral))) for x in operands]

    def entry(a: Time, b: Time, *extra: Array) -> Array:
        def integrand(x: Time) -> Array:
            return traceable(fun, ())(*[np.reshape(opened(y), 1) for y in (x, *extra)]).reshape(())

        return opened(_quad(integrand, a, b, complex_func=np.iscomplexobj(result.integral))[0])

    result.integral = moving_like(result.integral, np.stack(list(map(entry, *operands))))
    return result


if hasattr(integrate, "tanhsinh"):  # it is new in SciPy 1.15
    replaces(integrate.tanhsinh)(_tanhsinh)

# These nest calls of quad.
for _func in (integrate.dblquad, integrate.tplquad, integrate.nquad):
    replaces(_func)(own_code(_func))

def_refused(integrate, "cubature quadrature romberg", "Use quad, quad_vec or nquad")
def_refused(integrate, "solve_bvp", "Shoot with solve_ivp inside scipy.optimize.root")
