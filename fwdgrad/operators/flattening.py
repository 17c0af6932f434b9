"""Nested containers as one vector, for solvers that take nothing else."""

from __future__ import annotations

import contextlib
import itertools
import math
from collections import OrderedDict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..containers import Structure
from ..numpy import linear_core as core
from ..numpy.arrays import Array, zeros
from ..numpy.devices import on_one_side, placed_together
from ..numpy.numpy_wrapper import asarray
from ..tracer import current
from .boundary import Results, Tree


def flatten(tree: Any) -> tuple[Array, Callable[[Array], Any]]:
    """The numbers in ``tree`` as one vector, and the function that turns such a vector back.

    Both are differentiable. The entries of a dict go in the order of their keys.

    >>> vector, unflatten = flatten({"b": 3.0, "a": np.array([1.0, 2.0])})
    >>> vector
    array([1., 2., 3.])
    >>> unflatten(2 * vector)["a"]
    array([2., 4.])
    """
    layout = Layout(Tree(tree))
    return layout.join(layout.tree.leaves), layout.unflatten


class Layout:
    """Where in one vector each leaf of a tree lies."""

    def __init__(self, tree: Tree) -> None:
        self.tree, self.spaces = tree, tree.array_spaces()
        place = {leaf: i for i, leaf in enumerate(tree.varying)}
        self.order = [place[i] for i in _by_key(tree.structure, itertools.count()) if i in place]
        sizes = [math.prod(self.spaces[i].shape) for i in self.order]
        ends = list(itertools.accumulate(sizes))
        self.slices = {i: slice(end - n, end) for i, n, end in zip(self.order, sizes, ends)}
        self.size = sum(sizes)
        self.dtype = np.result_type(*{space.dtype for space in self.spaces} or {np.dtype(float)})

    def join(self, leaves: Sequence[Array | None]) -> Array:
        """None stands for zeros."""
        parts = [
            zeros(space.shape, space._example) if leaf is None else leaf
            for leaf, space in zip(leaves, self.spaces)
        ]
        parts = placed_together(on_one_side(parts))
        flat = [core.reshape(parts[i], (math.prod(self.spaces[i].shape),)) for i in self.order]
        return Results().give(core.concatenate(*flat, axis=0)) if flat else np.zeros(0)

    def split(self, vector: Array) -> list[Array]:
        return [
            core.to_dtype(core.reshape(vector[self.slices[i]], space.shape), space.dtype)[()]
            for i, space in enumerate(self.spaces)
        ]

    def unflatten(self, vector: Array) -> Any:
        vector, results = asarray(current(vector)), Results()
        if vector.shape != (self.size,):
            raise ValueError(f"unflatten needs shape {(self.size,)}, not {vector.shape}.")
        if vector.dtype.kind == "c" and self.dtype.kind != "c":
            raise TypeError("unflatten needs a real vector, since the flattened values are real.")
        return self.tree.rebuild(map(results.give, self.split(vector), self.tree.leaves))


def _by_key(structure: Structure | None, numbers: Any) -> list[int]:
    """The numbers of the leaves, such that equal dicts give equal vectors."""
    if structure is None:
        return [next(numbers)]
    parts = [_by_key(child, numbers) for child in structure.children]
    if issubclass(structure.kind, dict) and structure.kind is not OrderedDict:
        with contextlib.suppress(TypeError):  # keys without an order stay as they are
            parts = [part for _, part in sorted(zip(structure.keys, parts))]
    return [number for part in parts for number in part]
