"""`scale`, which nearly every rule ends in, looks for a NaN only where there can be one."""

from __future__ import annotations

import cmath

import numpy as np
from numpy import ndarray

from ... import speed_ups
from ...rule_types import Function
from ..arrays import SCALAR_TYPES, Array, compact, filled
from ..linear_core import scale_primitive
from .attaching import kernel_of
from .blocks import by_rows, may_be_large


@kernel_of(scale_primitive)
def _scale(otherwise: Function, g: Array, partial: Array, either: bool = False) -> Array:
    if not speed_ups.are_on:
        return otherwise(g, partial, either)
    is_long = type(g) is ndarray and g.size > speed_ups.long
    if is_long and type(partial) in SCALAR_TYPES and not any(g.strides):  # as after a sum
        return filled(g.shape, _product(g.flat[0], partial, either))
    if is_long and may_be_large(g, partial):
        return by_rows(_product, g, partial, either, into=_product)
    return _product(g, partial, either)


def _product(g: Array, partial: Array, either: bool, out: Array | None = None) -> Array:
    product = g * partial if out is None else np.multiply(g, partial, out)
    if type(product) is not ndarray:
        return product if product == product else scale_primitive.fun(g, partial, either)
    if type(partial) in SCALAR_TYPES and partial and cmath.isfinite(partial):
        return product
    is_suspect = product.size <= speed_ups.long or may_need_mask(g, partial, product.size, either)
    if is_suspect and _has_nan(product):
        np.copyto(product, 0, where=(g == 0) | (either & (partial == 0)))
    return product


def may_need_mask(g: Array, partial: Array, size: int, either: bool) -> bool:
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
