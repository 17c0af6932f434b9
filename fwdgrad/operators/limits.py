"""The limit of a derivative at a point where its code is singular."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ..containers import unflatten
from ..core import detach
from ..errors import DifferentiationError
from ..numpy.arrays import Array, array_module
from ..rule_types import Function, Value
from ..singular.findings import Findings
from ..singular.motion import irregular
from ..tracer import peek, plain
from ..wrappers import FunctionLike, name_of, require_function
from .boundary import Argnum, Call, Results, Tree

_STEPS = [2.0**-k for k in range(6, 25)]  # as parts of the size of each input
_SURELY_TAKEN = 7  # so that a kink at some distance is left behind
_CUBIC = -1 / 21, 14 / 21, -56 / 21, 64 / 21  # the weights that take four steps to a step of zero
_CONVERGED, _ACCEPTABLE, _SAME = 1e-8, 1e-4, 1e-5


def limit(g: Function) -> Function:
    """The limit of the derivative ``g``, for a point at which a `SingularPointWarning` is in order.

    It evaluates ``g`` at some 30 points on four lines that lead to the point, and extrapolates, which
    is good to about six digits. It raises if the lines disagree, as they do at a true kink.

    >>> from fwdgrad import grad
    >>> annuity = lambda rate: 30.0 if rate == 0 else (1 - (1 + rate) ** -30) / rate
    >>> print(limit(grad(annuity))(0.0).round(2))
    -465.0
    """
    return Limit(g)


class Limit(FunctionLike):
    def __init__(self, g: Function) -> None:
        require_function(g, "limit")
        self._g, self.__name__ = g, f"limit({name_of(g)})"

    def __call__(self, /, *args: Value, **kwargs: Value) -> Value:
        g = getattr(self._g, "_uncompiled_function", self._g)  # compiled code raises no doubts
        argnum: Argnum = getattr(g, "_argnum", 0)
        call = Call(g, argnum, args, kwargs)
        call.array_spaces()
        if getattr(g, "__name__", "").startswith("make_jvp("):  # which waits for its tangent
            return lambda v: _limit(call, lambda leaves: _at(call, leaves)(v))
        return _limit(call, functools.partial(_at, call))

    def __repr__(self) -> str:
        return self.__name__


def _at(call: Call, leaves: Sequence[Value]) -> Value:
    args, chosen = list(call.args), call.rebuild(map(Results.wrap, leaves))
    for i, arg in zip(call.argnums, [chosen] if call.single else chosen):
        args[i] = arg
    return call.f(*args, **call.kwargs)


class _Estimate(NamedTuple):
    output: Tree
    leaves: list[Array]
    sizes: list[float]
    error: float  # as a part of those sizes


def _limit(call: Call, evaluate: Callable[[list[Value]], Value]) -> Value:
    failures: list[Exception] = []
    for least_size in (0, 1):  # an input may be tiny, or a zero that was rounded
        lines = _directions(call.leaves, least_size)
        found = [_along(call.leaves, direction, evaluate, failures) for direction in lines]
        # At the edge of its domain, a function has only one side.
        if estimates := [x for x in found if x is not None]:
            break
    else:
        if failures and not isinstance(failures[0], ArithmeticError | ValueError):
            raise failures[0]
        raise DifferentiationError(
            "limit finds the derivative in doubt, or not finite, at the points nearby too. If the "
            "function bisects, use scipy.optimize.brentq in it."
        ) from (failures[0] if failures else None)
    best = min(estimates, key=lambda x: x.error)
    for other in estimates:
        sizes = [*map(max, best.sizes, other.sizes)]
        if other.error > _ACCEPTABLE:
            raise _no_limit("it does not settle as the point is approached")
        if _distance(best.leaves, other.leaves, sizes) > _SAME + 10 * other.error:
            raise _no_limit("it depends on the side from which the point is approached")
    results, leaves = Results(), list(best.output.all_leaves)
    for i, x in zip(best.output.varying, best.leaves):
        is_count = np.asarray(peek(leaves[i])).dtype.kind in "biu" if not np.ndim(x) else False
        leaves[i] = leaves[i] if is_count else results.give(x, leaves[i])
    return unflatten(best.output.structure, leaves)


def _no_limit(why: str) -> DifferentiationError:
    return DifferentiationError(
        f"The derivative has no limit here: {why}. So the function is not smooth at this point. "
        "Move the point, or smooth the function."
    )


def _directions(point: Sequence[Value], least_size: float) -> Iterator[list[Array]]:
    """Two lines, each from both sides. The first keeps a point of zeros positive."""
    for line, side in itertools.product((0, 1), (1, -1)):
        direction = []
        for k, x in enumerate(point):
            sizes = np.abs(array_module(x).asarray(_bare(x)))
            sizes = np.maximum(np.where(sizes > 0, sizes, min(_largest(sizes), 1) or 1), least_size)
            parts = irregular(1000 * k + 77 * line, sizes.size).reshape(sizes.shape) - 0.9 * line
            parts = np.where(np.abs(parts) < 0.1, 0.3, parts)
            parts = parts * np.exp(1j * (1 + line)) if np.iscomplexobj(peek(x)) else parts
            step = side * sizes * array_module(x).asarray(parts)
            direction.append(step.astype(np.result_type(peek(x)))[()])
        yield direction


def _along(
    point: Sequence[Value], direction: list[Array], evaluate: Function, failures: list[Exception]
) -> _Estimate | None:
    """The best of the extrapolations from five steps in a row. None if there are not that many."""
    row: list[Tree] = []
    best = None
    for k, step in enumerate(_STEPS):
        try:
            with Findings() as findings, np.errstate(all="ignore"):
                output = Tree(evaluate([x + step * v for x, v in zip(point, direction)]))
            is_sound = not findings.certain and np.isfinite(sum(map(_largest, output.leaves)))
        except Exception as error:  # the point may be outside the domain
            failures.append(error)
            is_sound = False
        row = [*row[-4:], output] if is_sound else []
        if len(row) == 5:
            columns = list(zip(*[x.leaves for x in row], strict=True))
            coarse, fine = ([_extrapolated(xs[start:]) for xs in columns] for start in (0, 1))
            sizes = [max(map(_largest, xs)) for xs in columns]
            error_size = _distance(coarse, fine, sizes)
            if best is None or error_size <= max(best.error, _CONVERGED):
                best = _Estimate(output, fine, sizes, error_size)
        if best is not None and best.error <= _CONVERGED and k + 1 >= _SURELY_TAKEN:
            break
    return best


def _extrapolated(values: Sequence[Array]) -> Array:
    return functools.reduce(operator.add, map(operator.mul, _CUBIC, values))


def _distance(a: Sequence[Array], b: Sequence[Array], sizes: Sequence[float]) -> float:
    noise = 1e-9 * max(sizes, default=0)  # in a part of the result that is really zero
    return max([_largest(x - y) / (n + noise) for x, y, n in zip(a, b, sizes) if n], default=0)


def _largest(x: Value) -> float:
    return float(np.max(np.abs(_bare(x)))) if np.size(peek(x)) else 0.0


def _bare(x: Value) -> Array:
    """For the choice of steps, which no derivative passes through. `jit` guards it."""
    return plain(detach(x), "limit", "")
