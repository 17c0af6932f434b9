"""Indices: one normal form for all of NumPy's kinds, and what each entry of it selects."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..tracer import Box
from .arrays import Array, Shape, dtype_of, shape_of
from .devices import ARRAY_TYPES
from .numpy_wrapper import as_integer, asarray

Index = tuple[Any, ...]

_BASIC = {int, slice, type(None), type(Ellipsis)}


def normal_index(index: Any) -> Index:
    """A tuple of ints, slices of plain ints, None, Ellipsis and arrays, which may be in boxes."""
    if type(index) is int:
        return (index,)
    return tuple(map(_normal_entry, index)) if isinstance(index, tuple) else (_normal_entry(index),)


def _normal_entry(entry: Any) -> Any:
    if type(entry) is slice:
        bounds = entry.start, entry.stop, entry.step
        return slice(*[None if bound is None else _bound(bound) for bound in bounds])
    if type(entry) in _BASIC or isinstance(entry, Box):
        return as_integer(entry)
    if isinstance(entry, np.integer):
        return int(entry)
    array = asarray(entry)
    return array.astype(np.intp) if array.size == 0 and array is not entry else array  # as x[[]]


def _bound(x: Any) -> int:
    """CuPy's integers have no ``__index__``, although it takes them in a slice."""
    return (
        int(x)
        if type(x) in ARRAY_TYPES and not x.ndim and x.dtype.kind in "iu"
        else operator.index(x)
    )


def is_basic(index: Sequence[object]) -> bool:
    """Whether the index selects a view, as opposed to gathering elements."""
    return _BASIC.issuperset(map(type, index))


def _is_mask(entry: Any) -> bool:
    return type(entry) not in _BASIC and dtype_of(entry).kind == "b"


def may_repeat(index: Index) -> bool:
    arrays = [entry for entry in index if shape_of(entry) and not _is_mask(entry)]
    return not all(hasattr(entry, "_never_repeats") for entry in arrays)  # as jit's moving slices


def gathered_first(index: Index) -> int:
    """How many axes NumPy moves to the front, as it does if arrays stand apart in an index."""
    at = [i for i, x in enumerate(index) if not (x is None or x is ... or type(x) is slice)]
    if not at or at[-1] - at[0] < len(at):
        return 0
    return max(1 if _is_mask(index[i]) else len(shape_of(index[i])) for i in at)


def without_ellipsis(index: Index, ndim: int) -> Index:
    """The index with a full slice for each axis that it leaves out.

    An Ellipsis that stands for no axis stays, since it still separates the arrays beside it.
    """
    used = sum(
        len(shape_of(entry)) if _is_mask(entry) else entry is not None and entry is not ...
        for entry in index
    )
    at = next((i for i, entry in enumerate(index) if entry is ...), len(index))
    return (
        index if used == ndim else (*index[:at], *[slice(None)] * (ndim - used), *index[at + 1 :])
    )


def coordinates(index: Index, shape: Shape) -> tuple[list[Array], Shape]:
    """For each axis, where along it each element of ``x[index]`` lies; and the shape of that.

    The coordinates broadcast to that shape, may be negative, and cost nothing per element of ``x``.
    """
    lengths: list[int] = []  # of the result's axes that come from slices and None
    sliced: dict[int, tuple[int, Array]] = {}
    gathered: dict[int, Array] = {}
    gathered_shapes: list[Shape] = []
    runs, gather_at, in_run = 0, 0, False
    for entry in without_ellipsis(index, len(shape)):
        axis = len(sliced) + len(gathered)
        advanced = not (entry is None or entry is ... or type(entry) is slice)
        if advanced and not in_run:
            runs, gather_at = runs + 1, len(lengths)
        in_run = advanced
        if entry is None:
            lengths.append(1)
        elif type(entry) is slice:
            along = np.arange(*entry.indices(shape[axis]))
            sliced[axis] = len(lengths), along
            lengths.append(len(along))
        elif advanced and _is_mask(entry) and not shape_of(entry):
            gathered_shapes.append((int(bool(entry)),))
        elif advanced:
            arrays = np.nonzero(entry) if _is_mask(entry) else [entry]
            gathered.update(enumerate(arrays, axis))
            gathered_shapes += map(shape_of, arrays)
    # NumPy puts the gathered axes where the arrays stood, or first if they did not stand together.
    block, at = np.broadcast_shapes(*gathered_shapes), gather_at if runs == 1 else 0
    result = (*lengths[:at], *block, *lengths[at:])
    found = {axis: _pad_axes(array, len(lengths) - at) for axis, array in gathered.items()}
    for axis, (position, along) in sliced.items():
        found[axis] = _pad_axes(along, len(lengths) - 1 - position + len(block) * (position < at))
    return [found[axis] for axis in range(len(shape))], result


def _pad_axes(x: Array, count: int) -> Array:
    return x.reshape(shape_of(x) + (1,) * count) if count and shape_of(x) else x
