"""Joining arrays, splitting them, and bringing them to a common shape."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import DTypeLike

from ...containers import leaves_of
from ...rule_types import Function
from ...tracer import peek
from .. import linear_core as core
from ..arrays import PYTHON_DTYPES, Array, ArrayLike, Axis, Casting, Unconverted
from ..devices import placed_with
from ..numpy_wrapper import asarray, composite, static
from .common import placeholder, sliced, with_ndim

# ----- A common shape -----


def _adding_axes(func: Function) -> Function:
    def expand(array: Array) -> Array:
        shape = func(placeholder(array)).shape
        return array if shape == array.shape else core.reshape(array, shape)

    def definition(*arys: Unconverted) -> Array | tuple[Array, ...]:
        results = tuple(expand(placed_with(asarray(array), *arys)) for array in arys)
        return results[0] if len(results) == 1 else results

    return composite(func, integers=True)(definition)


_atleast_1d, _atleast_2d = _adding_axes(np.atleast_1d), _adding_axes(np.atleast_2d)
_adding_axes(np.atleast_3d)


@composite(np.broadcast_arrays, integers=True)
def _broadcast_arrays(*args: Unconverted, subok: bool = False) -> tuple[Array, ...]:
    arrays = [placed_with(asarray(arg), *args) for arg in args]
    shape = np.broadcast_shapes(*[array.shape for array in arrays])
    if not shape:  # a traced Python number has to become an array too
        return tuple(x if hasattr(peek(x), "dtype") else core.copy(x, "C") for x in arrays)
    return tuple(core.to_shape(array, shape) for array in arrays)


@composite(np.meshgrid, integers=True)
def _meshgrid(
    *xi: Unconverted, copy: bool = True, sparse: bool = False, indexing: Literal["xy", "ij"] = "xy"
) -> tuple[Array, ...]:
    arrays = [placed_with(asarray(x), *xi) for x in xi]
    probes = np.meshgrid(*map(placeholder, arrays), copy=False, sparse=True, indexing=indexing)
    lines = tuple(core.reshape(array, probe.shape) for array, probe in zip(arrays, probes))
    grids = lines if sparse else _broadcast_arrays(*lines)
    return tuple(core.copy(grid, "C") for grid in grids) if copy else grids


# ----- Joining -----


@composite(np.concatenate, integers=True)
def _concatenate(
    arrays: Sequence[Unconverted],
    /,
    axis: Axis = 0,
    out: None = None,
    *,
    dtype: DTypeLike | None = None,
    casting: Casting = "same_kind",
) -> Array:
    parts = [asarray(array) for array in arrays]
    if axis is None:
        if dtype is None and any(type(peek(x)) in PYTHON_DTYPES for x in arrays):
            # Python's numbers adapt to the precision of the arrays.
            dtype = np.result_type(*[x if np.isscalar(x) else asarray(x) for x in arrays])
        parts, axis = [np.ravel(part) for part in parts], 0
    if dtype is not None or casting != "same_kind":
        empties = [np.empty(0, part.dtype) for part in parts]
        dtype = np.concatenate(empties, dtype=dtype, casting=casting).dtype
        parts = [part.astype(dtype) for part in parts]
    if parts[0].ndim == 0:
        raise ValueError("zero-dimensional arrays cannot be concatenated")
    return core.concatenate(*parts, axis=normalize_axis_index(axis, parts[0].ndim))


@composite(np.stack, integers=True)
def _stack(arrays: Sequence[Unconverted], axis: int = 0, out: None = None, **casting: Any) -> Array:
    parts = [asarray(array) for array in arrays]
    if any(part.shape != parts[0].shape for part in parts):
        raise ValueError("all input arrays must have the same shape")
    if axis == 0 and out is None and not casting:
        return core.stack(*parts)
    axis = normalize_axis_index(axis, parts[0].ndim + 1)
    shape = (*parts[0].shape[:axis], 1, *parts[0].shape[axis:])
    return _concatenate([core.reshape(part, shape) for part in parts], axis, out, **casting)


@composite(np.hstack, integers=True)
def _hstack(
    tup: Sequence[Unconverted], *, dtype: DTypeLike | None = None, casting: Casting = "same_kind"
) -> Array:
    parts = [placed_with(_atleast_1d(part), *tup) for part in tup]
    return np.concatenate(parts, 0 if parts[0].ndim == 1 else 1, dtype=dtype, casting=casting)


@composite(np.vstack, integers=True)
def _vstack(
    tup: Sequence[Unconverted], *, dtype: DTypeLike | None = None, casting: Casting = "same_kind"
) -> Array:
    parts = [placed_with(_atleast_2d(part), *tup) for part in tup]
    return np.concatenate(parts, dtype=dtype, casting=casting)


@composite(np.dstack, integers=True)
def _dstack(tup: Sequence[Unconverted]) -> Array:
    return np.concatenate([placed_with(np.atleast_3d(asarray(part)), *tup) for part in tup], 2)


@composite(np.column_stack, integers=True)
def _column_stack(tup: Sequence[Unconverted]) -> Array:
    parts = map(asarray, tup)
    return np.concatenate([with_ndim(part, 2).T if part.ndim < 2 else part for part in parts], 1)


@composite(np.append, integers=True)
def _append(arr: ArrayLike, values: ArrayLike, axis: Axis = None) -> Array:
    if axis is None:
        arr, values, axis = np.ravel(arr), np.ravel(values), 0
    return np.concatenate([arr, values], axis)


@composite(np.block, integers=True)
def _block(arrays: Any) -> Array:
    depth = _nesting(arrays)
    ndim = max(depth, *map(np.ndim, leaves_of(arrays)))

    def join(blocks: Any, axis: int) -> Array:
        if axis == ndim:
            return with_ndim(asarray(blocks), ndim)
        return np.concatenate([join(block, axis + 1) for block in blocks], axis)

    return join(arrays, ndim - depth) if depth else np.copy(arrays, "C")


def _nesting(blocks: object) -> int:
    if isinstance(blocks, tuple):
        raise TypeError("np.block arranges its blocks by lists, not by tuples.")
    if not isinstance(blocks, list):
        return 0
    depths = set(map(_nesting, blocks))
    if len(depths) != 1:
        raise ValueError("The lists of np.block must be nested equally deep, and not be empty.")
    return 1 + depths.pop()


# ----- Splitting -----


def _pieces(ary: Array, cuts: Any, axis: int, probes: list[Any]) -> list[Array]:
    """Slice ``ary`` as NumPy sliced its placeholder into ``probes``."""
    axis = normalize_axis_index(axis, ary.ndim)
    if np.ndim(cuts) == 0:
        cuts = itertools.accumulate(probe.shape[axis] for probe in probes[:-1])
    return [sliced(ary, axis, *bounds) for bounds in itertools.pairwise([0, *cuts, None])]


def _def_split(func: Function) -> None:
    @composite(func, integers=True)
    def definition(ary: ArrayLike, indices_or_sections: Unconverted, axis: int = 0) -> list[Array]:
        cuts = static(indices_or_sections, "the places to split at")
        return _pieces(ary, cuts, axis, func(placeholder(ary), cuts, axis))


_def_split(np.split)
_def_split(np.array_split)
