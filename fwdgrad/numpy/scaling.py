"""`scale`: a tangent times a partial, where a zero tangent stays zero against infinity or NaN.

It is how nearly every rule ends, so it takes care to look for a NaN only where there can be one.
"""

from __future__ import annotations

import cmath
import math
from typing import Any

import numpy as np

from ..tracer import Box, Primitive
from .arrays import Array, compact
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
    if type(g) is np.ndarray and isinstance(partial, _NUMBERS):
        if g.size > LONG and not any(g.strides):  # as after a sum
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
    if size <= LONG:
        return False
    if 2 * (partial := compact(partial)).size < size:
        return bool(np.isfinite(partial).all() and (not either or partial.all()))
    return not either and 2 * (g := compact(np.asarray(g))).size < size and bool(g.all())


def _may_hold_nan(x: Array) -> bool:
    """In one fast pass. A dot product is fastest, until it is long enough to wake BLAS's threads."""
    if x.size <= LONG:
        return cmath.isnan(np.vdot(x, x))
    return cmath.isnan(x.sum() if x.dtype.kind == "c" else x.max())
