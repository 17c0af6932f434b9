"""Writes to most of a large array, as joins of blocks, which spares them passes over memory."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from .elementwise import ELEMENTWISE
from .graph import Node
from .simplify import Builder
from .views import View

Block = tuple[slice, ...]  # for each axis, its start and stop

_WORTH_FRAMING = 4096  # elements
_WORTH_RECOMPUTING = 1 << 15  # elements; fewer stay in the cache
_MOST_RECOMPUTED, _MOST_SOURCES = 48, 3
_OWNED = ("join", "update", "scatter")  # in memory that the next write can probably take over


def write_block(
    graph: Builder, base: Node, value: Node, index: list[slice], accumulate: bool
) -> Node | None:
    """``base`` with ``value`` at slices of step one. None if a plain write is as good."""
    block = tuple(slice(*entry.indices(n)[:2]) for entry, n in zip(index, base.shape))
    region = _region(base, block)
    if not 2 * math.prod(region.shape) > base.size >= _WORTH_FRAMING:
        return None
    value = graph.broadcast(value, region.shape)
    if base.op not in _OWNED:
        return _framed(graph, base, value, block, accumulate)
    if not accumulate or base.op != "join":
        return None
    pieces = dict(zip(base.attr, base.inputs))
    if region in pieces:
        pieces[region] = graph.apply("add", base.dtype, pieces[region], value)
        return _joined(graph, base, pieces)
    if base.size < _WORTH_RECOMPUTING or graph.for_device:
        return None
    return _overlaid(graph, base, pieces, value, block)


def _framed(graph: Builder, base: Node, value: Node, block: Block, accumulate: bool) -> Node:
    """The new block in a frame of the old array, so that no pass has to copy it all."""
    inside = _part(graph, base, block)
    if accumulate and not (inside.is_uniform and inside.attr == 0):
        value = graph.apply("add", base.dtype, inside, value)
    sides = _around(tuple(slice(0, n) for n in base.shape), block)
    frame = {_region(base, side): _part(graph, base, side) for side in sides}
    return _joined(graph, base, {_region(base, block): value} | frame)


def _overlaid(
    graph: Builder, base: Node, pieces: dict[View, Node], value: Node, block: Block
) -> Node | None:
    """Two shifted terms, as in the gradient of ``x[1:] - x[:-1]``, each computed where it lands."""
    region = max(pieces, key=lambda region: pieces[region].size)
    starts = map(int, np.unravel_index(region.offset, base.shape))
    own = tuple(slice(start, start + n) for start, n in zip(starts, region.shape))
    both = tuple(slice(max(a.start, b.start), min(a.stop, b.stop)) for a, b in zip(own, block))
    piece = pieces.pop(region)
    if 2 * piece.size <= base.size or not _is_cheap(piece, value):
        return None
    terms = _recomputed(graph, piece, own, both), _recomputed(graph, value, block, both)
    pieces[_region(base, both)] = graph.apply("add", base.dtype, *terms)
    for side in _around(own, both):
        pieces[_region(base, side)] = _recomputed(graph, piece, own, side)
    result = _joined(graph, base, pieces)
    for side in _around(block, both):
        rest = _recomputed(graph, value, block, side)
        result = graph.write(result, rest, _region(base, side), accumulate=True)
    return result


def _is_cheap(*roots: Node) -> bool:
    """Whether they come by a little arithmetic from a few large arrays that are in memory anyway."""
    pending, steps, sources = list(roots), set[Node](), set[Node]()
    while pending and len(steps) <= _MOST_RECOMPUTED:
        node = pending.pop()
        if node.op in ELEMENTWISE and node not in steps:
            steps.add(node)
            pending += node.inputs
        elif node.op not in ELEMENTWISE and not node.is_uniform:
            sources.add(node.source)
    is_little = not pending and all(ELEMENTWISE[node.op].cost == 1 for node in steps)
    large = [source for source in sources if 2 * source.size > roots[0].size]
    return is_little and len(large) <= _MOST_SOURCES


def _recomputed(graph: Builder, root: Node, place: Block, wanted: Block) -> Node:
    """A part of a node that stands at ``place``, from the same part of its operands."""
    index = tuple(slice(b.start - a.start, b.stop - a.start) for a, b in zip(place, wanted))

    @functools.cache
    def part(node: Node) -> Node:
        if node.op not in ELEMENTWISE:
            return _part(graph, node, index)
        return graph.apply(node.op, node.dtype, *map(part, node.inputs))

    return part(root)


def _around(outer: Block, inner: Block) -> list[Block]:
    """Blocks that cover the rest of ``outer``."""
    sides = [
        (*inner[:axis], side, *outer[axis + 1 :])
        for axis, (a, b) in enumerate(zip(outer, inner))
        for side in (slice(a.start, b.start), slice(b.stop, a.stop))
    ]
    return [side for side in sides if all(entry.start < entry.stop for entry in side)]


def _region(base: Node, block: Block) -> Any:
    return View.whole(base.shape).indexed(block)


def _part(graph: Builder, node: Node, block: Block) -> Node:
    return graph.viewed(node, lambda view: view.indexed(block))


def _joined(graph: Builder, like: Node, pieces: dict[View, Node]) -> Node:
    return graph.add("join", list(pieces.values()), like.shape, like.dtype, tuple(pieces))
