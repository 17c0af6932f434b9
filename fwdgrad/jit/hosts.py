"""Turns a graph into something that runs on the processor."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ..numpy.arrays import Array
from ..rule_types import Value
from .build import BuildError
from .graph import Node, Region
from .native import Code, Native
from .nests import Body
from .program import Program
from .replay import Replay
from .simplify import Builder

_WITHOUT_OWN_MEMORY = {"input", "constant", "view", "result", "literal", "zero", "copy"}


def own_memory(graph: Builder, node: Node, others: Sequence[Node]) -> Node:
    """A node for an output that shares its memory with no argument, constant or other output."""
    if node.op in _WITHOUT_OWN_MEMORY or node in others:
        return graph.copy(node, key=("output", len(others)))
    return node


class OnHost:
    """As C. Without a compiler, NumPy replays the graph, unless it ``is_staged``."""

    def __init__(self, root: Region, outputs: Sequence[Node], is_staged: bool) -> None:
        program = Program(root, outputs)
        schedule = Body(program, root)
        code = Code(schedule)
        self.source, self.build_failure = code.text, ""
        self.run: Callable[[Sequence[Value]], list[Array]]
        try:
            self.run = Native(schedule, code).runner()
        except BuildError as error:
            if is_staged:
                raise
            self.run, self.build_failure = Replay(program.nodes_of(root), outputs), str(error)
