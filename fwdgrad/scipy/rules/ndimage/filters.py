"""Linear filters."""

from __future__ import annotations

import numpy as np
from scipy import ndimage

from fwdgrad.errors import refusal
from fwdgrad.library.numpy_calls import def_followed
from fwdgrad.numpy.arrays import Array, ShapeLike, array_module

from ..stencils import convolution, extended
from .calls import image_twin


@image_twin(ndimage.convolve)
def _convolve(
    ans: Array,
    input: Array,
    weights: Array,
    mode: str,
    cval: Array,
    origin: ShapeLike,
    axes: ShapeLike | None = None,
    is_1d: bool = False,
) -> Array:
    ndim = weights.ndim
    axes = range(ndim) if axes is None else [axis % input.ndim for axis in np.atleast_1d(axes)]
    origins = np.broadcast_to(origin, ndim).tolist()
    # SciPy pairs origins with the axes as they are listed, but weights with them in ascending order.
    origins = [shift for _, shift in sorted(zip(axes, origins))] if ndim < input.ndim else origins
    axes, last = sorted(axes), range(-ndim, 0)
    widths = [(0, 0)] * input.ndim
    for axis, m, shift in zip(axes, weights.shape, origins):
        widths[axis] = ((m - 1) // 2 - shift, m // 2 + shift)
        n = input.shape[axis]
        if not is_1d and mode in ("reflect", "grid-mirror") and 1 < n <= max(widths[axis]) / 4:
            raise refusal(
                "scipy.ndimage.convolve or correlate with weights that reach four lengths past "
                "the image, where SciPy reflects it wrongly",
                "Pad it with np.pad",
            )
    x = np.moveaxis(extended(input, widths, mode, cval), axes, last)
    counts = [input.shape[axis] for axis in axes]
    return np.moveaxis(convolution(x, weights, [m - 1 for m in weights.shape], counts), last, axes)


@image_twin(ndimage.correlate)
def _correlate(ans: Array, input: Array, weights: Array, **options: object) -> Array:
    return np.flip(_convolve(ans, np.flip(input), np.conj(weights), **options))


@image_twin(ndimage.correlate1d)
def _correlate1d(ans: Array, input: Array, weights: Array, axis: int, **options: object) -> Array:
    return _correlate(ans, input, weights, axes=[axis], is_1d=True, **options)


@image_twin(ndimage.uniform_filter1d)
def _uniform_filter1d(ans: Array, input: Array, size: int, **options: object) -> Array:
    return _correlate1d(ans, input, array_module(input).full(size, 1 / size), **options)


@image_twin(ndimage.gaussian_filter1d)
def _gaussian_filter1d(
    ans: Array,
    input: Array,
    sigma: Array,
    order: int,
    truncate: float,
    radius: int | None,
    **options: object,
) -> Array:
    radius = int(truncate * sigma + 0.5) if radius is None else radius
    t = array_module(input).arange(-radius, radius + 1) / sigma
    bell = np.exp(-0.5 * t * t)
    lower, weights = 0, bell / np.sum(bell)
    for k in range(order):  # each derivative brings the next Hermite polynomial
        lower, weights = weights, t * weights - k * lower
    return _correlate1d(ans, input, weights / sigma**order, origin=0, **options)


def_followed(ndimage.convolve1d, ndimage.gaussian_filter, ndimage.uniform_filter)
def_followed(ndimage.laplace, ndimage.gaussian_laplace, ndimage.sobel, ndimage.prewitt)
