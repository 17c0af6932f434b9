"""The four one-dimensional Fourier transforms, of which all the others are made.

Each primitive takes ``(x, n, norm)`` as NumPy does, and works on the last axis.
"""

from __future__ import annotations

from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ...tracer import Primitive
from .. import linear_core as core
from ..arrays import Array, ArrayLike, array_module, zeros
from ..devices import has_numpy_layout
from ..linear_maps import def_linear_map
from ..numpy_wrapper import composite
from .common import corner

# The norm that gives the inverse transform the factor that this one gives the forward transform.
_OPPOSITE = {None: "forward", "backward": "forward", "ortho": "ortho", "forward": "backward"}

Norm: TypeAlias = Literal["backward", "ortho", "forward"] | None


def along_axis(op: Primitive, x: Array, axis: int, *options: object) -> Array:
    """Apply a primitive that works on the last axis to any axis."""
    if normalize_axis_index(axis, x.ndim) == x.ndim - 1:
        return op(x, *options)
    return np.swapaxes(op(np.swapaxes(x, axis, -1), *options), axis, -1)


def resized(x: Array, length: int) -> Array:
    """Cut the last axis or pad it with zeros. Each is the transpose of the other."""
    missing = length - x.shape[-1]
    if missing > 0:
        return core.concatenate(x, zeros((*x.shape[:-1], missing), x), axis=x.ndim - 1)
    return x[..., :length] if missing else x


def _transform(func: Any) -> Primitive:
    op = Primitive(lambda x, n, norm: func(x, n, -1, norm), func.__name__)

    @composite(func)
    def definition(
        a: ArrayLike,
        n: int | None = None,
        axis: int = -1,
        norm: Norm | None = None,
        out: None = None,
    ) -> Array:
        if n is None:
            n = 2 * (a.shape[axis] - 1) if func is np.fft.irfft else a.shape[axis]
        result = along_axis(op, a, axis, n, norm)
        if axis in (-1, a.ndim - 1) or not has_numpy_layout(a):
            return result
        return core.laid_out_as(result, func(np.zeros_like(corner(a)), 2, axis))

    return op


fft, ifft, rfft, irfft = map(_transform, (np.fft.fft, np.fft.ifft, np.fft.rfft, np.fft.irfft))


def _multiplicity(n: int, half: Array) -> Array:
    """How often each entry of half a spectrum occurs in the whole, counting its mirror image."""
    counts = array_module(half).ones(n // 2 + 1, np.finfo(half.dtype).dtype)
    counts[1 : (n + 1) // 2] = 2
    return counts


def _transpose_rfft(ct: Array, x: Array, n: int, norm: Norm) -> Array:
    half = core.conjugate(ct) * (1 / _multiplicity(n, ct))
    return resized(irfft(half, n, _OPPOSITE[norm]), x.shape[-1])


def _transpose_irfft(ct: Array, x: Array, n: int, norm: Norm) -> Array:
    half = core.conjugate(rfft(ct, n, _OPPOSITE[norm]))
    return resized(half * _multiplicity(n, half), x.shape[-1])


# The matrix of a complex transform is symmetric.
def_linear_map(fft, lambda ct, x, n, norm: resized(fft(ct, n, norm), x.shape[-1]))
def_linear_map(ifft, lambda ct, x, n, norm: resized(ifft(ct, n, norm), x.shape[-1]))
def_linear_map(rfft, _transpose_rfft)
def_linear_map(irfft, _transpose_irfft)
