"""Filters with a finite window: convolutions, correlations, resampling and medians."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft, signal

from fwdgrad.errors import UnsupportedOption
from fwdgrad.numpy.arrays import Array, ArrayLike, Axis, is_complex
from fwdgrad.numpy.rules.fourier import resized
from fwdgrad.numpy.rules.twins import twin_of
from fwdgrad.tracer import peek

from ..stencils import convolution, extended, flipped

_BOUNDARIES = {"fill": "constant", "pad": "constant", "symm": "reflect", "symmetric": "reflect"}
_BOUNDARIES |= {"wrap": "wrap", "circular": "wrap"}
_EXTENSIONS = {"constant": "constant", "wrap": "wrap", "edge": "nearest"}
_EXTENSIONS |= {"symmetric": "reflect", "reflect": "mirror"}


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


@twin_of(signal.upfirdn)
def _upfirdn(
    ans: Array,
    h: ArrayLike,
    x: ArrayLike,
    up: int = 1,
    down: int = 1,
    axis: int = -1,
    mode: str = "constant",
    cval: ArrayLike = 0,  # type: ignore[assignment]
) -> Array:
    """The zeros between the samples are never made: an output meets only every ``up``-th tap."""
    x, taps = np.moveaxis(x, axis, -1), -(-len(h) // int(up))
    newest, phases = np.divmod(np.arange(ans.shape[axis]) * int(down), int(up))
    if mode == "line":  # through the first and the last sample
        places, last = np.arange(-taps, x.shape[-1] + taps), x.shape[-1] - 1
        line = x[..., :1] + (x[..., -1:] - x[..., :1]) * (places / last).astype(ans.dtype)
        x = np.concatenate([line[..., :taps], x, line[..., -taps:]], -1)
    elif mode in _EXTENSIONS:
        x = extended(x, [(0, 0)] * (x.ndim - 1) + [(taps, taps)], _EXTENSIONS[mode], cval)
    else:
        raise UnsupportedOption(f"mode={mode!r}")
    weights = resized(h, taps * int(up)).reshape(taps, -1).T[phases]
    windows = x[..., taps + newest[:, None] - np.arange(taps)]
    return np.moveaxis(np.sum(windows * weights, -1), -1, axis)


def _running_median(ans: Array, x: Array, kernel_size: Axis) -> Array:
    """Each result is a sample of its window, or a zero from beyond the edge."""
    sizes = np.broadcast_to(3 if kernel_size is None else kernel_size, ans.ndim).tolist()
    padded = np.pad(x.reshape(ans.shape), [(size // 2, size // 2) for size in sizes])
    windows = sliding_window_view(np.arange(padded.size).reshape(padded.shape), sizes)
    return np.median(np.ravel(padded)[windows.reshape(*ans.shape, -1)], -1)


@twin_of(signal.medfilt)
def _medfilt(ans: Array, volume: ArrayLike, kernel_size: Axis = None) -> Array:
    return _running_median(ans, volume, kernel_size)


@twin_of(signal.medfilt2d)
def _medfilt2d(ans: Array, input: ArrayLike, kernel_size: Axis = 3) -> Array:
    return _running_median(ans, input, kernel_size)
