"""xarray's objects as arguments and results. It computes with NumPy, so it needs nothing else."""

from __future__ import annotations

from collections.abc import Hashable

import numpy as np
import xarray as xr

from ..mutable.opening import seen
from ..numpy.arrays import Array
from ..rewriting.calls import call
from ..rule_types import Value
from .wrappers import Labels, Opened, openers


def _numeric_names(x: xr.Dataset) -> list[Hashable]:
    return [name for name, variable in x.data_vars.items() if variable.dtype.kind in "iufc"]


def _arrays_of(x: Value) -> list[Array]:
    parts = [x[name] for name in _numeric_names(x)] if isinstance(x, xr.Dataset) else [x]
    return [seen(call(part.to_numpy)) for part in parts]


def _with_arrays(x: Value, arrays: list[Array]) -> Value:
    if not isinstance(x, xr.Dataset):
        return call(x.copy, deep=False, data=arrays[0])
    data = {name: variable.data for name, variable in x.data_vars.items()}
    return call(x.copy, deep=False, data=data | dict(zip(_numeric_names(x), arrays)))


class _Coordinates(Labels):
    def __init__(self, x: Value, arrays: list[Array]) -> None:
        self.shapes = [array.shape for array in arrays]
        self._template = _with_arrays(x, [np.broadcast_to(0.0, shape) for shape in self.shapes])

    def _around(self, arrays: list[Array]) -> Value:
        return _with_arrays(self._template, arrays)

    def _aligned(self, other: Value, name: str) -> list[Array] | None:
        own = self._template
        if type(other) is not type(own):
            return None
        if dict(other.sizes) != dict(own.sizes) or not all(
            key in other.indexes and index.equals(other.indexes[key])
            for key, index in getattr(own, "indexes", {}).items()
        ):
            raise ValueError(f"{name} must have the dimensions and coordinates of its value.")
        pairs = (
            [(own[k], other[k]) for k in _numeric_names(own)]
            if isinstance(own, xr.Dataset)
            else [(own, other)]
        )
        return [_arrays_of(call(theirs.transpose, *ours.dims))[0] for ours, theirs in pairs]

    def __eq__(self, other: object) -> bool:
        return type(other) is _Coordinates and self._template.identical(other._template)

    def __hash__(self) -> int:
        return hash(tuple(self.shapes))


def _open(x: Value) -> Opened | None:
    if not isinstance(x, xr.Dataset) and x.dtype.kind not in "iufcb":
        return None
    return _Coordinates(x, arrays := _arrays_of(x)), arrays


openers.update(dict.fromkeys([xr.DataArray, xr.Dataset, xr.Variable], _open))
