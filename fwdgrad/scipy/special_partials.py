"""What the rules of `scipy.special` share: a ufunc is defined by its partial derivatives."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..core import defjvp_argnums
from ..errors import DifferentiationError
from ..numpy.linear_core import scale
from ..numpy.numpy_wrapper import Array, dtype_of, is_complex
from ..numpy.partials import like
from ..tracer import as_primitive

Partial = Callable[..., Any]


def double(x: Array) -> Array:
    return like(x, np.complex128(0) if is_complex(x) else np.float64(0))


def def_partials(fun: Any, *partials: Partial | str) -> None:
    """Give each argument its partial ``(ans, *args)``, or its name if it has no derivative here.

    Partials are computed in double precision, as SciPy computes the values, so that one choice
    between a formula and its series serves every dtype. Several results have a tuple of partials.
    """
    op = as_primitive(fun)

    def rule(argnums: list[int], gs: list[Array], ans: Any, args: Any, kwargs: Any) -> Any:
        several, args = isinstance(ans, tuple), [double(x) for x in args]
        if np.finfo(dtype_of(ans[0] if several else ans)).bits < 64:
            ans = op(*args)
        terms = []
        for argnum, g in zip(argnums, gs):
            if isinstance(partial := partials[argnum], str):
                raise refusal(op.name, f"in its argument {partial}")
            slopes = partial(ans, *args)
            terms.append([scale(g, slope) for slope in (slopes if several else [slopes])])
        totals = tuple(functools.reduce(np.add, column) for column in zip(*terms))
        return totals if several else totals[0]

    defjvp_argnums(op, rule)


def refusal(name: str, case: str) -> DifferentiationError:
    return DifferentiationError(
        f"Cannot differentiate scipy.special.{name} {case}. Give the call a rule with "
        "fwdgrad.custom_jvp, or wrap that argument in fwdgrad.stop_gradient if it is a constant."
    )


def power_series(coefficients: Sequence[Any], x: Array) -> Array:
    """By Horner's rule. The constant term comes first."""
    total = coefficients[-1]
    for coefficient in coefficients[-2::-1]:
        total = total * x + coefficient
    return total


def ratio(x: Array, y: Array) -> Array:
    """``x / y``, which is zero for ``x == 0`` even at ``y == 0``."""
    return x / np.where((x == 0) & (y == 0), np.inf, y)
