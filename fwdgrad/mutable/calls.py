"""NumPy's functions on handles: open them, let NumPy or the engine compute, and wrap the result."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from ..errors import DifferentiationError
from ..numpy import dispatch
from ..numpy.dispatch import out_position
from ..numpy.numpy_wrapper import asarray, composites, full_name
from ..tracer import Box, dispatched
from .handles import (
    Arguments,
    Handle,
    Keywords,
    boxes_in,
    call_engine,
    opened,
    seen_inside,
    wrapped,
)
from .sequences import listed, listed_call
from .shortcuts import shortcut
from .subscripts import store
from .views import MAY_VIEW, call_viewing

F = TypeVar("F", bound=Callable[..., Any])

# Definitions that take handles, since they write, return views or call the user's code.
on_handles: dict[Any, Callable[..., Any]] = {}
_READS_NO_VALUES = {np.shape, np.ndim, np.size, np.result_type, np.iscomplexobj, np.isrealobj}


def handle_function(*funcs: Any) -> Callable[[F], F]:
    """Define functions in terms of handles, as the user's own code would."""

    def register(definition: F) -> F:
        on_handles.update(dict.fromkeys(funcs, definition))
        return definition

    return register


def call_function(func: Any, args: Arguments, kwargs: Keywords) -> Any:
    """Any function of NumPy or SciPy, whose arguments may be handles or lists of them."""
    if func in composites:  # it calls no code of the user's, who might miss the type
        args, kwargs = listed_call(args, kwargs)
    if not boxes_in((*args, *kwargs.values()) if kwargs else args):
        return func(*args, **kwargs)
    args, kwargs = seen_inside((args, kwargs))
    if func in on_handles:
        return on_handles[func](*args, **kwargs)
    if func in _READS_NO_VALUES and isinstance(args[0] if args else None, Handle):
        return dispatch.call_function(func, (args[0]._value, *opened(args[1:])), kwargs)
    if func in MAY_VIEW and MAY_VIEW[func](*args, **kwargs) and kwargs.get("out") is None:
        return call_viewing(func, args, kwargs)
    if not (func in composites or func in dispatched or hasattr(func, "_implementation")):
        return _call_unknown(func, args, kwargs)
    position = out_position(func)
    if position is not None and position < len(args) and args[position] is not None:
        rest = (*args[:position], None, *args[position + 1 :])
        return store(args[position], call_engine(func, rest, kwargs), func)
    if kwargs.get("out") is not None:
        rest_by_name = {name: x for name, x in kwargs.items() if name != "out"}
        return store(kwargs["out"], call_engine(func, args, rest_by_name), func)
    return call_engine(func, args, kwargs)


def _call_unknown(func: Any, args: Arguments, kwargs: Keywords) -> Any:
    """It may be Python code that we can trace. If it converts its arguments, that raises."""
    try:
        return func(*args, **kwargs)
    except DifferentiationError as error:
        raise DifferentiationError(
            f"Cannot differentiate {full_name(func)}: it needs plain numbers. Give it a rule with "
            "fwdgrad.custom_jvp, or, if no derivative should flow through it, wrap its arguments "
            "in fwdgrad.stop_gradient."
        ) from error


def call_ufunc(ufunc: Any, method: str, inputs: Arguments, kwargs: Keywords) -> Any:
    func = ufunc if method == "__call__" else getattr(ufunc, method)
    op = dispatched.get(func) if len(inputs) == ufunc.nin and func not in composites else None
    if op and not kwargs and (result := shortcut(op, inputs)) is not None:
        return result
    inputs = listed(inputs)
    if method == "__call__" and len(inputs) > ufunc.nin:
        inputs, kwargs = inputs[: ufunc.nin], kwargs | {"out": tuple(inputs[ufunc.nin :])}
    if not boxes_in((*inputs, *kwargs.values()) if kwargs else inputs):
        return func(*inputs, **kwargs)
    if method == "at":
        return on_handles[np.ufunc.at](ufunc, *inputs, **kwargs)
    operands = [asarray(opened(x)) if type(x) in (list, tuple) else opened(x) for x in inputs[:2]]
    if method in ("reduce", "accumulate"):
        operands[1:] = inputs[1:2]  # an axis
    operands += opened(tuple(inputs[2:]))
    if not kwargs:
        return wrapped(func(*operands), operands)
    kwargs = kwargs.copy()
    out = kwargs.pop("out", None)
    outs = out if type(out) is tuple else (None if out is ... else out,) * ufunc.nout
    options = {name: opened(x) for name, x in kwargs.items()}
    if any(isinstance(x, Box) for x in (*operands, *options.values())):
        result = func(*operands, **options)
    else:  # only the output is traced
        result = dispatch.call_ufunc(ufunc, method, operands, options)
    results = result if type(result) is tuple else (result,)
    where = options.get("where", True) if method in ("__call__", "outer") else True
    casting = options.get("casting", "same_kind") if method == "__call__" else "unsafe"
    results = tuple(
        wrapped(x, operands) if out is None else store(out, x, ufunc, casting, where)
        for x, out in zip(results, outs)
    )
    return results if type(result) is tuple else results[0]
