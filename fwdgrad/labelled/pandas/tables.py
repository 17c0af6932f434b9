"""Series and DataFrames as arguments and results."""

from __future__ import annotations

import numpy as np
import pandas as pd
from pandas._libs import internals

from ...containers import COMPILED_FIELDS
from ...errors import refusal
from ...mutable.objects import holds_handles
from ...mutable.opening import seen
from ...numpy.arrays import Array
from ...rewriting.calls import call
from ...rule_types import Value
from ..wrappers import Labels, Opened, listers, openers

COMPILED_FIELDS.update({internals.Block: ["values"], internals.BlockManager: ["blocks", "axes"]})


_NULLABLE = pd.arrays.FloatingArray, pd.arrays.IntegerArray  # an array of numbers, and a mask


def _is_numeric(dtype: Value) -> bool:
    is_numeric = pd.api.types.is_numeric_dtype(dtype) and not pd.api.types.is_bool_dtype(dtype)
    if is_numeric and not (
        isinstance(dtype, np.dtype) or dtype.construct_array_type() in _NULLABLE
    ):
        raise refusal(f"a column of dtype {dtype}", "Convert it with .astype(float)")
    return is_numeric


def _mask_of(column: pd.Series) -> Array | None:
    return np.array(column._values._mask) if isinstance(column._values, _NULLABLE) else None


def _with_mask(values: Array, mask: Array | None) -> Value:
    return (
        values if mask is None else call(_NULLABLE[values.dtype.kind != "f"], values, mask.copy())
    )


def _has_same_attributes(a: Value, b: Value) -> bool:
    first, second = (
        x.attrs | {name: getattr(x, name, None) for name in x._metadata} for x in (a, b)
    )
    return first.keys() == second.keys() and all(
        x is second[k] or np.array_equal(x, second[k]) for k, x in first.items()
    )


def _in_order(other: Value, labels: pd.Index, axis: int, name: str) -> Value:
    if (given := other.axes[axis]).equals(labels):
        return other
    if not given.is_unique or len(given) != len(labels) or not labels.isin(given).all():
        raise ValueError(f"{name} must have the labels of its value, {labels}, but has {given}.")
    return call(other.reindex, labels, axis=axis)


class _SeriesLabels(Labels):
    def __init__(self, x: pd.Series) -> None:
        self.shapes, self._index, self._mask = [x.shape], x.index, _mask_of(x)
        self._empty = x._constructor([], dtype=float).__finalize__(
            x
        )  # it has the name and the attrs

    def _around(self, arrays: list[Array]) -> Value:
        values = _with_mask(arrays[0], self._mask)
        return call(self._empty._constructor, values, self._index, copy=False).__finalize__(
            self._empty
        )

    def _aligned(self, other: Value, name: str) -> list[Array] | None:
        return (
            [_values(_in_order(other, self._index, 0, name))]
            if isinstance(other, pd.Series)
            else None
        )

    def __eq__(self, other: object) -> bool:
        return (
            type(other) is _SeriesLabels
            and self._index.identical(other._index)
            and np.array_equal(self._mask, other._mask)  # type: ignore[arg-type]
            and _has_same_attributes(self._empty, other._empty)
        )

    def __hash__(self) -> int:
        return len(self._index)


class _FrameLabels(Labels):
    """The columns of each NumPy dtype are one array, and a nullable column is one by itself."""

    def __init__(self, x: pd.DataFrame) -> None:
        groups: dict[object, list[int]] = {}
        self._other_places: list[int] = []  # of text and the like, which cannot vary
        for i, dtype in enumerate(x.dtypes):
            key = dtype if isinstance(dtype, np.dtype) else f"column {i}"
            (groups.setdefault(str(key), []) if _is_numeric(dtype) else self._other_places).append(
                i
            )
        self._places = list(groups.values())
        self._masks = [_mask_of(_column(x, places[0])) for places in self._places]
        self.shapes = [(len(x), len(places)) for places in self._places]
        self._others, self._columns = call(x.take, self._other_places, axis=1), x.columns

    def arrays_of(self, x: pd.DataFrame) -> list[Array]:
        return [
            _values(call(x.take, places, axis=1))
            if len(places) > 1
            else _values(_column(x, places[0]))[:, None]
            for places in self._places
        ]

    def _around(self, arrays: list[Array]) -> Value:
        columns = [
            x if mask is None else {0: _with_mask(x[:, 0], mask)}
            for x, mask in zip(arrays, self._masks)
        ]
        frames = [
            call(self._others._constructor, x, self._others.index, copy=False) for x in columns
        ]
        frames += [self._others] if self._other_places or not frames else []
        order = np.argsort([i for places in (*self._places, self._other_places) for i in places])
        frame = call(call(pd.concat, frames, axis=1).take, order, axis=1)
        frame.columns = self._columns
        return frame.__finalize__(self._others)

    def _aligned(self, other: Value, name: str) -> list[Array] | None:
        if not isinstance(other, pd.DataFrame):
            return None
        other = _in_order(other, self._others.index, 0, name)
        return self.arrays_of(_in_order(other, self._columns, 1, name))

    def __eq__(self, other: object) -> bool:
        return (
            type(other) is _FrameLabels
            and self._places == other._places
            and all(map(np.array_equal, self._masks, other._masks))  # type: ignore[arg-type]
            and self._columns.identical(other._columns)
            and self._others.equals(other._others)
            and _has_same_attributes(self._others, other._others)
        )

    def __hash__(self) -> int:
        return hash(self._others.shape)


def _column(x: pd.DataFrame, place: int) -> pd.Series:
    return call(x.iloc.__getitem__, (slice(None), place))


def _values(x: Value) -> Array:
    is_nullable = isinstance(x, pd.Series) and isinstance(x._values, _NULLABLE)
    return seen(x._values._data if is_nullable else call(x.to_numpy))


def _open_series(x: pd.Series) -> Opened | None:
    x = call(x.infer_objects) if x.dtype == object else x  # it may hide traced numbers
    return (
        (_SeriesLabels(x), [_values(x)])
        if _is_numeric(x.dtype) or x.dtype == np.dtype(bool)
        else None
    )


def _open_frame(x: pd.DataFrame) -> Opened | None:
    x = call(x.infer_objects) if np.dtype(object) in set(x.dtypes) else x
    if any(holds_handles(block.values) for block in x._mgr.blocks):
        raise refusal(
            "a column that mixes numbers with other objects",
            "Give the numbers a column of their own",
        )
    labels = _FrameLabels(x)
    return labels, labels.arrays_of(x)


openers.update({pd.Series: _open_series, pd.DataFrame: _open_frame})
listers[pd.Series] = lambda x: call(list, x)
