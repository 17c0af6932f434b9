"""Jacobian-vector products."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any

from ..blame import pointing_at_user
from ..containers import Structure, flatten, map_leaves, unflatten
from ..core import ZERO, detach
from ..errors import DifferentiationError
from ..labelled.wrappers import open_any
from ..mutable.opening import opened
from ..observers import Observation, Phase, during, report
from ..rewriting.running import Running
from ..singular.findings import Findings
from ..singular.wary import WaryTrace
from ..tracer import Box
from .boundary import Argnum, Call, Derived, Results, zero_tangent
from .calling import private_copies
from .reruns import Refusals
from .with_autograd import refuse_outer_autograd


def make_jvp(f: Callable[..., Any], argnum: Argnum = 0) -> Callable[..., Any]:
    """``make_jvp(f)(x)(v)`` is ``f(x)`` and its derivative in the direction ``v``.

    >>> value, tangent = make_jvp(lambda x: x**2)(3.0)(1.0)
    >>> print(value, tangent)
    9.0 6.0
    """
    return Derived(_make_jvp, f, argnum)


def jvp(f: Callable[..., Any], primals: Sequence[Any], tangents: Sequence[Any]) -> tuple[Any, Any]:
    """``f(*primals)`` and its derivative in the direction ``tangents``.

    >>> print(*jvp(lambda a, b: a * b, (2.0, 3.0), (1.0, 10.0)))
    6.0 23.0
    """
    if not isinstance(primals, tuple | list) or not isinstance(tangents, tuple | list):
        raise TypeError(
            "jvp needs a tuple of arguments and a tuple of tangents: jvp(f, (x,), (v,))."
        )
    return make_jvp(f, tuple(range(len(primals))))(*primals)(tangents)


def deriv(f: Callable[..., Any], argnum: Argnum = 0) -> Callable[..., Any]:
    """The tangent along ones, which is ``f'(x)`` for a scalar or elementwise ``f``.

    >>> print(deriv(deriv(lambda x: x**3))(2.0))
    12.0
    """
    return Derived(_deriv, f, argnum)


def stop_gradient(x: Any) -> Any:
    """The value of ``x``, as a constant to every derivative.

    >>> print(deriv(lambda x: x * stop_gradient(x))(3.0))
    3.0
    """

    def constant(leaf: Any) -> Any:
        refuse_outer_autograd(leaf)
        return Results().give(detach(opened(leaf)), fresh=False) if isinstance(leaf, Box) else leaf

    return map_leaves(constant, x, open_any)


def push_forward(
    call: Call, tangents: Sequence[Any], trace: WaryTrace | None = None
) -> tuple[list[Any], list[Any], Structure | None]:
    """Run ``f`` once. Return the leaves of its result, their tangents or ZERO, and its structure."""
    with Refusals() as refusals, Findings() as findings:
        try:
            values, gs, structure = push_once(call, call.leaves, tangents, trace)
        except Exception as error:
            refusals.blame(error, call)
            raise
    if refusals.was_swallowed:
        with Findings():
            refusals.check(values, call, lambda leaves: push_once(call, leaves, tangents)[0])
    findings.pass_on()
    return values, gs, structure


def push_once(
    call: Call, inputs: Sequence[Any], tangents: Sequence[Any], trace: WaryTrace | None = None
) -> tuple[list[Any], list[Any], Structure | None]:
    running = Running(call.f, call.args, call.kwargs)
    with contextlib.closing(running), running as scope:
        with trace or WaryTrace() as trace:
            scope.traces.add(trace)
            boxes = [trace.box(x, g, "the caller") for x, g in zip(inputs, tangents)]
            trace.begin(boxes)
            report(Observation("input", trace, result=boxes))
            with during(Phase("function", trace=trace)):
                leaves, structure = flatten(call.run(boxes), open_any)
            refuse_outer_autograd(*leaves)
            report(Observation("result", trace, leaves))
            pairs = list(map(trace.unbox, leaves))
            trace.finish()
        del trace, boxes, leaves  # any box that is left now is in the user's hands
    return [value for value, _ in pairs], [g for _, g in pairs], structure


def _evaluate(
    call: Call, tangents: Sequence[Any], trace: WaryTrace | None = None
) -> tuple[Any, Any]:
    values, gs, structure = push_forward(call, tangents, trace)
    results = Results(*call.args, *call.leaves, *tangents)
    slopes = [results.give(zero_tangent(x) if g is ZERO else g, x) for x, g in zip(values, gs)]
    values = [results.give(x, fresh=g is not ZERO) for x, g in zip(values, gs)]
    return unflatten(structure, values), unflatten(structure, slopes)


def along(call: Call, v: Any, trace: WaryTrace | None = None) -> tuple[Any, Any]:
    """The value of a call and its tangent along the user's ``v``."""
    try:
        return _evaluate(call, private_copies(call.accept(v, "The tangent")), trace)
    except DifferentiationError as error:
        raise pointing_at_user(error) from error.__cause__


def _make_jvp(call: Call) -> Callable[[Any], tuple[Any, Any]]:
    return functools.partial(along, call)


def _deriv(call: Call) -> Any:
    return _evaluate(call, [space.ones() for space in call.spaces])[1]
