"""`scipy.signal`: convolutions, correlations, recursive filters and peaks."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import fft, signal

from fwdgrad.core import defjvp
from fwdgrad.errors import UnsupportedOption
from fwdgrad.numpy import linear_core as core
from fwdgrad.numpy.arrays import Array, ArrayLike, Axis, is_complex
from fwdgrad.numpy.linear_maps import def_linear_map
from fwdgrad.numpy.rules.fourier import resized
from fwdgrad.numpy.rules.twins import twin_of
from fwdgrad.tracer import peek, primitive

from .indices import def_piecewise_constant
from .stencils import convolution, extended, flipped

_BOUNDARIES = {"fill": "constant", "pad": "constant", "symm": "reflect", "symmetric": "reflect"}
_BOUNDARIES |= {"wrap": "wrap", "circular": "wrap"}


def _centred(ans: Array, full: Sequence[int]) -> list[int]:
    """Where the result starts in the full convolution. In every mode it is the middle part."""
    return [(n - kept) // 2 for n, kept in zip(full, ans.shape)]


def _full_shape(in1: Array, in2: Array) -> list[int]:
    return [n + m - 1 for n, m in zip(in1.shape, in2.shape)]


@twin_of(signal.fftconvolve, signal.oaconvolve)
def _fftconvolve(
    ans: Array, in1: ArrayLike, in2: ArrayLike, mode: str = "full", axes: Axis = None
) -> Array:
    if not ans.size:
        return ans
    axes = list(range(ans.ndim)) if axes is None else np.atleast_1d(axes).tolist()
    full = list(map(max, in1.shape, in2.shape))
    for axis in axes:
        full[axis] = in1.shape[axis] + in2.shape[axis] - 1
    if not axes:
        return in1 * in2
    sizes = [fft.next_fast_len(full[axis], real=True) for axis in axes]
    forward, back = (
        (np.fft.fftn, np.fft.ifftn) if is_complex(ans) else (np.fft.rfftn, np.fft.irfftn)
    )
    whole = back(forward(in1, sizes, axes) * forward(in2, sizes, axes), sizes, axes)
    return whole[*[slice(i, i + n) for i, n in zip(_centred(ans, full), ans.shape)]]


@twin_of(signal.convolve)
def _convolve(
    ans: Array, in1: ArrayLike, in2: ArrayLike, mode: str = "full", method: str = "auto"
) -> Array:
    if method == "auto" and ans.ndim:
        method = signal.choose_conv_method(peek(in1), peek(in2), mode)
    if method == "fft" or not ans.ndim:
        return _fftconvolve(ans, in1, in2)
    return convolution(in1, in2, _centred(ans, _full_shape(in1, in2)), ans.shape)


@twin_of(signal.correlate)
def _correlate(
    ans: Array, in1: ArrayLike, in2: ArrayLike, mode: str = "full", method: str = "auto"
) -> Array:
    return _convolve(ans, in1, np.conj(np.flip(in2)), mode, method)


def _bounded(ans: Array, x: Array, kernel: Array, mode: str, boundary: str, fill: Array) -> Array:
    starts = _centred(ans, _full_shape(x, kernel))
    if mode == "valid":
        return convolution(x, kernel, starts, ans.shape)
    margins = [m - 1 for m in kernel.shape]
    x = extended(x, [(m, m) for m in margins], _BOUNDARIES[boundary], fill)
    return convolution(x, kernel, [i + m for i, m in zip(starts, margins)], ans.shape)


@twin_of(signal.convolve2d)
def _convolve2d(
    ans: Array,
    in1: ArrayLike,
    in2: ArrayLike,
    mode: str = "full",
    boundary: str = "fill",
    fillvalue: ArrayLike = 0,  # type: ignore[assignment]
) -> Array:
    return _bounded(ans, in1, in2, mode, boundary, fillvalue)


@twin_of(signal.correlate2d)
def _correlate2d(
    ans: Array,
    in1: ArrayLike,
    in2: ArrayLike,
    mode: str = "full",
    boundary: str = "fill",
    fillvalue: ArrayLike = 0,  # type: ignore[assignment]
) -> Array:
    swaps = mode == "valid" and in2.size > in1.size  # it then conjugates the other operand
    in1, in2 = (np.conj(in1), in2) if swaps else (in1, np.conj(in2))
    # Unlike the others, it centres "same" from the far end.
    return flipped(_bounded(ans, flipped(in1, 2), in2, mode, boundary, fillvalue), 2)


# ----- Recursive filters -----


@primitive
def deconvolve(u: Array, a: Array) -> Array:
    """The ``y`` whose convolution with ``a`` starts with ``u``, along the last axis."""
    if not u.size:
        return np.zeros(u.shape, np.result_type(u, a))
    return signal.lfilter(np.ones(1, a.dtype), a, u)


def _in_denominator(g: Array, ans: Array, u: Array, a: Array) -> Array:
    g = core.to_shape(g, ans.shape[:-1] + g.shape)
    return -deconvolve(convolution(g, ans, [0], ans.shape[-1:]), a)


def_linear_map(deconvolve, lambda ct, u, a: flipped(deconvolve(flipped(ct, 1), a), 1))
defjvp(deconvolve, "same", _in_denominator)


@twin_of(signal.lfilter)
def _lfilter(
    ans: Any, b: ArrayLike, a: ArrayLike, x: ArrayLike, axis: int = -1, zi: ArrayLike | None = None
) -> Array | tuple[Array, Array]:
    """It solves ``a * y = b * x + a[0] zi``. What is left over past the end is the final state."""
    dtype = (ans if zi is None else ans[0]).dtype
    b, a, x = (
        core.to_dtype(v, dtype) for v in (np.ravel(b), np.ravel(a), np.moveaxis(x, axis, -1))
    )
    n, order = x.shape[-1], max(len(a), len(b)) - 1
    if zi is None:
        return np.moveaxis(deconvolve(convolution(x, b, [0], [n]), a), -1, axis)
    initial = resized(np.moveaxis(zi, axis, -1), n + order)
    drive = convolution(x, b, [0], [n + order]) + a[0] * initial
    y = deconvolve(drive[..., :n], a)
    state = (drive[..., n:] - convolution(y, a, [n], [order])) / a[0]
    return np.moveaxis(y, -1, axis), np.moveaxis(state, -1, axis)


# ----- Peaks -----

def_piecewise_constant(signal.argrelextrema, signal.argrelmax, signal.argrelmin)


@twin_of(signal.find_peaks)
def _find_peaks(ans: Any, x: ArrayLike, *args: object, **kwargs: object) -> tuple[()]:
    """The indices do not vary, but the properties of the peaks would."""
    if ans[1]:
        raise UnsupportedOption("any condition but distance=")
    return ()
