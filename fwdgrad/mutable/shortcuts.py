"""The short way through the engine, for a step on scalars or small arrays with one derivative.

Such a step is all overhead, and a loop takes millions of them. Here `JVPTrace.process` and the
layers around it are folded into two calls. The rules are those of the table.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ..core import JVPNode, JVPTrace
from ..linear.tangents import TangentBox
from ..numpy.arrays import SCALAR_TYPES
from ..numpy.blocks import LARGE
from ..numpy.linear_core import getitem
from ..numpy.numpy_boxes import ArrayBox
from ..tracer import Primitive
from .handles import SURFACE, ArrayHandle, Handle, contents, wrapped

Method = Callable[[Any, Any], Any]

_new: Any = object.__new__
_INTEGERS = {int, np.intp}


def is_first_order(box: Any) -> bool:
    if type(box) is not ArrayBox or type(box._trace) is not JVPTrace or box._trace.ended:
        return False
    return type(x := box._value) in SCALAR_TYPES or (type(x) is np.ndarray and x.size < LARGE)


def step(trace: Any, op: Primitive, argnums: list[int], gs: list[Any], args: Any) -> Any:
    ans, rule = op.fun(*args), op.rules[JVPNode]
    if rule is None:
        return wrapped(ans) if type(ans) is np.ndarray else ans
    g = trace.quiet.copy().run(rule, argnums, gs, ans, args, {})
    like = g._value if type(g) is TangentBox else g
    if type(like) is np.float64 and (type(ans) is np.float64 or type(ans) is float):
        kind = Handle
    elif (
        type(like) is type(ans) is np.ndarray
        and like.dtype is ans.dtype
        and like.shape == ans.shape
    ):
        kind = ArrayHandle
    else:
        return wrapped(trace.box(ans, g, op.name))
    node, box, handle = _new(JVPNode), _new(ArrayBox), _new(kind)  # without their __init__
    node.g = g
    box._value, box._trace, box._node = ans, trace, node
    handle._value, handle._trace, handle._node = box, SURFACE, None
    return handle


def element(array: Any, index: Any) -> Any:
    """``array[index]`` if that reads one first-order number from a whole array, and else None."""
    buffer = array._node
    if buffer is not None and array._array is not buffer.layout:
        return None
    box = array._value if buffer is None else buffer.contents
    if type(box) is not ArrayBox or type(box._trace) is not JVPTrace or box._trace.ended:
        return None
    value, g = box._value, box._node.g
    index = index if type(index) is tuple else (index,)
    if type(value) is not np.ndarray or len(index) != value.ndim:
        return None
    if not _INTEGERS.issuperset(map(type, index)):
        return None
    number = value[index]
    g = g[index] if type(g) is np.ndarray else getitem(g, *map(int, index))
    return Handle(ArrayBox(number, box._trace, JVPNode(g)))


def with_shortcut(general: Method, op: Primitive, reflected: bool) -> Method:
    """A binary operator of a handle."""
    alone, both = [int(reflected)], [0, 1]

    def method(self: Any, other: Any) -> Any:
        a, kind = self._value, type(other)
        if type(a) is ArrayBox and type(a._value) in SCALAR_TYPES:  # spelled out, to save two calls
            trace = a._trace
            if type(trace) is JVPTrace and not trace.ended:
                if kind is float or kind is np.float64 or kind is int:
                    args = (other, a._value) if reflected else (a._value, other)
                    return step(trace, op, alone, [a._node.g], args)
                b = other._value if kind is Handle and not reflected else None
                if type(b) is ArrayBox and b._trace is trace and type(b._value) in SCALAR_TYPES:
                    return step(trace, op, both, [a._node.g, b._node.g], (a._value, b._value))
        elif is_first_order(a := a if self._node is None else contents(self)):
            if kind in SCALAR_TYPES or (kind is np.ndarray and other.size < LARGE):
                args = (other, a._value) if reflected else (a._value, other)
                return step(a._trace, op, alone, [a._node.g], args)
            if (kind is Handle or kind is ArrayHandle) and not reflected:
                b = other._value if other._node is None else contents(other)
                if is_first_order(b) and b._trace is a._trace:
                    return step(a._trace, op, both, [a._node.g, b._node.g], (a._value, b._value))
        return general(self, other)

    return method if JVPNode in op.rules else general
