"""Resampling of order 0 and 1."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from fwdgrad.core import detach
from fwdgrad.errors import refusal
from fwdgrad.numpy.arrays import Array, is_complex
from fwdgrad.numpy.rules.twins import constant_call
from fwdgrad.rule_types import Function

from ..stencils import extended, folded
from .calls import image_twin


def _nearest(func: Function, input: Array, cval: Array, *args: object, **options: object) -> Array:
    """Order 0 only moves data. Applied to positions, SciPy tells which sample goes where."""
    positions = np.arange(1, input.size + 1).reshape(input.shape)
    found = constant_call(func, positions, *args, order=0, cval=0, **options)
    return np.where(found == 0, cval, np.ravel(input)[found - 1])


def _linear(input: Array, coordinates: Sequence[Array], mode: str, cval: Array) -> Array:
    """Multilinear interpolation. On a sample, the two sides share the derivative."""
    outside: Array | bool = False
    if mode == "grid-constant":
        input = extended(input, [(2, 2)] * input.ndim, mode, cval)
        coordinates = [c + 2 for c in coordinates]
    stencils = []
    for n, c in zip(input.shape, coordinates):
        fixed = detach(c)
        if mode == "constant":
            outside = outside | ~((fixed >= 0) & (fixed <= n - 1))
        elif mode == "wrap" and n > 1:  # here the last sample lies on the first
            turns = np.trunc(fixed / (n - 1))
            c = c - (n - 1) * np.where(fixed < 0, turns - 1, np.where(fixed > n - 1, turns, 0))
            fixed = detach(c)
        knots = [np.ceil(fixed) - 1, np.rint(fixed), np.floor(fixed) + 1]
        if mode in ("constant", "wrap"):  # these jump at an edge, so only its inner side counts
            knots = [np.clip(knot, 0, n - 1) for knot in knots]
        step = (c - knots[1]) / np.maximum(knots[2] - knots[0], 1)
        stencils.append((step, [folded(knot.astype(np.intp), n, mode) for knot in knots]))

    def interpolated(*index: Array) -> Array:
        if len(index) == input.ndim:
            return input[index]
        step, knots = stencils[len(index)]
        lower, centre, upper = (interpolated(*index, knot) for knot in knots)
        return centre + step * (upper - lower)

    return np.where(outside, cval, interpolated())


def _refuse_splines(name: str, order: int) -> None:
    if order > 1:
        raise refusal(f"scipy.ndimage.{name} with order={order}", "Pass order=1")


@image_twin(ndimage.map_coordinates)
def _map_coordinates(
    ans: Array,
    input: Array,
    coordinates: Array,
    order: int,
    mode: str,
    cval: Array,
    prefilter: bool,
) -> Array:
    _refuse_splines("map_coordinates", order)
    if order == 0:
        return _nearest(ndimage.map_coordinates, input, cval, coordinates, mode=mode)
    return _linear(input, list(coordinates.astype(np.float64)), mode, cval)


@image_twin(ndimage.zoom)
def _zoom(
    ans: Array, input: Array, order: int, mode: str, cval: Array, grid_mode: bool, **options: object
) -> Array:
    _refuse_splines("zoom", order)
    if grid_mode and is_complex(input):  # some versions of SciPy drop the option
        raise refusal(
            "scipy.ndimage.zoom of a complex image with grid_mode=True",
            "Zoom the real and imaginary parts separately",
        )
    if order == 0:
        return _nearest(ndimage.zoom, input, cval, mode=mode, grid_mode=grid_mode, **options)
    sizes = zip(input.shape, ans.shape)
    if grid_mode:
        coordinates = [(np.arange(m) + 0.5) * (n / m) - 0.5 for n, m in sizes]
    else:
        coordinates = [np.arange(m) * ((n - 1) / max(m - 1, 1)) for n, m in sizes]
    return _linear(input, np.ix_(*coordinates), mode, cval)
