"""What the rules of `scipy.special` share: a ufunc is defined by its partial derivatives."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from fwdgrad.definitions import as_primitive, set_jvp_rule
from fwdgrad.errors import refusal
from fwdgrad.numpy.arrays import Array, dtype_of, is_complex
from fwdgrad.numpy.devices import placed_together
from fwdgrad.numpy.kernels.elementwise import speed_up_ufunc
from fwdgrad.numpy.linear_core import scale, to_dtype
from fwdgrad.numpy.partials import like, unless_saturated
from fwdgrad.rule_types import Arguments, Function, JVPRule, Keywords, Value

Partial = Function

GIVE_A_RULE = "Give the call a rule with fwdgrad.custom_jvp"


def double(x: Array | float) -> Array:
    return like(x, np.complex128(0) if is_complex(x) else np.float64(0))


def _operand(x: Array, partial: Partial | str) -> Array:
    if isinstance(partial, str) and dtype_of(x).kind in "iub":
        return to_dtype(x, np.dtype("long"))  # an integer order picks SciPy's algorithm
    return double(x)


def def_partials(fun: Function, *partials: Partial | str, analytic: bool = True) -> None:
    """Give each argument its partial ``(ans, *args)``, or its name if it has no derivative here.

    Partials are computed in double precision, as SciPy computes the values, so that one choice
    between a formula and its series serves every dtype. Several results have a tuple of partials.
    A function that is not ``analytic`` has no such partials at complex arguments.
    """
    op = as_primitive(fun)

    def rule(
        argnums: list[int], gs: list[Array], ans: Any, args: Arguments, kwargs: Keywords
    ) -> Any:
        several = isinstance(ans, tuple)
        # Numbers join the arrays, since np.where of numbers alone gives a NumPy array.
        args = placed_together(list(map(_operand, args, partials)))
        if not analytic and any(map(is_complex, args)):
            raise refusal(f"scipy.special.{op.name} at a complex argument", GIVE_A_RULE)
        if np.finfo(dtype_of(ans[0] if several else ans)).bits < 64:
            ans = op(*args)
        terms = []
        for argnum, g in zip(argnums, gs):
            if isinstance(partial := partials[argnum], str):
                raise refusal(f"scipy.special.{op.name} in its argument {partial}", GIVE_A_RULE)
            slopes = partial(ans, *args)
            pairs = zip(ans, slopes) if several else [(ans, slopes)]
            others = *args[:argnum], *args[argnum + 1 :]
            terms.append(
                [scale(unless_saturated(g, y, args[argnum], *others), slope) for y, slope in pairs]
            )
        totals = tuple(functools.reduce(np.add, column) for column in zip(*terms))
        return totals if several else totals[0]

    set_jvp_rule(op, JVPRule(rule, "partials", partials.__getitem__))  # type: ignore[arg-type]
    speed_up_ufunc(op)


def power_series(coefficients: Sequence[Value], x: Array) -> Array:
    """By Horner's rule. The constant term comes first."""
    total = coefficients[-1]
    for coefficient in coefficients[-2::-1]:
        total = total * x + coefficient
    return total


def ratio(x: Array, y: Array) -> Array:
    """``x / y``, which is zero for ``x == 0`` even at ``y == 0``."""
    return x / np.where((x == 0) & (y == 0), np.inf, y)
