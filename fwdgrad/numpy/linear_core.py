"""The linear core: the few operations that any rule, in the end, applies to its tangent.

Each takes its options in one normal form, with axes counted from zero, and leaves the spellings that
NumPy allows to the composites in `rules/`. Their tangent rules are in `numpy_jvps.py`.
"""

from __future__ import annotations

import cmath
import functools
import math
from typing import Any

import numpy as np

from ..tracer import Box, Primitive, as_primitive, primitive
from .devices import DEVICE_TYPES, is_writeable, on_device, to_device
from .numpy_wrapper import Array, Shape, array_module, dtype_of, shape_of
from .snapshots import compact

_LONG = 8192  # elements, from which a look at the strides or the shape can save a pass
_NUMBERS = (int, float)

add = as_primitive(np.add)
subtract = as_primitive(np.subtract)
negative = as_primitive(np.negative)
multiply = as_primitive(np.multiply)
divide = as_primitive(np.divide)
conjugate = as_primitive(np.conjugate)
matmul = as_primitive(np.matmul)

where = Primitive(np.where)
real = Primitive(np.real)
imag = Primitive(np.imag)


class _Scale(Primitive):
    def __call__(self, g: Array, partial: Array, **options: Any) -> Array:  # type: ignore[override]
        # Nearly every rule ends here, so the usual calls skip the search for the top level.
        if type(g) is np.float64 and type(partial) in (float, np.float64):
            product = g * partial
            if product == product:
                return product
        elif not isinstance(partial, Box):
            if not isinstance(g, Box):
                return self.fun(g, partial, **options)
            if not g._trace.ended:
                return g._trace.process(self, (g, partial), options)
        return Primitive.__call__(self, g, partial, **options)


@_Scale
def scale(g: Array, partial: Array, *, either: bool = False) -> Array:
    """``g * partial``, except that a zero ``g`` gives zero even against infinity or NaN.

    With ``either``, so does a zero ``partial``.
    """
    if type(g) is np.ndarray and isinstance(partial, _NUMBERS):
        if g.size > _LONG and not any(g.strides):  # as after a sum
            return np.broadcast_to(scale(g.flat[0], partial, either=either), g.shape)
        if partial and math.isfinite(partial):
            return g * partial
    elif type(partial) is np.ndarray and isinstance(g, _NUMBERS) and g and not either:
        return g * partial
    product = g * partial
    if type(product) in DEVICE_TYPES:  # to look for a NaN would be to wait for the device
        if not either and type(partial) not in DEVICE_TYPES and cmath.isfinite(partial):
            return product
        masked = (g == 0) | (partial == 0) if either else g == 0
        if type(masked) not in DEVICE_TYPES:
            return np.zeros_like(product) if masked else product
        return np.where(masked, product.dtype.type(0), product)
    if type(product) is not np.ndarray:
        if product == product or not (g == 0 or (either and partial == 0)):
            return product
        return type(product)(0)
    if _needs_no_mask(g, partial, product.size, either):
        return product
    if _may_hold_nan(product):
        np.copyto(product, 0, where=(g == 0) | (either & (partial == 0)))
    return product


def _needs_no_mask(g: Array, partial: Array, size: int, either: bool) -> bool:
    """Looks only at a factor with far fewer numbers than the product, as one that a batch shares."""
    if type(partial) is not np.ndarray:
        return cmath.isfinite(partial) and not (either and partial == 0)
    if size <= _LONG:
        return False
    if 2 * (partial := compact(partial)).size < size:
        return bool(np.isfinite(partial).all() and (not either or partial.all()))
    return not either and 2 * (g := compact(np.asarray(g))).size < size and bool(g.all())


def _may_hold_nan(x: Array) -> bool:
    """In one fast pass. A dot product is fastest, until it is long enough to wake BLAS's threads."""
    if x.size <= _LONG:
        return cmath.isnan(np.vdot(x, x))
    return cmath.isnan(x.sum() if x.dtype.kind == "c" else x.max())


@primitive
def cast(x: Array, dtype: np.dtype[Any]) -> Array:
    return x.astype(dtype) if hasattr(x, "astype") else dtype.type(x)


@primitive
def copy(x: Array, order: str) -> Array:
    """The same values in fresh memory, laid out in ``order``. A scalar becomes a 0-d array."""
    return array_module(x).array(x, order=order)


@primitive
def reshape(x: Array, shape: Shape) -> Array:
    return x.reshape(shape) if type(x) is np.ndarray else np.reshape(x, shape)


@primitive
def transpose(x: Array, axes: Shape) -> Array:
    return x.transpose(axes) if type(x) is np.ndarray else np.transpose(x, axes)


@primitive
def broadcast_to(x: Array, shape: Shape) -> Array:
    return np.broadcast_to(x, shape)


@primitive
def reduce_sum(x: Array, axes: Shape, keepdims: bool) -> Array:
    if type(x) in DEVICE_TYPES:
        return x.sum(axes, keepdims=keepdims)
    is_long = type(x) is np.ndarray and x.size > _LONG and x.dtype.char in "fd"
    if (
        is_long
        and 1 < x.shape[-1] < 8
        and x.flags.c_contiguous
        and axes in ((x.ndim - 2,), (x.ndim - 1,))
    ):
        total = _sum_of_short_rows(x, axes[0])
        return np.expand_dims(total, axes) if keepdims else total
    return np.add.reduce(x, axes, keepdims=keepdims)  # type: ignore[call-overload]


def _sum_of_short_rows(x: Array, axis: int) -> Array:
    """NumPy starts a loop for each row, as of three coordinates. This adds in the same order."""
    if axis == x.ndim - 1:
        return functools.reduce(np.add, np.moveaxis(x, -1, 0))
    total = np.einsum("...ij->...j", x)
    return total if np.isfinite(total).all() else np.add.reduce(x, axis)  # for its warning


@primitive
def cumsum(x: Array, axis: int) -> Array:
    return x.cumsum(axis)


@primitive
def roll(x: Array, shift: int, axis: int) -> Array:
    """Roll along one axis, by ``0 <= shift < x.shape[axis]``."""
    before, cut = (slice(None),) * axis, x.shape[axis] - shift
    if x.flags.c_contiguous:
        return np.concatenate((x[(*before, slice(cut, None))], x[(*before, slice(cut))]), axis)
    rolled = np.empty_like(x)  # in the memory order of x
    rolled[(*before, slice(shift, None))] = x[(*before, slice(cut))]
    rolled[(*before, slice(shift))] = x[(*before, slice(cut, None))]
    return rolled


@primitive
def concatenate(*arrays: Array, axis: int) -> Array:
    return np.concatenate(arrays, axis)


@primitive
def stack(*arrays: Array) -> Array:
    """Join values of one shape along a new first axis."""
    xp = array_module(*arrays)
    return np.array(arrays) if xp is np else xp.stack([xp.asarray(x) for x in arrays])


@primitive
def getitem(x: Array, *index: Any) -> Array:
    """``x[index]``. The entries of the index are separate arguments, so that `jit` sees them."""
    if DEVICE_TYPES and any(map(on_device, index)):
        x = to_device(x)
    if len(index) == 1 and type(at := index[0]) is type(x) is np.ndarray and at.size > _LONG:
        is_flat = x.ndim == 1 and x.flags.c_contiguous and at.flags.c_contiguous
        if is_flat and at.dtype == np.intp:
            return x.take(at)  # the same, in half the time
    return x[index] if hasattr(x, "shape") else np.asarray(x)[index]


@primitive
def scatter(
    base: Array, value: Array, *index: Any, accumulate: bool = False, in_place: bool = False
) -> Array:
    """``base`` with ``value`` stored at, or added to, ``base[index]``.

    ``value`` has the dtype of ``base`` and broadcasts to the indexed shape. ``in_place`` promises
    that ``base`` came from an earlier scatter and that nobody else holds it, at any level.
    """
    may_repeat = any(shape_of(entry) and dtype_of(entry).kind != "b" for entry in index)
    if (
        type(base) is np.ndarray
        and base.size > _LONG
        and not any(base.strides)
        and not base.flat[0]
    ):
        base, accumulate = np.zeros(base.shape, base.dtype), accumulate and may_repeat
    elif not (in_place and shape_of(base) and is_writeable(base)):
        base = array_module(base).array(
            base, order="C" if 0 in getattr(base, "strides", ()) else "K"
        )
    if may_repeat and type(base) in DEVICE_TYPES:
        _scatter_on_device(base, to_device(value), index, accumulate)
    elif not accumulate:
        base[index] = value
    elif may_repeat:
        np.add.at(base, index, value)
    else:
        base[index] += value
    return base


def _scatter_on_device(base: Array, value: Array, index: Any, accumulate: bool) -> None:
    xp = array_module(base)
    if accumulate:
        for part in (xp.real, xp.imag)[: 1 + (base.dtype.kind == "c")]:  # it has no complex atomics
            xp.add.at(part(base), index, part(value))
        return
    # Any of several writes to one place may win there, so all of them get the value of the last.
    last = xp.zeros(base.shape, np.int32)
    shape = last[index].shape
    xp.maximum.at(last, index, xp.arange(math.prod(shape), dtype=np.int32).reshape(shape))
    base[index] = xp.broadcast_to(value, shape).ravel()[last[index]]


def to_dtype(x: Array, dtype: np.dtype[Any]) -> Array:
    """``x`` in ``dtype``, without an imaginary part if that has none, and without a needless copy."""
    if dtype_of(x).kind == "c" and dtype.kind != "c":
        x = real(x)
    return x if dtype_of(x) == dtype and hasattr(x, "dtype") else cast(x, dtype)


def to_shape(x: Array, shape: Shape) -> Array:
    return x if shape_of(x) == shape else broadcast_to(x, shape)
