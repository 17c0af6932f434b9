"""Forward mode: every traced value carries its tangent, and every primitive has a rule for it.

A rule takes the tangent `g` of an argument, the answer and the arguments, and returns what that
argument adds to the tangent of the answer: for `sin(x)` it is `g * cos(x)`. Nothing is kept of
earlier steps, so memory does not grow with their number.
"""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal

import numpy as np

from .containers import flatten, is_container, leaves_like, unflatten
from .errors import DifferentiationError
from .tracer import Box, Primitive, Trace, as_primitive, current, primitive
from .vspace import vspace

Rule = Callable[..., Any]

ZERO: Any = object()  # a tangent known to be zero; not None, which a rule may return by mistake


class JVPNode:
    """What forward mode knows of a traced value: its tangent."""

    __slots__ = ("g",)

    def __init__(self, g: Any) -> None:
        self.g = g


class JVPTrace(Trace):
    def process(self, op: Primitive, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        values, argnums, gs = list(args), [], []
        for argnum, arg in enumerate(args):
            if isinstance(arg, Box) and arg._trace is self:
                values[argnum] = arg._value
                argnums.append(argnum)
                gs.append(arg._node.g)
        if JVPNode not in op.rules:
            raise missing_rule(op.name)
        ans, rule = op(*values, **kwargs), op.rules[JVPNode]
        if rule is None:
            return ans
        return self.box(ans, _quietly(rule, argnums, gs, ans, values, kwargs), op.name)

    def box(self, value: Any, g: Any, source: str) -> Any:
        """Pair a value with its tangent. A container of values becomes a container of boxes."""
        if g is ZERO:
            return value
        if g is None or (isinstance(g, Box) and g._trace.level >= self.level):
            g = self._check_suspect(g, source)
        box_type = Box.types.get(type(value))
        if box_type is not None:
            g = box_type._fit(g, value)
            return value if g is None else box_type(value, self, JVPNode(g))
        if not is_container(type(value)):
            vspace(value)  # refuses everything but what cannot vary
            return value
        leaves, structure = flatten(value)
        gs = leaves_like(structure, g, f"The tangent from {source}")
        boxes = [x if x is None else self.box(x, g, source) for x, g in zip(leaves, gs)]
        return unflatten(structure, boxes)

    def unbox(self, x: Any) -> tuple[Any, Any]:
        """The value and tangent of ``x``, which need not depend on this trace's input."""
        x = current(x)
        return (x._value, x._node.g) if self.owns(x) else (x, ZERO)

    def _check_suspect(self, g: Any, source: str) -> Any:
        if g is None:
            raise DifferentiationError(f"The rule of {source} returned None. Return the tangent.")
        g = current(g)
        if isinstance(g, Box) and g._trace.level >= self.level:
            raise DifferentiationError(
                f"The rule of {source} uses a traced value from a closure. "
                f"Pass that value to {source} as a positional argument."
            )
        return g


@np.errstate(all="ignore")  # only the function itself may warn, not our rules
def _quietly(rule: Rule, argnums: Any, gs: Any, ans: Any, args: Any, kwargs: Any) -> Any:
    return rule(argnums, gs, ans, args, kwargs)


def missing_rule(name: str) -> DifferentiationError:
    return DifferentiationError(
        f"There is no derivative rule for {name}. Add one with fwdgrad.extend.defjvp, or, if no "
        "derivative should flow through it, wrap the argument in fwdgrad.stop_gradient."
    )


def defjvp_argnums(fun: Any, jvpmaker: Rule) -> None:
    """Set one rule for all arguments at once: ``jvpmaker(argnums, gs, ans, args, kwargs)``."""
    as_primitive(fun).rules[JVPNode] = jvpmaker


def defjvp_argnum(fun: Any, jvpmaker: Rule) -> None:
    """Set one rule for any one argument: ``jvpmaker(argnum, g, ans, args, kwargs)``."""

    def add_up(argnums: list[int], gs: list[Any], ans: Any, args: Any, kwargs: Any) -> Any:
        total = jvpmaker(argnums[0], gs[0], ans, args, kwargs)
        for i in range(1, len(gs)):
            total = _add(total, jvpmaker(argnums[i], gs[i], ans, args, kwargs), ans)
        return total

    defjvp_argnums(fun, add_up)


def defjvp(
    fun: Any, *jvpfuns: Rule | Literal["same"] | None, argnums: Iterable[int] | None = None
) -> None:
    """Set a rule ``(g, ans, *args, **kwargs)`` for each argument, or for those in ``argnums``.

    ``"same"`` says that ``fun`` is linear in that argument, and None that its derivative is zero.
    """
    op = as_primitive(fun)
    positions = itertools.count() if argnums is None else argnums
    rules = dict(zip(positions, jvpfuns, strict=argnums is not None))
    if not all(rule is None or rule == "same" or callable(rule) for rule in jvpfuns):
        raise TypeError(f"Each rule for {op.name} must be a function, 'same' or None.")

    def of_argument(argnum: int, g: Any, ans: Any, args: Any, kwargs: Any) -> Any:
        if argnum not in rules:
            raise missing_rule(f"argument {argnum} of {op.name}")
        rule = rules[argnum]
        if callable(rule):
            return rule(g, ans, *args, **kwargs)
        return ZERO if rule is None else _substitute(op, argnum, g, ans, args, kwargs)

    defjvp_argnum(op, of_argument)


def def_linear(fun: Any) -> None:
    """Declare ``fun`` linear in each of its arguments separately, as a matrix product is."""
    defjvp_argnum(fun, functools.partial(_substitute, as_primitive(fun)))


def register_notrace(node_type: type, fun: Any) -> None:
    """Declare ``fun`` piecewise constant: its results carry no tangent."""
    if node_type is not JVPNode:
        raise TypeError("The first argument of register_notrace must be JVPNode.")
    as_primitive(fun).rules[JVPNode] = None


def _substitute(op: Primitive, argnum: int, g: Any, ans: Any, args: Any, kwargs: Any) -> Any:
    return op(*args[:argnum], g, *args[argnum + 1 :], **kwargs)


def _add(a: Any, b: Any, ans: Any) -> Any:
    if a is ZERO or b is ZERO:
        return b if a is ZERO else a
    return operator.add(a, b) if hasattr(ans, "__float__") else vspace(ans).add(a, b)


@primitive
def detach(x: Any) -> Any:
    """``x`` without its tangents, at every level."""
    return x


detach.expansion = detach.fun
register_notrace(JVPNode, detach)
