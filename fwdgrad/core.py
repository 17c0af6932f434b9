"""Forward mode: every traced value carries its tangent, and every primitive has a rule for it.

A rule takes the tangent `g` of an argument, the answer and the arguments, and returns what that
argument adds to the tangent of the answer: for `sin(x)` it is `g * cos(x)`. Nothing is kept of
earlier steps, so memory does not grow with their number.
"""

from __future__ import annotations

import contextvars
import functools
import itertools
from collections.abc import Callable, Iterable
from typing import Literal, Self

import numpy as np

from .containers import flatten, is_container, leaves_like, unflatten
from .definitions import as_primitive, set_jvp_rule
from .errors import DifferentiationError
from .observers import Observation, Phase, observers, observers_within, report
from .rule_types import Arguments, Form, Function, JVPRule, Keywords, Rules, Tangent, Term, Value
from .tracer import Box, Primitive, Trace, current, peek, primitive
from .vspace import vspace

ZERO: Tangent = object()  # a tangent known to be zero; not None, which a rule may return by mistake
CONSTANT = JVPRule(lambda argnums, gs, ans, args, kwargs: ZERO, "constant")


class JVPNode:
    """What forward mode knows of a traced value: its tangent."""

    __slots__ = ("g",)

    def __init__(self, g: Tangent) -> None:
        self.g = g


class JVPBox(Box):
    """A value with its tangent."""

    __slots__ = ("_node",)

    def __init__(self, value: Value, trace: Trace, node: JVPNode) -> None:
        self._value, self._trace, self._node = value, trace, node

    @classmethod
    def register(cls, value_type: type) -> None:
        """Make this the box in which forward mode carries values of a type."""
        box_types[value_type] = cls

    @classmethod
    def _pair(cls, value: Value, g: Tangent, trace: Trace) -> Value:
        """A box for a value and what its rule returned. A subclass may adjust that first."""
        return cls(value, trace, JVPNode(g))


box_types: dict[type, type[JVPBox]] = {}  # by the type of the value


class JVPTrace(Trace):
    def __init__(self) -> None:
        super().__init__()
        # The steps that `inspect` wants to see, if at least so many of their operands are traced.
        self.inspected: dict[Rules, int] = {}
        self.is_alert = False  # whether it wants to see all

    def __enter__(self) -> Self:
        super().__enter__()
        with np.errstate(all="ignore"):  # only the function itself may warn, not our rules
            self._quiet = contextvars.copy_context()
        return self

    def __exit__(self, *exception: object) -> None:
        super().__exit__(*exception)
        self._quiet = contextvars.Context()  # the old one holds this trace, and would keep it alive

    def process(self, op: Primitive, args: Arguments, kwargs: Keywords) -> Value:
        """One step: open the boxes, compute the value, apply the rule, and box the two together."""
        values: list[Value] = []
        argnums, gs, compute = [], [], op.kernel
        for arg in args:
            if isinstance(arg, Box):
                if arg._trace is self:
                    argnums.append(len(values))
                    gs.append(arg._node.g)  # type: ignore[attr-defined]
                    arg = arg._value
                if isinstance(arg, Box):
                    compute = op  # a lower level still has to see the call
            values.append(arg)
        rules = op.rules
        if (rule := rules.jvp) is None:
            raise missing_rule(op.name)
        ans = compute(*values, **kwargs)
        context, is_observed = self._quiet.copy(), observers.get()
        if is_observed:
            context.run(observers.set, observers_within(Phase("rule", op.name, self)))
        g = context.run(rule.apply, argnums, gs, ans, values, kwargs)
        result = self.box(ans, g, op.name)
        if self.is_alert or (rules in self.inspected and len(gs) >= self.inspected[rules]):
            self.inspect(op, args, kwargs, result)
        if is_observed:
            report(Observation("primitive", self, args, result, op.name, op, kwargs, g))
        return result

    def inspect(self, op: Primitive, args: Arguments, kwargs: Keywords, result: Value) -> None:
        """A subclass may check here that the step is smooth: see `singular`."""

    def bypass(self, op: Primitive, args: Arguments, kwargs: Keywords) -> Value:
        if op.rules.jvp is CONSTANT:  # to compare a value that was kept loses nothing
            return op(*[x._value if self.owns(x) else x for x in args], **kwargs)
        return super().bypass(op, args, kwargs)

    def box(self, value: Value, g: Tangent, source: str) -> Value:
        """Pair a value with its tangent. A container of values becomes a container of boxes."""
        if g is ZERO:
            return value
        if g is None or (isinstance(g, Box) and g._trace.level >= self.level):
            g = self._check_suspect(g, source)
        if box_type := box_types.get(type(value)) or box_types.get(type(peek(value))):
            return box_type._pair(value, g, self)
        return self._box_leaves(value, g, source)

    def _box_leaves(self, value: Value, g: Tangent, source: str) -> Value:
        if not is_container(type(value)):
            vspace(value)  # refuses everything but what cannot vary
            return value
        leaves, structure = flatten(value)
        gs = leaves_like(structure, g, f"The tangent from {source}")
        boxes = [x if x is None else self.box(x, g, source) for x, g in zip(leaves, gs)]
        return unflatten(structure, boxes)

    def unbox(self, x: Value) -> tuple[Value, Tangent]:
        """The value and tangent of ``x``, which need not depend on this trace's input."""
        x = current(x)
        return (x._value, x._node.g) if self.owns(x) else (x, ZERO)

    def _check_suspect(self, g: Tangent | None, source: str) -> Tangent:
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


def defjvp_argnums(fun: Function, jvpmaker: Function) -> None:
    """Set one rule for all arguments at once: ``jvpmaker(argnums, gs, ans, args, kwargs)``."""
    set_jvp_rule(as_primitive(fun), JVPRule(jvpmaker, "joint", lambda argnum: jvpmaker))


def defjvp_argnum(fun: Function, jvpmaker: Function) -> None:
    """Set one rule for any one argument: ``jvpmaker(argnum, g, ans, args, kwargs)``."""

    def rule_for(argnum: int) -> Function:
        return lambda g, ans, /, *args, **kwargs: jvpmaker(argnum, g, ans, args, kwargs)

    _sum_over_arguments(as_primitive(fun), rule_for, "any argument", lambda argnum: jvpmaker)


def defjvp(
    fun: Function,
    *jvpfuns: Function | Literal["same"] | None,
    argnums: Iterable[int] | None = None,
) -> None:
    """Set a rule ``(g, ans, *args, **kwargs)`` for each argument, or for those in ``argnums``.

    ``"same"`` says that ``fun`` is linear in that argument, and None that its derivative is zero.
    """
    op = as_primitive(fun)
    positions = itertools.count() if argnums is None else argnums
    terms = dict(zip(positions, jvpfuns, strict=argnums is not None))
    rules: dict[int, Function] = {}
    for argnum, term in terms.items():
        if term == "same":
            rules[argnum], op.rules.may_be_linear = same_function(op, argnum), True
        elif term is None or callable(term):
            rules[argnum] = term or (lambda *args, **kwargs: ZERO)
        else:
            raise TypeError(f"Each rule for {op.name} must be a function, 'same' or None.")
    _sum_over_arguments(op, rules.get, "by argument", terms.get)


def def_linear(fun: Function) -> None:
    """Declare ``fun`` linear in each of its arguments separately, as a matrix product is."""
    op = as_primitive(fun)
    op.rules.may_be_linear = True
    _sum_over_arguments(op, functools.partial(same_function, op), "by argument", lambda _: "same")


def register_notrace(node_type: type, fun: Function) -> None:
    """Declare ``fun`` piecewise constant: its results carry no tangent."""
    if node_type is not JVPNode:
        raise TypeError("The first argument of register_notrace must be JVPNode.")
    set_jvp_rule(as_primitive(fun), CONSTANT)


def same_function(op: Primitive, i: int) -> Function:
    """The rule for an argument that ``op`` is linear in: ``op`` itself, applied to the tangent."""
    if i == 0:  # as it nearly always is, and then no arguments need be copied
        return lambda g, ans, x, /, *args, **kwargs: op(g, *args, **kwargs)
    return lambda g, ans, /, *args, **kwargs: op(*args[:i], g, *args[i + 1 :], **kwargs)


def _sum_over_arguments(
    op: Primitive,
    rule_for: Callable[[int], Function | None],
    form: Form,
    written: Callable[[int], Term],
) -> None:
    """The chain rule: the tangent of the answer is the sum of what each argument adds."""

    def add_up(
        argnums: list[int], gs: list[Tangent], ans: Value, args: Arguments, kwargs: Keywords
    ) -> Tangent:
        if len(gs) == 1 and (rule := rule_for(argnums[0])):  # a sum of one term
            return rule(gs[0], ans, *args, **kwargs)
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

    set_jvp_rule(op, JVPRule(add_up, form, written))


@primitive
def detach(x: Value) -> Value:
    """``x`` without its tangents, at every level."""
    return x


detach.expansion = detach.fun
register_notrace(JVPNode, detach)
