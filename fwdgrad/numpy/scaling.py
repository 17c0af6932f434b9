"""`scale`: a tangent times a partial, where a zero tangent stays zero against infinity or NaN.

It is how nearly every rule ends, so it takes care to look for a NaN only where there can be one.
"""

from __future__ import annotations

import cmath
import functools
from typing import Any

import numpy as np
from numpy import float64, ndarray  # each look-up in NumPy's module would add 1% to a scalar step

from ..tracer import Box, Primitive
from .arrays import PLAIN_TYPES, SCALAR_TYPES, Array, compact, filled
from .blocks import LARGE, by_rows
from .devices import DEVICE_TYPES
from .long_arrays import LONG


def scale(g: Array, partial: Array, *, either: bool = False) -> Array:
    """``g * partial``, except that a zero ``g`` gives zero even against infinity or NaN.

    With ``either``, so does a zero ``partial``.
    """
    kind = type(partial)  # the usual calls skip the primitive's search for the top level
    if type(g) is float64 and (kind is float or kind is float64):
        if (product := g * partial) == product:
            return product
    elif type(g) is ndarray and kind in PLAIN_TYPES:
        return _product(g, partial, either) if g.size <= LONG else _scale(g, partial, either)
    options: dict[str, Any] = {"either": True} if either else {}
    if kind in PLAIN_TYPES and isinstance(g, Box) and not g._trace.ended:
        return g._trace.process(scale_primitive, (g, partial), options)
    return scale_primitive(g, partial, **options)


def _scale(g: Array, partial: Array, either: bool = False) -> Array:
    if type(g) is ndarray and g.size > LONG:
        if type(partial) in SCALAR_TYPES and not any(g.strides):  # as after a sum
            return filled(g.shape, _product(g.flat[0], partial, either))
        if g.size >= LARGE:
            product = functools.partial(_product, either=either)
            return by_rows(product, g, partial, into=product)
    return _product(g, partial, either)


scale_primitive = Primitive(_scale, "scale")


def _product(g: Array, partial: Array, either: bool, out: Array = None) -> Array:
    product = g * partial if out is None else np.multiply(g, partial, out=out)
    if type(product) is ndarray:
        if type(partial) in SCALAR_TYPES and partial and cmath.isfinite(partial):
            return product
        is_suspect = product.size <= LONG or _may_need_mask(g, partial, product.size, either)
        if is_suspect and _has_nan(product):
            np.copyto(product, 0, where=(g == 0) | (either & (partial == 0)))
        return product
    if type(product) in DEVICE_TYPES:
        return _masked_on_device(g, partial, product, either)
    is_masked = product != product and (g == 0 or (either and partial == 0))
    return type(product)(0) if is_masked else product


def _may_need_mask(g: Array, partial: Array, size: int, either: bool) -> bool:
    """Looks only at a factor with far fewer numbers than the product, as one that a batch shares."""
    if type(partial) in SCALAR_TYPES:
        return not cmath.isfinite(partial) or (either and partial == 0)
    if type(g) in SCALAR_TYPES:
        return g == 0 or (either and not cmath.isfinite(g))
    if not type(g) is type(partial) is ndarray:
        return True
    if 2 * (partial := compact(partial)).size < size:
        return not np.isfinite(partial).all() or (either and not partial.all())
    if 2 * (g := compact(g)).size < size:
        return not g.all() or (either and not np.isfinite(g).all())
    return True


def _has_nan(x: Array) -> bool:
    """In one fast pass: `argmax` takes a NaN for the largest."""
    flat = x.ravel("K")
    return flat.size > 0 and (top := flat.item(flat.argmax())) != top


def _masked_on_device(g: Array, partial: Array, product: Array, either: bool) -> Array:
    """To look for a NaN would be to wait for the device."""
    if type(partial) in SCALAR_TYPES and not _may_need_mask(g, partial, product.size, either):
        return product
    masked = (g == 0) | (partial == 0) if either else g == 0
    if type(masked) not in DEVICE_TYPES:
        return np.zeros_like(product) if masked else product
    return np.where(masked, product.dtype.type(0), product)
