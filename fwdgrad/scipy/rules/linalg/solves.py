"""Dense linear systems, inverses and determinants."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import linalg

from fwdgrad.core import ZERO
from fwdgrad.errors import UnsupportedOption
from fwdgrad.numpy.arrays import Array
from fwdgrad.numpy.rules.eigen import from_triangle
from fwdgrad.numpy.rules.linalg import adjoint
from fwdgrad.numpy.solves import solve, solve_triangular
from fwdgrad.tracer import primitive

from .calls import columns, linalg_rule, linalg_twin, total

_BANDS = {  # the lowest and the highest diagonal that are read
    "diagonal": (0, 0),
    "tridiagonal": (-1, 1),
    "upper triangular": (0, np.inf),
    "lower triangular": (-np.inf, 0),
}


def as_assumed(a: Array, assume_a: str | None, lower: bool) -> Array:
    """The matrix that SciPy sees in ``a``. It is linear in ``a``, so it serves for tangents too."""
    if assume_a in (None, "gen", "general", "banded"):
        return a
    if assume_a in ("pos", "positive definite", "her", "hermitian"):
        return from_triangle(a, "L" if lower else "U")
    offsets = np.arange(a.shape[-1]) - np.arange(a.shape[-1])[:, None]
    if assume_a in ("sym", "symmetric"):
        return np.where(offsets <= 0 if lower else offsets >= 0, a, a.mT)
    if assume_a not in _BANDS:
        raise UnsupportedOption(f"assume_a={assume_a!r}")
    lowest, highest = _BANDS[assume_a]
    return np.where((lowest <= offsets) & (offsets <= highest), a, 0)


@linalg_rule(linalg.solve)
def _solve(
    gs: Any,
    ans: Array,
    a: Array,
    b: Array,
    *,
    lower: bool = False,
    assume_a: str | None = None,
    transposed: bool = False,
) -> Array:
    def matrix(m: Array) -> Array:
        m = as_assumed(np.atleast_2d(m), assume_a, lower)
        return m.mT if transposed else m

    if not ans.size:
        return ZERO
    (da, db), x = gs, columns(ans, b)
    if a.size == 1:  # SciPy divides, whatever the shape of b
        return total(db, None if da is None else -da.reshape(()) * ans) / a.reshape(())
    change = total(columns(db, b), None if da is None else -(matrix(da) @ x))
    return solve(matrix(a), change).reshape(ans.shape)


@linalg_rule(linalg.inv)
def _inv(
    gs: Sequence[Array], ans: Array, a: Array, *, assume_a: str | None = None, lower: bool = False
) -> Array:
    if assume_a == "diagonal":  # SciPy may copy the other entries, so we look
        copied = linalg.inv(np.ones((2, 2)), assume_a=assume_a)[0, 1]
        return gs[0] * np.where(np.eye(a.shape[-1], dtype=bool), -ans * ans, copied)
    return -(ans @ as_assumed(gs[0], assume_a, lower) @ ans)


@linalg_twin(linalg.det)
def _det(ans: Array, a: Array) -> Array:
    return np.linalg.det(np.atleast_2d(a))


# ----- With triangular factors -----


def _substituted(a: Array, b: Array, lower: bool, trans: int | str = 0) -> Array:
    if trans in (0, "N"):
        return solve_triangular(a, b, bool(lower))
    return solve_triangular(a.mT if trans in (1, "T") else adjoint(a), b, not lower)


def with_unit_diagonal(a: Array) -> Array:
    return np.where(np.eye(a.shape[-2], a.shape[-1], dtype=bool), 1, a)


@linalg_twin(linalg.solve_triangular)
def _solve_triangular(
    ans: Array,
    a: Array,
    b: Array,
    *,
    trans: int | str = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
) -> Array:
    return _substituted(with_unit_diagonal(a) if unit_diagonal else a, columns(b, b), lower, trans)


@linalg_twin(linalg.cho_solve)
def _cho_solve(ans: Array, c_and_lower: tuple[Array, bool], b: Array) -> Array:
    c, lower = c_and_lower
    factor = c if lower else adjoint(c)
    return _substituted(factor, _substituted(factor, columns(b, b), True), True, "C")


@primitive
def row_order(pivots: Array, rows: int) -> Array:
    """The order that LAPACK's swaps put the rows in, as a column."""
    order = np.tile(np.arange(rows), (*pivots.shape[:-1], 1))
    for index in np.ndindex(pivots.shape[:-1]):
        one = order[index]
        for i, j in enumerate(pivots[index].tolist()):
            one[i], one[j] = one[j], one[i]
    return order[..., None]


def _rows(x: Array, order: Array) -> Array:
    ndim = max(x.ndim, order.ndim)
    x, order = (m.reshape((1,) * (ndim - m.ndim) + m.shape) for m in (x, order))
    return np.take_along_axis(x, order, -2)


@linalg_twin(linalg.lu_solve)
def _lu_solve(
    ans: Array, lu_and_piv: tuple[Array, Array | list[int]], b: Array, *, trans: int = 0
) -> Array:
    (lu, pivots), b = lu_and_piv, columns(b, b)
    order = row_order(np.array(pivots) if isinstance(pivots, list) else pivots, lu.shape[-1])
    if trans == 0:
        return _substituted(lu, _substituted(with_unit_diagonal(lu), _rows(b, order), True), False)
    x = _substituted(with_unit_diagonal(lu), _substituted(lu, b, False, trans), True, trans)
    return _rows(x, np.argsort(order, -2))
