"""`scale`: a tangent times a partial, where a zero tangent stays zero against infinity or NaN.

It is how nearly every rule ends, so it takes care to look for a NaN only where there can be one.
"""

from __future__ import annotations

import cmath
import functools
import math
from typing import Any

import numpy as np

from ..tracer import Box, Primitive
from .arrays import SCALAR_TYPES, Array, compact
from .blocks import LARGE, by_rows
from .devices import DEVICE_TYPES
from .long_arrays import LONG

_NUMBERS = (int, float)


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
    if type(g) is np.ndarray:
        is_number = isinstance(partial, _NUMBERS)
        if is_number and g.size > LONG and not any(g.strides):  # as after a sum
            return np.broadcast_to(scale(g.flat[0], partial, either=either), g.shape)
        if g.size >= LARGE:
            product = functools.partial(_product, either=either)
            return by_rows(product, g, partial, into=product)
        if is_number and partial and math.isfinite(partial):
            return g * partial
    return _product(g, partial, either)


def _product(g: Array, partial: Array, either: bool, out: Array = None) -> Array:
    product = g * partial if out is None else np.multiply(g, partial, out=out)
    if type(product) is np.ndarray:
        if _may_need_mask(g, partial, product.size, either) and _may_hold_nan(product):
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
    if size <= LONG or not type(g) is type(partial) is np.ndarray:
        return True
    if 2 * (partial := compact(partial)).size < size:
        return not np.isfinite(partial).all() or (either and not partial.all())
    if 2 * (g := compact(g)).size < size:
        return not g.all() or (either and not np.isfinite(g).all())
    return True


def _may_hold_nan(x: Array) -> bool:
    """In one fast pass. A dot product is fastest, until it is long enough to wake BLAS's threads."""
    if x.size <= LONG:
        return cmath.isnan(np.vdot(x, x))
    return cmath.isnan(x.sum() if x.dtype.kind == "c" else x.max())


def _masked_on_device(g: Array, partial: Array, product: Array, either: bool) -> Array:
    """To look for a NaN would be to wait for the device."""
    if type(partial) in SCALAR_TYPES and not _may_need_mask(g, partial, product.size, either):
        return product
    masked = (g == 0) | (partial == 0) if either else g == 0
    if type(masked) not in DEVICE_TYPES:
        return np.zeros_like(product) if masked else product
    return np.where(masked, product.dtype.type(0), product)
