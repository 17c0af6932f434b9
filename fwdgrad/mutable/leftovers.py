"""Values that one differentiation has left in the user's objects, as a later one sees them.

Such a value may be a stale cache, and arithmetic would take it for a constant. So it may only be
compared, moved or overwritten. Between calls it is a plain array or a marked scalar. During a call
it is in a box of `Leftovers`, which says which of its entries are left over.
"""

from __future__ import annotations

import functools
import operator
from typing import Any, TypeGuard

import numpy as np

from ..core import CONSTANT
from ..errors import DifferentiationError
from ..numpy import linear_core as core
from ..numpy.array_methods import as_python
from ..numpy.arrays import Array, is_complex, shape_of
from ..numpy.devices import download
from ..numpy.numpy_boxes import ArrayBox
from ..rule_types import Arguments, Keywords, Value
from ..tracer import Box, Primitive, Trace, active_traces, peek, refuse_if_stale
from .buffers import complex_from

# For each primitive that only moves entries, how many of its first arguments hold them.
_MOVERS = dict.fromkeys([core.getitem, core.reshape, core.transpose, core.broadcast_to], 1)
_MOVERS |= {core.copy: 1, core.real: 1, core.imag: 1, core.scatter: 2, complex_from: 2}

OVERWRITTEN = -2  # in the place of a source's level: see `lending`
MARKED_TYPES: dict[type, type] = {}  # for each class of marked scalars, the plain class


class LeftoverBox(ArrayBox):
    """``_stale`` says which entries of the value are left over."""

    __slots__ = ("_stale",)
    _trace: Leftovers

    def __init__(self, value: Array, trace: Leftovers, stale: Array) -> None:
        self._value, self._trace, self._stale = value, trace, stale


class Leftovers(Trace):
    """``source_level`` is that of the trace that left the values."""

    differentiates = False

    def __init__(self, source_level: float) -> None:
        # Above every running trace, so that each step on these values arrives here first.
        self.level, self.ended, self.source_level = 2.0**62, True, source_level

    def release(self, box: Box) -> Value:
        if self.source_level == OVERWRITTEN and any(x.differentiates for x in active_traces.get()):
            raise DifferentiationError(
                "A function with a rule of its own has written into this array, and its rule does "
                "not give the derivative of that. Pass the function a copy, or have it return the "
                "array as one of its results."
            )
        refuse_if_stale(self.source_level)
        return box._value

    def bypass(self, op: Primitive, args: Arguments, kwargs: Keywords) -> Value:
        values = [x._value if is_left_over(x) else x for x in args]
        if op.rules.jvp is CONSTANT:  # piecewise constant, as a comparison is
            return op(*values, **kwargs)
        if op is core.cast or op is as_python:
            return left_over(op(*values), args[0]._stale, self.source_level)
        if op not in _MOVERS:
            return super().bypass(op, args, kwargs)
        count = _MOVERS[op]
        masks = [x._stale if is_left_over(x) else _mask_for(x, False) for x in args[:count]]
        mask = op.kernel(*masks, *[download(peek(x)) for x in args[count:]], **kwargs)
        return left_over(op(*values, **kwargs), mask, self.source_level)


def is_left_over(x: object) -> TypeGuard[LeftoverBox]:
    return type(x) is LeftoverBox


def left_over(value: Array, mask: Value, source_level: float = -1) -> Value:
    """``value``, whose entries under the mask were left by the trace of that level."""
    mask = _mask_for(value, mask)
    # An array is mostly overwritten from its start, so its last entry saves a pass for each write.
    is_needed = mask.size and (mask.flat[-1] or mask.any())
    return LeftoverBox(value, Leftovers(source_level), mask) if is_needed else value


def _mask_for(value: Array, mask: Array | bool) -> Array:
    """Booleans. A complex value has complex flags, since its two parts may be written apart."""
    mask = np.asarray(mask) if shape_of(mask) == shape_of(value) else np.full(shape_of(value), mask)
    if is_complex(value):
        return mask if is_complex(mask) else np.asarray(mask * (1 + 1j))
    return mask.astype(bool, copy=False)


def marked(number: Value) -> Value:
    """An equal number, of a subclass that tells a later differentiation where it came from."""
    plain_type: Any = type(number)
    return _marked_type(plain_type)(number)


def unmarked(x: Value) -> Value:
    return MARKED_TYPES[type(x)](x) if type(x) in MARKED_TYPES else x


@functools.cache
def _marked_type(plain_type: type) -> type:
    members = {
        "__slots__": (),
        "__module__": plain_type.__module__,
        "__reduce_ex__": lambda self, protocol: (operator.getitem, ((unmarked(self),), 0)),
    }
    kind = type(plain_type.__name__, (plain_type,), members)
    MARKED_TYPES[kind] = plain_type
    return kind
