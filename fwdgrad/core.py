"""Forward mode: every traced value carries its tangent, and every primitive has a rule for it.

A rule takes the tangent `g` of an argument, the answer and the arguments, and returns what that
argument adds to the tangent of the answer: for `sin(x)` it is `g * cos(x)`. Nothing is kept of
earlier steps, so memory does not grow with their number.
"""

from __future__ import annotations

import contextvars
import functools
import itertools
import threading
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal, Self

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


class _Decisions(threading.local):
    """An integrator listens for steps such as ``t < a``, since its callback may jump at them."""

    listener: Callable[..., None] | None = None


decisions = _Decisions()


class JVPTrace(Trace):
    def __enter__(self) -> Self:
        super().__enter__()
        with np.errstate(all="ignore"):  # only the function itself may warn, not our rules
            self.quiet = contextvars.copy_context()
        return self

    def __exit__(self, *exception: object) -> None:
        super().__exit__(*exception)
        self.quiet = contextvars.Context()  # the old one holds this trace, and would keep it alive

    def bypass(self, op: Primitive, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        if op.rules.get(JVPNode, ...) is None:  # to compare a value that was kept loses nothing
            return op(*[x._value if self.owns(x) else x for x in args], **kwargs)
        return super().bypass(op, args, kwargs)

    def process(self, op: Primitive, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        values, argnums, gs = list(args), [], []
        compute = op.fun
        for argnum, arg in enumerate(args):
            if isinstance(arg, Box):
                if arg._trace is self:
                    argnums.append(argnum)
                    gs.append(arg._node.g)
                    values[argnum] = arg = arg._value
                if isinstance(arg, Box):
                    compute = op  # a lower level still has to see the call
        if JVPNode not in op.rules:
            raise missing_rule(op.name)
        ans, rule = compute(*values, **kwargs), op.rules[JVPNode]
        g = ZERO if rule is None else self.quiet.copy().run(rule, argnums, gs, ans, values, kwargs)
        if g is ZERO and decisions.listener:
            decisions.listener(self, op, gs, ans, values)
        return self.box(ans, g, op.name)

    def box(self, value: Any, g: Any, source: str) -> Any:
        """Pair a value with its tangent. A container of values becomes a container of boxes."""
        if g is ZERO:
            return value
        if g is None or (isinstance(g, Box) and g._trace.level >= self.level):
            g = self._check_suspect(g, source)
        box_type = Box._types.get(type(value))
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

    def rule_for(argnum: int) -> Rule:
        return lambda g, ans, /, *args, **kwargs: jvpmaker(argnum, g, ans, args, kwargs)

    _sum_over_arguments(as_primitive(fun), rule_for)


def defjvp(
    fun: Any, *jvpfuns: Rule | Literal["same"] | None, argnums: Iterable[int] | None = None
) -> None:
    """Set a rule ``(g, ans, *args, **kwargs)`` for each argument, or for those in ``argnums``.

    ``"same"`` says that ``fun`` is linear in that argument, and None that its derivative is zero.
    """
    op = as_primitive(fun)
    rules: dict[int, Rule] = {}
    positions = itertools.count() if argnums is None else argnums
    for argnum, rule in zip(positions, jvpfuns, strict=argnums is not None):
        if rule == "same":
            rules[argnum] = _same(op, argnum)
        elif rule is None or callable(rule):
            rules[argnum] = rule or (lambda *args, **kwargs: ZERO)
        else:
            raise TypeError(f"Each rule for {op.name} must be a function, 'same' or None.")
    _sum_over_arguments(op, rules.get)


def def_linear(fun: Any) -> None:
    """Declare ``fun`` linear in each of its arguments separately, as a matrix product is."""
    op = as_primitive(fun)
    _sum_over_arguments(op, functools.partial(_same, op))


def register_notrace(node_type: type, fun: Any) -> None:
    """Declare ``fun`` piecewise constant: its results carry no tangent."""
    if node_type is not JVPNode:
        raise TypeError("The first argument of register_notrace must be JVPNode.")
    as_primitive(fun).rules[JVPNode] = None


def _same(op: Primitive, i: int) -> Rule:
    op.may_be_linear = True
    return lambda g, ans, /, *args, **kwargs: op(*args[:i], g, *args[i + 1 :], **kwargs)


def _sum_over_arguments(op: Primitive, rule_for: Callable[[int], Rule | None]) -> None:
    """The chain rule: the tangent of the answer is the sum of what each argument adds."""

    def add_up(argnums: list[int], gs: list[Any], ans: Any, args: Any, kwargs: Any) -> Any:
        total = ZERO
        for argnum, g in zip(argnums, gs):
            rule = rule_for(argnum)
            if rule is None:
                raise missing_rule(f"argument {argnum} of {op.name}")
            term = rule(g, ans, *args, **kwargs)
            if total is ZERO or term is None:
                total = term
            elif term is not ZERO and total is not None:
                total = total + term if hasattr(ans, "__float__") else vspace(ans).add(total, term)
        return total

    op.rules[JVPNode] = add_up


@primitive
def detach(x: Any) -> Any:
    """``x`` without its tangents, at every level."""
    return x


detach.expansion = detach.fun
register_notrace(JVPNode, detach)
