"""Products of arrays, each a `matmul` or a `*` between changes of shape; diagonals and traces."""

from __future__ import annotations

import math

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.typing import DTypeLike

from .. import linear_core as core
from ..arrays import Array, ArrayLike, Axis, array_module
from ..numpy_wrapper import composite
from .common import conjugated, in_order, permuted, placeholder, reshaped


def _flat(x: Array) -> Array:
    return reshaped(x, (x.size,))


@composite(np.dot)
def _dot(a: ArrayLike, b: ArrayLike, out: None = None) -> Array:
    a_shape, b_shape = a.shape, b.shape
    if not (a_shape and b_shape):  # as 0-d arrays, since here a Python float counts as a float64
        return reshaped(a, a_shape) * reshaped(b, b_shape)
    if len(a_shape) <= 2 and len(b_shape) <= 2:
        return core.matmul(a, b)
    return _tensordot(a, b, (-1, -2 if len(b_shape) > 1 else 0))


@composite(np.vdot)
def _vdot(a: ArrayLike, b: ArrayLike, /) -> Array:
    return core.matmul(conjugated(_flat(a)), _flat(b))


@composite(np.inner)
def _inner(a: ArrayLike, b: ArrayLike, /) -> Array:
    return in_order(_dot(a, np.swapaxes(b, -1, -2) if a.ndim and b.ndim > 1 else b), "C")


@composite(np.outer)
def _outer(a: ArrayLike, b: ArrayLike, out: None = None) -> Array:
    return core.reshape(a, (a.size, 1)) * _flat(b)


@composite(np.tensordot, np.linalg.tensordot)
def _tensordot(a: ArrayLike, b: ArrayLike, axes: Axis = 2) -> Array:
    a_summed, b_summed = axes if np.iterable(axes) else (range(-axes, 0), range(axes))
    a_summed = normalize_axis_tuple(a_summed, a.ndim)
    b_summed = normalize_axis_tuple(b_summed, b.ndim)
    summed = [a.shape[axis] for axis in a_summed]
    if summed != [b.shape[axis] for axis in b_summed]:
        raise ValueError(f"Shapes {a.shape} and {b.shape} differ in axes {a_summed}, {b_summed}.")
    a = permuted(a, [*(axis for axis in range(a.ndim) if axis not in a_summed), *a_summed])
    b = permuted(b, [*b_summed, *(axis for axis in range(b.ndim) if axis not in b_summed)])
    rows, columns = a.shape[: a.ndim - len(summed)], b.shape[len(summed) :]
    a = reshaped(a, (math.prod(rows), math.prod(summed)))
    b = reshaped(b, (math.prod(summed), math.prod(columns)))
    return reshaped(core.matmul(a, b) if summed else a * b, rows + columns)


@composite(np.kron)
def _kron(a: ArrayLike, b: ArrayLike) -> Array:
    if not (a.ndim and b.ndim):
        return _dot(a, b)
    a_shape, b_shape = ((1,) * (max(a.ndim, b.ndim) - x.ndim) + x.shape for x in (a, b))
    blocks = reshaped(a, [n for length in a_shape for n in (length, 1)])
    within = reshaped(b, [n for length in b_shape for n in (1, length)])
    return reshaped(blocks * within, [m * n for m, n in zip(a_shape, b_shape)])


@composite(np.cross)
def _cross(
    a: ArrayLike, b: ArrayLike, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: Axis = None
) -> Array:
    if axis is not None:
        axisa = axisb = axisc = axis
    a, b = np.moveaxis(a, axisa, -1), np.moveaxis(b, axisb, -1)
    np.cross(np.empty((0, a.shape[-1])), np.empty((0, b.shape[-1])))  # NumPy's errors and warnings
    u, v = ([x[..., i] for i in range(x.shape[-1])] for x in (a, b))

    def minor(i: int, j: int) -> Array:
        """``u[i] v[j] - u[j] v[i]``, where a vector in the plane has no third entry."""
        if i == len(u) or j == len(v):
            return -(u[j] * v[i])
        return u[i] * v[j] if j == len(u) or i == len(v) else u[i] * v[j] - u[j] * v[i]

    if len(u) == len(v) == 2:
        return in_order(minor(0, 1), "C")
    product = in_order(np.stack([minor(1, 2), minor(2, 0), minor(0, 1)], -1), "C")
    return np.moveaxis(product, -1, axisc)


@composite(np.diagonal, integers=True)
def diagonal(a: ArrayLike, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
    length = np.diagonal(placeholder(a), offset, axis1, axis2).shape[-1]
    pair = normalize_axis_tuple((axis1, axis2), a.ndim)
    a = permuted(a, [*(axis for axis in range(a.ndim) if axis not in pair), *pair])
    steps = array_module(a).arange(length)
    return core.getitem(a, ..., steps + max(-offset, 0), steps + max(offset, 0))


@composite(np.trace)
def _trace(
    a: ArrayLike,
    offset: int = 0,
    axis1: int = 0,
    axis2: int = 1,
    dtype: DTypeLike | None = None,
    out: None = None,
) -> Array:
    return np.sum(diagonal(a, offset, axis1, axis2), -1, dtype)


# ----- Stacks of vectors and matrices -----


def _require_axes(name: str, *operands: tuple[Array, int]) -> None:
    for x, needed in operands:
        if x.ndim < needed:
            raise ValueError(
                f"{name} needs {needed} or more axes in an operand of shape {x.shape}."
            )


@composite(np.vecdot, np.linalg.vecdot)
def _vecdot(x1: ArrayLike, x2: ArrayLike, /, *, axis: int = -1) -> Array:
    _require_axes("vecdot", (x1, 1), (x2, 1))
    if axis != -1:
        x1, x2 = np.moveaxis(x1, axis, -1), np.moveaxis(x2, axis, -1)
    if x2.ndim == 1:
        return core.matmul(conjugated(x1), x2)
    return core.matmul(conjugated(x1)[..., None, :], x2[..., None])[..., 0, 0]


def _matvec(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    _require_axes("matvec", (x1, 2), (x2, 1))
    return core.matmul(x1, x2[..., None])[..., 0]


def _vecmat(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    _require_axes("vecmat", (x1, 1), (x2, 2))
    return core.matmul(conjugated(x1)[..., None, :], x2)[..., 0, :]


if hasattr(np, "matvec"):  # NumPy 2.2
    composite(np.matvec)(_matvec)
    composite(np.vecmat)(_vecmat)
