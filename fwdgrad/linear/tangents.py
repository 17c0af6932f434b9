"""Tangents that are not arrays, and the check that a rule treats them linearly."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from ..errors import DifferentiationError
from ..numpy import linear_core as core
from ..numpy.arrays import Array, Shape, array_module, compact, is_device_zero
from ..numpy.numpy_boxes import ArrayBox
from ..rule_types import Arguments, Keywords, Value
from ..tracer import Box, Primitive, Trace, peek


class TangentBox(ArrayBox):
    """Stands for any one tangent of its shape and dtype, so its value is only an `example`."""

    __slots__ = ("dtype", "shape")

    def __repr__(self) -> str:
        return f"tangent({self.dtype}{list(self.shape)})"

    __str__ = __repr__


def example(shape: Shape, like: Array) -> Array:
    """The value of a `TangentBox`. It is NaN, so that nothing can take it for a derivative."""
    bare = like if type(like) is np.ndarray else peek(like)
    return _example(shape, bare.dtype, np if type(bare) is np.ndarray else array_module(bare))


@functools.lru_cache(maxsize=1024)
def _example(shape: Shape, dtype: np.dtype[Any], xp: Any) -> Array:
    if dtype.kind not in "fc":
        raise not_linear(f"turns its tangent into {dtype}")
    return xp.broadcast_to(xp.full((), np.nan, dtype), shape)[()]


def keeps_type(args: Arguments, tangent: TangentBox) -> bool:
    """Whether an elementwise operation surely gives the shape and dtype of that argument of it."""
    if len(args) != 2:
        return len(args) == 1 and tangent.dtype.kind == "f"
    other = args[args[0] is tangent]
    if type(other) is float or type(other) is int:
        return True
    if getattr(other, "dtype", None) is not tangent.dtype:
        return False
    # A batch of scalars has an axis, which would broadcast against the wrong one.
    return other.shape == tangent.shape or not (other.shape or isinstance(other, TangentBox))


def result_example(op: Primitive, argnums: list[int], args: Arguments, kwargs: Keywords) -> Array:
    """The shape and dtype of a result, for next to nothing: from a batch of no tangents."""
    linearity = op.rules.linearity
    assert linearity is not None
    if linearity.elementwise and keeps_type(args, args[argnums[0]]):
        return args[argnums[0]]._value
    empties = list(map(peek, args))
    for i in argnums:
        empties[i] = array_module(empties[i]).empty((0, *args[i].shape), args[i].dtype)
    rows = linearity.batch(argnums, *empties, **kwargs)
    return example(rows.shape[1:], rows)


def not_linear(offence: str) -> DifferentiationError:
    return DifferentiationError(
        f"A derivative rule {offence}, so it is not linear in that tangent. Jacobians and reverse "
        "mode need a rule that only adds, scales and rearranges its tangent."
    )


def check_zero(constant: Value, or_nan: bool = False) -> None:
    value = peek(constant)
    if is_device_zero(value):
        return
    is_array = getattr(value, "ndim", 0)
    value = compact(value) if is_array else value
    if (value.any() if is_array else value != 0) and not (
        or_nan and np.all((value == 0) | (value != value))
    ):
        raise not_linear("gives a term that does not depend on its tangent")


class LinearTrace(Trace):
    """Reads the linear core in its own way, and refuses everything else."""

    box_type: type[TangentBox]

    def apply(self, op: Primitive, argnums: list[int], args: Arguments, kwargs: Keywords) -> Value:
        """An operation of the linear core, with tangents at ``argnums``."""
        raise NotImplementedError

    def apply_opaque(
        self, op: Primitive, argnums: list[int], args: Arguments, kwargs: Keywords
    ) -> Value:
        """A user's primitive, which we take to be linear."""
        raise NotImplementedError

    def process(self, op: Primitive, args: Arguments, kwargs: Keywords) -> Value:
        argnums, i = [], 0
        for x in args:  # enumerate would add a tenth to the step
            if type(x) is self.box_type and x._trace is self:
                argnums.append(i)
            i += 1  # noqa: SIM113
        if (linearity := op.rules.linearity) is None:
            if op.expansion is not None:
                return op.expansion(*args, **kwargs)
            if not op.rules.may_be_linear:
                raise not_linear(f"applies {op.name} to its tangent")
            return self.apply_opaque(op, argnums, args, kwargs)
        allowed = linearity.argnums
        if argnums[0] not in allowed or argnums[-1] not in allowed:
            raise not_linear(f"passes its tangent to {op.name} as a coefficient")
        if not linearity.jointly:
            if len(argnums) > 1:
                raise not_linear(f"combines its tangent with itself by {op.name}")
        elif len(argnums) < len(allowed) and len(argnums) < len(args):
            for term in args[allowed.start : allowed.stop]:
                if not self.owns(term):
                    # A NaN in a sum is the zero tangent of a constant, times an undefined partial.
                    check_zero(term, or_nan=linearity.op in (core.add, core.subtract))
        # As its ufunc, an operator keeps NumPy's types, and is the one that the tables know.
        return self.apply(linearity.op, argnums, args, kwargs)

    def is_zero(self, tangent: Value) -> bool:
        """A tangent that does not come from this trace has to be a constant zero."""
        if not self.owns(tangent):
            check_zero(tangent)
        return not self.owns(tangent)

    def escape(self, box: Box, action: str, fix: str) -> Value:
        raise DifferentiationError(
            f"{action} needs the numbers of a tangent, which a rule does not get under Jacobians "
            "or reverse mode. Move that linear step into a fwdgrad.extend.primitive, and give it "
            "a deftranspose for reverse mode."
        )
