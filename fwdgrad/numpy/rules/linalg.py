"""Linear systems, inverses and the Cholesky factor."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from ...core import JVPNode, defjvp, register_notrace
from ...tracer import Primitive, primitive
from .. import linear_core as core
from ..arrays import Array, ArrayLike, Axis, array_module, zeros
from ..numpy_wrapper import composite
from ..solves import invert_lower, solve
from .common import conjugated
from .cupy_gaps import unless_default

_PANEL = 100  # rows; with fewer, a matrix product is slow


def adjoint(x: Array) -> Array:
    """The conjugate transpose of each matrix in a stack."""
    return conjugated(np.swapaxes(x, -1, -2))


def packed_like(ans: tuple[Array, ...], *parts: Array) -> tuple[Array, ...]:
    """The parts in the kind of tuple that ``ans`` is, named or plain."""
    return parts if type(ans) is tuple else type(ans)(*parts)


@composite(np.linalg.solve)
def _solve(a: ArrayLike, b: ArrayLike) -> Array:
    return solve(a, b[:, None])[..., 0] if b.ndim == 1 else solve(a, b)


# SciPy calls the ufuncs beneath np.linalg.solve, by way of its layer for the array API.


@composite(np.linalg._umath_linalg.solve)  # type: ignore[attr-defined]
def _solve_for_matrices(a: ArrayLike, b: ArrayLike, *, signature: str | None = None) -> Array:
    return solve(a, b if signature is None else core.to_dtype(b, np.dtype(signature[-1])))


@composite(np.linalg._umath_linalg.solve1)  # type: ignore[attr-defined]
def _solve_for_vectors(a: ArrayLike, b: ArrayLike, *, signature: str | None = None) -> Array:
    return _solve_for_matrices(a, b[..., None], signature=signature)[..., 0]


@primitive
def inverse_or_nan(a: Array) -> Array:
    """For rules, which may not raise where the function itself does not."""
    try:
        return np.linalg.inv(a)
    except np.linalg.LinAlgError:
        singular = (np.linalg.slogdet(a).sign == 0)[..., None, None]
        identity = array_module(a).eye(a.shape[-1], dtype=a.dtype)
        return np.where(singular, np.nan, np.linalg.inv(np.where(singular, identity, a)))


inv = Primitive(np.linalg.inv)
for _inverse in (inv, inverse_or_nan):
    defjvp(_inverse, lambda g, ans, a: -(ans @ g @ ans))
register_notrace(JVPNode, np.linalg.matrix_rank)


@composite(np.linalg.inv)
def _inv(a: ArrayLike) -> Array:
    return inv(a)


@composite(np.linalg.tensorsolve)
def _tensorsolve(a: ArrayLike, b: ArrayLike, axes: Axis = None) -> Array:
    if axes is not None:
        order = list(range(a.ndim))
        for axis in axes:
            order.append(order.pop(order.index(axis)))
        a = a.transpose(order)
    shape = a.shape[b.ndim - a.ndim :]
    n = math.prod(shape)
    if a.size != n * n:
        raise np.linalg.LinAlgError(f"Shapes {a.shape} and {b.shape} make no square system.")
    return _solve(a.reshape(n, n), b.reshape(b.size)).reshape(shape)


@primitive
def cholesky(a: Array, upper: bool) -> Array:
    return np.linalg.cholesky(a, **unless_default(upper=upper))


def cholesky_tangent(g: Array, factor: Array) -> Array:
    """``A = L Lᴴ`` gives ``L⁻¹ dA L⁻ᴴ = X + Xᴴ``, where ``X = L⁻¹ dL`` is lower triangular.

    Differentiating block by block is twice as fast, but loses every digit on ill-conditioned kernels.
    """
    xp, n, dtype = array_module(factor), factor.shape[-1], np.finfo(factor.dtype).dtype
    half = xp.tri(n, dtype=dtype)  # the lower half of a Hermitian matrix shares the diagonal
    xp.fill_diagonal(half, 0.5)
    read = core.scale(g, half, either=True)
    inverse = invert_lower(factor)  # here as accurate as two solves, and faster
    whole = read + adjoint(read)
    both = _lower_part(
        lambda rows, k: inverse[..., rows, k] @ whole[..., k, k] @ adjoint(inverse[..., k, k]), n
    )
    x = core.scale(both, half, either=True)
    return _lower_part(lambda rows, k: factor[..., rows, k] @ x[..., k, k], n)


def _lower_part(panel: Callable[[slice, slice], Array], n: int) -> Array:
    """A matrix from ``panel(rows, columns up to the diagonal)``, which halves the arithmetic."""
    if n < 2 * _PANEL:
        return panel(slice(None), slice(None))
    panels, height = [], max(_PANEL, n // 8)
    for start in range(0, n, height):
        left = panel(slice(start, start + height), slice(start + height))
        right = zeros((*left.shape[:-1], n - left.shape[-1]), left)
        panels.append(core.concatenate(left, right, axis=left.ndim - 1))
    return core.concatenate(*panels, axis=left.ndim - 2)


defjvp(
    cholesky,
    lambda g, ans, a, upper: (
        adjoint(cholesky_tangent(adjoint(g), adjoint(ans))) if upper else cholesky_tangent(g, ans)
    ),
)


@composite(np.linalg.cholesky)
def _cholesky(a: ArrayLike, /, *, upper: bool = False) -> Array:
    return cholesky(a, bool(upper))
