"""What `scipy.signal` and `scipy.ndimage` share: convolution in any dimension, and boundaries."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from fwdgrad.core import defjvp
from fwdgrad.numpy import linear_core as core
from fwdgrad.numpy.arrays import Array, Shape, array_module
from fwdgrad.numpy.linear_maps import def_linear_map
from fwdgrad.numpy.rules.convolution import window_links
from fwdgrad.rule_types import Value
from fwdgrad.tracer import Primitive


def convolution(x: Array, kernel: Array, starts: Sequence[int], counts: Sequence[int]) -> Array:
    """A block of the full convolution over the last axes: ``counts`` entries from ``starts``.

    The other axes of ``kernel`` broadcast to those of ``x``.
    """
    return _primitive(len(starts))(x, kernel, tuple(starts), tuple(counts))


def flipped(x: Value, ndim: int) -> Array:
    return x[..., *[slice(None, None, -1)] * ndim]


def _convolve(x: Value, kernel: Array, starts: Shape, counts: Shape) -> Array:
    ndim, stack = len(starts), x.shape[: -len(starts)]
    kernel, x = sorted((x, kernel), key=lambda array: math.prod(array.shape[-ndim:]))
    window, dtype = kernel.shape[-ndim:], np.result_type(x, kernel)
    if 0 in (*stack, *counts, *window):
        return np.zeros((*stack, *counts), dtype)
    sizes = [count + m - 1 for count, m in zip(counts, window)]
    read: Value = np.zeros((*x.shape[:-ndim], *sizes), dtype)  # all that the windows cover
    firsts = [start + 1 - m for start, m in zip(starts, window)]
    source = x[..., *[slice(max(i, 0), max(i + size, 0)) for i, size in zip(firsts, sizes)]]
    target = [slice(max(-i, 0), max(-i, 0) + n) for i, n in zip(firsts, source.shape[-ndim:])]
    read[..., *target] = source
    if ndim == 1 and not stack:
        return np.convolve(read, kernel, "valid")
    windows: Any = sliding_window_view(read, window, tuple(range(-ndim, 0)))  # type: ignore[call-overload]
    outer, inner = range(ndim), range(ndim, 2 * ndim)
    weights = flipped(kernel, ndim).astype(dtype)
    return np.einsum(windows, [..., *outer, *inner], weights, [..., *inner], [..., *outer])  # type: ignore[call-overload]


def _transpose(ct: Array, x: Array, kernel: Array, starts: Shape, counts: Shape) -> Array:
    ndim = len(starts)
    starts = tuple(m - 1 - start for m, start in zip(kernel.shape[-ndim:], starts))
    return convolution(ct, flipped(kernel, ndim), starts, x.shape[-ndim:])


def _in_kernel(
    g: Array, ans: Array, x: Array, kernel: Array, starts: Shape, counts: Shape
) -> Array:
    """Convolution commutes, so the tangent can always come first."""
    ndim = len(starts)
    return convolution(core.to_shape(g, x.shape[:-ndim] + g.shape[-ndim:]), x, starts, counts)


@functools.cache
def _primitive(ndim: int) -> Primitive:
    op = Primitive(_convolve, f"convolve{ndim}d")
    def_linear_map(
        op,
        _transpose,
        axes=ndim,
        links=lambda x, kernel, *block: window_links(x.shape[-ndim:], kernel.shape[-ndim:], *block),
    )
    defjvp(op, "same", _in_kernel)
    return op


def folded(index: Array, n: int, mode: str) -> Array:
    """Which of ``n`` samples is found at each index, when a mode of `scipy.ndimage` extends them."""
    if mode in ("wrap", "grid-wrap"):
        return index % n
    if mode in ("reflect", "grid-mirror"):
        return np.minimum(index % (2 * n), (-1 - index) % (2 * n))
    if mode == "mirror" and n > 1:
        return np.minimum(index % (2 * n - 2), -index % (2 * n - 2))
    return np.clip(index, 0, n - 1)


def extended(x: Array, widths: Sequence[tuple[int, int]], mode: str, fill: Array) -> Array:
    """``x`` with so many more samples before and after it along each axis."""
    if mode in ("constant", "grid-constant"):
        inside = np.pad(array_module(x).ones(x.shape, bool), widths)
        return np.where(inside, np.pad(x, widths), fill)
    for axis, (n, (before, after)) in enumerate(zip(x.shape, widths)):
        if before or after:
            x = np.take(x, folded(array_module(x).arange(-before, n + after), n, mode), axis)
    return x
