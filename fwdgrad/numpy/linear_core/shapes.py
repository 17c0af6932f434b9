"""Operations on one array: copies, changes of shape, and sums along axes."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...core import defjvp
from ...rule_types import Function, Value
from ...tracer import Primitive, primitive
from ..arrays import Array, Shape, array_module, shape_of
from ..dependence import Coefficient, Nodes, SparsityStep
from ..devices import download, upload
from ..linear_maps import def_linear_op

# ----- What the rules of the linear core share -----


def with_ndim(batch: Array, ndim: int) -> Array:
    """Give each tangent of a batch leading axes of length one, as broadcasting would."""
    size, *shape = batch.shape
    missing = ndim - len(shape)
    return reshape(batch, (size, *[1] * missing, *shape)) if missing > 0 else batch


def move_axis(x: Array, source: int, destination: int) -> Array:
    if source == destination:
        return x
    axes = [axis for axis in range(len(x.shape)) if axis != source]
    return transpose(x, (*axes[:destination], source, *axes[destination:]))


def unchanged(ct: Array, *args: Value) -> Array:
    """The transpose of an operation that the backward pass undoes anyway, as it does a cast."""
    return ct


def moves_nodes(op: Primitive) -> Function:
    """The sparsity rule of an operation that only moves entries: it moves their nodes too."""

    def sparsity(step: SparsityStep, *args: Value, **kwargs: Value) -> Nodes:
        arrays = [np.broadcast_to(0, x.shape) if type(x) is Coefficient else x for x in args]
        return op(*arrays, **kwargs)

    return sparsity


def _copies_nodes(step: SparsityStep, x: Nodes, *options: Value) -> Nodes:
    return x.copy()


def _behind_batch(axes: Shape) -> Shape:
    return tuple([axis + 1 for axis in axes])


# ----- Copies -----


@primitive
def cast(x: Array, dtype: np.dtype[Any]) -> Array:
    return x.astype(dtype) if hasattr(x, "astype") else dtype.type(x)


defjvp(cast, lambda g, ans, x, dtype: g)  # the engine casts every tangent as its value
def_linear_op(cast, transpose=[unchanged], sparsity=_copies_nodes)


@primitive
def copy(x: Array, order: str) -> Array:
    """The same values in fresh memory, laid out in ``order``. A scalar becomes a 0-d array."""
    return array_module(x).array(x, order=order)


def_linear_op(
    copy,
    batch=lambda _, x, order: copy(x, "K" if order == "K" else "C"),
    transpose=[unchanged],
    sparsity=moves_nodes(copy),
)

def_linear_op(upload, transpose=[lambda ct, x: download(ct)], sparsity=_copies_nodes)
def_linear_op(download, transpose=[lambda ct, x: upload(ct)], sparsity=_copies_nodes)

# ----- Shapes -----


@primitive
def reshape(x: Array, shape: Shape) -> Array:
    return x.reshape(shape) if type(x) is np.ndarray else np.reshape(x, shape)


def_linear_op(
    reshape,
    batch=lambda _, x, shape: reshape(x, (x.shape[0], *shape)),
    transpose=[lambda ct, x, shape: reshape(ct, x.shape)],
    sparsity=moves_nodes(reshape),
)


@primitive
def transpose(x: Array, axes: Shape) -> Array:
    return x.transpose(axes) if type(x) is np.ndarray else np.transpose(x, axes)


def_linear_op(
    transpose,
    batch=lambda _, x, axes: transpose(x, (0, *_behind_batch(axes))),
    transpose=[lambda ct, x, axes: transpose(ct, tuple(map(axes.index, sorted(axes))))],
    sparsity=moves_nodes(transpose),
)


@primitive
def broadcast_to(x: Array, shape: Shape) -> Array:
    return np.broadcast_to(x, shape)


def_linear_op(
    broadcast_to,
    batch=lambda _, x, shape: broadcast_to(with_ndim(x, len(shape)), (x.shape[0], *shape)),
    transpose=[unchanged],
    sparsity=moves_nodes(broadcast_to),
)


@primitive
def roll(x: Array, shift: int, axis: int) -> Array:
    """Roll along one axis, by ``0 <= shift < x.shape[axis]``, in the memory order of ``x``."""
    before, cut, rolled = (slice(None),) * axis, x.shape[axis] - shift, np.empty_like(x)
    rolled[*before, shift:], rolled[*before, :shift] = x[*before, :cut], x[*before, cut:]
    return rolled


def_linear_op(
    roll,
    batch=lambda _, x, shift, axis: roll(x, shift, axis + 1),
    transpose=[lambda ct, x, shift, axis: roll(ct, -shift % (x.shape[axis] or 1), axis)],
    sparsity=moves_nodes(roll),
)

# ----- Sums -----


@primitive
def reduce_sum(x: Array, axes: Shape, keepdims: bool) -> Array:
    return np.add.reduce(x, axes, keepdims=keepdims)  # type: ignore[call-overload]


def _spread(ct: Array, x: Array, axes: Shape, keepdims: bool) -> Array:
    if not keepdims and shape_of(ct):
        ct = reshape(ct, tuple([1 if i in axes else n for i, n in enumerate(x.shape)]))
    return ct if shape_of(ct) == x.shape else broadcast_to(ct, x.shape)


def_linear_op(
    reduce_sum,
    batch=lambda _, x, axes, keepdims: reduce_sum(x, _behind_batch(axes), keepdims),
    transpose=[_spread],
    sparsity=lambda step, x, axes, keepdims: step.graph.along(x, axes).reshape(step.shape),
)


@primitive
def cumsum(x: Array, axis: int) -> Array:
    return x.cumsum(axis)


def _depends_on_earlier(step: SparsityStep, x: Nodes, axis: int) -> Nodes:
    """Each round doubles how far back an entry reaches."""
    x, reach = np.moveaxis(x, axis, 0).copy(), 1
    while reach < len(x):
        x[reach:], reach = step.graph.either(x[reach:], x[:-reach]), 2 * reach
    return np.moveaxis(x, 0, axis)


def_linear_op(
    cumsum,
    batch=lambda _, x, axis: cumsum(x, axis + 1),
    transpose=[lambda ct, x, axis: np.flip(cumsum(np.flip(ct, axis), axis), axis)],
    sparsity=_depends_on_earlier,
)
