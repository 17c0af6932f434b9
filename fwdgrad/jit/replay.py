"""Runs a graph with NumPy, one node at a time: the fallback where there is no C compiler."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..numpy.arrays import Array
from .elementwise import ELEMENTWISE
from .graph import GuardFailed, Node, last_readers
from .views import strided


class Replay:
    def __init__(self, nodes: Sequence[Node], outputs: Sequence[Node]) -> None:
        self.nodes = [node for node in nodes if node.op != "view"]
        self.outputs, self.last = outputs, last_readers(nodes, outputs)

    @np.errstate(all="ignore")
    def __call__(self, inputs: Sequence[Array]) -> list[Array]:
        values: dict[Node, Any] = {}
        for node in self.nodes:
            operands = [
                strided(values[x.source], x.attr) if x.op == "view" else values[x]
                for x in node.inputs
            ]
            value = inputs[node.attr] if node.op == "input" else self._evaluate(node, *operands)
            if node.op != "call" and not node.is_uniform:
                value = np.asarray(value, node.dtype, "C")
            values[node] = value
            for x in node.inputs:
                if self.last[x.source] is node:
                    values.pop(x.source, None)
        return [values[node] for node in self.outputs]

    def _evaluate(self, node: Node, *operands: Array) -> Any:
        match node.op:
            case "constant":
                return node.attr
            case "literal" | "zero":
                return np.broadcast_to(node.attr, node.shape)
            case "reduce":
                return ELEMENTWISE[node.attr[0]].evaluate.reduce(operands[0], node.attr[1])  # type: ignore[attr-defined]
            case "gather":
                return operands[0].take(operands[1])
            case "join":
                joined = np.empty(node.shape, node.dtype)
                for region, piece in zip(node.attr, operands):
                    strided(joined, region)[...] = piece
                return joined
            case "update" | "scatter":
                return self._write(node, *operands)
            case "call":
                return node.attr(operands)
            case "result":
                return operands[0][node.attr]
            case "guard":
                if not operands[0].all():
                    raise GuardFailed
                return True
        return ELEMENTWISE[node.op].evaluate(*operands)

    def _write(self, node: Node, base: Array, value: Array, *positions: Array) -> Array:
        earlier = node.inputs[0]
        if earlier.op not in ("update", "scatter") or self.last[earlier] is not node:
            base = np.array(base, order="C")
        if positions:
            if node.attr[0]:
                np.add.at(base.reshape(-1), positions, value)
            else:
                base.reshape(-1)[positions] = value
        else:
            region = strided(base, node.attr[0])
            region[...] = region + value if node.attr[1] else value
        return base
