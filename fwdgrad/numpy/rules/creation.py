"""New arrays, made after a traced prototype or from traced values."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ...checked import holds_box
from ...rule_types import Function
from .. import linear_core as core
from ..arrays import (
    PYTHON_DTYPES,
    Array,
    ArrayLike,
    Operand,
    Order,
    ShapeLike,
    Unconverted,
    array_module,
)
from ..devices import placed_with
from ..numpy_wrapper import asarray, composite, static
from .common import in_dtype, layout_of, operand


def _plain_like(
    func: Function, a: Array, dtype: DTypeLike | None = None, *args: object, **kwargs: object
) -> Array:
    """Call a function that reads only the shape, dtype and layout of ``a``."""
    args, kwargs = static((args, kwargs), "a shape")
    return func(layout_of(a), a.dtype if dtype is None else dtype, *args, **kwargs)


@composite(np.empty_like, integers=True)
def _empty_like(prototype: ArrayLike, *args: Any, **kwargs: Any) -> Array:
    return _plain_like(np.empty_like, prototype, *args, **kwargs)


@composite(np.zeros_like, integers=True)
def _zeros_like(a: ArrayLike, *args: Any, **kwargs: Any) -> Array:
    return _plain_like(np.zeros_like, a, *args, **kwargs)


@composite(np.ones_like, integers=True)
def _ones_like(a: ArrayLike, *args: Any, **kwargs: Any) -> Array:
    return _plain_like(np.ones_like, a, *args, **kwargs)


@composite(np.full_like, integers=True)
def _full_like(a: ArrayLike, fill_value: Unconverted, *args: object, **kwargs: object) -> Array:
    empty = _empty_like(a, *args, **kwargs)
    if not holds_box(fill_value):
        np.copyto(empty, fill_value, casting="unsafe")
        return empty
    fill = in_dtype(asarray(placed_with(fill_value, empty)), empty.dtype)
    if fill.ndim > empty.ndim:  # an assignment ignores leading axes of length one
        fill = np.squeeze(fill, tuple(range(fill.ndim - empty.ndim)))
    filled = core.to_shape(fill, empty.shape)
    if empty.flags.c_contiguous:
        return core.copy(filled, "C")
    slowest_first = np.argsort(np.negative(empty.strides), kind="stable")
    return core.copy(filled.transpose(slowest_first), "C").transpose(np.argsort(slowest_first))


@composite(np.full, integers=True)
def _full(
    shape: ShapeLike,
    fill_value: ArrayLike,
    dtype: DTypeLike | None = None,
    order: Order = "C",
    *,
    device: str | None = None,
) -> Array:
    dtype = fill_value.dtype if dtype is None else dtype
    empty = array_module(fill_value).empty(static(shape, "a shape"), dtype, order)
    return _full_like(empty, fill_value)


@composite(np.linspace)
def _linspace(
    start: Unconverted,
    stop: Unconverted,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: DTypeLike | None = None,
    axis: int = 0,
    *,
    device: Any = None,
) -> Array | tuple[Array, Operand]:
    np.empty(operator.index(num), bool, device=device)  # NumPy's errors
    ends = operand(start), operand(stop)
    working = np.result_type(*ends, 1.0)
    start, stop = (core.to_dtype(placed_with(end, *ends), working) for end in ends)
    span, intervals = stop - start, int(num) - bool(endpoint)
    step = span / intervals if intervals > 0 else np.nan
    counts = array_module(span).arange(num, dtype=working).reshape(-1, *[1] * span.ndim)
    points = counts * (step if intervals > 0 else span) + start
    if endpoint and num > 1:  # the last point is exact
        points = np.concatenate([points[:-1], core.broadcast_to(stop, (1, *span.shape))])
    if axis != 0:
        points = np.moveaxis(points, 0, axis)
    if dtype is not None and np.issubdtype(dtype, np.integer):
        points = np.floor(points)
    points = in_dtype(points, dtype)
    return (points, step) if retstep else points


@composite(np.logspace)
def _logspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    base: Any = 10.0,
    dtype: DTypeLike | None = None,
    axis: int = 0,
) -> Array:
    given = start, stop, base
    start, stop, base = (
        x if type(x) in PYTHON_DTYPES else placed_with(asarray(x), *given) for x in given
    )
    if np.ndim(base):
        start, stop, base = np.broadcast_arrays(start, stop, base)
        base = np.expand_dims(base, axis)
    return in_dtype(np.power(base, np.linspace(start, stop, num, endpoint, axis=axis)), dtype)


@composite(np.vander)
def _vander(x: ArrayLike, N: int | None = None, increasing: bool = False) -> Array:
    dtype = np.vander(np.zeros((1,) * x.ndim, x.dtype), N).dtype  # and NumPy's errors
    count = len(x) if N is None else N
    powers = [array_module(x).ones(x.shape, dtype)]
    while len(powers) < count:
        powers.append(powers[-1] * x)
    return np.stack(powers if increasing else powers[::-1], axis=1)[:, :count]
