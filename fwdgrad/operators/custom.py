"""Functions that bring their own derivative."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

from ..checked import CheckedPrimitive, unshared
from ..containers import (
    flatten,
    leaves_like,
    leaves_of,
    map_leaves,
    unflatten,
    with_leaves_replaced,
)
from ..core import ZERO, JVPTrace
from ..errors import DifferentiationError
from ..lending import call_on_copies, lending
from ..linear.tangents import LinearTrace
from ..linear.tape import Recording, Tape
from ..linear.transpose import ReverseOnly, transposed
from ..mutable.opening import CONSTANT_TYPES, seen_inside
from ..mutable.scopes import open_scope
from ..numpy.arrays import Array, shape_of, zeros
from ..numpy.devices import NeedsRealArrays
from ..observers import Observation, Phase, during, report
from ..rewriting.calls import call
from ..rule_types import TransposeRule
from ..tracer import Box, Primitive, Trace, current, is_differentiated
from ..vspace import VSpace
from ..wrappers import FunctionLike, name_of, require_function
from .boundary import Results, Tree, positions, zero_tangent
from .calling import call_user, traced_as_handle
from .with_autograd import refuse_outer_autograd


def _top_trace(values: Sequence[Any]) -> Trace | None:
    traces = [x._trace for x in values if isinstance(x, Box)]
    return max(traces, key=lambda trace: trace.level, default=None)


def _interleaved(fixed: dict[int, Any], others: Sequence[Any]) -> tuple[Any, ...]:
    """All the arguments, in their order."""
    rest = iter(others)
    return tuple(fixed[i] if i in fixed else next(rest) for i in range(len(fixed) + len(others)))


class _Custom(FunctionLike):
    """Runs ``f``, unless a JVP trace is on top of its arguments: then the user's rule decides."""

    def __init__(self, f: Callable[..., Any], nondiff_argnums: Sequence[int] = ()) -> None:
        require_function(f, type(self).__name__)
        functools.update_wrapper(self, f, updated=())
        self._f, self._name = f, name_of(f)
        self._nondiff = (nondiff_argnums,) if isinstance(nondiff_argnums, int) else nondiff_argnums
        self._rules: tuple[Callable[..., Any], ...] = ()

    def _jvp(self, fixed: dict[int, Any], primals: Any, gs: list[Any]) -> tuple[Any, Any]:
        """The value and its tangent, given ZERO or a tangent for each leaf of ``primals``."""
        raise NotImplementedError

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        args = self._by_position(args, kwargs)
        fixed = {i: args[i] for i in sorted(positions(self._nondiff, len(args), "nondiff_argnums"))}
        if any(map(is_differentiated, leaves_of(fixed))):
            raise DifferentiationError(
                f"A traced value reached {self._name} in nondiff_argnums, unseen by its rule. Take "
                "it out of nondiff_argnums, or wrap it in fwdgrad.stop_gradient."
            )
        leaves, structure = flatten(tuple(x for i, x in enumerate(args) if i not in fixed))
        refuse_outer_autograd(*leaves)
        given, leaves = leaves, [current(leaf) for leaf in leaves]
        trace = _top_trace(leaves)
        if not isinstance(trace, JVPTrace):
            try:
                result = self._run_body(args)
            except NeedsRealArrays:  # it launches a GPU kernel, so `jit` records it as one step
                args = _interleaved(fixed, unflatten(structure, leaves))
                result = map_leaves(Results.wrap, CheckedPrimitive(self._f)(*args))
            is_traced = any(map(is_differentiated, leaves_of(result)))
            if is_traced and not isinstance(trace, LinearTrace):
                raise self._closure_error()
            return result
        if not self._rules:
            kind = type(self).__name__.removeprefix("custom_")
            raise DifferentiationError(
                f"{self._name} has no rule yet. Give it one with .def{kind}."
            )
        for leaf in leaves:
            if not isinstance(leaf, Box | str | bytes | None) and type(leaf) not in VSpace._makers:
                raise DifferentiationError(
                    f"An argument of {self._name} is a {type(leaf).__name__}, which has no tangent. "
                    "List its position in nondiff_argnums."
                )
        pairs = [trace.unbox(leaf) for leaf in leaves]
        primals = unflatten(structure, [x for x, _ in pairs])
        with during(Phase("rule", self._name, trace)), lending(given):
            pair = self._jvp(fixed, primals, [g for _, g in pairs])
        value, tangent = unshared(map_leaves(current, pair))
        if (top := _top_trace(leaves_of(value))) is not None and top.level >= trace.level:
            raise self._closure_error()
        result = trace.box(value, tangent, self._name)
        report(Observation("custom rule", trace, leaves, result, self._name, rules=self._rules))
        return map_leaves(Results.wrap, result)

    def _run_body(self, args: tuple[Any, ...]) -> Any:
        if open_scope() is None:
            return self._f(*args)
        return seen_inside(call_on_copies(call, self._f, *args))

    def _call_rule(self, which: int, args: Sequence[Any]) -> Any:
        def run(*args: Any) -> Any:
            return call_user(self._rules[which], args, {}, is_rule=True)

        return call_on_copies(run, *with_leaves_replaced(traced_as_handle, args, CONSTANT_TYPES))

    def _by_position(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
        if not kwargs and not getattr(self._f, "__defaults__", None):
            return args
        bound = inspect.signature(self._f).bind(*args, **kwargs)
        bound.apply_defaults()
        if kwargs.keys() & bound.kwargs.keys():
            raise DifferentiationError(
                f"The rule of {self._name} would not see the keyword-only arguments "
                f"{sorted(kwargs.keys() & bound.kwargs.keys())}. Make them positional parameters."
            )
        return bound.args

    def _closure_error(self) -> DifferentiationError:
        return DifferentiationError(
            f"A traced value reached {self._name} through a closure, unseen by its rule. "
            "Pass it as an argument."
        )

    def _pair(self, result: Any, what: str) -> tuple[Any, Any]:
        if not isinstance(result, tuple | list) or len(result) != 2:
            raise TypeError(f"The rule of {self._name} must return a pair {what}.")
        return result[0], result[1]


class custom_jvp(_Custom):
    """``f`` with a forward rule of its own, from which every mode follows.

    >>> import numpy as np
    >>> from fwdgrad import grad
    >>> rounded = custom_jvp(np.round)
    >>> rule = rounded.defjvp(lambda primals, tangents: (rounded(*primals), tangents[0]))
    >>> print(grad(lambda x: rounded(x) ** 2)(2.8))
    6.0
    """

    def defjvp(self, rule: Callable[..., Any]) -> Callable[..., Any]:
        """``rule(*nondiff_args, primals, tangents)`` returns the value and its tangent."""
        self._rules = (rule,)
        return rule

    def _jvp(self, fixed: dict[int, Any], primals: Any, gs: list[Any]) -> tuple[Any, Any]:
        leaves, structure = flatten(primals)
        tangents = [zero_tangent(x) if g is ZERO else unshared(g) for x, g in zip(leaves, gs)]
        args = [*fixed.values(), primals, unflatten(structure, tangents)]
        return self._pair(self._call_rule(0, args), "(value, tangent)")


class custom_vjp(_Custom):
    """``f`` with a reverse rule of its own. If that is linear, its transpose is the forward rule.

    >>> from fwdgrad import deriv, grad
    >>> doubled = custom_vjp(lambda x: x)
    >>> doubled.defvjp(lambda x: (x, None), lambda residuals, ct: (2 * ct,))
    >>> print(grad(doubled)(1.0), deriv(doubled)(1.0))
    2.0 2.0
    """

    def defvjp(self, fwd: Callable[..., Any], bwd: Callable[..., Any]) -> None:
        """``fwd(*args)`` returns ``(value, residuals)``.

        ``bwd(*nondiff_args, residuals, cotangent)`` returns a tuple with a cotangent, or None for
        zero, for each of the other arguments.
        """
        self._rules = fwd, bwd

    def _jvp(self, fixed: dict[int, Any], primals: Any, gs: list[Any]) -> tuple[Any, Any]:
        args = _interleaved(fixed, primals)
        pair = self._pair(self._call_rule(0, args), "(value, residuals)")
        value, residuals = map_leaves(current, pair)
        output, traced = Tree(value), [i for i, g in enumerate(gs) if g is not ZERO]
        tangents = [gs[i] for i in traced]
        tape, given = _top_trace(tangents), (*fixed.values(), residuals)
        taped = isinstance(tape, Tape) and all(map(tape.owns, tangents))
        given = tape.keep(given) if taped else given  # type: ignore[union-attr]
        pull = functools.partial(self._pull, given, Tree(primals), traced, output)

        def push(*tangents: Array) -> list[Array]:
            try:
                return _transpose_of(pull, output, tangents)
            except Exception as error:  # compiled code rejects a tangent in its own ways
                raise ReverseOnly(
                    f"Forward mode needs to trace and transpose the backward rule of {self._name}. "
                    f"Use reverse mode, or custom_jvp. The rule failed with: {error}"
                ) from error

        if not taped:
            return value, output.rebuild(push(*tangents))
        # Reverse mode calls bwd as it is, so that it need be neither traceable nor linear.
        op = _Inlined(push, self._name)
        op.rules.transpose = TransposeRule(lambda argnums, cts, *_: pull(*cts), range(len(traced)))
        found = tape.record(op, list(range(len(traced))), tangents, {}, output.leaves)  # type: ignore[union-attr]
        return value, output.rebuild(found)

    def _pull(self, given: Any, inputs: Tree, traced: list[int], output: Tree, *cts: Any) -> Any:
        found = call_user(self._rules[1], [*given, output.rebuild(cts)], {}, is_rule=True)
        assert inputs.structure is not None
        arguments = inputs.structure.children
        if not isinstance(found, tuple | list) or len(found) != len(arguments):
            raise TypeError(
                f"The backward rule of {self._name} must return a tuple of {len(arguments)} "
                "cotangent(s), one for each argument."
            )
        leaves: list[Any] = []
        for structure, ct, primal in zip(arguments, found, inputs.rebuild(inputs.leaves)):
            name = f"The cotangent from {self._name}"
            leaves += (
                [None] * len(leaves_of(primal)) if ct is None else leaves_like(structure, ct, name)
            )
        spaces = dict(zip(inputs.varying, inputs.array_spaces()))
        return [
            zeros(spaces[i].shape, spaces[i]._example)
            if leaves[i] is None
            else spaces[i]._accept(current(leaves[i]), f"The cotangent from {self._name}")
            for i in traced
        ]


class _Inlined(Primitive):
    """A step of a tape that other traces look into."""

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.fun(*args, **kwargs)


def _transpose_of(pull: Callable[..., Any], output: Tree, tangents: Any) -> list[Array]:
    with Tape() as tape:
        seeds = [tape.input(space.shape, space._example) for space in output.array_spaces()]
        steps = [tape.step_of(ct) for ct in pull(*seeds)]
    found = transposed(Recording([seed._step for seed in seeds], steps), tangents, once=True)
    return [zeros(shape_of(x), x) if g is None else g for g, x in zip(found, seeds)]
