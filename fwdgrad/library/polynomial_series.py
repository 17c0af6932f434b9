"""The functions and classes of `numpy.polynomial`. Nearly all of their code is followed.

The exceptions are the places where NumPy asks whether a coefficient is zero: see `polynomials`.
"""

from __future__ import annotations

import functools
import operator
import types
from types import ModuleType
from typing import Any

import numpy as np
from numpy import polynomial
from numpy.polynomial import polyutils

from ..definitions import define, table
from ..mutable.calls import call_function
from ..numpy.arrays import Array, Operand, Unconverted
from ..rewriting.calls import call
from ..rule_types import Function
from ..tracer import peek
from .numpy_calls import def_helper, own_code, replaces
from .polynomials import Definition, divisor, in_numpys_shape, roots_by, varies

_PACKAGE = "numpy.polynomial"


def _array(c: Unconverted) -> Array:
    return call_function(np.array, (c,), {"ndmin": 1})


def _line(func: Function, off: Operand, scl: Operand) -> Array:
    if varies(scl) and scl == 0:
        return off * np.array([1, 0]) + scl * func(0, 1)
    return own_code(func)(off, scl)


def _mulx(func: Function, c: Unconverted) -> Array:
    if varies(c) and len(c := _array(c)) == 1:  # a second term avoids NumPy's shortcut for zero
        return own_code(func)(np.pad(c, (0, 1)))[:-1]
    return own_code(func)(c)


def _int(
    func: Function,
    c: Unconverted,
    m: int = 1,
    k: Unconverted = (),
    lbnd: Operand = 0,
    scl: Operand = 1,
    axis: int = 0,
) -> Array:
    c = _array(c)
    if (varies(c) or (m > 1 and varies(k))) and c.shape[axis] == 1:  # as in _mulx
        longer = np.concatenate([c, np.zeros_like(c)], axis)
        return np.delete(own_code(func)(longer, m, k, lbnd, scl, axis), -1, axis)
    return own_code(func)(c, m, k, lbnd, scl, axis)


def _mul(func: Function, c1: Unconverted, c2: Unconverted) -> Array:
    product = own_code(func)(c1, c2)
    if any(not varies(c) and not np.any(c) for c in (c1, c2)):  # zero at every point
        return call_function(np.zeros, (1, product.dtype), {})
    return product


def _div(func: Function, c1: Unconverted, c2: Unconverted) -> tuple[Array, Array]:
    return own_code(func)(c1, divisor(c2, -1))


@replaces(polynomial.Polynomial.__divmod__)
def _divmod(self: Any, other: object) -> Any:
    divisor(getattr(other, "coef", 1), -1)  # NumPy would hide the refusal behind NotImplemented
    return own_code(polynomial.Polynomial.__divmod__)(self, other)


def _companion(func: Function, c: Unconverted) -> Array:
    return own_code(func)(divisor(c, -1))


_SPECIAL: dict[str, Definition] = {
    "line": _line,
    "mulx": _mulx,
    "int": _int,
    "mul": _mul,
    "div": _div,
    "companion": _companion,
}
_KEEP_THEIR_SHAPE = ("val", "grid", "vander", "fit", "der", "roots", "weight")


def _mapdomain(x: Unconverted, old: Unconverted, new: Unconverted) -> Any:
    if not hasattr(x, "coef"):
        return own_code(polyutils.mapdomain)(x, old, new)
    offset, factor = own_code(polyutils.mapparms)(
        old, new
    )  # NumPy would make x an array of objects
    return call(operator.add, offset, call(operator.mul, factor, x))


def _roots_in(module: ModuleType, prefix: str) -> Definition:
    solve, vander, val, der = (
        getattr(module, prefix + name) for name in ("roots", "vander", "val", "der")
    )
    return roots_by(
        solve,
        lambda r, count: own_code(vander)(r, count - 1),
        lambda r, c: own_code(val)(r, own_code(der)(c)),
    )


def _def_basis(module: ModuleType, prefix: str) -> None:
    for name in module.__all__:
        func, job = getattr(module, name), name.removeprefix(prefix)
        is_python = type(getattr(func, "_implementation", func)) is types.FunctionType
        if not is_python or id(func) in table:  # all bases have the same function to trim
            continue
        ours = functools.partial(_SPECIAL[job], func) if job in _SPECIAL else own_code(func)
        if job == "roots":
            ours = _roots_in(module, prefix)
        def_helper(func, ours, _PACKAGE)
        is_safe = job.startswith(_KEEP_THEIR_SHAPE) or job == "interpolate"
        definition = ours if is_safe else in_numpys_shape(func, ours)
        define(func, on_handles=replaces(func)(definition))


def_helper(polyutils.trimseq, lambda c: c if varies(c) else polyutils.trimseq(c), _PACKAGE)
def_helper(np.common_type, lambda *arrays: np.common_type(*map(peek, arrays)), _PACKAGE)
def_helper(polyutils.mapdomain, _mapdomain, _PACKAGE)
for _module, _prefix in [
    (polynomial.polynomial, "poly"),
    (polynomial.chebyshev, "cheb"),
    (polynomial.legendre, "leg"),
    (polynomial.laguerre, "lag"),
    (polynomial.hermite, "herm"),
    (polynomial.hermite_e, "herme"),
]:
    _def_basis(_module, _prefix)
