"""The short way through the engine, for a step on scalars with one level of derivative.

Such a step is all overhead, and a loop takes millions of them. Here `JVPTrace.process` and the
layers around it are folded into two calls. The rules are those of the table.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ..core import JVPNode, JVPTrace
from ..linear.tangents import TangentBox
from ..numpy.linear_core import getitem
from ..numpy.numpy_boxes import ArrayBox
from ..numpy.numpy_vspaces import SCALAR_TYPES
from ..tracer import Primitive
from .handles import SURFACE, Handle, wrapped

Method = Callable[[Any, Any], Any]

_new: Any = object.__new__
_INTEGERS = {int, np.intp}


def is_first_order(box: Any) -> bool:
    if type(box) is not ArrayBox or type(box._value) not in SCALAR_TYPES:
        return False
    return type(box._trace) is JVPTrace and not box._trace.ended


def step(trace: Any, op: Primitive, argnums: list[int], gs: list[Any], args: Any) -> Any:
    ans, rule = op.fun(*args), op.rules[JVPNode]
    if rule is None:
        return ans
    g = trace.quiet.copy().run(rule, argnums, gs, ans, args, {})
    is_double = type(g) is np.float64 or (type(g) is TangentBox and type(g._value) is np.float64)
    if not is_double or (type(ans) is not np.float64 and type(ans) is not float):
        return wrapped(trace.box(ans, g, op.name))
    node, box, handle = _new(JVPNode), _new(ArrayBox), _new(Handle)  # without their __init__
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
    """A binary operator of a `Handle`."""
    alone, both = [int(reflected)], [0, 1]

    def method(self: Any, other: Any) -> Any:
        if is_first_order(a := self._value):
            if type(other) in SCALAR_TYPES:
                args = (other, a._value) if reflected else (a._value, other)
                return step(a._trace, op, alone, [a._node.g], args)
            if type(other) is Handle and not reflected:
                b = other._value
                if type(b) is ArrayBox and b._trace is a._trace and type(b._value) in SCALAR_TYPES:
                    return step(a._trace, op, both, [a._node.g, b._node.g], (a._value, b._value))
        return general(self, other)

    return method if JVPNode in op.rules else general
