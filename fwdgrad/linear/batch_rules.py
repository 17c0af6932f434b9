"""The linear core on a batch of tangents, which are stacked along a first axis.

A batch rule takes the positions of the batched arguments, and then the arguments.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..numpy import linear_core as core
from ..numpy import solves
from ..numpy.arrays import Array, Shape, array_module, shape_of, zeros
from ..numpy.indexing import gathered_first
from ..numpy.linear_maps import Linearity
from ..tracer import Primitive, peek
from .tangents import example, keeps_type

_ALL = slice(None)


def batched(linearity: Linearity, argnums: list[int], args: list[Any], kwargs: Any) -> Array:
    op = linearity.op
    if linearity.elementwise:
        ndim = max([len(shape_of(x)) - (i in argnums) for i, x in enumerate(args)])
        for i in argnums:
            args[i] = _with_ndim(args[i], ndim)
        return op(*args, **kwargs)
    return _RULES[op](argnums, *args, **kwargs) if op in _RULES else op(*args, **kwargs)


def result_example(linearity: Linearity, argnums: list[int], args: Any, kwargs: Any) -> Array:
    """The shape and dtype of a result, for next to nothing: from a batch of no tangents."""
    if linearity.elementwise and keeps_type(args, args[argnums[0]]):
        return args[argnums[0]]._value
    empties = list(map(peek, args))
    for i in argnums:
        empties[i] = array_module(empties[i]).empty((0, *args[i].shape), args[i].dtype)
    rows = batched(linearity, argnums, empties, kwargs)
    return example(rows.shape[1:], rows)


def _with_ndim(rows: Array, ndim: int) -> Array:
    """Give each tangent leading axes of length one, as broadcasting would."""
    shape = rows.shape
    missing = ndim + 1 - len(shape)
    return core.reshape(rows, (shape[0], *(1,) * missing, *shape[1:])) if missing > 0 else rows


def _shifted(axes: Shape) -> Shape:
    return tuple([axis + 1 for axis in axes])


def _all_batched(argnums: list[int], arrays: Sequence[Array]) -> Sequence[Array]:
    """The terms of a jointly linear operation, where those that are not batched are zero."""
    given, first = set(argnums), arrays[argnums[0]]
    return [
        x if i in given else zeros((first.shape[0], *shape_of(x)), first)
        for i, x in enumerate(arrays)
    ]


def _moved(x: Array, source: int, destination: int) -> Array:
    if source == destination:
        return x
    axes = [axis for axis in range(len(x.shape)) if axis != source]
    return core.transpose(x, (*axes[:destination], source, *axes[destination:]))


def _getitem(argnums: list[int], x: Array, *index: Any) -> Array:
    rows = _moved(core.getitem(x, _ALL, *index), gathered_first(index), 0)
    return rows if rows.ndim > 1 else core.copy(rows, "C")  # a scalar is never a view


def _scatter(argnums: list[int], base: Array, value: Array, *index: Any, **options: Any) -> Array:
    base, value = _all_batched(argnums, [base, value])
    ndim = peek(base)[:0][(_ALL, *map(peek, index))].ndim - 1
    value = _moved(_with_ndim(value, ndim), 0, gathered_first(index))
    return core.scatter(base, value, _ALL, *index, **options)


def _matmul(argnums: list[int], a: Array, b: Array) -> Array:
    left = argnums == [0]
    if left and b.ndim <= 2:  # the batch is just more rows
        rows = core.reshape(a, (math.prod(a.shape[:-1]), a.shape[-1])) if a.ndim > 2 else a
        product = core.matmul(rows, b)
        return core.reshape(product, (*a.shape[:-1], *b.shape[1:])) if a.ndim > 2 else product
    if not left and b.ndim == 2 and a.ndim <= 2:
        return core.matmul(b, a.T)
    a_is_vector, b_is_vector = a.ndim - left == 1, b.ndim - (not left) == 1
    a, b = a[..., None, :] if a_is_vector else a, b[..., None] if b_is_vector else b
    product = core.matmul(_with_ndim(a, b.ndim), b) if left else a @ _with_ndim(b, a.ndim)
    return product[..., 0 if a_is_vector else _ALL, 0 if b_is_vector else _ALL]


def _solve(op: Primitive, argnums: list[int], a: Array, b: Array, *options: Any) -> Array:
    """The batch is just more right-hand sides, so the matrix is factorised once."""
    size, columns = b.shape[0], b.shape[-1]
    sides = core.reshape(_moved(b, 0, b.ndim - 2), (*b.shape[1:-1], size * columns))
    if size == 0:
        stack = np.broadcast_shapes(a.shape[:-2], b.shape[1:-2])
        return array_module(b).empty((0, *stack, *b.shape[-2:]), np.result_type(a.dtype, b.dtype))
    x = op(a, sides, *options)
    return _moved(core.reshape(x, (*x.shape[:-1], size, columns)), x.ndim - 1, 0)


# An operation that is missing here already treats its first axis as a stack.
_RULES: dict[Primitive, Callable[..., Array]] = {
    core.copy: lambda _, x, order: core.copy(x, "K" if order == "K" else "C"),
    core.reshape: lambda _, x, shape: core.reshape(x, (x.shape[0], *shape)),
    core.transpose: lambda _, x, axes: core.transpose(x, (0, *_shifted(axes))),
    core.broadcast_to: lambda _, x, shape: core.broadcast_to(
        _with_ndim(x, len(shape)), (x.shape[0], *shape)
    ),
    core.reduce_sum: lambda _, x, axes, keepdims: core.reduce_sum(x, _shifted(axes), keepdims),
    core.cumsum: lambda _, x, axis: core.cumsum(x, axis + 1),
    core.roll: lambda _, x, shift, axis: core.roll(x, shift, axis + 1),
    core.concatenate: lambda argnums, *arrays, axis: core.concatenate(
        *_all_batched(argnums, arrays), axis=axis + 1
    ),
    core.stack: lambda argnums, *arrays: _moved(core.stack(*_all_batched(argnums, arrays)), 1, 0),
    core.getitem: _getitem,
    core.scatter: _scatter,
    core.matmul: _matmul,
    solves.solve: functools.partial(_solve, solves.solve),
    solves.solve_triangular: functools.partial(_solve, solves.solve_triangular),
}
