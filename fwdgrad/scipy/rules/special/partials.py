"""What the rules of `scipy.special` share: a ufunc is defined by its partial derivatives."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fwdgrad.containers import leaves_of
from fwdgrad.core import defjvp_argnums
from fwdgrad.errors import DifferentiationError
from fwdgrad.numpy.arrays import Array, dtype_of, is_complex
from fwdgrad.numpy.devices import DEVICE_TYPES, on_device, to_device
from fwdgrad.numpy.linear_core import scale, to_dtype
from fwdgrad.numpy.numpy_wrapper import composite
from fwdgrad.numpy.partials import like
from fwdgrad.numpy.rules.twins import twinned
from fwdgrad.tracer import as_primitive

Partial = Callable[..., Any]


def on_either_side(func: Any) -> Any:
    """A Python function of SciPy does not dispatch, so CuPy's arrays go to its namesake there."""

    @functools.wraps(func)
    def call(*args: Any, **kwargs: Any) -> Any:
        if DEVICE_TYPES and any(map(on_device, leaves_of((args, kwargs)))):
            namesake = getattr(importlib.import_module("cupyx.scipy.special"), func.__name__, func)
            return namesake(*args, **kwargs)
        return func(*args, **kwargs)

    return call


def double(x: Array) -> Array:
    return like(x, np.complex128(0) if is_complex(x) else np.float64(0))


def _operand(x: Array, partial: Partial | str) -> Array:
    if isinstance(partial, str) and dtype_of(x).kind in "iub":
        return to_dtype(x, np.dtype("long"))  # an integer order picks SciPy's algorithm
    return double(x)


def def_partials(fun: Any, *partials: Partial | str, analytic: bool = True) -> None:
    """Give each argument its partial ``(ans, *args)``, or its name if it has no derivative here.

    Partials are computed in double precision, as SciPy computes the values, so that one choice
    between a formula and its series serves every dtype. Several results have a tuple of partials.
    A function that is not ``analytic`` has no such partials at complex arguments.
    """
    op = as_primitive(fun)

    def rule(argnums: list[int], gs: list[Array], ans: Any, args: Any, kwargs: Any) -> Any:
        several, args = isinstance(ans, tuple), list(map(_operand, args, partials))
        if DEVICE_TYPES and any(map(on_device, args)):  # np.where of numbers gives a host array
            args = list(map(to_device, args))
        if not analytic and any(map(is_complex, args)):
            raise refusal(op.name, "at a complex argument")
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


def special_twin(func: Any) -> Callable[[Partial], Partial]:
    """Like `twin_of`, for a Python function that may be given CuPy's arrays."""

    def register(twin: Partial) -> Partial:
        composite(func)(twinned(on_either_side(func), twin))
        return twin

    return register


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
