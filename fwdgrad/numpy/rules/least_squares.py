"""The pseudoinverse and least squares. Both follow the rank that NumPy's cutoff chose."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...core import ZERO, defjvp, defjvp_argnums, detach
from ...rule_types import Arguments, Keywords
from ...tracer import Primitive, primitive
from .. import linear_core as core
from ..arrays import Array, ArrayLike, array_module
from ..devices import can_read_without_waiting
from ..linear_maps import def_linear_map
from ..numpy_wrapper import composite, static
from .common import conjugated, placeholder
from .cupy_gaps import pinv_of_zeros, unless_default
from .degeneracy import column_dots
from .eigen import from_triangle
from .linalg import adjoint
from .singular_values import singular_value_tangent, svd

_NOT_GIVEN: Any = np._NoValue  # type: ignore[attr-defined]


@primitive
def pseudoinverse(a: Array, u: Array, s: Array, vh: Array, kept: Array) -> Array:
    """From the SVD of ``a``, given as constants: its derivatives fail where values repeat."""
    return adjoint(vh) @ ((kept / np.where(kept, s, 1))[..., None] * adjoint(u))


@primitive
def uncouple(g: Array, x: Array, dropped: Array, u: Array, s: Array, vh: Array, kept: Array) -> Any:
    """Solve ``e = g + _coupling(e, x, dropped)``, which falls apart in the basis of the SVD."""
    ratio = np.where(kept, 0, s)[..., None] * (kept / np.where(kept, s, 1))[..., None, :]
    ratio, p = ratio + ratio.mT, adjoint(u) @ g @ adjoint(vh)
    return g + u @ (ratio * (ratio * p + adjoint(p)) / (1 - ratio * ratio)) @ vh


def _coupling(e: Array, x: Array, dropped: Array) -> Array:
    if e.shape[-2] < e.shape[-1]:  # keep the square products small
        return adjoint(_coupling(adjoint(e), adjoint(x), adjoint(dropped)))
    return adjoint(x) @ (adjoint(e) @ dropped) + dropped @ adjoint(x @ e)


def_linear_map(uncouple, lambda ct, g, *rest: conjugated(uncouple(conjugated(ct), *rest)), axes=2)
defjvp(
    uncouple,
    "same",
    lambda dx, e, g, x, dropped, *svd: uncouple(_coupling(e, dx, dropped), x, dropped, *svd),
    lambda dd, e, g, x, dropped, *svd: uncouple(_coupling(e, x, dd), x, dropped, *svd),
)


def _kept_tangent(g: Array, x: Array, a: Array, factors: tuple[Array, ...]) -> Array:
    """The tangent of the part of ``a`` above the cutoff, as far as its pseudoinverse ``x`` sees."""
    if can_read_without_waiting(a) and np.all(factors[-1]):
        return g
    kept_part = a @ (x @ a) if a.shape[-2] >= a.shape[-1] else a @ x @ a
    return uncouple(g, x, a - kept_part, *factors)


def _at_constant_rank(g: Array, x: Array, a: Array) -> Array:
    m, n = a.shape[-2:]
    if m < n:  # keep the square products small
        return adjoint(_at_constant_rank(adjoint(g), adjoint(x), adjoint(a)))
    xg, gh = x @ g, adjoint(g)
    across = adjoint(xg) - (x @ a) @ adjoint(xg)
    return (across - xg) @ x + (x @ adjoint(x)) @ (gh - (gh @ a) @ x)


defjvp(
    pseudoinverse,
    lambda g, x, a, *factors: _at_constant_rank(_kept_tangent(g, x, a, factors), x, a),
)


@composite(np.linalg.pinv)
def _pinv(
    a: ArrayLike,
    rcond: Array | float | None = None,
    hermitian: bool = False,
    *,
    rtol: Array | float | None = _NOT_GIVEN,
) -> Array:
    rcond, rtol = static(rcond, "rcond="), static(rtol, "rtol=")
    if not a.size or (rcond is not None and rtol is not _NOT_GIVEN):  # a constant, or NumPy's error
        return pinv_of_zeros(placeholder(a), rcond, hermitian, rtol)
    if rcond is None:
        rcond = 1e-15 if rtol is _NOT_GIVEN else rtol
    a = from_triangle(a) if hermitian else a
    u, s, vh = np.linalg.svd(
        detach(a), full_matrices=False, **unless_default(hermitian=bool(hermitian))
    )
    if rcond is None:
        rcond = max(a.shape[-2:]) * np.finfo(a.dtype).eps
    return pseudoinverse(a, u, s, vh, s > array_module(a).asarray(rcond)[..., None] * s[..., :1])


lstsq = Primitive(np.linalg.lstsq)


def lstsq_tangent(
    argnums: list[int],
    gs: list[Array],
    ans: tuple[Array, Array, int, Array],
    args: Arguments,
    kwargs: Keywords,
) -> tuple[Array, ...]:
    (x, squares, rank, s), (a, b, _), given = ans, args, dict(zip(argnums, gs))
    a = core.to_dtype(a, np.result_type(a.dtype, s.dtype))
    u, values, vh = svd(a, False)
    factors = detach(u), detach(values), detach(vh), array_module(a).arange(s.size) < rank
    inverse, residual = pseudoinverse(a, *factors), b - a @ x
    if 0 in given:
        g = _kept_tangent(given[0], inverse, a, factors)
        change = given[1] - g @ x if 1 in given else -(g @ x)
        dx = inverse @ (change + adjoint(inverse) @ (adjoint(g) @ residual))
        # With deficient rank, the shortest solution turns with the null space.
        if not can_read_without_waiting(a) or rank < a.shape[1]:
            turn = adjoint(g) @ (adjoint(inverse) @ x)
            dx = dx + np.where(rank < a.shape[1], turn - inverse @ (a @ turn), 0)
        ds = singular_value_tangent(given[0], u, values, vh)
    else:
        change, dx, ds = given[1], inverse @ given[1], ZERO
    return dx, 2 * np.real(column_dots(change, residual))[0] if squares.size else ZERO, ZERO, ds


defjvp_argnums(lstsq, lstsq_tangent)


@composite(np.linalg.lstsq)
def _lstsq(
    a: ArrayLike, b: ArrayLike, rcond: Array | float | None = None
) -> tuple[Array, Array, int, Array]:
    x, *rest = lstsq(a, b[:, None] if b.ndim == 1 else b, static(rcond, "rcond="))
    return x[:, 0] if b.ndim == 1 else x, *rest
