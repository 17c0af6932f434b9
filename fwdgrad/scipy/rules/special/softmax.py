"""`logsumexp`, `softmax` and `log_softmax`.

The maximum that they subtract stays traced. Its tangent cancels exactly against that of the largest
entry, where ``1 - softmax(x)`` would round to zero.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import special

from fwdgrad.core import defjvp, detach
from fwdgrad.numpy.arrays import Array, ArrayLike, Axis, Unconverted, is_complex, shape_of
from fwdgrad.numpy.devices import placed_together
from fwdgrad.numpy.linear_core import fades, scale, to_dtype, to_shape
from fwdgrad.numpy.numpy_wrapper import asarray, composite
from fwdgrad.tracer import peek, primitive

from .cupy_gaps import dispatching

_library_logsumexp = dispatching(special.logsumexp)


@composite(special.softmax)
def _softmax(x: ArrayLike, axis: Axis = None) -> Array:
    weights = np.exp(x - np.max(x, axis, keepdims=True))
    return weights / np.sum(weights, axis, keepdims=True)


@composite(special.log_softmax)
def _log_softmax(x: ArrayLike, axis: Axis = None) -> Array:
    top = np.max(x, axis, keepdims=True)
    shifted = x - np.where(np.isfinite(top), top, 0)
    with np.errstate(divide="ignore"):
        return shifted - np.log(np.sum(np.exp(shifted), axis, keepdims=True))


@primitive
def logsumexp(
    a: Array, b: Array, axis: Axis, keepdims: bool, return_sign: bool
) -> Array | tuple[Array, Array]:
    return _library_logsumexp(a, axis, b, keepdims, return_sign)


def _shares(a: Array, b: Array, axis: Axis) -> Array:
    """``exp(a) / sum(b * exp(a))``. Infinite maxima share equally, as in `np.logaddexp`."""
    counted = np.real(a) if b is None else np.where(b == 0, -np.inf, np.real(a))
    top = np.max(counted, axis, keepdims=True)
    weights = np.exp(np.where(np.isinf(top) & (a == top), 0, a - top))
    return weights / np.sum(weights if b is None else scale(b, weights), axis, keepdims=True)


def _total(terms: Array, ans: Any, axis: Axis, return_sign: bool) -> Any:
    total = np.reshape(np.sum(terms, axis), shape_of(ans[0] if return_sign else ans))
    if not return_sign:
        return total
    return np.real(total), scale(np.imag(total), 1j * ans[1]) if is_complex(total) else 0


def _in_a(
    g: Array,
    ans: Array | tuple[Array, Array],
    a: Array,
    b: Array,
    axis: Axis,
    keepdims: bool,
    sign: bool,
) -> Array | tuple[Array, Array]:
    shares = _shares(a, b, axis)
    terms = scale(g, shares if b is None else scale(b, shares), either=fades())
    return _total(terms, ans, axis, sign)


def _in_b(
    g: Array,
    ans: Array | tuple[Array, Array],
    a: Array,
    b: Array,
    axis: Axis,
    keepdims: bool,
    sign: bool,
) -> Array | tuple[Array, Array]:
    return _total(scale(g, _shares(a, b, axis)), ans, axis, sign)


defjvp(logsumexp, _in_a, _in_b)


@composite(special.logsumexp)
def _logsumexp(
    a: Unconverted,
    axis: Axis = None,
    b: Unconverted | None = None,
    keepdims: bool = False,
    return_sign: bool = False,
) -> Array | tuple[Array, Array]:
    given = [
        x if isinstance(x, int | float) else asarray(x) for x in ([a] if b is None else [a, b])
    ]
    shape = np.broadcast_shapes((1,), *map(shape_of, given))
    dtype = np.result_type(*map(peek, given), 1.0)
    given = placed_together([to_shape(to_dtype(x, dtype), shape) for x in given])
    a, b = given if b is not None else (given[0], None)
    if 0 in shape:  # there is no maximum for the rule to subtract
        a, b = detach(a), detach(b)
    return logsumexp(a, b, axis, keepdims, return_sign)
