"""Many tangents at once, stacked along a first axis that the rules do not see.

A batch rule takes the positions of the batched arguments, and then the arguments.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..containers import flatten, leaves_of, unflatten
from ..numpy import linear_core as core
from ..numpy import solves
from ..numpy.indexing import gathered_first
from ..numpy.linear_maps import Linearity
from ..numpy.numpy_wrapper import Array, Shape, array_module, asarray, shape_of, zeros
from ..tracer import Primitive, current, peek
from . import few_rows
from .tangents import LinearTrace, TangentBox, example, keeps_type, not_linear

_ALL = slice(None)
_NEVER_WIDER = {core.reshape, core.transpose, core.roll, core.reduce_sum, core.copy}


class TooWide(BaseException):  # not an Exception, which the user's function might catch
    """A batch would pass its limit. ``width`` is the size of one of its tangents."""

    def __init__(self, batch: Batch, width: int) -> None:
        self.batch, self.width = batch, width


class Batch(LinearTrace):
    def __init__(self, size: int, limit: float = math.inf) -> None:
        super().__init__()
        self.size, self.limit = size, limit

    def box(self, stack: Array) -> TangentBox:
        return TangentBox(example(stack.shape[1:], stack), self, stack)

    def apply(self, linearity: Linearity, argnums: list[int], args: Any, kwargs: Any) -> Any:
        tangent = args[argnums[0]]
        if len(args) == 2 and linearity.elementwise and type(node := tangent._node) is np.ndarray:
            # The commonest steps are a sum of like tangents, and a product with a number.
            other = args[1]
            if len(argnums) == 2 and other._value is tangent._value:
                other = other._node
                is_simple = type(other) is np.ndarray
            else:
                is_simple = type(other) is float or type(other) is node.dtype.type
            if is_simple:
                return TangentBox(tangent._value, self, linearity.op.fun(node, other, **kwargs))
        contents, in_rows = list(args), False
        for i in argnums:
            contents[i] = node = args[i]._node
            in_rows |= type(node) is dict
        if linearity.elementwise and keeps_type(args, tangent):  # the usual case
            if not in_rows:
                return TangentBox(tangent._value, self, linearity.op(*contents, **kwargs))
            if all(type(contents[i]) is dict for i in argnums):
                rows = few_rows.row_by_row(linearity, argnums, args, kwargs, tangent._value)
                return TangentBox(tangent._value, self, rows)
        if linearity.op in _NEVER_WIDER and not in_rows:
            return self.box(_RULES[linearity.op](argnums, *contents, **kwargs))
        bound = _size_bound(linearity.op, args)
        may_spread = bound >= few_rows.LONG > tangent.size and self.size <= few_rows.MOST_ROWS
        if in_rows or may_spread or self.size * bound > self.limit:
            result = result_example(linearity, argnums, args, kwargs)
            if self.size * result.size > self.limit:
                raise TooWide(self, result.size)
            tangents = [args[i] for i in argnums]
            if (in_rows or may_spread) and few_rows.suits_rows(linearity, tangents, result):
                box = TangentBox(
                    result, self, few_rows.row_by_row(linearity, argnums, args, kwargs, result)
                )
                return box if result.size >= few_rows.LONG else self.box(self.node_of(box))
            for i in argnums:
                contents[i] = self.node_of(args[i])
        return self.box(batched(linearity, argnums, contents, kwargs))

    def node_of(self, tangent: Any) -> Any:
        """All of a batch as one array, or None if it is zero."""
        node = super().node_of(tangent)
        if type(node) is dict:
            tangent = current(tangent)
            node = tangent._node = few_rows.stacked(node, self.size, tangent._value)
        return node

    def apply_opaque(self, op: Primitive, argnums: list[int], args: Any, kwargs: Any) -> Any:
        result = self.by_rows(functools.partial(op, **kwargs), args)
        _check_linear(op, argnums, args, kwargs, [x._node for x in leaves_of(result)])
        return result

    def by_rows(self, fun: Callable[..., Any], args: Sequence[Any]) -> Any:
        """Call ``fun`` on one tangent after another."""
        results = [
            flatten(fun(*[self.node_of(x)[k] if self.owns(x) else x for x in args]))
            for k in range(self.size)
        ]
        columns = zip(*[leaves for leaves, _ in results])
        return unflatten(
            results[0][1],
            [None if xs[0] is None else self.box(core.stack(*map(asarray, xs))) for xs in columns],
        )


def _size_bound(op: Primitive, args: Sequence[Any]) -> int:
    """No less than the size of the result, and much quicker to find."""
    if op is core.broadcast_to:
        return math.prod(args[1])
    sizes = [math.prod(getattr(arg, "shape", ())) for arg in args]
    return sum(sizes) if op is core.concatenate or op is core.stack else math.prod(sizes)


def _check_linear(op: Primitive, argnums: list[int], args: Any, kwargs: Any, found: Any) -> None:
    """We cannot see inside ``op``, but it has to map one more tangent as linearity predicts."""

    def combined(rows: Array) -> Array:
        return -2 * peek(rows).sum(0)

    probe = [combined(x._node) if i in argnums else peek(x) for i, x in enumerate(args)]
    for result, rows in zip(leaves_of(op.fun(*probe, **kwargs)), found):
        size = np.abs(peek(rows)).sum() + 1e-6  # loosely, as an iterative solver is linear
        if np.abs(result - combined(rows)).sum() > 1e-2 * size:
            raise not_linear(f"applies {op.name} to its tangent")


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
    if type(x) is np.ndarray and x.ndim == 2 and len(index) == 1 and type(index[0]) is int:
        return x[:, index[0]].copy()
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
