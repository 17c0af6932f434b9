"""How a function of ``scipy.linalg`` is defined: SciPy computes the value, and we add derivatives.

A rule or twin names the arrays as SciPy does, and the options that it allows for after a ``*``.
Any other option that may change the derivative is refused.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from fwdgrad.core import defjvp_argnums
from fwdgrad.errors import UnsupportedOption, refusal
from fwdgrad.numpy.arrays import Array
from fwdgrad.numpy.numpy_wrapper import F, asarray, composite, converted
from fwdgrad.numpy.rules.twins import twinned
from fwdgrad.numpy.signatures import Parameters
from fwdgrad.rule_types import Arguments, Function, Keywords
from fwdgrad.tracer import Primitive

_NO_EFFECT_ON_DERIVATIVE = {
    "check_finite",
    "lwork",
    "driver",
    "lapack_driver",
    "blocksize",
    "method",
    "balanced",
    "tol",
    "max_ev",
}
_PAIRS = {"c_and_lower", "lu_and_piv", "cb_and_lower"}


def linalg_rule(func: Function) -> Callable[[F], F]:
    """Give ``func`` the rule ``(tangents, ans, *arrays, **options)``. A constant's tangent is None."""

    def register(rule: F) -> F:
        names = _arrays_of(rule)[2:]

        def compute(*arrays: Array, **options: object) -> Any:
            return func(**dict(zip(names, arrays)), **options)

        def tangent(
            argnums: list[int], gs: list[Array], ans: object, args: Arguments, kwargs: Keywords
        ) -> Any:
            given = dict(zip(argnums, gs))
            tangents = [given.get(i) for i in range(len(args))]
            # A traced value may be a Python float.
            arrays = [x if x is None else asarray(x) for x in args]
            return _apply(func, rule, tangents, ans, *arrays, **kwargs)

        op = Primitive(compute, f"scipy.linalg.{func.__name__}")
        defjvp_argnums(op, tangent)
        _define(func, names, lambda **given: op(*[given.pop(x, None) for x in names], **given))
        return rule

    return register


def linalg_twin(func: Function) -> Callable[[F], F]:
    """Give ``func`` the derivatives of ``twin(ans, *arrays, **options)``. See `twinned`."""

    def register(twin: F) -> F:
        parameters = Parameters(func)

        @functools.wraps(func)
        def compute(**given: object) -> Any:
            args, kwargs = parameters.by_position(given)  # solveh_banded needs positional arrays
            return func(*args, **kwargs)

        definition = twinned(compute, lambda ans, **given: _apply(func, twin, ans, **given))
        _define(func, _arrays_of(twin)[1:], definition)
        return twin

    return register


def _arrays_of(definition: Function) -> list[str]:
    code = definition.__code__
    return list(code.co_varnames[: code.co_argcount])


def _define(func: Function, arrays: list[str], definition: Function) -> None:
    parameters = Parameters(func)

    @composite(func, integers=True)
    def by_keyword(*args: object, **kwargs: object) -> Any:
        given = parameters.by_name(args, kwargs)
        # overwrite_a=True only allows overwriting, and the rules still need the arrays.
        given = {name: x for name, x in given.items() if not name.startswith("overwrite_")}
        for name in given.keys() & _PAIRS:
            given[name] = asarray(given[name][0]), given[name][1]
        return definition(**converted(given, arrays, kept=_PAIRS))


def _apply(func: Function, definition: Function, /, *args: object, **given: object) -> Any:
    """Call a rule or twin with the options that it names, and refuse any other that may matter."""
    code = definition.__code__
    known = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    try:
        for name in given.keys() - known - _NO_EFFECT_ON_DERIVATIVE:
            raise UnsupportedOption(f"{name}=")
        return definition(*args, **{name: x for name, x in given.items() if name in known})
    except UnsupportedOption as option:
        raise refusal(f"scipy.linalg.{func.__name__} with {option}", "Leave that out") from None


def columns(x: Array, b: Array) -> Array:
    """``x`` as a matrix or a stack of them. It is one column if the right-hand side ``b`` is."""
    return x if x is None or b.ndim > 1 else x[..., None] if x.ndim else x.reshape(1, 1)


def total(*terms: Array | None) -> Array:
    """The sum of those that are not None."""
    first, *rest = (term for term in terms if term is not None)
    return sum(rest, first)
