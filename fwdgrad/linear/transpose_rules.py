"""The transposes of the linear core, which are all that reverse mode has for rules.

A transpose takes the cotangent ``ct`` of a result and returns that of an argument. It may leave the
sum over broadcast axes and the dtype to the backward pass. Complex numbers are not conjugated, as in
autograd.
"""

from __future__ import annotations

import itertools
import math
from typing import Any, NamedTuple

import numpy as np

from ..core import detach
from ..errors import DifferentiationError
from ..numpy import linear_core as core
from ..numpy import solves
from ..numpy.arrays import Array, array_module, shape_of, zeros
from ..numpy.devices import download, upload
from ..numpy.indexing import Index, may_repeat
from ..numpy.linear_core import scale
from ..numpy.linear_maps import TRANSPOSE, deftranspose
from ..numpy.numpy_wrapper import asarray
from ..tracer import Box, current
from .tangents import positive


class Patch(NamedTuple):
    """A cotangent that is zero outside an index. Adding it costs no more than the index did."""

    values: Array
    where: Index


class Private(NamedTuple):
    """A cotangent in memory that a scatter allocated and that nothing else refers to."""

    values: Array


def fitted(ct: Any, example: Array) -> Array:
    """The transposes of broadcasting and of a cast, which any operation may have done."""
    if getattr(ct, "dtype", None) is example.dtype and ct.shape == example.shape:
        return current(ct)
    ct, shape = asarray(current(ct)), example.shape
    extra = ct.ndim - len(shape)
    if extra < 0 or any(n not in (1, m) for n, m in zip(shape, ct.shape[extra:])):
        raise DifferentiationError(
            f"A transpose returned a cotangent of shape {ct.shape} for an argument of shape {shape}."
        )
    axes = tuple(i for i, n in enumerate(ct.shape) if i < extra or n != shape[i - extra])
    if axes:
        ct = core.reduce_sum(ct, axes, False)
    return core.to_dtype(ct if ct.shape == shape else core.reshape(ct, shape), example.dtype)


def _unchanged(ct: Array, *args: Any) -> Array:
    return ct


for _op in (positive, core.real, core.cast, core.copy, core.broadcast_to):
    deftranspose(_op, _unchanged)
deftranspose(upload, lambda ct, x: download(ct))
deftranspose(download, lambda ct, x: upload(ct))
deftranspose(core.add, _unchanged, _unchanged)
deftranspose(core.subtract, _unchanged, lambda ct, x, y: -fitted(ct, y))
deftranspose(core.negative, lambda ct, x: -ct)
deftranspose(core.conjugate, lambda ct, x: core.conjugate(ct))
deftranspose(core.imag, lambda ct, x: scale(ct, -1j))
deftranspose(detach, lambda ct, x: detach(ct))
deftranspose(core.divide, lambda ct, x, y: ct / y)
# Forwards, a zero factor gives a zero tangent, which outlasts any infinite partial after it.
# Backwards, that infinity comes first, so the zero factor has to outlast it.
for _op in (core.multiply, core.scale_primitive):
    deftranspose(
        _op,
        lambda ct, x, y, **_: scale(ct, y, either=True),
        lambda ct, x, y, **_: scale(ct, x, either=True),
    )
deftranspose(
    core.where,
    None,
    lambda ct, condition, x, y: core.where(condition, ct, 0),
    lambda ct, condition, x, y: core.where(condition, 0, ct),
)
deftranspose(core.reshape, lambda ct, x, shape: core.reshape(ct, x.shape))
deftranspose(
    core.transpose, lambda ct, x, axes: core.transpose(ct, tuple(map(axes.index, sorted(axes))))
)
deftranspose(core.roll, lambda ct, x, by, axis: core.roll(ct, -by % (x.shape[axis] or 1), axis))
deftranspose(core.cumsum, lambda ct, x, axis: np.flip(core.cumsum(np.flip(ct, axis), axis), axis))
deftranspose(core.getitem, lambda ct, x, *index: Patch(ct, index))
deftranspose(solves.solve, None, lambda ct, a, b: solves.solve(a.mT, ct))
deftranspose(
    solves.solve_triangular,
    None,
    lambda ct, a, b, lower: solves.solve_triangular(a.mT, ct, not lower),
)


def _spread(ct: Array, x: Array, axes: tuple[int, ...], keepdims: bool) -> Array:
    if not keepdims and shape_of(ct):
        ct = core.reshape(ct, tuple([1 if i in axes else n for i, n in enumerate(x.shape)]))
    return core.to_shape(ct, x.shape)


def _matmul_left(ct: Array, a: Array, b: Array) -> Array:
    if b.ndim == 1:
        return scale(ct[..., None], b)
    return (ct[..., None, :] @ b.mT)[..., 0, :] if a.ndim == 1 else ct @ b.mT


def _matmul_right(ct: Array, a: Array, b: Array) -> Array:
    if a.ndim == 1:
        return scale(ct, a) if b.ndim == 1 else scale(ct[..., None, :], a[:, None])
    if b.ndim <= 2 < a.ndim:  # one product sums over the whole stack
        rows = math.prod(a.shape[:-1])
        a, ct = a.reshape(rows, a.shape[-1]), ct.reshape(rows, *b.shape[1:])
    return a.mT @ ct


deftranspose(core.reduce_sum, _spread)
deftranspose(core.matmul, _matmul_left, _matmul_right)


def _split(argnums: list[int], ct: Array, arrays: Any, kwargs: Any) -> list[Array]:
    axis = kwargs["axis"]
    ends = [0, *itertools.accumulate(x.shape[axis] for x in arrays)]
    return [core.getitem(ct, *[slice(None)] * axis, slice(*ends[i : i + 2])) for i in argnums]


def _unscatter(argnums: list[int], ct: Array, args: Any, kwargs: Any) -> list[Any]:
    index, overwrites = args[2:], not kwargs.get("accumulate")
    parts: dict[int, Any] = {}
    if 1 in argnums:
        part = core.getitem(ct, *index)
        if overwrites and may_repeat(index):
            part = core.where(_last_writes(args[0], part.shape, index), part, 0)
        # A view would see the writes that are still to come.
        parts[1] = core.copy(part, "K") if kwargs["in_place"] and 0 in argnums else part
    if 0 in argnums and overwrites:
        parts[0] = Private(core.scatter(ct, zeros((), ct), *index, in_place=kwargs["in_place"]))
    elif 0 in argnums:
        parts[0] = Private(ct) if kwargs["in_place"] else ct
    return [parts[i] for i in argnums]


def _last_writes(base: Array, shape: tuple[int, ...], index: Index) -> Array:
    """Which of the values written at an index are not overwritten by a later one."""
    xp = array_module(base)
    order = xp.arange(math.prod(shape)).reshape(shape)
    traced = any(isinstance(entry, Box) for entry in index)
    blank = zeros(base.shape, order) if traced else xp.empty(base.shape, order.dtype)
    return core.getitem(core.scatter(blank, order, *index, in_place=not traced), *index) == order


core.concatenate.rules[TRANSPOSE] = _split
core.stack.rules[TRANSPOSE] = lambda argnums, ct, *_: [core.getitem(ct, i) for i in argnums]
core.scatter.rules[TRANSPOSE] = _unscatter
