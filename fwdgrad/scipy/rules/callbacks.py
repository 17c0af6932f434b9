"""SciPy's solvers call the user's function, which may use traced values from anywhere.

The solver gets plain numbers, and a `Watch` notes whether they had derivatives.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from fwdgrad.checked import holds_box
from fwdgrad.core import JVPTrace
from fwdgrad.errors import DifferentiationError
from fwdgrad.library.numpy_calls import without_labels
from fwdgrad.mutable.opening import opened, wrapped
from fwdgrad.numpy.arrays import Array
from fwdgrad.numpy.numpy_wrapper import asarray
from fwdgrad.observers import Phase, during
from fwdgrad.rewriting.calls import call
from fwdgrad.rule_types import Function, Value
from fwdgrad.singular.findings import quiet
from fwdgrad.tracer import Box, current, plain


def solver_for(what: str, method: str) -> Callable[[Function], Function]:
    """Tell observers that all the steps of this definition find one thing, by that method.

    A solver closes in on zeros and thresholds on purpose, so those are no singular points.
    """

    def announce(definition: Function) -> Function:
        @functools.wraps(definition)
        def solve(*args: Value, **kwargs: Value) -> Value:
            with during(Phase("solver", what, method=method, definition=definition)), quiet():
                return definition(*args, **kwargs)

        return solve

    return announce


class Watch:
    """Strips derivatives, and tells ``notice`` of each value that had one."""

    def __init__(self, notice: Callable[[Any], None] = lambda box: None) -> None:
        self._notice = notice

    def bare(self, x: object) -> Any:
        x = opened(without_labels(x))
        if isinstance(x, list | tuple):
            return type(x)(map(self.bare, x)) if holds_box(x) else x
        x = current(x)
        if not isinstance(x, Box):
            return x
        if isinstance(x._trace, JVPTrace):
            self._notice(x)
        while isinstance(x := current(x), Box) and isinstance(x._trace, JVPTrace):
            x = x._value
        if isinstance(x, Box) and not x._trace.differentiates:
            x._trace.give_up("a solver calls back into Python")
        x = plain(x, "Calling a solver", "")
        return x.copy() if isinstance(x, np.ndarray) else x

    def callback(self, fun: object, supplied: int = 1) -> Any:
        """``fun``, returning plain numbers to a solver that supplies its first ``supplied`` arguments.

        Where SciPy takes a value in the place of a function, the result is that value, made plain.
        """
        if not callable(fun):
            return self.bare(fun)

        @functools.wraps(fun)  # an event keeps its attributes
        def plainly(*args: object, **kwargs: object) -> Any:
            return self.bare(call(fun, *map(for_user, args[:supplied]), *args[supplied:], **kwargs))

        return plainly


class DerivativeFound(BaseException):  # not an Exception, which a solver might catch
    """Ends a plain solve at the first value that has a derivative."""


def _stop(box: Box) -> None:
    raise DerivativeFound


bare = Watch().bare
stopping = Watch(_stop)


def for_user(x: object) -> Any:
    """An argument of a callback, which may write traced values into it."""
    return x.copy() if type(x) is np.ndarray else wrapped(x)


def traceable(fun: Function, args: Any) -> Callable[..., Array]:
    """A callback and its extra arguments, as a function from boxes or arrays to one of them."""
    return lambda *given: asarray(opened(without_labels(call(fun, *map(for_user, given), *args))))


def as_tuple(args: object) -> tuple[Any, ...]:
    return args if isinstance(args, tuple) else (args,)


def order_of(x: object) -> int:
    """How many derivatives are being taken of ``x``."""
    order = 0
    while isinstance(x := current(x), Box):
        order, x = order + isinstance(x._trace, JVPTrace), x._value
    return order


def differ(first: Array, again: Array, size: Array | float) -> bool:
    """Whether two results of a callback, whose entries are of about that size, are not the same.

    There is room for rounding, and for a solve inside it that starts from its last solution.
    """
    rounding = 64 * np.finfo(first.dtype).eps * np.max(size, initial=0)
    with np.errstate(all="ignore"):
        return not np.all(np.isclose(first, again, 0, 1e-6 * size + rounding, equal_nan=True))


def not_repeatable(solver: Function) -> DifferentiationError:
    return DifferentiationError(
        f"The function given to {solver.__name__} has to be called again for the derivative, and "
        "it did not repeat its result at the same point. Make it depend on its arguments and on "
        "fixed parameters alone: draw random numbers before the solve, and replace a latch or a "
        "counter by one solve for each phase."
    )


def not_converged(solver: Function, why: str) -> DifferentiationError:
    return DifferentiationError(
        f"{solver.__name__} did not converge, so there is no solution to differentiate: "
        f"{' '.join(str(why).split())} Change its starting point, tolerances or limits."
    )
