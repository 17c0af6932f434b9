"""The singular value decomposition."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...core import ZERO, defjvp, detach
from ...tracer import Primitive, is_differentiated
from .. import linear_core as core
from ..arrays import Array, ArrayLike, array_module, is_complex
from ..moduli import with_tangent_of
from ..numpy_wrapper import composite
from .degeneracy import (
    column_dots,
    guard_repeated,
    inverse_gaps,
    phase_rate,
    product,
    reciprocal,
    rounding,
    row_mask,
    undefined_at,
)
from .linalg import adjoint, packed_like

SVDResult = np.linalg._linalg.SVDResult  # type: ignore[attr-defined]

svd = Primitive(np.linalg.svd)
svdvals = Primitive(lambda a: np.linalg.svd(a, compute_uv=False), "svdvals")


def _rotation(moved: Array, a: Array, u: Array, s: Array, v: Array) -> Array:
    """How ``v`` turns within its span, as the eigenvectors of ``aᴴ a``. ``moved`` is ``da @ v``."""
    size = np.where(s[..., :1, None] == 0, 1, detach(s[..., :1, None]))  # squares may overflow
    # Never quite zero, or it would hide the infinite gap between two zero singular values.
    image = u * (s[..., None, :] + np.finfo(s.dtype).eps ** 3 * size)
    if is_differentiated(a):  # a @ v is less accurate, but smooth where a singular value is zero
        image = with_tangent_of(detach(image), a @ v)
    sums = s[..., None, :] + s[..., None]
    gaps = core.scale(inverse_gaps(s, rounding(s)[..., None]), size / sums)
    coupling = adjoint(image / size) @ moved
    return v @ core.scale(coupling + adjoint(coupling), gaps)


def _guarded(ds: Array, s: Array, a: Array) -> Array:
    """A zero singular value is the tip of a cone, unless the matrix is real and square."""
    return guard_repeated(ds, s, (is_complex(a) or a.shape[-1] != a.shape[-2]) and s <= rounding(s))


def _tall_tangents(g: Array, a: Array, whole_u: Array, s: Array, v: Array) -> tuple[Array, ...]:
    m, n = a.shape[-2:]
    u, inverse = whole_u[..., :n], reciprocal(s, rounding(s))[..., None, :]
    moved = product(g, v)
    stretch = column_dots(moved, u)
    du = _rotation(product(adjoint(g), u), adjoint(a), v, s, u)
    dv = _rotation(moved, a, u, s, v)
    if m > n:
        du = du + core.scale(moved - u @ (adjoint(u) @ moved), inverse)
    if is_complex(a):  # LAPACK keeps the first row of v real, and u makes up for it
        rate = phase_rate(dv, v, row_mask(v, 0))
        dv = dv + core.scale(rate, 1j * v)
        du = du + core.scale(rate + core.scale(np.imag(stretch), inverse), 1j * u)
    if whole_u.shape[-1] > n:
        du = np.concatenate([du, _complement_tangent(g, whole_u[..., n:], u, inverse, v)], -1)
    return du, _guarded(np.real(stretch)[..., 0, :], s, a), dv


def _complement_tangent(g: Array, rest: Array, u: Array, inverse: Array, v: Array) -> Array:
    """The columns that fill up ``u`` are an arbitrary basis, unless there is one and it is real."""
    if rest.shape[-1] == 1 and not is_complex(rest):
        return -(u @ core.scale(v.mT @ product(g.mT, rest), inverse.mT))
    everywhere = array_module(rest).ones((), bool)
    anything = np.sum(undefined_at(g, everywhere), (-2, -1), keepdims=True)
    return undefined_at(core.to_shape(anything, rest.shape), everywhere)


def svd_tangent(g: Array, ans: tuple[Array, ...], a: Array, full_matrices: bool) -> Any:
    u, s, vh = ans
    if not a.size:
        return ZERO
    if a.shape[-2] >= a.shape[-1]:
        du, ds, dv = _tall_tangents(g, a, u, s, adjoint(vh))
    else:
        dv, ds, du = _tall_tangents(adjoint(g), adjoint(a), adjoint(vh), s, u)
    return packed_like(ans, du, ds, adjoint(dv))


def singular_value_tangent(g: Array, u: Array, s: Array, vh: Array) -> Array:
    return _guarded(np.real(column_dots(product(g, adjoint(vh)), u))[..., 0, :], s, g)


defjvp(svd, svd_tangent)
defjvp(svdvals, lambda g, ans, a: singular_value_tangent(g, *svd(a, False)))


def _hermitian_svd(a: Array) -> tuple[Array, ...]:
    w, u = np.linalg.eigh(a)
    order = np.argsort(np.abs(w))[..., ::-1]
    w, u = np.take_along_axis(w, order, -1), np.take_along_axis(u, order[..., None, :], -1)
    sign = np.copysign(1, detach(w))
    return SVDResult(u, w * sign, adjoint(u * sign[..., None, :]))


@composite(np.linalg.svd)
def _svd(
    a: ArrayLike, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False
) -> Array | tuple[Array, ...]:
    if compute_uv:
        return _hermitian_svd(a) if hermitian else svd(a, full_matrices)
    if not hermitian:
        return svdvals(a)
    w = np.linalg.eigvalsh(a)
    return np.sort(w * np.copysign(1, detach(w)))[..., ::-1]  # unlike abs, smooth when squared


@composite(np.linalg.svdvals)
def _svdvals(x: ArrayLike, /) -> Array:
    return svdvals(x)
