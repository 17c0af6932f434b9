"""Joining arrays."""

from __future__ import annotations

import itertools

import numpy as np

from ...rule_types import Arguments, Keywords, TransposeRule
from ...tracer import primitive
from ..arrays import Array
from ..linear_maps import ALL, def_linear_op
from .shapes import move_axis, moves_nodes
from .subscripts import all_batched, getitem


@primitive
def concatenate(*arrays: Array, axis: int) -> Array:
    return np.concatenate(arrays, axis)


def _split(argnums: list[int], ct: Array, arrays: Arguments, kwargs: Keywords) -> list[Array]:
    axis = kwargs["axis"]
    ends = [0, *itertools.accumulate(x.shape[axis] for x in arrays)]
    return [getitem(ct, *[slice(None)] * axis, slice(*ends[i : i + 2])) for i in argnums]


def_linear_op(
    concatenate,
    ALL,
    jointly=True,
    batch=lambda argnums, *arrays, axis: concatenate(*all_batched(argnums, arrays), axis=axis + 1),
    transpose=TransposeRule(_split, ALL),
    sparsity=moves_nodes(concatenate),
)


@primitive
def stack(*arrays: Array) -> Array:
    """Join values of one shape along a new first axis."""
    return np.array(arrays)


def_linear_op(
    stack,
    ALL,
    jointly=True,
    batch=lambda argnums, *arrays: move_axis(stack(*all_batched(argnums, arrays)), 1, 0),
    transpose=TransposeRule(lambda argnums, ct, *_: [getitem(ct, i) for i in argnums], ALL),
    sparsity=moves_nodes(stack),
)
