"""The solves of the linear core, and their rules.

In both, ``b`` is a matrix or a stack of them, the leading axes broadcast, and the answer is linear
in ``b``.
"""

from __future__ import annotations

import functools

import numpy as np

from ..core import defjvp, defjvp_argnums
from ..rule_types import Arguments, Keywords, Value
from ..tracer import Primitive, primitive
from .arrays import Array, array_module
from .dependence import Nodes, SparsityStep
from .linear_core import matmul, reshape, where
from .linear_core.shapes import move_axis
from .linear_maps import SECOND, def_linear_op

_BLOCK = 32  # a triangle of up to this many rows goes to LAPACK in one piece


@primitive
def solve(a: Array, b: Array) -> Array:
    return np.linalg.solve(a, b)


@primitive
def solve_triangular(a: Array, b: Array, lower: bool) -> Array:
    """Solve with the lower or the upper triangle of ``a``, without reading the other.

    SciPy has such a solver, but its BLAS has a thread pool of its own, which fights NumPy's for the
    cores when their calls alternate. Substitution by blocks needs only NumPy's.
    """
    if b.ndim < 2 or a.shape[-2:] != (b.shape[-2],) * 2:
        raise ValueError(f"Cannot solve a triangular system of shapes {a.shape} and {b.shape}.")
    dtype = np.result_type(a.dtype, b.dtype, 1.0)
    shape = np.broadcast_shapes(a.shape[:-2], b.shape[:-2]) + b.shape[-2:]
    x = array_module(b).empty(shape, dtype)
    x[...] = b
    if x.size:
        with np.errstate(all="ignore"):  # as silent as LAPACK is
            _substitute(a.astype(dtype, copy=False), x, lower)
    return x


def _substitute(a: Array, x: Array, lower: bool) -> None:
    """Overwrite ``x`` with the solution: solve for one half, and take it out of the other."""
    n = a.shape[-1]
    if n <= _BLOCK:
        x[...] = _solve_block(a, x, lower)
        return
    top, bottom = slice(n // 2), slice(n // 2, n)
    first, second = (top, bottom) if lower else (bottom, top)
    _substitute(a[..., first, first], x[..., first, :], lower)
    x[..., second, :] -= a[..., second, first] @ x[..., first, :]
    _substitute(a[..., second, second], x[..., second, :], lower)


def _solve_block(a: Array, b: Array, lower: bool) -> Array:
    # LAPACK never swaps the rows of an upper triangle, so a lower one is reversed to become one.
    order = slice(None, None, -1 if lower else 1)
    upper = np.triu(a[..., order, order])
    if b.shape[-1] <= _BLOCK:
        return np.linalg.solve(upper, b[..., order, :])[..., order, :]
    # An inverse is faster for many columns, and one refinement wins back the digits that it loses.
    triangle, inverse = (m[..., order, order].copy() for m in (upper, np.linalg.inv(upper)))
    x = inverse @ b
    return x + inverse @ (b - triangle @ x)


@primitive
def invert_lower(a: Array) -> Array:
    """The inverse of a lower triangular matrix, for a third of the work of solving for it."""
    half = a.shape[-1] // 2
    if half <= _BLOCK:
        return np.linalg.inv(a[..., ::-1, ::-1])[..., ::-1, ::-1].copy()
    top, bottom, inverse = slice(half), slice(half, None), np.zeros_like(a)
    first = inverse[..., top, top] = invert_lower(a[..., top, top])
    second = inverse[..., bottom, bottom] = invert_lower(a[..., bottom, bottom])
    inverse[..., bottom, top] = -(second @ a[..., bottom, top] @ first)
    return inverse


def _residual(ga: Array | None, gb: Array | None, x: Array) -> Array | None:
    """From ``a @ x = b`` follows ``a @ dx = db - da @ x``: this is that right-hand side."""
    if ga is None:
        return gb
    return -matmul(ga, x) if gb is None else gb - matmul(ga, x)


def _solve(
    argnums: list[int], gs: list[Array], ans: Array, args: Arguments, kwargs: Keywords
) -> Array:
    given = dict(zip(argnums, gs))
    return solve(args[0], _residual(given.get(0), given.get(1), ans))


def _solve_triangular(
    argnums: list[int], gs: list[Array], ans: Array, args: Arguments, kwargs: Keywords
) -> Array:
    a, given = args[0], dict(zip(argnums, gs))
    lower = args[2] if len(args) > 2 else kwargs["lower"]
    if 0 in given:
        triangle = array_module(a).tri(a.shape[-1], dtype=bool)
        given[0] = where(triangle if lower else triangle.T, given[0], 0)
    return solve_triangular(a, _residual(given.get(0), given.get(1), ans), lower)


def _solve_batch(op: Primitive, argnums: list[int], a: Array, b: Array, *options: bool) -> Array:
    """The batch is just more right-hand sides, so the matrix is factorised once."""
    size, columns = b.shape[0], b.shape[-1]
    sides = reshape(move_axis(b, 0, b.ndim - 2), (*b.shape[1:-1], size * columns))
    if size == 0:
        stack = np.broadcast_shapes(a.shape[:-2], b.shape[1:-2])
        return array_module(b).empty((0, *stack, *b.shape[-2:]), np.result_type(a.dtype, b.dtype))
    x = op(a, sides, *options)
    return move_axis(reshape(x, (*x.shape[:-1], size, columns)), x.ndim - 1, 0)


def _depends_on_column(step: SparsityStep, a: Value, b: Nodes, *options: bool) -> Nodes:
    return step.graph.along(b, [-2])


defjvp(invert_lower, lambda g, ans, a: -(ans @ g @ ans))

defjvp_argnums(solve, _solve)
def_linear_op(
    solve,
    SECOND,
    batch=functools.partial(_solve_batch, solve),
    transpose=[None, lambda ct, a, b: solve(a.mT, ct)],
    sparsity=_depends_on_column,
)

defjvp_argnums(solve_triangular, _solve_triangular)
def_linear_op(
    solve_triangular,
    SECOND,
    batch=functools.partial(_solve_batch, solve_triangular),
    transpose=[None, lambda ct, a, b, lower: solve_triangular(a.mT, ct, not lower)],
    sparsity=_depends_on_column,
)
