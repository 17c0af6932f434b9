"""Elementwise functions that are not ufuncs."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...core import detach
from .. import linear_core as core
from ..arrays import Array, ArrayLike, Unconverted, zeros
from ..moduli import with_tangent_of
from ..numpy_jvps import sinc
from ..numpy_wrapper import asarray, call_opaque, call_writer, composite
from .common import operand
from .twins import constant_call


@composite(np.where, integers=True)
def _where(condition: ArrayLike, /, *branches: Unconverted) -> Array:
    if len(branches) != 2:
        return call_opaque(np.where, (detach(condition), *branches), {})
    return core.where(condition, *map(operand, branches))


# The method of a plain array calls the ufunc, which has no public name.
@composite(np.clip, np._core.umath.clip)  # type: ignore[attr-defined]
def _clip(
    a: ArrayLike,
    a_min: Unconverted | None = None,
    a_max: Unconverted | None = None,
    out: None = None,
    *,
    min: Unconverted | None = None,
    max: Unconverted | None = None,
) -> Array:
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    a = np.positive(a) if low is None else np.maximum(a, operand(low))
    return a if high is None else np.minimum(a, operand(high))


@composite(np.real)
def _real(val: ArrayLike) -> Array:
    return core.real(val) if val.dtype.kind == "c" else val


@composite(np.imag)
def _imag(val: ArrayLike) -> Array:
    return core.imag(val) if val.dtype.kind == "c" else zeros(val.shape, val)


@composite(np.angle)
def _angle(z: ArrayLike, deg: bool = False) -> Array:
    radians = np.arctan2(z.imag, z.real) if z.dtype.kind == "c" else np.arctan2(0, detach(z))
    return radians * (180 / np.pi) if deg else radians


@composite(np.sinc)
def _sinc(x: ArrayLike) -> Array:
    return sinc(x)


@composite(np.nan_to_num)
def _nan_to_num(
    x: ArrayLike, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None
) -> Array:
    if not copy:
        return call_writer(np.nan_to_num, (x, copy, nan, posinf, neginf), {})
    if x.dtype.kind == "c":
        real, imag = (np.nan_to_num(part, True, nan, posinf, neginf) for part in (x.real, x.imag))
        value = constant_call(np.nan_to_num, x, True, nan, posinf, neginf)
        with np.errstate(invalid="ignore"):
            return with_tangent_of(value, real + 1j * imag)
    if x.dtype.kind != "f":
        return x
    limits, result = np.finfo(x.dtype), x
    for found, given, default in [
        (np.isnan(x), nan, 0),
        (x == np.inf, posinf, limits.max),
        (x == -np.inf, neginf, limits.min),
    ]:
        fill = core.to_dtype(asarray(default if given is None else given), x.dtype)
        result = np.where(found, fill, result)
    return result[()]
