"""Tangents that are not arrays, and the check that a rule treats them linearly."""

from __future__ import annotations

import functools
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..core import detach
from ..errors import DifferentiationError
from ..numpy import linear_core as core
from ..numpy import solves
from ..numpy.arrays import Array, Shape, array_module, compact, is_device_zero
from ..numpy.devices import download, upload
from ..numpy.linear_maps import Linearity
from ..numpy.numpy_boxes import ArrayBox
from ..tracer import Box, Primitive, Trace, as_primitive, current, peek

_FIRST, _SECOND, _BOTH, _ALL = range(1), range(1, 2), range(2), range(sys.maxsize)

positive = as_primitive(np.positive)

for _linearity in [
    *[Linearity(op, _BOTH, True, True) for op in (core.add, core.subtract)],
    *[Linearity(op, _BOTH, False, True) for op in (core.multiply, core.scale_primitive)],
    *[Linearity(op, _FIRST, False, True) for op in (core.divide, core.negative, positive, detach)],
    *[Linearity(op, _FIRST, False, True) for op in (core.real, core.imag, core.conjugate)],
    Linearity(core.where, range(1, 3), True, True),
    *[Linearity(op, _FIRST) for op in (core.cast, core.copy, core.reshape, core.transpose)],
    *[Linearity(op, _FIRST) for op in (core.broadcast_to, core.roll, core.getitem)],
    *[Linearity(op, _FIRST) for op in (core.reduce_sum, core.cumsum, upload, download)],
    *[Linearity(op, _ALL, True) for op in (core.concatenate, core.stack)],
    Linearity(core.scatter, _BOTH, True),
    Linearity(core.matmul, _BOTH),
    *[Linearity(op, _SECOND) for op in (solves.solve, solves.solve_triangular)],
]:
    _linearity.op.rules[Linearity] = _linearity


class TangentBox(ArrayBox):
    """Stands for any one tangent of its shape and dtype, so it has no numbers of its own."""

    __slots__ = ("dtype", "shape")

    def __init__(self, example: Array, trace: Trace, node: Any) -> None:
        self._value, self._trace, self._node = example, trace, node
        self.shape, self.dtype = example.shape, example.dtype  # type: ignore[misc]

    def __repr__(self) -> str:
        return f"tangent({self.dtype}{list(self.shape)})"

    __str__ = __repr__


def _def_sum(name: str, op: Primitive) -> None:
    """Two like tangents of one trace need none of the checks, and most rules add two."""
    general, linearity, both = getattr(ArrayBox, name), op.rules[Linearity], [0, 1]

    def method(self: Any, other: Any) -> Any:
        trace = self._trace
        is_alike = type(other) is TangentBox and other._value is self._value
        if is_alike and other._trace is trace and not trace.ended:
            return trace.apply(linearity, both, (self, other), {})
        return general(self, other)

    setattr(TangentBox, name, method)


_def_sum("__add__", core.add)
_def_sum("__sub__", core.subtract)
Box._types[TangentBox] = ArrayBox


def example(shape: Shape, like: Array) -> Array:
    """The value of a `TangentBox`. It is NaN, so that nothing can take it for a derivative."""
    bare = like if type(like) is np.ndarray else peek(like)
    return _example(shape, bare.dtype, np if type(bare) is np.ndarray else array_module(bare))


@functools.lru_cache(maxsize=1024)
def _example(shape: Shape, dtype: np.dtype[Any], xp: Any) -> Array:
    if dtype.kind not in "fc":
        raise not_linear(f"turns its tangent into {dtype}")
    return xp.broadcast_to(xp.full((), np.nan, dtype), shape)[()]


def keeps_type(args: Sequence[Any], tangent: TangentBox) -> bool:
    """Whether an elementwise operation surely gives the shape and dtype of that argument of it."""
    if len(args) != 2:
        return len(args) == 1 and tangent.dtype.kind == "f"
    other = args[args[0] is tangent]
    if type(other) is float or type(other) is int:
        return True
    if getattr(other, "dtype", None) is not tangent.dtype:
        return False
    # A batch of scalars has an axis, which would broadcast against the wrong one.
    return other.shape == tangent.shape or not (other.shape or type(other) is TangentBox)


def not_linear(offence: str) -> DifferentiationError:
    return DifferentiationError(
        f"A derivative rule {offence}, so it is not linear in that tangent. Jacobians and reverse "
        "mode need a rule that only adds, scales and rearranges its tangent."
    )


def check_zero(constant: Any, or_nan: bool = False) -> None:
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

    def apply(self, linearity: Linearity, argnums: list[int], args: Any, kwargs: Any) -> Any:
        """An operation of the linear core, with tangents at ``argnums``."""
        raise NotImplementedError

    def apply_opaque(self, op: Primitive, argnums: list[int], args: Any, kwargs: Any) -> Any:
        """A user's primitive, which we take to be linear."""
        raise NotImplementedError

    def process(self, op: Primitive, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        if op is core.scale_primitive and type(args[1]) is not TangentBox:  # as most rules end
            return self.apply(op.rules[Linearity], [0], args, kwargs)
        argnums = []
        for i, x in enumerate(args):
            if type(x) is TangentBox and x._trace is self:
                argnums.append(i)
        linearity = op.rules.get(Linearity)
        if linearity is None:
            if op.expansion is not None:
                return op.expansion(*args, **kwargs)
            if not op.may_be_linear:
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
        return self.apply(linearity, argnums, args, kwargs)

    def node_of(self, tangent: Any) -> Any:
        """What this trace knows of a tangent, or None if that is zero."""
        tangent = current(tangent)
        if self.owns(tangent):
            return tangent._node
        check_zero(tangent)
        return None

    def escape(self, box: Box, action: str, fix: str) -> Any:
        raise DifferentiationError(
            f"{action} needs the numbers of a tangent, which a rule does not get under Jacobians "
            "or reverse mode. Move that linear step into a fwdgrad.extend.primitive, and give it "
            "a deftranspose for reverse mode."
        )
