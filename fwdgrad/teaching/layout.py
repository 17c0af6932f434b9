"""A layered layout, from left to right. A long graph is wrapped into rows, as text is.

An edge never crosses from one row to another: the later row repeats the name of its start on a tag.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

Size = tuple[float, float]

COLUMN_GAP, GAP, ROW_GAP = 30.0, 12.0, 30.0  # in points
_WIDE_ENOUGH, _SLIDE = 1150, 16 / 9


@dataclass(eq=False)
class Card:
    """``x`` is its left edge and ``y`` its middle. A wire carries a long edge through a column."""

    name: str
    kind: Literal["card", "tag", "wire"]
    width: float
    height: float
    before: list[Card] = field(default_factory=list)
    after: list[Card] = field(default_factory=list)
    x: float = 0.0
    y: float = 0.0


def lay_out(
    operands: dict[str, list[str]],
    phases: dict[str, int],
    sizes: dict[str, Size],
    tag_size: Callable[[str], Size],
) -> tuple[list[list[Card]], Size]:
    """Place a graph whose names are in order, in as many rows as fit a slide best.

    A node stands to the right of all earlier nodes of a lower phase.
    """
    depths: dict[str, int] = {}
    for name, earlier in operands.items():
        others = [x for x in depths if phases[x] < phases[name]]
        depths[name] = max((depths[x] + 1 for x in earlier + others), default=0)
    for name in operands:  # an input stands next to its first reader
        readers = [depths[x] for x in operands if name in operands[x]]
        if readers and not operands[name]:
            depths[name] = min(readers) - 1
    count = max(depths.values(), default=0) + 1

    def wrapped(length: int) -> tuple[list[list[Card]], Size]:
        rows, width, top = [], 0.0, 0.0
        for start in range(0, count, length):
            inside = {
                x: depth - start for x, depth in depths.items() if 0 <= depth - start < length
            }
            row = _place(_columns(inside, operands, sizes, tag_size), top)
            rows.append(row)
            width = max([width, *[node.x + node.width for node in row]])
            top = max([top, *[node.y + node.height / 2 for node in row]]) + ROW_GAP
        return rows, (width, top - ROW_GAP)

    best = wrapped(count)
    if best[1][0] <= _WIDE_ENOUGH:
        return best
    lengths = sorted({math.ceil(count / rows) for rows in range(1, 13)}, reverse=True)
    # Each further row has to earn its place, since tags are harder to follow than edges.
    scored = [(wrapped(length), 1.1 ** math.ceil(count / length)) for length in lengths]
    return min(scored, key=lambda x: max(x[0][1][0], x[0][1][1] * _SLIDE) * x[1])[0]


def _columns(
    depths: dict[str, int],
    operands: dict[str, list[str]],
    sizes: dict[str, Size],
    tag_size: Callable[[str], Size],
) -> list[list[Card]]:
    """The nodes of one row. Every edge joins neighbouring columns."""
    nodes = {(name, depth): Card(name, "card", *sizes[name]) for name, depth in depths.items()}

    def carrier(name: str, depth: int) -> Card:
        if (name, depth) not in nodes:
            if name in depths:
                nodes[name, depth] = wire = Card(name, "wire", 0, 0)
                _join(carrier(name, depth - 1), wire)
            else:
                nodes[name, depth] = Card(name, "tag", *tag_size(name))
        return nodes[name, depth]

    for name, depth in depths.items():
        for operand in operands[name]:
            _join(carrier(operand, depth - 1), nodes[name, depth])
    used = sorted({depth for _, depth in nodes})
    return [[node for (_, depth), node in nodes.items() if depth == i] for i in used]


def _join(start: Card, end: Card) -> None:
    start.after.append(end)
    end.before.append(start)


def _place(columns: list[list[Card]], top: float) -> list[Card]:
    left = 0.0
    for column in columns:
        width = max(node.width for node in column)
        for node in column:
            if node.kind != "tag":
                node.width = width
            node.x = left + width - node.width
        left += width + COLUMN_GAP
        _stack(column, [0.0] * len(column))
    # Each sweep moves a node level with its neighbours. The early ones may also reorder a column.
    for sweep in range(12):
        for column in columns[:: 1 if sweep % 2 else -1]:
            wanted = {}
            for node in column:
                side = node.before if sweep % 2 else node.after
                near = (node.before + node.after if 6 <= sweep < 11 else side) or [node]
                wanted[node] = sum(x.y for x in near) / len(near)
            if sweep < 9:
                column.sort(key=wanted.__getitem__)
            _stack(column, [wanted[node] for node in column])
    nodes = [node for column in columns for node in column]
    shift = top - min((node.y - node.height / 2 for node in nodes), default=0)
    for node in nodes:
        node.y += shift
    return nodes


def _stack(column: list[Card], wanted: list[float]) -> None:
    """Put each node near where it is wanted. Neighbours that would overlap move as one block."""
    offsets, bottom = [], 0.0
    for node in column:
        offsets.append(bottom + node.height / 2)
        bottom += node.height + GAP
    blocks: list[list[float]] = []
    for y, offset in zip(wanted, offsets):
        blocks.append([y - offset])
        while len(blocks) > 1 and _mean(blocks[-2]) > _mean(blocks[-1]):
            blocks[-2:] = [blocks[-2] + blocks[-1]]
    shifts = [shift for block in blocks for shift in [_mean(block)] * len(block)]
    for node, offset, shift in zip(column, offsets, shifts):
        node.y = offset + shift


def _mean(numbers: list[float]) -> float:
    return sum(numbers) / len(numbers)
