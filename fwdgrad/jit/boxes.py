"""The box of a value that is being recorded."""

from __future__ import annotations

from ..numpy.arrays import Array
from ..numpy.numpy_boxes import ArrayBox
from ..rule_types import Value
from ..tracer import Box, Trace
from .graph import Node


class RecordedBox(ArrayBox):
    """The value in this run, and the node of the graph that computes it in later ones.

    A loop is recorded without being run. So inside it and after it, the value may be a mere example
    of the right type. ``_may_be`` is another type that it has on some paths: see `control.mixed`.
    """

    __slots__ = ("__weakref__", "_graph_node", "_is_example", "_may_be")

    def __init__(self, value: Array, trace: Trace, node: Node) -> None:
        self._value, self._trace, self._graph_node = value, trace, node
        self._is_example = False
        self._may_be: type | None = None


class RampBox(RecordedBox):
    """The indices ``start + step * np.arange(n)`` along one axis: a slice that moves."""

    __slots__ = ("_start", "_step")
    _start: Node
    _step: int
    _never_repeats = True


def recorded_in(x: Value) -> RecordedBox | None:
    """The box beneath those of the derivatives, if there is one."""
    while isinstance(x, Box) and not isinstance(x, RecordedBox):
        x = x._value
    return x if isinstance(x, RecordedBox) else None
