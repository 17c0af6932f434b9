"""The part of a graph that some outputs need, region by region. The rest is dead code."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from .graph import Node, Region


class Program:
    def __init__(self, root: Region, outputs: Sequence[Node]) -> None:
        self.root, self.outputs = root, outputs
        self.needed: set[Node] = set()
        self.kept: dict[Region, list[Node]] = defaultdict(list)  # the columns of each table
        self.recalls: dict[Region, dict[Region, Node]] = defaultdict(dict)  # with the first row
        self._results: dict[Node, set[int]] = defaultdict(set)
        self._reads: dict[Node, list[Node]] = {}
        pending = [*outputs, *root.effects]
        while pending:
            if (node := pending.pop()) not in self.needed:
                self.needed.add(node)
                pending += self._needs(node)

    def _needs(self, node: Node) -> Iterable[Node]:
        match node.op:
            case "loop" | "branch":
                inner = [x for region in node.attr for x in (*region.effects, region.stop)]
                return [node.inputs[0], *filter(None, inner)]
            case "outcome":
                return self._for_result(node.inputs[0], node.attr)
            case "carried":
                return self._for_result(node.region.owner, node.attr)
            case "recall":
                earlier = node.attr.region
                if node.attr not in self.kept[earlier]:
                    self.kept[earlier].append(node.attr)
                row = self.recalls[node.region][earlier] = node.region.first_rows[earlier]
                return node.attr, row
        return node.inputs

    def _for_result(self, owner: Node, j: int) -> Iterator[Node]:
        self._results[owner].add(j)
        yield owner
        yield from (region.results[j] for region in owner.attr)
        if owner.op == "loop":
            yield from (owner.inputs[1 + j], owner.attr[0].carried[j])

    def results_of(self, owner: Node) -> list[int]:
        """Which results of a loop or a branch are needed, outside it or by its next step."""
        return sorted(self._results[owner])

    def nodes_of(self, region: Region) -> list[Node]:
        """In order, with a "save" after each one that a later region recalls."""
        nodes, kept = [], set(self.kept.get(region, ()))
        for node in region.nodes:
            if node in self.needed:
                nodes.append(node)
                if node in kept:
                    nodes.append(Node("save", [node], node.shape, node.dtype, None))
        return nodes

    def outputs_of(self, region: Region) -> list[Node]:
        results = [region.results[j] for j in self.results_of(region.owner)]
        return results if region.stop is None else [*results, region.stop]

    def reads(self, owner: Node) -> list[Node]:
        """The sources outside a loop or a branch that its regions use."""
        if owner not in self._reads:
            found: list[Node] = []
            for region in owner.attr:
                used = [x for node in self.nodes_of(region) for x in self.operands(node)]
                used += [*self.outputs_of(region), *self.recalls[region].values()]
                found += [x.source for x in used if x.region is not region and not x.is_uniform]
            self._reads[owner] = list(dict.fromkeys(found))
        return self._reads[owner]

    def operands(self, node: Node) -> Sequence[Node]:
        if node.op not in ("loop", "branch"):
            return node.inputs
        first = [node.inputs[1 + j] for j in self.results_of(node)] if node.op == "loop" else []
        return [node.inputs[0], *first, *self.reads(node)]
