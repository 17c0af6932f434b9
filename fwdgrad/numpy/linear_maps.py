"""Declaring a primitive linear, so that a rule may apply it to a tangent in every mode.

One declaration has all that a linear primitive needs:

- Its JVP rule is the primitive itself, applied to the tangents.
- A *batch rule* ``(argnums, *args, **kwargs)`` applies it to many tangents at once. The arguments
  at ``argnums`` have a first axis along which those are stacked, and so has the result.
- A *transpose* ``(ct, *args, **kwargs)`` turns the cotangent of the result into that of an
  argument. The backward pass sums it over broadcast axes and casts it. Complex numbers are not
  conjugated, as in autograd.
- A *sparsity rule* ``(step, *args, **kwargs)`` is given, for each tangent, an array that says which
  inputs each entry depends on, and returns such an array: see `dependence`.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Sequence

from ..core import defjvp
from ..definitions import as_primitive, set_jvp_rule
from ..rule_types import (
    Arguments,
    Function,
    JVPRule,
    Keywords,
    Linearity,
    Term,
    TransposeRule,
    Value,
)
from ..tracer import Primitive
from .arrays import Array, shape_of, zeros
from .dependence import Nodes, SparsityStep

FIRST, SECOND, BOTH, ALL = range(1), range(1, 2), range(2), range(sys.maxsize)

# For entries along the flattened last axes: entry outs[k] of the result depends on entry ins[k].
Links = Callable[..., tuple[Array, Array]]


def def_linear_op(
    op: Primitive,
    argnums: range = FIRST,
    *,
    jointly: bool = False,
    elementwise: bool = False,
    batch: Function | None = None,
    transpose: Sequence[Function | None] | TransposeRule,
    sparsity: Function,
    sparsity_reads_options: bool = True,
) -> None:
    """Declare ``op`` linear in the arguments at ``argnums``: ``jointly``, or in one at a time.

    A JVP rule that it already has stays. With no ``batch`` rule, it has to treat a first axis as a
    stack by itself. There is a ``transpose`` for each argument, or one rule for all.
    """
    if op.rules.jvp is None and jointly:
        def_jointly_linear(op, argnums)
    elif op.rules.jvp is None:
        same: list[Term] = ["same"] * len(argnums)
        defjvp(op, *same, argnums=argnums)
    if isinstance(transpose, TransposeRule):
        op.rules.transpose = transpose
    else:
        deftranspose(op, *transpose)
    batch = batch or (lambda argnums, *args, **kwargs: op(*args, **kwargs))
    op.rules.linearity = Linearity(
        op, argnums, jointly, elementwise, batch, sparsity, sparsity_reads_options
    )


def def_linear_map(
    op: Primitive, transpose: Callable[..., Array], axes: int = 1, links: Links | None = None
) -> None:
    """`def_linear_op` for an ``op(x, *options)`` that works on the last ``axes`` axes of ``x``.

    It accepts any other axes before those, even empty ones. No option may have more of them than
    ``x``: a batch, which goes first, would meet the wrong one. Each entry of the result depends on
    all entries along those axes, unless ``links(x, *options)`` says on which. Of a float array, that
    may read only the shape.
    """

    def sparsity(step: SparsityStep, x: Nodes, *options: Value, **named: Value) -> Nodes:
        if links is None:
            return step.graph.along(x, range(-axes, 0))
        flat = x.reshape(*x.shape[:-axes], math.prod(x.shape[-axes:]))
        outs, ins = links(x, *options, **named)
        return step.graph.linked(flat, outs, ins, math.prod(step.shape[-axes:])).reshape(step.shape)

    def_linear_op(op, transpose=[transpose], sparsity=sparsity, sparsity_reads_options=bool(links))


def def_jointly_linear(op: Primitive, linear: range = ALL) -> None:
    """Give ``op`` the JVP rule of a function that is linear in its leading arguments together."""

    def on_tangents(
        argnums: list[int], gs: list[Array], ans: Array, args: Arguments, kwargs: Keywords
    ) -> Array:
        if len(gs) < min(len(linear), len(args)):
            given = dict(zip(argnums, gs))
            gs = [given[i] if i in given else zeros(shape_of(x), ans) for i, x in zip(linear, args)]
        return op(*gs, *args[linear.stop :], **kwargs)

    set_jvp_rule(op, JVPRule(on_tangents, "jointly linear"))


def deftranspose(fun: Function, *rules: Function | None) -> None:
    """Give a linear primitive its transpose, which is all that reverse mode needs of it.

    There is one rule ``(cotangent, *args, **kwargs)`` for each argument, or None for one that
    ``fun`` is not linear in. The argument that a rule is for arrives as zeros of its shape.

    >>> import numpy as np
    >>> from fwdgrad import grad
    >>> from fwdgrad.extend import def_linear, primitive
    >>> twice = primitive(lambda x: np.tile(x, 2))
    >>> def_linear(twice)
    >>> deftranspose(twice, lambda ct, x: ct[: len(x)] + ct[len(x) :])
    >>> grad(lambda x: twice(x) @ np.arange(4.0))(np.ones(2))
    array([2., 4.])
    """
    op = as_primitive(fun)
    if not all(rule is None or callable(rule) for rule in rules):
        raise TypeError(f"Each transpose of {op.name} must be a function or None.")
    given = {argnum: rule for argnum, rule in enumerate(rules) if rule}

    def each(argnums: list[int], ct: Array, args: Arguments, kwargs: Keywords) -> list[Array]:
        return [given[argnum](ct, *args, **kwargs) for argnum in argnums]

    op.rules.transpose, op.rules.may_be_linear = TransposeRule(each, given), True


def has_transpose(op: Primitive, argnums: list[int]) -> bool:
    rule = op.rules.transpose
    return rule is not None and all(argnum in rule.argnums for argnum in argnums)
