"""The matrix product, which is linear in each of its two arguments."""

from __future__ import annotations

import math

import numpy as np

from ...definitions import as_primitive
from ...rule_types import Value
from ..arrays import Array
from ..dependence import Coefficient, Nodes, SparsityStep
from ..linear_maps import BOTH, def_linear_op
from .elementwise import scale
from .shapes import reshape, with_ndim

_ALL = slice(None)

matmul = as_primitive(np.matmul)


def _batch(argnums: list[int], a: Array, b: Array) -> Array:
    left = argnums == [0]
    if left and b.ndim <= 2:  # the batch is just more rows
        rows = reshape(a, (math.prod(a.shape[:-1]), a.shape[-1])) if a.ndim > 2 else a
        product = matmul(rows, b)
        return reshape(product, (*a.shape[:-1], *b.shape[1:])) if a.ndim > 2 else product
    if not left and b.ndim == 2 and a.ndim <= 2:
        return matmul(b, a.T)
    a_is_vector, b_is_vector = a.ndim - left == 1, b.ndim - (not left) == 1
    a, b = a[..., None, :] if a_is_vector else a, b[..., None] if b_is_vector else b
    product = matmul(with_ndim(a, b.ndim), b) if left else a @ with_ndim(b, a.ndim)
    return product[..., 0 if a_is_vector else _ALL, 0 if b_is_vector else _ALL]


def _transpose_left(ct: Array, a: Array, b: Array) -> Array:
    if b.ndim == 1:
        return scale(ct[..., None], b)
    return (ct[..., None, :] @ b.mT)[..., 0, :] if a.ndim == 1 else ct @ b.mT


def _transpose_right(ct: Array, a: Array, b: Array) -> Array:
    if a.ndim == 1:
        return scale(ct, a) if b.ndim == 1 else scale(ct[..., None, :], a[:, None])
    if b.ndim <= 2 < a.ndim:  # one product sums over the whole stack
        rows = math.prod(a.shape[:-1])
        a, ct = a.reshape(rows, a.shape[-1]), ct.reshape(rows, *b.shape[1:])
    return a.mT @ ct


def _sparsity(step: SparsityStep, a: Value, b: Value) -> Nodes:
    """The constant arrives as the mask of its entries that are not zero, if those are known."""
    on_left = step.argnums == [0]
    x, other = (a, b) if on_left else (b, a)
    summed = -1 if on_left or x.ndim == 1 else -2
    if type(other) is Coefficient or other.ndim > 2 or other.all():
        found = step.graph.along(x, [summed])
        if x.ndim == 1:
            return found[0]
        return found.squeeze(summed) if len(other.shape) == 1 else found
    matrix = np.atleast_2d(other.T if on_left else other)
    outs, ins = np.nonzero(matrix)
    found = step.graph.linked(np.moveaxis(x, summed, -1), outs, ins, len(matrix))
    return np.moveaxis(found, -1, summed).reshape(step.shape)


def_linear_op(
    matmul, BOTH, batch=_batch, transpose=[_transpose_left, _transpose_right], sparsity=_sparsity
)
