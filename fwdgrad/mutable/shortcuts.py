"""The short way through the engine, for a step on scalars or small arrays with one derivative.

Such a step is all overhead, and a loop takes millions of them. Here `JVPTrace.process` and the
layers around it are folded into two calls. The rules are those of the table.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy import float64, ndarray

from ..core import ZERO, JVPNode, JVPTrace, decisions
from ..linear.batch import on_whole_batch
from ..linear.tangents import TangentBox
from ..numpy.arrays import SCALAR_TYPES
from ..numpy.blocks import makes_large_steps
from ..numpy.linear_core import getitem
from ..numpy.numpy_boxes import ArrayBox
from ..tracer import Primitive, dispatched
from .handles import SURFACE, ArrayHandle, Handle, contents, wrapped
from .shadows import any_shadow_of, shadows

Method = Callable[[Any, Any], Any]

_new: Any = object.__new__
_INTEGERS = {int, np.intp}
# Our own, as they are on import. A user's rule may count on a tangent of the shape of its value.
_ELEMENTWISE = {
    op.name: op.rules.get(JVPNode)
    for fun, op in dispatched.items()
    if isinstance(fun, np.ufunc) and fun.nout == 1 and not fun.signature
}


def shortcut(op: Primitive, operands: Sequence[Any]) -> Any:
    """``op`` of handles and constants, or None if that has to take the general way."""
    trace: Any = None
    args: list[Any] = []
    argnums, gs = [], []
    for x in operands:
        if type(x) is Handle or type(x) is ArrayHandle:
            x = x._value if x._node is None else contents(x)
        if type(x) is ArrayBox:
            if type(x._trace) is not JVPTrace or (trace is not None and x._trace is not trace):
                return None
            trace = x._trace
            argnums.append(len(args))
            gs.append(x._node.g)
            x = x._value
        if type(x) is ndarray:
            if x.dtype.hasobject or makes_large_steps(x) or (shadows and any_shadow_of(x)):
                return None
        elif type(x) not in SCALAR_TYPES:
            return None
        args.append(x)
    if trace is None or trace.ended or JVPNode not in op.rules:
        return None
    return step(trace, op, argnums, gs, args)


def step(trace: Any, op: Primitive, argnums: list[int], gs: list[Any], args: Any) -> Any:
    ans, rule = op.fun(*args), op.rules[JVPNode]
    is_batch = type(gs[0]) is TangentBox and type(gs[0]._node) is ndarray
    if rule is None:
        g = ZERO
    elif is_batch and rule is _ELEMENTWISE.get(op.name):
        g = trace.quiet.copy().run(on_whole_batch, rule, argnums, gs, ans, args)
    else:
        g = trace.quiet.copy().run(rule, argnums, gs, ans, args, {})
    like = g._value if type(g) is TangentBox else g
    if type(like) is float64 and (type(ans) is float64 or type(ans) is float):
        kind = Handle
    elif type(like) is type(ans) is ndarray and like.dtype is ans.dtype and like.shape == ans.shape:
        kind = ArrayHandle
    elif g is not ZERO:
        return wrapped(trace.box(ans, g, op.name))
    else:
        if decisions.listener:
            decisions.listener(trace, op, gs, ans, args)
        return wrapped(ans) if type(ans) is ndarray else ans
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
    if type(value) is not ndarray or len(index) != value.ndim:
        return None
    if not _INTEGERS.issuperset(map(type, index)):
        return None
    number = value[index]
    if type(g) is TangentBox and type(g._node) is ndarray and not g._trace.ended:
        g = g._trace.box(g._node[:, *index].copy())  # type: ignore[attr-defined]  # a batch
    else:
        g = g[index] if type(g) is ndarray else getitem(g, *map(int, index))
    return Handle(ArrayBox(number, box._trace, JVPNode(g)))


def with_shortcut(general: Method, op: Primitive, reflected: bool) -> Method:
    """A binary operator of a handle."""
    alone, both = [int(reflected)], [0, 1]

    def method(self: Any, other: Any) -> Any:
        a, kind = self._value, type(other)
        if type(a) is ArrayBox and type(a._value) in SCALAR_TYPES:  # `shortcut`, without its loop
            trace = a._trace
            if type(trace) is JVPTrace and not trace.ended:
                if kind is float or kind is float64 or kind is int:
                    args = (other, a._value) if reflected else (a._value, other)
                    return step(trace, op, alone, [a._node.g], args)
                b = other._value if kind is Handle and not reflected else None
                if type(b) is ArrayBox and b._trace is trace and type(b._value) in SCALAR_TYPES:
                    return step(trace, op, both, [a._node.g, b._node.g], (a._value, b._value))
        result = shortcut(op, (other, self) if reflected else (self, other))
        return general(self, other) if result is None else result

    return method if JVPNode in op.rules else general
