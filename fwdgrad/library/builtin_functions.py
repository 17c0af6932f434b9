"""Python's conversions and questions. A traced value answers as the value inside it would."""

from __future__ import annotations

import collections
import functools
import itertools
import math
import operator
import sys
import types
from typing import Any

import numpy as np

from ..mutable.buffers import complex_from
from ..mutable.calls import call_function
from ..mutable.handles import HANDLES
from ..mutable.leftovers import MARKED_TYPES
from ..mutable.opening import boxes_in, opened, seen, wrapped
from ..numpy import linear_core as core
from ..numpy.array_methods import python_scalar
from ..numpy.arrays import SCALAR_TYPES, Array, dtype_of, shape_of
from ..rewriting.attributes import load_attribute
from ..rewriting.calls import call
from ..rewriting.choosers import chooses_for
from ..rewriting.copies import hook
from ..rewriting.members import PLAIN_TYPES, python_method
from ..rewriting.operations import as_traced_array
from ..rewriting.protocols import condition
from ..rewriting.subscripts import by_first_operand
from ..rewriting.unfollowed import checking_text, choose_original, choose_standard
from ..rule_types import Function, Value
from ..tracer import Box, peek

# These depend on the frame that calls them, or care only about which object they are given.
chooses_for(super, locals, globals, vars, dir, id, callable, issubclass, slice, range, dict)(
    choose_original
)
chooses_for(
    types.SimpleNamespace, functools.partial, operator.is_, operator.is_not, sys.getrefcount
)(choose_original)
chooses_for(collections.OrderedDict, collections.defaultdict, itertools.repeat, types.MethodType)(
    choose_original
)
chooses_for(property, staticmethod, classmethod, "inspect weakref threading.Thread.__init__")(
    choose_original
)


def as_number(x: object, *methods: str) -> Any:
    """A box or a plain value for ``x``, which may convert itself by one of those methods."""
    for name in methods:
        if method := python_method(type(x), name):
            return opened(call(method, x))
    return opened(x) if type(x) not in (list, tuple) else x


def _one_number(x: Value, kind: type) -> Array:
    """A box as a Python number of that kind."""
    if type(peek(x)) is kind:
        return x
    if shape_of(x) or (kind is float and dtype_of(x).kind == "c"):
        kind(peek(x))  # Python's or NumPy's error, or warning
    return python_scalar(core.to_dtype(x.reshape(-1)[0] if shape_of(x) else x, np.dtype(kind)))


def _float(x: object, /) -> Any:
    x = as_number(x, "__float__")
    return wrapped(_one_number(x, float)) if isinstance(x, Box) else float(x)


def _complex(*args: Any, **kwargs: Any) -> Any:
    args = tuple(as_number(x, "__complex__", "__float__") for x in args)
    kwargs = {name: as_number(x, "__float__") for name, x in kwargs.items()}
    value = complex(*map(peek, args), **{name: peek(x) for name, x in kwargs.items()})
    if not boxes_in((*args, *kwargs.values())):
        return value
    parts = dict(zip(("real", "imag"), args)) | kwargs
    if parts.keys() == {"real"}:
        return wrapped(_one_number(parts["real"], complex))
    real, imag = (parts.get(name, 0.0) for name in ("real", "imag"))
    if any(isinstance(peek(x), complex) for x in (real, imag)):
        return wrapped(_one_number(real + 1j * imag, complex))
    real, imag = (_one_number(x, float) if isinstance(x, Box) else float(x) for x in (real, imag))
    return wrapped(python_scalar(complex_from(real, imag, dtype=np.dtype(complex))))


def _numpy_scalar(kind: type, /, *args: object) -> Any:
    if len(args) != 1:
        return _numpy_scalar(kind, _complex(*args)) if boxes_in(args) else kind(*args)
    x = as_number(as_traced_array(args[0]), "__float__")
    if not isinstance(x, Box):
        return kind(x)
    if type(peek(x)) is kind:
        return wrapped(x)
    converted = call_function(np.astype, (wrapped(x), kind), {})
    return converted if converted.ndim else converted[()]


def _def_conversion(kind: type, convert: Function) -> None:
    @chooses_for(kind)
    def choose(f: Function, args: tuple[object, ...]) -> Function:
        if len(args) == 1 and type(args[0]) is str:  # as below, with fewer questions
            return checking_text(f, args)
        if SCALAR_TYPES.issuperset(map(type, args)):
            return f
        return choose_standard(f, args) if isinstance(args[0], str | bytes) else convert


_def_conversion(float, _float)
_def_conversion(complex, _complex)
for _kind in SCALAR_TYPES - {bool, int, float, complex}:
    _def_conversion(_kind, functools.partial(_numpy_scalar, _kind))


def _def_special(builtin: Function, name: str) -> None:
    """For a function that calls a special method of its argument."""
    plain = set(PLAIN_TYPES)
    choose_for_value = by_first_operand(builtin, name, plain)

    @chooses_for(builtin)
    def choose(f: Function, args: tuple[object, ...]) -> Function:
        if not args or type(args[0]) in plain:
            return f
        return choose_for_value(*args) if len(args) == 1 or f is round else choose_standard(f, args)


for _builtin in (abs, round, int, len, math.floor, math.ceil, math.trunc):
    _def_special(_builtin, f"__{_builtin.__name__}__")
chooses_for(bool, operator.truth, operator.not_)(
    lambda f, args: f if PLAIN_TYPES.issuperset(map(type, args)) else lambda x: f(condition(x))
)
chooses_for(operator.abs)(lambda f, args: functools.partial(call, abs))
chooses_for(pow)(
    lambda f, args: (
        hook("pow").ask(*args)
        if len(args) == 2 and not SCALAR_TYPES.issuperset(map(type, args))
        else choose_standard(f, args)
    )
)


def _type(x: object, /) -> type:
    if type(x) in HANDLES:
        return type(peek(x))
    return MARKED_TYPES.get(type(x)) or x.__class__


@chooses_for(type)
def _choose_type(f: Function, args: tuple[object, ...]) -> Function:
    if len(args) != 1:
        return f
    kind = type(args[0])
    return _type if kind in MARKED_TYPES or str(kind.__module__).startswith("fwdgrad.") else f


def _getattr(x: object, name: str, /, *default: object) -> Any:
    if default and type(x) in HANDLES and not hasattr(peek(x), name):
        return default[0]
    try:
        return load_attribute(x, name)
    except AttributeError:
        if not default:
            raise
    return default[0]


def _hasattr(x: object, name: str, /) -> bool:
    if type(x) in HANDLES:
        return hasattr(peek(x), name)
    return _getattr(x, name, _hasattr) is not _hasattr


@chooses_for(getattr, hasattr)
def _choose_getattr(f: Function, args: tuple[object, ...]) -> Function:
    if len(args) not in (2, 2 + (f is getattr)) or type(args[1]) is not str:
        return f
    if (
        type(args[0]) not in HANDLES
        and type(hook("getattr", args[1]).ask(args[0])) is operator.attrgetter
    ):
        return f
    is_array = f is hasattr and seen(args[0]) is not args[0]
    return f if is_array else _getattr if f is getattr else _hasattr
