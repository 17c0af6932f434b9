"""`np.polyval` and its kin, `np.poly1d`, and what they share with `polynomial_series`.

They run NumPy's own code, except where it tests a coefficient for zero.

NumPy drops the highest coefficients of a polynomial while they are zero. One that is being
differentiated may be zero at this point only, so we keep it. A polynomial object carries it along.
An array would be longer than NumPy's, so a function that would return one refuses.
"""

from __future__ import annotations

import functools
import operator
from typing import Any

import numpy as np

from ..containers import leaves_of, map_leaves
from ..core import defjvp
from ..errors import DifferentiationError
from ..mutable.calls import call_function
from ..mutable.opening import boxes_in, opened, wrapped
from ..names import full_name
from ..numpy.arrays import Array, Unconverted, array_module
from ..numpy.devices import can_read_without_waiting
from ..numpy.linear_core import scale
from ..numpy.moduli import with_tangent_of
from ..numpy.numpy_wrapper import asarray
from ..numpy.rules.twins import constant_call, twinned
from ..rewriting.calls import call
from ..rule_types import Function
from ..singular.findings import quiet
from ..singular.steps import check_roots_of
from ..tracer import Primitive, is_differentiated, peek
from .numpy_calls import def_followed, def_helper, def_on_handles, own_code

Definition = Function

_NUMPYS_MODULE = np.poly1d.__init__.__globals__["__name__"]


def varies(*values: object) -> bool:
    return any(map(is_differentiated, boxes_in(values)))


def in_numpys_shape(func: Function, keeping_zeros: Definition) -> Definition:
    """``keeping_zeros``, except that it refuses to return more coefficients than ``func`` does."""

    def shapes(result: object) -> list[Any]:
        return [x.shape for x in leaves_of(result) if isinstance(x, np.ndarray)]

    def definition(*args: object, **kwargs: object) -> Any:
        result = keeping_zeros(*args, **kwargs)
        if boxes_in([result]):
            args, kwargs = map_leaves(lambda x: peek(opened(x)), (args, kwargs))
            if shapes(result) != shapes(func(*args, **kwargs)):
                raise DifferentiationError(
                    f"{full_name(func)} drops a highest coefficient that is zero here, and its "
                    "derivative with it. Leave that coefficient out if it is always zero. Otherwise "
                    "compute with np.poly1d or a class of np.polynomial, which keep it."
                )
        return result

    return definition


def divisor(c: object, highest: int) -> Array:
    """Coefficients to divide by. The quotient has no derivative where their degree drops."""
    c = call_function(np.atleast_1d, (c,), {})
    if varies(c) and len(c) > 1 and c[highest] == 0:
        raise DifferentiationError(
            "Cannot differentiate a division by a traced polynomial whose highest coefficient is "
            "zero. Leave that coefficient out."
        )
    return c


def roots_by(solve: Function, vander: Definition, slope: Definition) -> Definition:
    """NumPy finds the roots r, and p(r) = 0 gives their tangent, whichever coefficients are zero."""

    def rule(g: Array, r: Array, c: Array) -> Array:
        with np.errstate(divide="ignore", invalid="ignore"):  # at a repeated root
            return scale(opened(vander(r, len(c))) @ g, -1 / opened(slope(r, c)))

    op = Primitive(solve, full_name(solve))
    defjvp(op, rule)
    check_roots_of(op)
    return lambda c: wrapped(op(np.atleast_1d(asarray(opened(c)))))


def _trim_zeros(filt: Any, *args: Any, **kwargs: Any) -> Any:
    return filt if varies(filt) else np.trim_zeros(filt, *args, **kwargs)


def _poly1d(c: object) -> Any:
    return call(np.poly1d, c)


def _coefficients(p: object) -> Any:
    return p.coeffs if isinstance(p, np.poly1d) else p


def _polymul(a1: Unconverted, a2: Unconverted) -> Array:
    return call_function(np.convolve, (_poly1d(a1).coeffs, _poly1d(a2).coeffs), {})


def _polydiv(u: Unconverted, v: Unconverted) -> tuple[Array, Array]:
    u, v = call_function(np.atleast_1d, (u,), {}), divisor(v, 0)
    with quiet():  # it tests for zeros to drop, which we put back
        quotient, remainder = own_code(np.polydiv)(u, v)
    length = min(u.size, len(v) - 1)
    if varies(u, v) and len(remainder) < length:  # some of it was dropped
        remainder = np.polysub(u, np.convolve(quotient, v))[-length:]
    return quotient, remainder


def _def_arithmetic(func: Function, on_arrays: Definition) -> None:
    """``func`` gives `np.poly1d` objects if it is given one."""

    def definition(on_arrays: Definition, /, *args: object, **kwargs: object) -> Any:
        if not any(isinstance(x, np.poly1d) for x in (*args, *kwargs.values())):
            return on_arrays(*args, **kwargs)
        named = {name: _coefficients(x) for name, x in kwargs.items()}
        return map_leaves(_poly1d, keeping_zeros(*map(_coefficients, args), **named))

    keeping_zeros = functools.partial(definition, on_arrays)
    def_helper(func, keeping_zeros, _NUMPYS_MODULE)
    def_on_handles(func, functools.partial(definition, in_numpys_shape(func, on_arrays)))


def _polyval(p: object, x: object) -> Any:
    p = _coefficients(p)
    if isinstance(x, np.poly1d) and len(p):  # NumPy starts from 0 * x, whose zeros we would keep
        return functools.reduce(
            lambda y, c: call(operator.add, call(operator.mul, y, x), c), p[1:], _poly1d(p[:1])
        )
    return own_code(np.polyval)(p, x)


def _slope(r: Array, p: Array) -> Array:
    """Without `np.polyder`, which CuPy lacks."""
    return np.polyval(p[:-1] * array_module(p).arange(len(p) - 1, 0, -1), r)


def _poly(seq_of_zeros: Unconverted) -> Array:
    """The eigenvalues of a matrix may have no slope, although its characteristic polynomial has."""
    a = opened(call(np.asarray, seq_of_zeros))
    is_square = a.ndim == 2 and a.shape[0] == a.shape[1] > 0 and can_read_without_waiting(a)
    if is_square and is_differentiated(a) and constant_call(_is_degenerate, a):
        return wrapped(twinned(np.poly, _by_traces)(a))
    return own_code(np.poly)(seq_of_zeros)


def _is_degenerate(a: Array) -> np.bool_:
    values, vectors = np.linalg.eig(a)
    is_close = np.abs(values[:, None] - values) <= 1e-6 * np.abs(values).max()
    return (is_close.sum() > len(a)) | (np.linalg.cond(vectors) > 1e4)


def _by_traces(ans: Array, a: Array) -> Array:
    """The recurrence of Faddeev and LeVerrier, which loses digits on a large matrix."""
    coefficients, term = [ans[0]], a
    for k in range(1, len(a) + 1):
        coefficients.append(with_tangent_of(ans[k], -np.trace(term) / k))
        term = a @ (term + coefficients[-1] * np.eye(len(a)))
    return np.stack(coefficients)


_roots = roots_by(np.roots, np.vander, _slope)

def_followed(np.polyfit, np.trim_zeros)
def_on_handles(np.poly, _poly)
def_helper(np.trim_zeros, _trim_zeros, _NUMPYS_MODULE)
def_on_handles(np.polyval, _polyval)
def_on_handles(np.roots, lambda p: _roots(_coefficients(p)))
_def_arithmetic(np.polymul, _polymul)
_def_arithmetic(np.polydiv, _polydiv)
for _func in (np.polyadd, np.polysub, np.polyder, np.polyint):
    _def_arithmetic(_func, own_code(_func))
