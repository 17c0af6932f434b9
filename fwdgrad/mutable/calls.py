"""NumPy's functions on handles: open them, let NumPy or the engine compute, and wrap the result."""

from __future__ import annotations

import numpy as np

from .. import speed_ups
from ..definitions import definition_of
from ..errors import DifferentiationError, needs_plain_numbers
from ..names import full_name
from ..numpy.arrays import PLAIN_TYPES
from ..numpy.devices import on_one_side
from ..numpy.dispatch import dispatch, dispatch_ufunc, given_out, out_position
from ..numpy.numpy_boxes import JVPArrayBox
from ..numpy.numpy_wrapper import asarray
from ..rule_types import Arguments, Function, Keywords, Value
from ..singular.decisions import deciding
from ..tracer import Box
from .opening import boxes_in, call_engine, handle_classes, opened, seen_inside, wrapped
from .sequences import listed, listed_call
from .subscripts import store

_WITHOUT_A_SAY = {JVPArrayBox, *PLAIN_TYPES}  # other classes may have their own __array_ufunc__


def call_function(func: Function, args: Arguments, kwargs: Keywords) -> Value:
    """Any function of NumPy or SciPy, whose arguments may be handles or lists of them."""
    definition = definition_of(func)
    if definition.on_boxes:  # unlike a callback, it does not mind a list in the place of a deque
        args, kwargs = listed_call(args, kwargs)
    if not boxes_in((*args, *kwargs.values()) if kwargs else args):
        return func(*args, **kwargs)
    args, kwargs = seen_inside((args, kwargs))
    if definition.on_handles:
        return definition.on_handles(*args, **kwargs)
    if definition.takes_traced_values or hasattr(func, "_implementation"):
        return call_on_contents(func, args, kwargs)
    return _call_unknown(func, args, kwargs)


def call_on_contents(func: Function, args: Arguments, kwargs: Keywords) -> Value:
    """The engine computes a new array, which goes where ``out=`` says if that is given."""
    if (out := given_out(func, args, kwargs)) is None:
        return call_engine(func, args, kwargs)
    position = out_position(func)
    rest = tuple(None if i == position else x for i, x in enumerate(args))
    return store(
        out, call_engine(func, rest, {k: x for k, x in kwargs.items() if k != "out"}), func
    )


def _call_unknown(func: Function, args: Arguments, kwargs: Keywords) -> Value:
    """It may be Python code that we can trace. If it converts its arguments, that raises."""
    try:
        return func(*args, **kwargs)
    except DifferentiationError as error:
        raise needs_plain_numbers(full_name(func)) from error


def call_ufunc(ufunc: np.ufunc, method: str, inputs: Arguments, kwargs: Keywords) -> Value:
    if method == "__call__" and not kwargs and len(inputs) == ufunc.nin and speed_ups.are_on:
        operands = []
        for x in inputs:
            x = x._value if type(x) is handle_classes.scalar else opened(x)
            if type(x) not in _WITHOUT_A_SAY:
                break
            operands.append(x)
        else:  # NumPy would hand the call to a box, and that to the dispatcher
            result = dispatch(ufunc, on_one_side(operands), kwargs)
            if ufunc in deciding:
                deciding[ufunc](*operands)
            return wrapped(result, operands)
    return _call_ufunc_in_full(ufunc, method, inputs, kwargs)


def _call_ufunc_in_full(ufunc: np.ufunc, method: str, inputs: Arguments, kwargs: Keywords) -> Value:
    """With a method, keywords or an ``out``, or on operands that have to be converted."""
    func = ufunc if method == "__call__" else getattr(ufunc, method)
    inputs = listed(inputs)
    if method == "__call__" and len(inputs) > ufunc.nin:
        inputs, kwargs = inputs[: ufunc.nin], kwargs | {"out": tuple(inputs[ufunc.nin :])}
    if not boxes_in((*inputs, *kwargs.values()) if kwargs else inputs):
        return func(*inputs, **kwargs)
    if method == "at":
        return call_function(np.ufunc.at, (ufunc, *inputs), kwargs)
    operands = [asarray(opened(x)) if type(x) in (list, tuple) else opened(x) for x in inputs[:2]]
    if method in ("reduce", "accumulate"):
        operands[1:] = inputs[1:2]  # an axis
    operands += opened(tuple(inputs[2:]))
    if func is ufunc and ufunc in deciding and len(operands) == ufunc.nin:
        deciding[ufunc](*operands)
    if not kwargs:
        return wrapped(func(*operands), operands)
    kwargs = kwargs.copy()
    out = kwargs.pop("out", None)
    outs = out if type(out) is tuple else (None if out is ... else out,) * ufunc.nout
    options = {name: opened(x) for name, x in kwargs.items()}
    if any(isinstance(x, Box) for x in (*operands, *options.values())):
        result = func(*operands, **options)
    else:  # only the output is traced
        result = dispatch_ufunc(ufunc, method, operands, options)
    results = result if type(result) is tuple else (result,)
    where = options.get("where", True) if method in ("__call__", "outer") else True
    casting = options.get("casting", "same_kind") if method == "__call__" else "unsafe"
    results = tuple(
        wrapped(x, operands) if out is None else store(out, x, ufunc, casting, where)
        for x, out in zip(results, outs)
    )
    return results if type(result) is tuple else results[0]
