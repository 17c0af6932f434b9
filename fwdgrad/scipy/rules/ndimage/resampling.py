"""Resampling: each function says at which coordinates it reads the image."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from fwdgrad.core import detach
from fwdgrad.errors import refusal
from fwdgrad.library.numpy_calls import def_followed
from fwdgrad.numpy.arrays import Array, is_complex
from fwdgrad.numpy.linear_core import getitem
from fwdgrad.numpy.rules.twins import constant_call
from fwdgrad.rule_types import Function, Value

from ..stencils import extended, folded
from .calls import image_twin
from .splines import spline_values


def _wrapped(c: Array, n: int) -> Array:
    """For the mode "wrap", in which the last sample lies on the first."""
    fixed = detach(c)
    turns = np.trunc(fixed / (n - 1))
    return c - (n - 1) * np.where(fixed < 0, turns - 1, np.where(fixed > n - 1, turns, 0))


def _linear(input: Array, coordinates: Sequence[Array], mode: str, cval: Array) -> Array:
    """Multilinear interpolation. On a sample, the two sides share the derivative."""
    if mode == "grid-constant":
        input = extended(input, [(2, 2)] * input.ndim, mode, cval)
        coordinates = [c + 2 for c in coordinates]
    stencils = []
    for n, c in zip(input.shape, coordinates):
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

    return interpolated()


def _resampled(
    func: Function,
    input: Array,
    coordinates: Sequence[Array],
    geometry: dict[str, Value],
    *,
    order: int,
    mode: str,
    cval: Array,
    prefilter: bool,
) -> Array:
    """The twin of ``func(input, **geometry)``, which reads the image at these coordinates."""
    if order == 0 or mode == "constant":
        # Applied to positions, SciPy tells which sample is nearest, and which points it takes to
        # be outside. On an edge, that depends on its rounding.
        positions = np.arange(1, input.size + 1).reshape(input.shape)
        found = constant_call(func, positions, order=0, mode=mode, cval=0, **geometry)
    if order == 0:
        return np.where(found == 0, cval, getitem(np.ravel(input), found - 1))
    if mode == "wrap":
        coordinates = [_wrapped(c, n) if n > 1 else c for c, n in zip(coordinates, input.shape)]
    if order == 1:
        values = _linear(input, coordinates, mode, cval)
    else:
        values = spline_values(input, coordinates, order, mode, cval, prefilter)
    return np.where(found == 0, cval, values) if mode == "constant" else values


def _open_grid(shape: Sequence[int]) -> Sequence[Array]:
    return np.ix_(*[np.arange(float(n)) for n in shape])


@image_twin(ndimage.map_coordinates)
def _map_coordinates(ans: Array, input: Array, coordinates: Array, **options: Value) -> Array:
    points, geometry = list(coordinates.astype(np.float64)), {"coordinates": coordinates}
    return _resampled(ndimage.map_coordinates, input, points, geometry, **options)


@image_twin(ndimage.shift)
def _shift(ans: Array, input: Array, shift: Array, **options: Value) -> Array:
    steps = np.broadcast_to(shift, (input.ndim,))
    points = [c - step for c, step in zip(_open_grid(ans.shape), steps)]
    return _resampled(ndimage.shift, input, points, {"shift": steps}, **options)


@image_twin(ndimage.affine_transform)
def _affine_transform(
    ans: Array, input: Array, matrix: Array, offset: Array, output_shape: object, **options: Value
) -> Array:
    n, grid = input.ndim, _open_grid(ans.shape)
    offset = np.broadcast_to(offset, (n,))
    geometry = {"matrix": matrix, "offset": offset, "output_shape": ans.shape}
    if matrix.ndim == 1:
        points = [c * factor + step for c, factor, step in zip(grid, matrix, offset)]
    else:
        if matrix.shape[1] == n + 1:  # homogeneous coordinates
            matrix, offset = matrix[:n, :n], matrix[:n, n]
        points = [sum(map(np.multiply, row, grid), step) for row, step in zip(matrix, offset)]
    return _resampled(ndimage.affine_transform, input, points, geometry, **options)


@image_twin(ndimage.zoom)
def _zoom(ans: Array, input: Array, zoom: Value, grid_mode: bool, **options: Value) -> Array:
    if grid_mode and is_complex(input):  # some versions of SciPy drop the option
        raise refusal(
            "scipy.ndimage.zoom of a complex image with grid_mode=True",
            "Zoom the real and imaginary parts separately",
        )
    if options["prefilter"] and np.all(np.equal(zoom, 1)):
        return input
    axes = zip(_open_grid(ans.shape), input.shape, ans.shape)
    if grid_mode:
        points = [(c + 0.5) * (n / m) - 0.5 for c, n, m in axes]
    else:
        points = [c * ((n - 1) / max(m - 1, 1)) for c, n, m in axes]
    geometry = {"zoom": zoom, "grid_mode": grid_mode}
    return _resampled(ndimage.zoom, input, points, geometry, **options)


def_followed(ndimage.rotate)
