"""Values that a later pass over a loop needs from each of its steps, as reverse mode does.

A region that replays another simply uses that one's nodes. Each is then computed again, if that is
cheap, or else recalled: the earlier region keeps it in a table, which has a row for each step.
If that table would be too large, the loop is cut into blocks, each of which runs a second time.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

from .elementwise import ELEMENTWISE
from .graph import Node, Region
from .simplify import Builder

_WORTH_RECOMPUTING = 128  # elements; from here on, to keep an array costs more than its arithmetic
MOST_BYTES = 1 << 30  # of one loop's table
_DEEPEST = 40
_PURE = {*ELEMENTWISE, "view", "join", "gather"}


class LeftItsRegion(Exception):
    """A value from inside a loop or a branch is used outside it."""


def visible(graph: Builder, node: Node) -> Node:
    """A node with the same value that the current region can use."""
    return node if node.region.is_open else _Recall(graph).of(node)


def block_length(region: Region, count: int) -> int:
    """Into blocks of how many steps to cut a loop, or 0 if that is needless or would not help."""
    nodes = list(_all_nodes(region))
    if any(x.op == "recall" for x in nodes):  # as for a gradient inside the loop
        return 0
    widest = max([x.size for x in nodes if x.op in ELEMENTWISE or x.op == "result"], default=1)
    state = [(x.size, x.size * x.dtype.itemsize) for x in region.carried]
    row = sum(size for n, size in state if n <= 2 * widest) + len(nodes)
    row += sum(x.size * x.dtype.itemsize for x in nodes if x.op == "result")
    length = math.isqrt(count * sum(size for _, size in state) // row)
    return length if row * count > MOST_BYTES and 1 < length < count / 8 else 0


def _all_nodes(region: Region) -> Iterator[Node]:
    for node in region.nodes:
        yield node
        for inner in node.attr if node.op in ("loop", "branch") else ():
            yield from _all_nodes(inner)


class _Recall:
    def __init__(self, graph: Builder) -> None:
        self._graph = graph

    def of(self, node: Node, depth: int = 0) -> Node:
        if node.region.is_open:
            return node
        graph, replay = self._graph, self._replay_of(node.region)
        if replay is None:  # it may only have been asked for there first
            if node.op not in _PURE or depth > _DEEPEST:
                raise LeftItsRegion
            return self._recomputed(node, depth)
        if (known := graph.recalled.get((replay, node))) is None:
            with graph.inside(replay):
                known = graph.recalled[replay, node] = self._made(node, replay, depth)
        return known

    def _replay_of(self, earlier: Region) -> Region | None:
        regions = self._graph.region.ancestors() if hasattr(earlier, "owner") else ()
        return next((region for region in regions if region.family is earlier.family), None)

    def _recomputed(self, node: Node, depth: int) -> Node:
        inputs = [self.of(x, depth + 1) for x in node.inputs]
        return self._graph.add(node.op, inputs, node.shape, node.dtype, node.attr)

    def _made(self, node: Node, replay: Region, depth: int) -> Node:
        graph = self._graph
        if node.op == "index":
            return replay.index
        if depth < _DEEPEST and self._is_recomputed(node):
            return self._recomputed(node, depth)
        node = self._in_second_run(node)
        if node.region not in replay.first_rows:
            replay.first_rows[node.region] = self.of(node.region.row)
        recalled = graph.add("recall", (), node.shape, node.dtype, node, key=(replay, node))
        graph.bounds[recalled] = graph.bounds_of(node)
        return recalled

    def _in_second_run(self, node: Node) -> Node:
        block = next((region for region in node.region.ancestors() if region.is_run_again), None)
        if block is None or (replay := self._replay_of(block.owner.region)) is None:
            return node
        if (replay, block) not in self._graph.second_runs:
            copies = self._graph.second_runs[replay, block] = {}
            with self._graph.inside(replay):
                self._copy(block.owner, copies)
                self._copy(block.row, copies)
        return self._graph.second_runs[replay, block][node]

    def _copy(self, node: Node, copies: dict[Node, Node]) -> None:
        """Into the current region, without the guards, which have held already."""
        region, attr = self._graph.region, node.attr
        inputs = [copies.get(x) or self.of(x) for x in node.inputs]
        if node.op in ("loop", "branch"):
            attr = tuple([self._copied_region(inner, copies) for inner in node.attr])
        copy = copies[node] = Node(node.op, tuple(inputs), node.shape, node.dtype, attr)
        copy.region = region
        region.nodes.append(copy)
        for inner in attr if node.op in ("loop", "branch") else ():
            inner.owner = copy
        for inner in inputs[0].attr if node.op == "row" else ():
            inner.row = copy

    def _copied_region(self, region: Region, copies: dict[Node, Node]) -> Region:
        copy = Region(self._graph.region, region.is_loop, replays=region)
        copy.is_open, copy.is_reversed = False, region.is_reversed
        with self._graph.inside(copy):
            for node in region.nodes:
                self._copy(node, copies)
            copy.results = [copies.get(x) or self.of(x) for x in region.results]
            copy.stop = region.stop and (copies.get(region.stop) or self.of(region.stop))
        copy.carried = [copies[x] for x in region.carried]
        if region.is_loop:
            copy.index = copies[region.index]
        return copy

    def _is_recomputed(self, node: Node) -> bool:
        if node.op == "view":
            return node.source.size <= 2 * node.size or self._is_free(node.source)
        if node.size >= _WORTH_RECOMPUTING and node.op in ELEMENTWISE:
            sources = [x.source for x in node.inputs]
            return all(x.size <= 2 * node.size or self._is_free(x) for x in sources)
        return self._is_free(node)

    def _is_free(self, node: Node, steps: int = 8) -> bool:
        """Whether a few cheap steps lead to it from the index and from what does not change."""
        if node.region.is_open or node.op == "index":
            return True
        is_cheap = node.op in ELEMENTWISE and ELEMENTWISE[node.op].cost == 1
        if steps == 0 or not (is_cheap or node.op in ("view", "gather")):
            return False
        return all(self._is_free(x, steps - 1) for x in node.inputs)
