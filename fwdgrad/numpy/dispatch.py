"""Where NumPy's two protocols arrive with a box: finds the primitive or composite for the call."""

from __future__ import annotations

import functools
import importlib
import inspect
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..checked import call_checked
from ..core import JVPNode
from ..errors import UnsupportedOption
from ..tracer import Box, Primitive, as_primitive, dispatched
from .blocks import for_large_arrays, is_large
from .devices import DEVICE_TYPES, on_one_side
from .numpy_wrapper import (
    asarray,
    call_opaque,
    call_writer,
    composites,
    given_keywords,
    traces_floats,
)

ufunc_methods: dict[str, Callable[..., Any]] = {}  # by name; each takes the ufunc first

_OPERANDS = (Box, int, float, complex)

# These write into an argument.
_WRITERS = {np.copyto, np.put, np.putmask, np.place, np.put_along_axis, np.fill_diagonal}


def call_function(func: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """A NumPy function, called with a box somewhere among its arguments."""
    if func in _WRITERS or kwargs.get("out") is not None:
        return call_writer(func, args, kwargs)
    op = dispatched.get(func)
    if op is not None and JVPNode in op.rules:
        if _has_positional_out(func, args):
            return call_writer(func, args, kwargs)
        return call_checked(op, args, kwargs)
    if func in composites:
        return composites[func](*args, **kwargs)
    return call_opaque(func, args, kwargs, "out=" if _has_positional_out(func, args) else "")


def _has_positional_out(func: Any, args: Sequence[Any]) -> bool:
    position = out_position(func)
    return position is not None and position < len(args) and args[position] is not None


@functools.cache
def out_position(func: Any) -> int | None:
    try:
        parameters = inspect.signature(func).parameters.values()
    except ValueError:  # older NumPy has no signatures for its compiled functions
        return 2 if func in (np.dot, np.concatenate) else None
    positional = [p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
    return positional.index("out") if "out" in positional else None


def call_ufunc(ufunc: Any, method: str, inputs: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """A ufunc, or one of its methods, called with a box among its arguments."""
    if ufunc not in dispatched:
        _first_call(ufunc)
    if method == "__call__" and not kwargs:
        operands = [x if isinstance(x, _OPERANDS) else asarray(x) for x in inputs]
        if DEVICE_TYPES:
            operands = on_one_side(operands)
        if ufunc in composites:
            return composites[ufunc](*operands)
        op = dispatched[ufunc]
        return (for_large_arrays(op) if is_large(operands[0]) else op)(*operands)
    func = ufunc if method == "__call__" else getattr(ufunc, method)
    if "out" in kwargs or method == "at":
        return call_writer(func, inputs, kwargs)
    if func is ufunc and ufunc.signature and ufunc in composites:
        return composites[ufunc](*inputs, **kwargs)
    is_constant = as_primitive(ufunc).rules.get(JVPNode, ...) is None
    if (is_constant or not traces_floats(inputs, kwargs)) and not (
        func is ufunc and "where" in kwargs
    ):
        op = Primitive(func, ufunc.__name__)
        op.rules[JVPNode] = None
        return call_checked(op, inputs, kwargs)
    try:
        return ufunc_methods[method](ufunc, *inputs, **given_keywords(kwargs))
    except UnsupportedOption as error:
        return call_opaque(func, inputs, kwargs, str(error))


def _first_call(ufunc: Any) -> None:
    """SciPy's ufuncs dispatch as NumPy's do, but their rules are only loaded once one is met."""
    if getattr(sys.modules.get("scipy.special"), ufunc.__name__, None) is ufunc:
        importlib.import_module("fwdgrad.scipy.rules").load("scipy.special")
    as_primitive(ufunc)
