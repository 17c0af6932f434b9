"""A batch of long tangents, most of which are zero, kept as a dict of the rows that are not.

That is what a fit of a few parameters to many points has: each term of the model depends on only
some of them. Each row then goes through an operation by itself, and a missing row costs nothing.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ..numpy import linear_core as core
from ..numpy.arrays import Array, zeros
from ..numpy.linear_maps import Linearity

Rows = dict[int, Array]

LONG = 8192  # elements in a tangent; the call for a shorter row costs more than it saves
MOST_ROWS = 32
_MOVERS = {core.reshape, core.transpose, core.broadcast_to, core.getitem, core.roll}
_MOVERS |= {core.cast, core.copy, core.reduce_sum, core.concatenate, core.stack}


def suits_rows(linearity: Linearity, tangents: list[Any], result: Array) -> bool:
    """Whether the tangents are in rows already, or are short ones that are about to be long."""
    if not (linearity.elementwise or linearity.op in _MOVERS):
        return False
    whole = [x for x in tangents if type(x._node) is not dict]
    in_rows = len(whole) < len(tangents)
    return (in_rows or result.size >= LONG) and all(8 * x.size <= result.size for x in whole)


def _rows_of(node: Any) -> Rows:
    if type(node) is dict:
        return node
    if type(node) is not np.ndarray:  # a batch that is itself traced may be zero only at this point
        return dict(enumerate(node))
    return {k: node[k] for k in np.flatnonzero(node.any(tuple(range(1, node.ndim)))).tolist()}


def row_by_row(
    linearity: Linearity, argnums: list[int], args: Any, kwargs: Any, result: Array
) -> Rows:
    op, given, found = linearity.op, {i: _rows_of(args[i]._node) for i in argnums}, {}
    for k in sorted(set().union(*given.values())):
        present = [i for i in argnums if k in given[i]]
        if op in (core.add, core.subtract) and len(present) == 1:
            row = given[present[0]][k]
            row = -row if op is core.subtract and present == [1] else row
        else:
            operands = list(args)
            for i in argnums:
                operands[i] = given[i][k] if i in present else zeros(args[i].shape, args[i])
            row = op(*operands, **kwargs)
        fits = getattr(row, "dtype", None) is result.dtype and row.shape == result.shape
        found[k] = row if fits else core.to_shape(core.to_dtype(row, result.dtype), result.shape)
    return found


def stacked(rows: Rows, count: int, like: Array) -> Array:
    return core.stack(*[rows[k] if k in rows else zeros(like.shape, like) for k in range(count)])
