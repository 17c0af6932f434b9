"""A batch of long tangents, most of which are zero, kept as a dict of the rows that are not.

That is what a fit of a few parameters to many points has: each term of the model depends on only
some of them. Each row then goes through an operation by itself, and a missing row costs nothing.
"""

from __future__ import annotations

import numpy as np

from .. import speed_ups
from ..numpy import linear_core as core
from ..numpy.arrays import Array, zeros
from ..rule_types import Arguments, Keywords, Value
from ..tracer import Primitive

Rows = dict[int, Array]

MOST_ROWS = 32
_MOVERS = {core.reshape, core.transpose, core.broadcast_to, core.getitem, core.roll}
_MOVERS |= {core.cast, core.copy, core.reduce_sum, core.concatenate, core.stack}


def suits_rows(op: Primitive, tangents: list[Value], result: Array) -> bool:
    """Whether the tangents are in rows already, or are short ones that are about to be long."""
    if not (op in _MOVERS or (op.rules.linearity and op.rules.linearity.elementwise)):
        return False
    whole = [x for x in tangents if type(x._rows) is not dict]
    in_rows = len(whole) < len(tangents)
    return (in_rows or result.size >= speed_ups.long) and all(
        8 * x.size <= result.size for x in whole
    )


def _rows_of(batch: Array | Rows) -> Rows:
    if isinstance(batch, dict):
        return batch
    if (
        type(batch) is not np.ndarray
    ):  # a batch that is itself traced may be zero only at this point
        return dict(enumerate(batch))
    return {k: batch[k] for k in np.flatnonzero(batch.any(tuple(range(1, batch.ndim)))).tolist()}


def row_by_row(
    op: Primitive, argnums: list[int], args: Arguments, kwargs: Keywords, result: Array
) -> Rows:
    given, found = {i: _rows_of(args[i]._rows) for i in argnums}, {}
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
