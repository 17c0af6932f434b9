"""The recorded program: small nodes, each made once, in the order in which they ran.

| op | inputs | attr |
|---|---|---|
| input, constant | | the argument's position; the array |
| literal, zero | | the one value of all elements; zero is a tangent known to vanish |
| an entry of `ELEMENTWISE` | operands of the node's shape, already cast | |
| view | a source that is no view | a `View` |
| reduce | operand | the operation, and the axes that disappear |
| gather | source, flat positions | a `View` whose addresses are added to those, or None |
| join | pieces | the `View` of the result that each fills |
| update | base, value | the `View` of the result to write, and whether to add |
| scatter | base, value, flat positions | whether to add, and a `View` as for gather |
| call, result | the traced operands; the call | a `Call`; which of its results |
| routine | operands | the name of a function in matrices.c, and its sizes |
| guard | a condition that must hold everywhere | |

Loops and branches hold `Region`s, whose nodes may use those of the regions around them.

| op | inputs | attr |
|---|---|---|
| loop | the count, and the first value of each carried one | its one region |
| branch | the condition | a region for each side |
| index, carried | | which of the carried values |
| outcome | a loop or a branch | which of its results |
| steps, row | a loop or a branch | how many steps it took; where it keeps its `residuals` |
| recall | | a node of a region that has ended: see `residuals` |
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from ..numpy.arrays import Shape
from .views import View

BOOL, INDEX, DOUBLE = np.dtype(bool), np.dtype(np.int64), np.dtype(np.float64)
COMPLEX = np.dtype(np.complex128)

# These belong where they are recorded. Any other node moves out of the loops that do not change it.
_FIXED = {"guard", "call", "loop", "branch", "index", "carried", "recall", "routine"}
_BESIDE_INPUT = {"view", "result", "outcome", "steps", "row"}


class GuardFailed(Exception):
    """The arguments lead the function down another path than the recorded one."""


class FailedInside(GuardFailed):
    """The guard was in a loop or a branch, so to record those again would not help."""


class Region:
    """The whole program, the body of a loop, or a side of a branch.

    One that ``replays`` another takes the same steps again, as reverse mode does backwards. All of
    one ``family`` can read what the earlier ones computed in the same step.
    """

    def __init__(
        self, parent: Region | None = None, is_loop: bool = False, replays: Region | None = None
    ) -> None:
        self.parent, self.is_loop, self.is_open = parent, is_loop, True
        self.depth: int = 0 if parent is None else parent.depth + 1
        self.family: Region = replays.family if replays else self
        self.is_reversed = False
        self.is_run_again = False  # just before it is replayed, and only then keeps its residuals
        self.nodes: list[Node] = []
        self.effects: list[Node] = []  # needed even if no output depends on them
        self.carried: list[Node] = []
        self.results: list[Node] = []  # of a loop, the next value of each carried one
        self.stop: Node | None = None  # whether this step of a loop is its last
        self.first_rows: dict[Region, Node] = {}  # for each earlier region that it reads
        self.index: Node
        self.owner: Node  # the loop or the branch
        self.row: Node

    def ancestors(self) -> Iterator[Region]:
        """Itself first."""
        region: Region | None = self
        while region is not None:
            yield region
            region = region.parent


class Node:
    __slots__ = ("attr", "dtype", "inputs", "op", "region", "shape")
    region: Region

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
        self._nodes: dict[Hashable, Node] = {}
        self.size = 0
        self.region = self.root = Region()

    def add(
        self,
        op: str,
        inputs: Sequence[Node],
        shape: Shape,
        dtype: Any,
        attr: Any = None,
        key: Hashable = None,
    ) -> Node:
        """The one node with these parts: that is all it takes to share common subexpressions."""
        identity = op, tuple(inputs), shape, dtype, attr if key is None else key
        node = self._nodes.get(identity)
        if node is None or not node.region.is_open or node.region.depth > self.region.depth:
            node = self._nodes[identity] = Node(op, identity[1], shape, dtype, attr)
            node.region = self._region_for(node)
            node.region.nodes.append(node)
            self.size += 1
        return node

    def _region_for(self, node: Node) -> Region:
        chosen = self.region
        if chosen is self.root or node.op in _FIXED:
            return chosen
        if not node.inputs or node.op in _BESIDE_INPUT:
            return node.inputs[0].region if node.inputs else self.root
        deepest = max([x.region.depth for x in node.inputs])
        for region in self.region.ancestors():
            if region.is_loop and region.depth > deepest and region.parent is not None:
                chosen = region.parent
        return chosen

    @contextlib.contextmanager
    def inside(self, region: Region) -> Iterator[None]:
        before, was_open = self.region, region.is_open
        self.region, region.is_open = region, True
        try:
            yield
        finally:
            self.region, region.is_open = before, was_open


def last_readers(
    nodes: Sequence[Node],
    outputs: Iterable[Node],
    operands: Callable[[Node], Sequence[Node]] = lambda node: node.inputs,
) -> dict[Node, Node | None]:
    """For each source, the node after which its memory is free. None if it is an output."""
    last: dict[Node, Node | None] = {
        operand.source: node for node in nodes if node.op != "view" for operand in operands(node)
    }
    return last | {output.source: None for output in outputs}
