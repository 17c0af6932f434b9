"""Primitives that others call, who may hide a traced value in a container, keyword or closure."""

from __future__ import annotations

import functools
from typing import Any

from .containers import Structure, flatten, is_container, leaves_of, map_leaves, unflatten
from .core import CONSTANT, JVPNode, register_notrace
from .errors import DifferentiationError
from .lending import call_on_copies, is_plain_array, lending
from .rule_types import Arguments, Function, JVPRule, Keywords, Rules, Tangent, Value
from .tracer import Box, Primitive, active_traces, plain
from .vspace import vspace
from .wrappers import FunctionLike, require_function


class CheckedPrimitive(Primitive):
    """A user's primitive, as traces see it."""

    def __init__(self, fun: Function) -> None:
        super().__init__(self._run_body, getattr(fun, "__name__", repr(fun)))
        self.body, self.rules.may_be_linear = fun, True

    def _run_body(self, /, *args: Any, **kwargs: Any) -> Any:
        token = active_traces.set(())  # the body runs as it would outside any operator
        try:
            ans = call_on_copies(self.body, *args, **kwargs)
        finally:
            active_traces.reset(token)
        if not holds_box(ans):
            return unshared(ans)
        leaves, structure = flatten(ans)
        action = f"Reaching {self.name} through a closure, unseen by its rule,"
        fix = f"Pass the value to {self.name} as a positional argument."
        return unflatten(structure, [plain(leaf, action, fix) for leaf in leaves])

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return call_checked(self, args, kwargs)


class UserPrimitive(FunctionLike):
    """What the user holds. It passes for the function it wraps, also as a method and in a pickle."""

    __slots__ = ("__dict__", "__weakref__", "_primitive")  # functools.wraps does not copy a slot

    def __init__(self, fun: Function) -> None:
        require_function(fun, "primitive")
        functools.update_wrapper(self, fun, updated=())
        self._primitive = CheckedPrimitive(fun)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if not active_traces.get() and not holds_box((args, kwargs)):
            return self._primitive.body(*args, **kwargs)
        with lending((args, kwargs)):
            return call_checked(self._primitive, args, kwargs)

    def __repr__(self) -> str:
        return repr(self._primitive)

    def __reduce__(self) -> str:
        """By name alone: a copy would have to take the rules along."""
        return self.__qualname__  # type: ignore[attr-defined]


def primitive(fun: Function) -> UserPrimitive:
    """Make ``fun`` one step of a trace. It only ever sees plain values; give it a rule."""
    return UserPrimitive(fun)


def notrace_primitive(fun: Function) -> UserPrimitive:
    """Make ``fun`` a primitive whose results have no derivative."""
    op = UserPrimitive(fun)
    register_notrace(JVPNode, op)
    return op


def unshared(result: Any) -> Any:
    """With copies of its plain arrays: the user's routine may overwrite them in its next call."""
    return map_leaves(lambda x: x.copy("K") if is_plain_array(x) else x, result)


def holds_box(tree: Any) -> bool:
    kind: Any = type(tree)
    if not is_container(kind):
        return isinstance(tree, Box)
    if isinstance(tree, tuple | list):
        return any(map(holds_box, tree))
    if isinstance(tree, dict):
        return any(map(holds_box, tree.values()))
    return any(holds_box(getattr(tree, name, None)) for name in tree.__dataclass_fields__)


def call_checked(op: Primitive, args: Arguments, kwargs: Keywords) -> Value:
    """Call ``op`` so that traces also see the boxes in containers and keywords."""
    hidden = [arg for arg in args if not isinstance(arg, Box)]
    if not holds_box(hidden) and not holds_box(kwargs):
        return Primitive.__call__(op, *args, **kwargs)
    leaves, structure = flatten((tuple(args), kwargs))

    def run(*leaves: Any) -> Any:
        args, kwargs = unflatten(structure, leaves)
        return op.kernel(*args, **kwargs)

    rule = op.rules.jvp
    if rule is not None and rule is not CONSTANT:
        rule = JVPRule(functools.partial(_regroup, op.name, rule, structure), "regrouped")
    return Primitive(run, op.name, Rules(rule, may_be_linear=op.rules.may_be_linear))(*leaves)


def _regroup(
    op_name: str,
    rule: JVPRule,
    structure: Structure | None,
    positions: list[int],
    gs: list[Tangent],
    ans: Value,
    leaves: Arguments,
    _: Keywords,
) -> Tangent:
    """Apply a rule that wants a tangent for each argument and not for each leaf."""
    tangents = dict(zip(positions, gs))
    arg_positions, keyword_positions = unflatten(structure, range(len(leaves)))
    for name, tree in keyword_positions.items():
        if tangents.keys() & leaves_of(tree):
            raise DifferentiationError(
                f"A traced value reached {op_name} as the keyword {name}=, unseen by its rule. "
                "Pass it by position, or wrap it in fwdgrad.stop_gradient."
            )
    argnums, arg_tangents = [], []
    for argnum, tree in enumerate(arg_positions):
        own, shape = flatten(tree)
        if tangents.keys() & own:
            filled = [tangents[i] if i in tangents else vspace(leaves[i]).zeros() for i in own]
            argnums.append(argnum)
            arg_tangents.append(unflatten(shape, filled))
    return rule.apply(argnums, arg_tangents, ans, *unflatten(structure, leaves))
