"""Recursive filters and their initial states."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import signal

from fwdgrad.core import defjvp
from fwdgrad.errors import UnsupportedOption
from fwdgrad.numpy import linear_core as core
from fwdgrad.numpy.arrays import Array, ArrayLike
from fwdgrad.numpy.linear_maps import def_linear_map
from fwdgrad.numpy.rules.fourier import resized
from fwdgrad.numpy.rules.twins import twin_of
from fwdgrad.tracer import primitive

from ..stencils import convolution, flipped

_NORMALISES_PAST = signal.lfiltic([1.0], [2.0, 1.0], [1.0])[0] != -1  # older SciPy does not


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
) -> Any:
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


@twin_of(signal.sosfilt)
def _sosfilt(
    ans: Any, sos: ArrayLike, x: ArrayLike, axis: int = -1, zi: ArrayLike | None = None
) -> Array | tuple[Array, Array]:
    """One filter after another. SciPy insists that each denominator starts with 1."""
    states = []
    for i, section in enumerate(np.atleast_2d(sos)):
        b, a = section[:3], np.concatenate([np.ones(1, sos.dtype), section[4:]])
        if zi is None:
            x = _lfilter(ans, b, a, x, axis)
        else:
            x, state = _lfilter(ans, b, a, x, axis, zi[i])
            states.append(state)
    return x if zi is None else (x, np.stack(states))


# SciPy's code for these two skips the division by a[0] if that is 1, as it nearly always is.


@twin_of(signal.lfilter_zi)
def _lfilter_zi(ans: Array, b: ArrayLike, a: ArrayLike) -> Array:
    """The state that a constant input of 1 leaves unchanged."""
    b, a = np.ravel(b), np.ravel(a)
    if a[0] == 0:
        raise UnsupportedOption("a denominator that starts with zero")
    b, a = (resized(v, len(ans) + 1) / a[0] for v in (b, a))
    return np.cumsum((b - a * (np.sum(b) / np.sum(a)))[:0:-1])[::-1]


@twin_of(signal.lfiltic)
def _lfiltic(
    ans: Array, b: ArrayLike, a: ArrayLike, y: ArrayLike, x: ArrayLike | None = None
) -> Array:
    def carried_over(coefficients: Array, past: Array) -> Array:
        return convolution(np.ravel(past)[::-1], np.ravel(coefficients), [past.size], ans.shape)

    state = -carried_over(a, y) if x is None else carried_over(b, x) - carried_over(a, y)
    return state / np.ravel(a)[0] if _NORMALISES_PAST else state
