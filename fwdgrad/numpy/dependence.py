"""Which inputs each number depends on, as a graph in which equal dependences share one node.

Node 0 depends on nothing, and nodes 1 to n are the inputs. Every other node is a union of earlier
ones. Sets are only spelled out for the outputs, so a long sum costs no more than its terms.
"""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ..memory import check_fits
from .arrays import Shape

Nodes: TypeAlias = NDArray[Any]  # for each entry of an array, the number of its node

WITHOUT_THE_MATRIX = "linearize or make_hvp, which multiply by the matrix without forming it"
_BYTES_PER_PAIR = 48  # in the few arrays of that length that are alive at once
_WORTH_A_FORECAST = 1 << 22  # pairs
_SAMPLES = 3


def _check_pairs(count: float) -> None:
    check_fits(
        count * _BYTES_PER_PAIR,
        f"A sparsity pattern of up to {int(count):,} entries",
        WITHOUT_THE_MATRIX,
    )


class Dependence:
    def __init__(self, inputs: int) -> None:
        self.inputs, self._next = inputs, inputs + 1
        self._starts = [1]  # the first node of each block; block 0 is the inputs
        # For each of the other blocks: where each node's parents start, and those parents.
        self._blocks: list[Any] = [None]

    def _add_block(self, bounds: Nodes, parents: Nodes) -> Nodes:
        first, self._next = self._next, self._next + len(bounds) - 1
        self._starts.append(first)
        self._blocks.append((bounds, parents))
        return np.arange(first, self._next)

    def either(self, a: Nodes, b: Nodes) -> Nodes:
        """Entry by entry, the union of two arrays of nodes."""
        a, b = np.broadcast_arrays(a, b)
        union: Nodes = np.where(a, a, b)
        differ = (a != b) & (a > 0) & (b > 0)
        if differ.any():
            parents = np.stack([a[differ], b[differ]], -1).ravel()
            union[differ] = self._add_block(np.arange(0, parents.size + 1, 2), parents)
        return union

    def along(self, nodes: Nodes, axes: Iterable[int]) -> Nodes:
        """The union along some axes, which stay with length one."""
        axes = [axis % nodes.ndim for axis in axes]
        shape = [1 if axis in axes else n for axis, n in enumerate(nodes.shape)]
        parents = np.moveaxis(nodes, axes, range(-len(axes), 0)).flatten()
        bounds = np.arange(math.prod(shape) + 1) * math.prod(nodes.shape[axis] for axis in axes)
        return self._add_block(bounds, parents).reshape(shape)

    def gathered(self, targets: Nodes, parents: Nodes, count: int) -> Nodes:
        """For each of ``range(count)``, the union of the parents that have it as their target."""
        bounds = np.concatenate([[0], np.cumsum(np.bincount(targets, minlength=count))])
        return self._add_block(bounds, parents[np.argsort(targets, kind="stable")])

    def linked(self, nodes: Nodes, outs: Nodes, ins: Nodes, count: int) -> Nodes:
        """Along the last axis, entry ``outs[k]`` of ``count`` depends on ``nodes[..., ins[k]]``."""
        stack = math.prod(nodes.shape[:-1])
        _check_pairs(stack * len(ins))
        targets = (np.arange(stack)[:, None] * count + outs).ravel()
        found = self.gathered(targets, nodes[..., ins].ravel(), stack * count)
        return found.reshape(*nodes.shape[:-1], count)

    def entries(self, outputs: Nodes, may_sample: bool = True) -> tuple[Nodes, Nodes]:
        """The pairs of an output and an input that it depends on, ordered by input.

        Going backwards, each node hands the outputs that depend on it to its parents.
        """
        rows, starts = max(len(outputs), 1), np.array([*self._starts, self._next])
        waiting: dict[int, list[Nodes]] = defaultdict(list)  # by block: node * rows + output

        def hand_on(nodes: Nodes, dependants: Nodes) -> None:
            pairs = np.sort((nodes * rows + dependants)[nodes > 0])
            blocks = np.searchsorted(starts, pairs // rows, "right") - 1
            cuts = [0, *np.flatnonzero(np.diff(blocks)) + 1, len(pairs)] if len(pairs) else []
            for start, stop in itertools.pairwise(cuts):
                waiting[int(blocks[start])].append(pairs[start:stop])

        def take(block: int) -> tuple[Nodes, Nodes]:
            pairs = np.concatenate([np.zeros(0, np.int64), *waiting.pop(block, [])])
            pairs.sort(kind="stable")  # which merges sorted runs
            nodes, dependants = np.divmod(pairs[np.diff(pairs, prepend=-1) > 0], rows)
            return nodes - starts[block], dependants

        hand_on(outputs, np.arange(len(outputs)))
        for block in range(len(self._blocks) - 1, 0, -1):
            if block in waiting:
                (nodes, dependants), (bounds, parents) = take(block), self._blocks[block]
                counts = bounds[nodes + 1] - bounds[nodes]
                _check_pairs(total := counts.sum())
                if may_sample and total > _WORTH_A_FORECAST + 4 * rows and rows > 100 * _SAMPLES:
                    self._check_forecast(outputs)
                    may_sample = False
                places = np.repeat(bounds[nodes + 1] - np.cumsum(counts), counts) + np.arange(total)
                hand_on(parents[places], np.repeat(dependants, counts))
        return take(0)[::-1]

    def _check_forecast(self, outputs: Nodes) -> None:
        """From a few rows, since to find out that all of them do not fit would take minutes."""
        places = (np.arange(_SAMPLES) + 0.5) / _SAMPLES * len(outputs)
        counts = [len(self.entries(outputs[[int(i)]])[0]) for i in places]
        _check_pairs(float(np.median(counts)) * len(outputs) / 2)


class SparsityStep(NamedTuple):
    """What a sparsity rule is told of its step, beside the arguments."""

    graph: Dependence
    argnums: list[int]  # of the tangents
    shape: Shape  # of the result, to which what the rule returns has to broadcast


class Coefficient(NamedTuple):
    """Stands for an array whose numbers may be other ones next time, so only its shape counts."""

    shape: Shape
