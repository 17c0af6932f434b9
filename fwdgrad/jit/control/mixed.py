"""Numbers that are of one type on some paths and of another on others, as a sum that starts at 0 is.

Such a number is carried as the wider type. Its box says what else it ``_may_be``, and so does that of
each result that would differ too. Here is where the difference could show.
"""

from __future__ import annotations

import numpy as np

from ...numpy import linear_core as core
from ...numpy.arrays import PYTHON_DTYPES, dtype_of
from ...numpy.operators import ADD, INVERT, MUL, NEG, SUB, TRUEDIV, Operator
from ...rule_types import Arguments, Value
from ...tracer import Primitive, peek

_MOVERS = {core.stack, core.concatenate, core.broadcast_to, core.reshape, core.copy, core.where}
_MOVERS |= {core.getitem, core.transpose}
_NARROW_FLOATS = "float16", "float32", "complex64"


def _numbers(args: Arguments) -> list[Value]:
    return [x for x in args if hasattr(x, "dtype") or type(x) in PYTHON_DTYPES]


def _may_be(x: Value) -> type | None:
    return getattr(x, "_may_be", None)


def _is_whole(x: Value) -> bool:
    return _may_be(x) is int or dtype_of(x).kind in "biu"


def would_differ(op: Primitive, args: Arguments) -> bool:
    """Whether the step may give another value for the narrower type."""
    numbers = _numbers(args)
    if op is core.scatter:  # an array of integers would truncate
        return _may_be(args[0]) is int and not _is_whole(args[1])
    if op in (ADD, SUB, MUL, NEG, INVERT) and all(dtype_of(x).kind == "b" for x in numbers):
        return True  # True + True is 2 to Python, and True to NumPy
    return any(dtype_of(x) in _NARROW_FLOATS for x in numbers)  # to which only Python's adapt


def narrower_type(op: Primitive, ans: Value, args: Arguments) -> type | None:
    """What else the result may be: an integer, or one of Python's numbers, which raise."""
    numbers = _numbers(args)
    if dtype_of(ans).kind not in "fc":
        return None
    keeps_integers = op in _MOVERS or (isinstance(op, Operator) and op is not TRUEDIV)
    if keeps_integers and all(map(_is_whole, numbers)):
        return int
    are_python = all(type(peek(x)) in PYTHON_DTYPES or _may_be(x) for x in numbers)
    return (
        float if are_python and isinstance(op, Operator) and isinstance(ans, np.generic) else None
    )
