"""The box of a value that is being recorded."""

from __future__ import annotations

from ..numpy.arrays import Array
from ..numpy.numpy_boxes import ArrayBox
from ..tracer import Trace
from .graph import Node


class RecordedBox(ArrayBox):
    """The true value in this run, and the node of the graph that computes it in later ones."""

    __slots__ = ("_graph_node",)

    def __init__(self, value: Array, trace: Trace, node: Node) -> None:
        self._value, self._trace, self._graph_node = value, trace, node
