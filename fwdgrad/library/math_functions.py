"""`math` and `cmath` on traced scalars: their own values and errors, with the rules of the ufuncs."""

from __future__ import annotations

import cmath
import functools
import importlib
import math
from collections.abc import Callable, Iterable
from types import ModuleType
from typing import Any

import numpy as np

from ..checked import call_checked, holds_box
from ..containers import map_leaves
from ..core import CONSTANT, detach
from ..definitions import as_primitive
from ..mutable.handles import Handle
from ..mutable.opening import opened, wrapped
from ..numpy import linear_core as core
from ..numpy.array_methods import python_scalar
from ..numpy.arrays import SCALAR_TYPES, Array, dtype_of
from ..numpy.devices import any_on_device, from_device
from ..numpy.moduli import as_root, with_tangent_of
from ..numpy.rules.ufuncs import smooth_length
from ..rewriting.choosers import choosers_by_type, chooses_for
from ..rewriting.protocols import iterable
from ..rule_types import Arguments, Function, Rules, Value
from ..singular.decisions import note_call
from ..tracer import Box, Primitive
from .builtin_functions import as_number

_SAME_NAME = """sin cos tan sinh cosh tanh exp exp2 expm1 log log2 log10 log1p sqrt cbrt fabs copysign
    fmod modf frexp degrees radians isnan isinf isfinite"""
_UFUNCS = {name: name for name in _SAME_NAME.split()}
_UFUNCS |= {f"a{name}": f"arc{name}" for name in "sin cos tan tan2 sinh cosh tanh".split()}
_UFUNCS |= {"pow": "power"}
_SPECIAL = {"erf": "erf", "erfc": "erfc", "gamma": "gamma", "lgamma": "gammaln"}


def _call(original: Function, traced: Function, /, *args: object, **kwargs: object) -> Any:
    if (
        len(args) == 1 and type(x := args[0]) is Handle and not kwargs
    ):  # as below, in the usual case
        return wrapped(traced(x._value)) if isinstance(x._value, Box) else original(x._value)
    values = [
        opened(list(iterable(x))) if _may_hide_boxes(x) else as_number(x, "__float__") for x in args
    ]
    options = {name: opened(x) for name, x in kwargs.items()}
    if not holds_box((values, options)):
        return original(*values, **options)
    values = map_leaves(from_device, values) if any_on_device(values) else values
    result = traced(*values, **options)
    note_call(original, values, options)
    return wrapped(result)


def _may_hide_boxes(x: object) -> bool:
    if isinstance(x, Box | np.ndarray):
        return bool(getattr(x, "shape", ())) and x.size != 1  # type: ignore[union-attr]
    return isinstance(x, Iterable) and not hasattr(x, "__float__") and not isinstance(x, str)


def _replacing(module: ModuleType, name: str) -> Callable[[Function], Function]:
    def register(traced: Function) -> Function:
        if hasattr(module, name):  # some are newer than Python 3.11
            ours = functools.partial(_call, getattr(module, name), traced)

            @chooses_for(getattr(module, name))
            def choose(f: Function, args: tuple[object, ...]) -> Function:
                return f if SCALAR_TYPES.issuperset(map(type, args)) else ours

            choosers_by_type.add(choose)
        return traced

    return register


def _number(x: Any, kind: type = float) -> Value:
    if not isinstance(x, Box):
        return math.ldexp(x, 0) if kind is float else kind(x)  # float would read a string too
    if kind is float and type(x._value) in (float, np.float64):
        return x
    if x.shape or (kind is float and dtype_of(x).kind == "c"):  # type: ignore[attr-defined]
        kind(np.ones(x.shape, dtype_of(x))[()].tolist())  # type: ignore[attr-defined]  # Python's error
    return x if dtype_of(x) == kind else core.cast(x, np.dtype(kind))


@functools.cache
def _primitive(module: ModuleType, name: str) -> Primitive:
    if name in _SPECIAL:
        ufunc = getattr(importlib.import_module("scipy.special"), _SPECIAL[name])
    else:
        ufunc = getattr(np, _UFUNCS[name])
    return Primitive(getattr(module, name), f"{module.__name__}.{name}", as_primitive(ufunc).rules)


def _by_ufunc(module: ModuleType, name: str, *args: object) -> Array:
    kind = float if module is math else complex
    return _primitive(module, name)(*[_number(x, kind) for x in args])


def _log(module: ModuleType, x: object, *base: object) -> Array:
    logs = [
        _by_ufunc(module, "log", y) if isinstance(y, Box) else module.log(y) for y in (x, *base)
    ]
    return logs[0] / logs[1] if base else logs[0]


for _module in (math, cmath):
    for _name in _UFUNCS | _SPECIAL:
        if _name not in ("log", "fabs"):
            _replacing(_module, _name)(functools.partial(_by_ufunc, _module, _name))
    _replacing(_module, "log")(functools.partial(_log, _module))


def exactly(original: Function, args: Arguments, formula: Array | float) -> Array:
    """The value that ``original`` gives, with the derivatives of a formula for it."""
    return with_tangent_of(_constant(original, *args), formula)


def _constant(original: Function, *args: object, **kwargs: object) -> Any:
    return call_checked(Primitive(original, rules=Rules(CONSTANT)), args, kwargs)


@_replacing(math, "fabs")
def _fabs(x: object) -> Array:
    return as_root(_by_ufunc(math, "fabs", x), lambda x: x * x, x)


@_replacing(math, "hypot")
def _hypot(*sides: Any) -> Array:
    sides = tuple(map(_number, sides))
    length = python_scalar(functools.reduce(np.hypot, sides, 0.0))
    return smooth_length(length, lambda *sides: sum(side * side for side in sides), *sides)


@_replacing(math, "dist")
def _dist(p: Iterable[Any], q: Iterable[Any]) -> Array:
    return _hypot(*[a - b for a, b in zip(p, q, strict=True)])


@_replacing(math, "fsum")
def _fsum(terms: Iterable[object]) -> Array:
    terms = [_number(term) for term in terms]
    return exactly(math.fsum, [terms], sum(terms))


@_replacing(math, "remainder")
def _remainder(x: object, y: object) -> Array:
    quotient = np.rint((detach(x) - _constant(math.remainder, x, y)) / detach(y))
    return exactly(math.remainder, [x, y], x - quotient * y)


@_replacing(math, "ldexp")
def _ldexp(x: Any, exponent: Any) -> Array:
    _constant(math.ldexp, x, exponent)  # for Python's errors
    return python_scalar(np.ldexp(_number(x), exponent))


@_replacing(math, "sumprod")
def _sumprod(p: Iterable[Any], q: Iterable[Any]) -> Array | float:
    return sum(a * b for a, b in zip(p, q, strict=True))


@_replacing(cmath, "phase")
def _phase(z: object) -> Array:
    return python_scalar(np.angle(_number(z, complex)))


@_replacing(cmath, "polar")
def _polar(z: object) -> tuple[Array, Array]:
    z = _number(z, complex)
    return _hypot(z.real, z.imag), _phase(z)


_replacing(math, "fma")(lambda x, y, z: exactly(math.fma, [x, y, z], x * y + z))  # type: ignore[attr-defined]
_replacing(math, "nextafter")(lambda x, y: exactly(math.nextafter, [x, y], x))
_replacing(cmath, "rect")(lambda r, phi: python_scalar(r * np.exp(1j * phi)))
for _module, _name in ((math, "isclose"), (cmath, "isclose"), (math, "ulp")):
    _replacing(_module, _name)(functools.partial(_constant, getattr(_module, _name)))
