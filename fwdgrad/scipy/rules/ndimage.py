"""`scipy.ndimage`: linear filters, and resampling of order 0 and 1."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import ndimage

from fwdgrad.core import detach
from fwdgrad.dropin.borrowed import def_borrowed, def_on_handles
from fwdgrad.errors import DifferentiationError
from fwdgrad.mutable.calls import assign
from fwdgrad.mutable.handles import opened, wrapped
from fwdgrad.numpy.numpy_wrapper import Array, array_module, asarray, is_complex, static
from fwdgrad.numpy.rules.twins import constant_call, twinned

from .stencils import convolution, extended, folded

_ARRAYS = ("input", "weights", "coordinates")
_NUMBERS = ("cval", "sigma")


def _image_twin(func: Any) -> Callable[[Callable[..., Array]], Callable[..., Array]]:
    """Like `twin_of`, with ``output=``. The twin is given every other argument, by name."""
    signature = inspect.signature(func)

    def converted(name: str, x: Any) -> Any:
        return asarray(x) if name in _ARRAYS else x if name in _NUMBERS else static(x, f"{name}=")

    def register(twin: Callable[..., Array]) -> Callable[..., Array]:
        def unless_constant(ans: Array, output: Any, **given: Any) -> Array:
            return twin(ans, **given) if ans.dtype.kind in "fc" and ans.size else ans

        with_twin = twinned(func, unless_constant)

        def definition(*args: Any, **kwargs: Any) -> Array:
            bound = signature.bind(*args, **kwargs)
            bound.apply_defaults()
            output = bound.arguments.pop("output")
            given = {name: converted(name, opened(x)) for name, x in bound.arguments.items()}
            if not isinstance(output, np.ndarray):
                return wrapped(with_twin(output=output, **given))
            result = with_twin(output=output.dtype, **given)
            if result.shape != output.shape:
                raise RuntimeError(f"The output has shape {output.shape}, not {result.shape}.")
            assign(output, ..., result, f"with {func.__name__}")
            return output

        def_on_handles(func, definition)
        return twin

    return register


# ----- Filters -----


@_image_twin(ndimage.convolve)
def _convolve(
    ans: Array,
    input: Array,
    weights: Array,
    mode: str,
    cval: Array,
    origin: Any,
    axes: Any = None,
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
            raise DifferentiationError(
                "Cannot differentiate scipy.ndimage.convolve or correlate with weights that reach "
                "four lengths past the image, where SciPy reflects it wrongly. Pad it with np.pad."
            )
    x = np.moveaxis(extended(input, widths, mode, cval), axes, last)
    counts = [input.shape[axis] for axis in axes]
    return np.moveaxis(convolution(x, weights, [m - 1 for m in weights.shape], counts), last, axes)


@_image_twin(ndimage.correlate)
def _correlate(ans: Array, input: Array, weights: Array, **options: Any) -> Array:
    return np.flip(_convolve(ans, np.flip(input), np.conj(weights), **options))


@_image_twin(ndimage.correlate1d)
def _correlate1d(ans: Array, input: Array, weights: Array, axis: int, **options: Any) -> Array:
    return _correlate(ans, input, weights, axes=[axis], is_1d=True, **options)


@_image_twin(ndimage.uniform_filter1d)
def _uniform_filter1d(ans: Array, input: Array, size: int, **options: Any) -> Array:
    return _correlate1d(ans, input, array_module(input).full(size, 1 / size), **options)


@_image_twin(ndimage.gaussian_filter1d)
def _gaussian_filter1d(
    ans: Array, input: Array, sigma: Array, order: int, truncate: float, radius: Any, **options: Any
) -> Array:
    radius = int(truncate * sigma + 0.5) if radius is None else radius
    t = array_module(input).arange(-radius, radius + 1) / sigma
    bell = np.exp(-0.5 * t * t)
    lower, weights = 0, bell / np.sum(bell)
    for k in range(order):  # each derivative brings the next Hermite polynomial
        lower, weights = weights, t * weights - k * lower
    return _correlate1d(ans, input, weights / sigma**order, origin=0, **options)


def_borrowed(ndimage.convolve1d, ndimage.gaussian_filter, ndimage.uniform_filter)
def_borrowed(ndimage.laplace, ndimage.gaussian_laplace, ndimage.sobel, ndimage.prewitt)


# ----- Resampling -----


def _nearest(func: Any, input: Array, cval: Array, *args: Any, **options: Any) -> Array:
    """Order 0 only moves data. Applied to positions, SciPy tells which sample goes where."""
    positions = np.arange(1, input.size + 1).reshape(input.shape)
    found = constant_call(func, positions, *args, order=0, cval=0, **options)
    return np.where(found == 0, cval, np.ravel(input)[found - 1])


def _linear(input: Array, coordinates: Sequence[Array], mode: str, cval: Array) -> Array:
    """Multilinear interpolation. On a sample, the two sides share the derivative."""
    outside: Array = False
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
        raise DifferentiationError(
            f"Cannot differentiate scipy.ndimage.{name} with order={order}. Pass order=1."
        )


@_image_twin(ndimage.map_coordinates)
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


@_image_twin(ndimage.zoom)
def _zoom(
    ans: Array, input: Array, order: int, mode: str, cval: Array, grid_mode: bool, **options: Any
) -> Array:
    _refuse_splines("zoom", order)
    if grid_mode and is_complex(input):  # some versions of SciPy drop the option
        raise DifferentiationError(
            "Cannot differentiate scipy.ndimage.zoom of a complex image with grid_mode=True. "
            "Zoom the real and imaginary parts separately."
        )
    if order == 0:
        return _nearest(ndimage.zoom, input, cval, mode=mode, grid_mode=grid_mode, **options)
    coordinates = [
        (np.arange(m) + 0.5) * (n / m) - 0.5
        if grid_mode
        else np.arange(m) * ((n - 1) / max(m - 1, 1))
        for n, m in zip(input.shape, ans.shape)
    ]
    return _linear(input, np.ix_(*coordinates), mode, cval)
