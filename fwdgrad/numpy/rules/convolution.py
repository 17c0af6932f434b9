"""Convolution and correlation. Their tangents and transposes are all parts of a convolution."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...core import defjvp
from ...rule_types import Function
from ...tracer import primitive
from .. import linear_core as core
from ..arrays import Array, ArrayLike, Shape, array_module, is_complex
from ..linear_maps import def_linear_map
from ..numpy_wrapper import composite


def _spans(n: int, m: int) -> dict[str | int, tuple[int, int]]:
    """For each mode, where its result starts in the full convolution, and how long it is."""
    short, long = sorted((n, m))
    return {
        "valid": (short - 1, long - short + 1),
        "same": ((short - 1) // 2, long),
        "full": (0, long + short - 1),
    }


@primitive
def convolve(x: Array, kernel: Array, start: int, count: int) -> Array:
    """``count`` entries of the full convolution along the last axis, from ``start``.

    The other axes of ``kernel`` broadcast to those of ``x``.
    """
    xp, stack = array_module(x), x.shape[:-1]
    modes = {span: mode for mode, span in _spans(x.shape[-1], kernel.shape[-1]).items()}
    mode: Any = modes.get((start, count))
    if mode is None:  # padding is cheaper than a full convolution, of which little may be wanted
        short, long = sorted((x, kernel), key=lambda array: array.shape[-1])
        before, after = short.shape[-1] - 1 - start, start + count - long.shape[-1]
        widths = [(0, 0)] * (long.ndim - 1) + [(max(before, 0), max(after, 0))]
        x = xp.pad(long, widths)[..., max(-before, 0) : after if after < 0 else None]
        kernel, mode = short, "valid"
    if not stack:
        return np.convolve(x, kernel, mode)
    result = xp.empty((*stack, count), np.result_type(x.dtype, kernel.dtype))
    x, kernel = (np.broadcast_to(array, (*stack, array.shape[-1])) for array in (x, kernel))
    for row in np.ndindex(stack):
        result[row] = np.convolve(x[row], kernel[row], mode)
    return result


def _transpose(ct: Array, x: Array, kernel: Array, start: int, count: int) -> Array:
    return convolve(ct, kernel[..., ::-1], kernel.shape[-1] - 1 - start, x.shape[-1])


def _in_kernel(g: Array, ans: Array, x: Array, kernel: Array, start: int, count: int) -> Array:
    """Convolution commutes, so the tangent can always come first."""
    return convolve(core.to_shape(g, (*x.shape[:-1], g.shape[-1])), x, start, count)


def window_links(shape: Shape, window: Shape, starts: Shape, counts: Shape) -> tuple[Array, Array]:
    """Which entries of an array each entry of a block of its convolution depends on."""
    outs, ins = np.zeros((2, 1), np.int64)
    for n, m, start, count in zip(shape, window, starts, counts):
        sources = start + np.arange(count)[:, None] - np.arange(m)
        targets, taps = np.nonzero((sources >= 0) & (sources < n))
        outs = np.add.outer(outs * count, targets).ravel()
        ins = np.add.outer(ins * n, sources[targets, taps]).ravel()
    return outs, ins


def_linear_map(
    convolve,
    _transpose,
    links=lambda x, kernel, start, count: window_links(
        x.shape[-1:], kernel.shape[-1:], (start,), (count,)
    ),
)
defjvp(convolve, "same", _in_kernel)


def _span(func: Function, a: Array, v: Array, mode: str | int) -> tuple[int, int]:
    if a.ndim != 1 or v.ndim != 1 or not (a.size and v.size):
        raise ValueError(f"np.{func.__name__} needs one-dimensional arrays that are not empty.")
    # NumPy reads the mode, which has several spellings.
    name = {2: "valid", 3: "same", 4: "full"}[len(func(np.ones(3), np.ones(2), mode))]
    return _spans(a.size, v.size)[name]


@composite(np.convolve)
def _convolve(a: ArrayLike, v: ArrayLike, mode: str | int = "full") -> Array:
    a, v = (x if x.ndim else core.reshape(x, (1,)) for x in (a, v))
    return convolve(a, v, *_span(np.convolve, a, v, mode))


@composite(np.correlate)
def _correlate(a: ArrayLike, v: ArrayLike, mode: str | int = "valid") -> Array:
    span = _span(np.correlate, a, v, mode)
    v = core.conjugate(v) if is_complex(v) else v
    if v.size > a.size:  # NumPy then centres "same" from the other end
        return core.copy(convolve(a[::-1], v, *span)[::-1], "C")
    return convolve(a, v[::-1], *span)
