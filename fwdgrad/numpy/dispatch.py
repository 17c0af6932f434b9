"""The dispatcher: a call with a box among its arguments finds its definition in the table here."""

from __future__ import annotations

import functools
import inspect

import numpy as np

from ..checked import call_checked
from ..core import CONSTANT
from ..definitions import definition_of
from ..errors import UnsupportedOption
from ..rule_types import Arguments, Function, Keywords, Rules, Value
from ..tracer import Box, Primitive
from .devices import on_one_side
from .numpy_wrapper import asarray, call_opaque, call_writer, given_keywords, traces_floats

_OPERANDS = (Box, int, float, complex)


def dispatch(func: Function, args: Arguments, kwargs: Keywords) -> Value:
    """Any function of NumPy or SciPy. A ufunc takes its keywords by way of `dispatch_ufunc`."""
    definition, is_ufunc = definition_of(func), type(func) is np.ufunc
    if (kwargs or not is_ufunc) and given_out(func, args, kwargs) is not None:
        return call_writer(func, args, kwargs)
    if definition.on_boxes is not None:
        return definition.on_boxes(*args, **kwargs)
    if (op := definition.primitive) is None:
        return call_opaque(func, args, kwargs)
    return op(*args) if is_ufunc else call_checked(op, args, kwargs)  # a list may hide boxes


def dispatch_ufunc(ufunc: np.ufunc, method: str, inputs: Arguments, kwargs: Keywords) -> Value:
    """Keywords and methods have one definition for all ufuncs, such as that of `np.ufunc.reduce`."""
    if method == "__call__" and not kwargs:
        operands = [x if isinstance(x, _OPERANDS) else asarray(x) for x in inputs]
        return dispatch(ufunc, on_one_side(operands), kwargs)
    func, definition = (
        ufunc if method == "__call__" else getattr(ufunc, method),
        definition_of(ufunc),
    )
    if "out" in kwargs or method == "at":
        return call_writer(func, inputs, kwargs)
    if func is ufunc and ufunc.signature and definition.on_boxes:  # it knows the keywords for axes
        return dispatch(ufunc, inputs, kwargs)
    is_constant = definition.primitive is not None and definition.primitive.rules.jvp is CONSTANT
    is_masked = func is ufunc and "where" in kwargs
    if (is_constant or not traces_floats(inputs, kwargs)) and not is_masked:
        return call_checked(Primitive(func, ufunc.__name__, Rules(CONSTANT)), inputs, kwargs)
    for_all_ufuncs = definition_of(vars(np.ufunc)[method]).on_boxes
    assert for_all_ufuncs is not None
    try:
        return for_all_ufuncs(ufunc, *inputs, **given_keywords(kwargs))
    except UnsupportedOption as error:
        return call_opaque(func, inputs, kwargs, str(error))


def given_out(func: Function, args: Arguments, kwargs: Keywords) -> Value:
    """The ``out=`` of a call, by position or by name, or None."""
    position = out_position(func)
    return args[position] if position is not None and position < len(args) else kwargs.get("out")


@functools.cache
def out_position(func: Function) -> int | None:
    try:
        parameters = inspect.signature(func).parameters.values()
    except ValueError:  # older NumPy has no signatures for its compiled functions
        return 2 if func in (np.dot, np.concatenate) else None
    positional = [p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
    return positional.index("out") if "out" in positional else None
