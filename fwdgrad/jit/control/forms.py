"""The form of a value: which traces follow it, and the type of each number beneath their boxes.

What a loop carries has one form in all its steps, and so has a result of both sides of a branch. A
value that lacks a part of that form, as a constant lacks a tangent, has zero there.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

import numpy as np

from ...core import ZERO, JVPNode, JVPTrace
from ...linear.batch import Batch, BatchBox
from ...linear.tape import Tape, TapeBox
from ...numpy.arrays import PYTHON_DTYPES, Shape, dtype_of, shape_of
from ...numpy.moduli import RootBox
from ...numpy.numpy_boxes import JVPArrayBox
from ...rule_types import Value
from ...tracer import Box, current, peek
from ..boxes import RecordedBox
from ..graph import DOUBLE, INDEX
from ..record import is_numeric
from .tracing import Mismatch, Unstageable


class Number(NamedTuple):
    """An array or a scalar, plain or recorded. ``kind`` is its class."""

    kind: type
    shape: Shape
    dtype: np.dtype[np.generic]
    may_be: type | None = None  # see `mixed`
    constant: complex | None = None  # the value of a plain Python number


class Dual(NamedTuple):
    trace: JVPTrace
    value: Form
    tangent: Form
    square: Form | None = None  # of a modulus: see `moduli`


class Stacked(NamedTuple):
    trace: Batch
    rows: Form


class Taped(NamedTuple):
    trace: Tape
    shape: Shape
    dtype: np.dtype[np.generic]


Form: TypeAlias = Number | Dual | Stacked | Taped
Part: TypeAlias = tuple[Value, Number | Taped]  # the value is None where it is zero


def form_of(x: Value) -> Form | None:
    if (x := current(x)) is None:
        return None
    if isinstance(x, JVPArrayBox):
        square = form_of(x._square()) if type(x) is RootBox else None
        return Dual(x._trace, form_of(x._value), form_of(x._node.g), square)  # type: ignore[arg-type]
    if type(x) is BatchBox:
        return Stacked(x._trace, form_of(x._trace.stack_of(x)))  # type: ignore[arg-type]
    if type(x) is TapeBox:
        return Taped(x._trace, x.shape, x.dtype)  # type: ignore[arg-type]
    if isinstance(x, RecordedBox):
        return Number(type(x._value), x.shape, x.dtype, x._may_be)
    if isinstance(x, Box) or not is_numeric(x) or (shape_of(x) and type(x) is not np.ndarray):
        raise Unstageable(f"it carries a {type(peek(x)).__name__}")
    return form_of_plain(x)


def form_of_plain(x: Value) -> Number:
    return Number(type(x), shape_of(x), dtype_of(x), None, x if type(x) in PYTHON_DTYPES else None)


def joined(a: Form | None, b: Form | None) -> Form:
    """The least form that both fit. One of them is given."""
    a, b = a or b, b or a
    assert a is not None and b is not None
    if isinstance(a, Number) and isinstance(b, Number):
        return joined_numbers(a, b)
    top, other = (a, b) if _level(a) >= _level(b) else (b, a)
    same = other if _level(other) == _level(top) else None
    if isinstance(top, Dual):
        if isinstance(same, Dual):
            value, tangent = joined(top.value, same.value), joined(top.tangent, same.tangent)
        else:
            value, tangent = joined(top.value, other), joined(top.tangent, None)
        squares = top.square, getattr(same, "square", None)
        square = joined(joined(*squares), Dual(top.trace, value, tangent)) if any(squares) else None
        return Dual(top.trace, value, tangent, square)
    if isinstance(top, Stacked):  # a tangent that is not of its trace is zero
        return Stacked(top.trace, joined(top.rows, getattr(same, "rows", None)))
    if same is not None and same != top:
        raise Mismatch("a tangent changes its shape or its type")
    return top


def _level(form: Form) -> float:
    return -1 if isinstance(form, Number) else form.trace.level


_PYTHON_TYPES_WITHIN: dict[str, tuple[type, ...]] = {
    "b": (bool,),
    "f": (int, float),
    "c": (int, float, complex),
}


def joined_numbers(a: Number, b: Number) -> Number:
    if a.shape != b.shape:
        raise Mismatch(f"a value changes its shape from {a.shape} to {b.shape}")
    if a.dtype != b.dtype:
        if _widens(b, a.dtype):
            a, b = b, a
        elif not _widens(a, b.dtype):
            raise Mismatch(f"a value changes its type from {a.dtype} to {b.dtype}")
    are_python = [x.kind in PYTHON_DTYPES for x in (a, b)]
    if all(are_python) or (a.kind is b.kind is np.ndarray):
        kind = b.kind
    else:
        kind = int if any(are_python) and b.dtype == INDEX else b.dtype.type
    others = {a.may_be, b.may_be} | {x.kind for x in (a, b) if x.kind is not kind}
    if a.dtype != b.dtype and a.dtype.kind in "iu":
        others.add(int)
    may_be = _PYTHON_TYPES_WITHIN.get(b.dtype.kind, ())
    return Number(kind, b.shape, b.dtype, next((x for x in may_be if x in others), None))


def _widens(x: Number, dtype: np.dtype[np.generic]) -> bool:
    """As the 0 does with which a sum starts."""
    if x.shape or not 0 <= "ifc".find(x.dtype.kind) <= "ifc".find(dtype.kind):
        return False
    if x.constant is None:
        return x.dtype.kind == "i" and dtype in (INDEX, DOUBLE)
    if dtype.kind == "c" and x.dtype.kind != "c":
        return x.constant == 0
    with np.errstate(all="ignore"):
        return abs(x.constant) < 2**31 and dtype.type(x.constant).item() == x.constant  # type: ignore[call-arg]


def parts(x: Value, form: Form) -> Iterator[Part]:
    x = current(x)
    if isinstance(form, Dual):
        value, g = form.trace.unbox(x)
        yield from parts(value, form.value)
        yield from parts(None if g is ZERO else g, form.tangent)
        if form.square is not None:
            square = x._square() if type(x) is RootBox else None if x is None else x * x
            yield from parts(square, form.square)
    elif isinstance(form, Stacked):
        yield from parts(None if x is None else form.trace.stack_of(x), form.rows)
    else:
        yield x, form


def assembled(form: Form, boxes: Iterator[Box]) -> Value:
    """The inverse of `parts`."""
    if isinstance(form, Stacked):
        return form.trace.box(assembled(form.rows, boxes))
    if not isinstance(form, Dual):
        return next(boxes)
    value, node = assembled(form.value, boxes), JVPNode(assembled(form.tangent, boxes))
    if form.square is None:
        return JVPArrayBox(value, form.trace, node)
    root, square = RootBox(value, form.trace, node), assembled(form.square, boxes)
    root._square = lambda: square
    return root


def example_of(x: Value, form: Number) -> Value:
    """The plain value of a part, in the type of its form."""
    value = np.zeros(form.shape, form.dtype) if x is None else peek(x)
    if form.kind is np.ndarray:
        return np.asarray(value, form.dtype)
    number = np.asarray(value).astype(form.dtype)[()]
    return number.item() if form.kind in PYTHON_DTYPES else number
