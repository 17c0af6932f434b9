"""The recorded program: small nodes, each made once, in the order in which they ran.

| op | inputs | attr |
|---|---|---|
| input, constant | | the argument's position; the array |
| literal, zero | | the one value of all elements; zero is a tangent known to vanish |
| an entry of `ELEMENTWISE` | operands of the node's shape, already cast | |
| view | a source that is no view | a `View` |
| reduce | operand | the operation, and the axes that disappear |
| gather | source, flat positions | |
| join | pieces | the `View` of the result that each fills |
| update | base, value | the `View` of the result to write, and whether to add |
| scatter | base, value, flat positions | whether to add |
| call, result | the traced operands; the call | a `Call`; which of its results |
| guard | a condition that must hold everywhere | |
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ..numpy.arrays import Shape
from .views import View

BOOL, INDEX, DOUBLE = np.dtype(bool), np.dtype(np.int64), np.dtype(np.float64)


class GuardFailed(Exception):
    """The arguments lead the function down another path than the recorded one."""


class Node:
    __slots__ = ("attr", "dtype", "inputs", "op", "shape")

    def __init__(
        self, op: str, inputs: Sequence[Node], shape: Shape, dtype: Any, attr: Any
    ) -> None:
        self.op, self.inputs, self.shape, self.dtype, self.attr = op, inputs, shape, dtype, attr

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def source(self) -> Node:
        """The node whose memory this one reads."""
        return self.inputs[0] if self.op == "view" else self

    @property
    def view(self) -> View:
        return self.attr if self.op == "view" else View.whole(self.shape)

    @property
    def is_uniform(self) -> bool:
        return self.op in ("literal", "zero")


class Graph:
    def __init__(self) -> None:
        self._nodes: dict[Any, Node] = {}
        self.effects: list[Node] = []  # needed even if no output depends on them

    def __len__(self) -> int:
        return len(self._nodes)

    def add(
        self,
        op: str,
        inputs: Sequence[Node],
        shape: Shape,
        dtype: Any,
        attr: Any = None,
        key: Any = None,
    ) -> Node:
        """The one node with these parts: that is all it takes to share common subexpressions."""
        identity = op, tuple(inputs), shape, dtype, attr if key is None else key
        return self._nodes.setdefault(identity, Node(op, identity[1], shape, dtype, attr))

    def needed_for(self, outputs: Iterable[Node]) -> list[Node]:
        """The nodes without dead code, in order."""
        needed = {*outputs, *self.effects}
        for node in reversed(self._nodes.values()):
            if node in needed:
                needed.update(node.inputs)
        return [node for node in self._nodes.values() if node in needed]


def last_readers(nodes: Sequence[Node], outputs: Iterable[Node]) -> dict[Node, Node | None]:
    """For each source, the node after which its memory is free. None if it is an output."""
    last: dict[Node, Node | None] = {
        operand.source: node for node in nodes if node.op != "view" for operand in node.inputs
    }
    return last | {output.source: None for output in outputs}
