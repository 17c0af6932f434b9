"""Reading and writing at an index. Its entries are separate arguments, so that `jit` sees them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...rule_types import Arguments, Keywords, TransposeRule, Value
from ...tracer import Box, peek, primitive
from ..arrays import PYTHON_DTYPES, Array, Shape, array_module, order_to_keep, shape_of, zeros
from ..dependence import Coefficient, Nodes, SparsityStep
from ..devices import is_writeable
from ..indexing import Index, coordinates, gathered_first, is_basic, may_repeat
from ..linear_maps import BOTH, def_linear_op
from .elementwise import where
from .shapes import copy, move_axis, moves_nodes, with_ndim

_ALL = slice(None)


class Patch(NamedTuple):
    """A cotangent that is zero outside an index. Adding it costs no more than the index did."""

    values: Array
    where: Index


class Private(NamedTuple):
    """A cotangent in memory that a scatter allocated and that nothing else refers to."""

    values: Array


def all_batched(argnums: list[int], arrays: Sequence[Array]) -> list[Array]:
    """The terms of a jointly linear operation, where those that are not batched are zero."""
    given, first = set(argnums), arrays[argnums[0]]
    return [
        x if i in given else zeros((first.shape[0], *shape_of(x)), first)
        for i, x in enumerate(arrays)
    ]


@primitive
def getitem(x: Array, *index: Value) -> Array:
    """``x[index]``."""
    return np.asarray(x)[index] if type(x) in PYTHON_DTYPES else x[index]


def _getitem_of_batch(argnums: list[int], x: Array, *index: Value) -> Array:
    rows = getitem(x, _ALL, *index)
    if not is_basic(index):
        rows = move_axis(rows, gathered_first(index), 0)
    return rows if rows.ndim > 1 else copy(rows, "C")  # a scalar is never a view


def_linear_op(
    getitem,
    batch=_getitem_of_batch,
    transpose=[lambda ct, x, *index: Patch(ct, index)],
    sparsity=moves_nodes(getitem),
)


@primitive
def scatter(
    base: Array, value: Array, *index: Value, accumulate: bool = False, in_place: bool = False
) -> Array:
    """``base`` with ``value`` stored at, or added to, ``base[index]``.

    ``value`` has the dtype of ``base`` and broadcasts to the indexed shape. ``in_place`` promises
    that ``base`` came from an earlier scatter and that nobody else holds it, at any level.
    """
    base = own_memory(base, in_place)
    if not accumulate:
        base[index] = value
    elif may_repeat(index):
        np.add.at(base, index, value)
    else:
        base[index] += value
    return base


def own_memory(base: Array, in_place: bool) -> Array:
    """The plain array that a scatter writes to."""
    is_own = in_place and shape_of(base) and is_writeable(base)
    return base if is_own else copy.kernel(base, order_to_keep(base))


def _scatter_of_batch(
    argnums: list[int], base: Array, value: Array, *index: Value, **options: bool
) -> Array:
    base, value = all_batched(argnums, [base, value])
    ndim = peek(base)[:0][(_ALL, *map(peek, index))].ndim - 1
    value = move_axis(with_ndim(value, ndim), 0, gathered_first(index))
    return scatter(base, value, _ALL, *index, **options)


def _unscatter(argnums: list[int], ct: Array, args: Arguments, kwargs: Keywords) -> list[Value]:
    """``in_place`` says here that nobody else holds the cotangent."""
    index, overwrites = tuple(args[2:]), not kwargs.get("accumulate")
    parts: dict[int, Value] = {}
    if 1 in argnums:
        part = getitem(ct, *index)
        if overwrites and may_repeat(index):
            part = where(_last_writes(args[0], part.shape, index), part, 0)
        # A view would see the writes that are still to come.
        parts[1] = copy(part, "K") if kwargs["in_place"] and 0 in argnums else part
    if 0 in argnums and overwrites:
        parts[0] = Private(scatter(ct, zeros((), ct), *index, in_place=kwargs["in_place"]))
    elif 0 in argnums:
        parts[0] = Private(ct) if kwargs["in_place"] else ct
    return [parts[i] for i in argnums]


def _last_writes(base: Array, shape: Shape, index: Index) -> Array:
    """Which of the values written at an index are not overwritten by a later one."""
    xp = array_module(base)
    order = xp.arange(math.prod(shape)).reshape(shape)
    traced = any(isinstance(entry, Box) for entry in index)
    blank = zeros(base.shape, order) if traced else xp.empty(base.shape, order.dtype)
    return getitem(scatter(blank, order, *index, in_place=not traced), *index) == order


def _scatter_nodes(
    step: SparsityStep, *args: Value, accumulate: bool = False, in_place: bool = False
) -> Nodes:
    base, value, *entries = [
        np.broadcast_to(0, x.shape) if type(x) is Coefficient else x for x in args
    ]
    index = tuple(entries)
    if accumulate and not is_basic(index):  # first unite all that is added to one place
        along_axes, shape = coordinates(index, base.shape)
        flat = np.ravel_multi_index(along_axes, base.shape, "wrap") if base.ndim else 0
        places, targets = np.unique(np.broadcast_to(flat, shape), return_inverse=True)
        terms = np.broadcast_to(value, shape).ravel()
        value = step.graph.gathered(targets.ravel(), terms, len(places))
        index = np.unravel_index(places, base.shape) if base.ndim else (len(places) > 0,)
    value = step.graph.either(base[index], value) if accumulate else value
    return scatter(base, value, *index, in_place=in_place)


def_linear_op(
    scatter,
    BOTH,
    jointly=True,
    batch=_scatter_of_batch,
    transpose=TransposeRule(_unscatter, BOTH),
    sparsity=_scatter_nodes,
)
