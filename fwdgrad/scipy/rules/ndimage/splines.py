"""Splines of order 2 to 5 through the samples of an image, with SciPy's treatment of the edges."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from fwdgrad.core import detach
from fwdgrad.numpy.arrays import Array
from fwdgrad.numpy.linear_maps import def_linear_map
from fwdgrad.tracer import primitive

from ..stencils import extended, folded
from ..tensor_products import Stencil, per_row, weighted_sum
from .calls import image_twin

_MARGIN = 12  # samples that SciPy adds for the modes that its filter has no condition for
_SHORT = 48  # up to this length, SciPy's filter is measurably short of symmetric


@primitive
def spline_filter(x: Array, order: int, mode: str) -> Array:
    """From samples to coefficients, along the last axis."""
    return ndimage.spline_filter1d(x, order, -1, np.result_type(x, 1.0), mode)


def _transpose(ct: Array, x: Array, order: int, mode: str) -> Array:
    """The filter is symmetric, except that a mirror does not repeat the samples at the ends."""
    shares = np.ones(x.shape[-1])
    if mode not in ("nearest", "reflect", "grid-mirror", "grid-wrap"):
        shares[[0, -1]] = 0.5
    return spline_filter(ct / shares, order, mode) * shares


def_linear_map(spline_filter, _transpose)


@image_twin(ndimage.spline_filter1d)
def _along(ans: object, input: Array, order: int, axis: int, mode: str) -> Array:
    if order < 2:
        return input
    x, n = np.moveaxis(input, axis, -1), input.shape[axis]
    if n <= _SHORT:
        return np.moveaxis(x @ ndimage.spline_filter1d(np.eye(n), order, mode=mode), -1, axis)
    return np.moveaxis(spline_filter(x.astype(np.result_type(x, float)), order, mode), -1, axis)


@image_twin(ndimage.spline_filter)
def _coefficients(ans: object, input: Array, order: int, mode: str) -> Array:
    for axis in range(input.ndim):
        input = _along(ans, input, order, axis, mode)
    return input


def _stencil(c: Array, n: int, order: int, mode: str) -> Stencil:
    """The B-splines on whole numbers that reach each coordinate."""
    x = per_row(c if order % 2 else c + 0.5, 1)
    cell = np.floor(detach(x))
    part, weights, zero = x - cell, np.ones(x.shape), np.zeros(x.shape)
    for degree in range(1, order + 1):  # each is shared between two splines of the next degree
        upper = weights * (part + np.arange(degree - 1, -1, -1)) / degree
        weights = np.concatenate([weights - upper, zero], -1) + np.concatenate([zero, upper], -1)
    indices = cell.astype(np.intp) + (np.arange(order + 1) - order // 2)
    return Stencil(folded(indices, n, "mirror" if mode in ("constant", "wrap") else mode), weights)


def spline_values(
    image: Array, coordinates: Sequence[Array], order: int, mode: str, cval: Array, prefilter: bool
) -> Array:
    margin = _MARGIN if prefilter and mode in ("nearest", "grid-constant") else 0
    if margin:
        image = extended(image, [(margin, margin)] * image.ndim, mode, cval)
    if prefilter:
        image = _coefficients(None, image, order, mode)
    if mode == "grid-constant":  # every index beyond the edge is clipped to this border
        image, margin = extended(image, [(1, 1)] * image.ndim, mode, cval), margin + 1
    stencils = [_stencil(c + margin, n, order, mode) for c, n in zip(coordinates, image.shape)]
    if any(c.ndim != image.ndim or c.size != c.shape[i] for i, c in enumerate(coordinates)):
        return weighted_sum(image, stencils)
    for stencil in stencils:  # the points form a grid, so one axis can be done after another
        flat = Stencil(*[x.reshape(-1, order + 1) for x in stencil])
        image = np.moveaxis(weighted_sum(image, [flat]), 0, -1)
    return image
