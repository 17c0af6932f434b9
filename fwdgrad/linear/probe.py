"""Finds out whether a function would take the same steps for any other values of its inputs."""

from __future__ import annotations

from ..containers import map_leaves
from ..numpy.arrays import SCALAR_TYPES
from ..numpy.devices import is_array
from ..numpy.numpy_boxes import ArrayBox
from ..rule_types import Arguments, Keywords, Value
from ..tracer import Box, Primitive, Trace, peek


class ProbeBox(ArrayBox):
    __slots__ = ()


class Probe(Trace):
    """It only marks what depends on the inputs, and notes whether Python asks for any of that."""

    differentiates = False
    was_asked = False

    def box(self, x: Value) -> Value:
        return ProbeBox(x, self) if type(bare := peek(x)) in SCALAR_TYPES or is_array(bare) else x

    def process(self, op: Primitive, args: Arguments, kwargs: Keywords) -> Value:
        return map_leaves(self.box, op(*[x._value if self.owns(x) else x for x in args], **kwargs))

    def escape(self, box: Box, action: str, fix: str) -> Value:
        self.was_asked = True
        return box._value
