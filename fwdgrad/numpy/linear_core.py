"""The linear core: the few operations that any rule, in the end, applies to its tangent.

Each takes its options in one normal form, with axes counted from zero, and leaves the spellings that
NumPy allows to the composites in `rules/`. Their tangent rules are in `numpy_jvps.py`.
"""

from __future__ import annotations

import cmath
from typing import Any

import numpy as np

from ..tracer import Primitive, as_primitive, primitive
from .numpy_wrapper import Array, Shape, array_module, dtype_of, shape_of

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
        # Nearly every rule ends here, so two plain numbers skip the search for a box.
        if type(g) is np.float64 and type(partial) in (float, np.float64):
            product = g * partial
            if product == product:
                return product
        return Primitive.__call__(self, g, partial, **options)


@_Scale
def scale(g: Array, partial: Array, *, either: bool = False) -> Array:
    """``g * partial``, except that a zero ``g`` gives zero even against infinity or NaN.

    With ``either``, so does a zero ``partial``.
    """
    product = g * partial
    if type(product) is not np.ndarray:
        if product == product or not (g == 0 or (either and partial == 0)):
            return product
        return type(product)(0)
    if not either and _is_surely_finite(partial, product.size):
        return product
    if _may_hold_nan(product):
        np.copyto(product, 0, where=(g == 0) | (either & (partial == 0)))
    return product


def _is_surely_finite(partial: Array, size: int) -> bool:
    """Looks only at a partial that is much smaller than the product, as one that a batch shares."""
    if type(partial) is not np.ndarray:
        return cmath.isfinite(partial)
    return size > max(8192, 2 * partial.size) and bool(np.isfinite(partial).all())


def _may_hold_nan(x: Array) -> bool:
    """In one fast pass. A dot product is fastest, until it is long enough to wake BLAS's threads."""
    if x.size <= 8192:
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
    return np.add.reduce(x, axes, keepdims=keepdims)  # type: ignore[call-overload]


@primitive
def cumsum(x: Array, axis: int) -> Array:
    return x.cumsum(axis)


@primitive
def roll(x: Array, shift: int, axis: int) -> Array:
    """Roll along one axis, by ``0 <= shift < x.shape[axis]``."""
    before, cut = (slice(None),) * axis, x.shape[axis] - shift
    rolled = np.empty_like(x)
    rolled[(*before, slice(shift, None))] = x[(*before, slice(cut))]
    rolled[(*before, slice(shift))] = x[(*before, slice(cut, None))]
    return rolled


@primitive
def concatenate(*arrays: Array, axis: int) -> Array:
    return np.concatenate(arrays, axis)


@primitive
def stack(*arrays: Array) -> Array:
    """Join values of one shape along a new first axis."""
    return array_module(arrays[0]).array(arrays)


@primitive
def getitem(x: Array, *index: Any) -> Array:
    """``x[index]``. The entries of the index are separate arguments, so that `jit` sees them."""
    return x[index] if hasattr(x, "shape") else np.asarray(x)[index]


@primitive
def scatter(
    base: Array, value: Array, *index: Any, accumulate: bool = False, in_place: bool = False
) -> Array:
    """``base`` with ``value`` stored at, or added to, ``base[index]``.

    ``value`` has the dtype of ``base`` and broadcasts to the indexed shape. ``in_place`` promises
    that ``base`` came from an earlier scatter and that nobody else holds it, at any level.
    """
    if not (in_place and shape_of(base) and base.flags.writeable):
        base = array_module(base).array(
            base, order="C" if 0 in getattr(base, "strides", ()) else "K"
        )
    if not accumulate:
        base[index] = value
    elif any(shape_of(entry) and dtype_of(entry).kind != "b" for entry in index):
        np.add.at(base, index, value)  # an index may repeat
    else:
        base[index] += value
    return base


def to_dtype(x: Array, dtype: np.dtype[Any]) -> Array:
    """``x`` in ``dtype``, without an imaginary part if that has none, and without a needless copy."""
    if dtype_of(x).kind == "c" and dtype.kind != "c":
        x = real(x)
    return x if dtype_of(x) == dtype and hasattr(x, "dtype") else cast(x, dtype)


def to_shape(x: Array, shape: Shape) -> Array:
    return x if shape_of(x) == shape else broadcast_to(x, shape)
