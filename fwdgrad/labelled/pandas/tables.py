"""Series and DataFrames as arguments and results."""

from __future__ import annotations

import numpy as np
import pandas as pd
from pandas._libs import internals

from ...containers import COMPILED_FIELDS
from ...mutable.opening import seen
from ...numpy.arrays import Array
from ...rewriting.calls import call
from ...rule_types import Value
from ..wrappers import Labels, Opened, openers

COMPILED_FIELDS.update({internals.Block: ["values"], internals.BlockManager: ["blocks", "axes"]})


def _is_numeric(dtype: object) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "iufc"


def _in_order(other: Value, labels: pd.Index, axis: int, name: str) -> Value:
    if (given := other.axes[axis]).equals(labels):
        return other
    if not given.is_unique or len(given) != len(labels) or not labels.isin(given).all():
        raise ValueError(f"{name} must have the labels of its value, {labels}, but has {given}.")
    return call(other.reindex, labels, axis=axis)


class _SeriesLabels(Labels):
    def __init__(self, x: pd.Series) -> None:
        self.shapes, self._index, self._name = [x.shape], x.index, x.name
        self._constructor = x._constructor

    def _around(self, arrays: list[Array]) -> Value:
        return call(self._constructor, arrays[0], self._index, name=self._name, copy=False)

    def _aligned(self, other: Value, name: str) -> list[Array] | None:
        return (
            [_values(_in_order(other, self._index, 0, name))]
            if isinstance(other, pd.Series)
            else None
        )

    def __eq__(self, other: object) -> bool:
        return (
            type(other) is _SeriesLabels
            and self._name == other._name
            and self._index.identical(other._index)
        )

    def __hash__(self) -> int:
        return len(self._index)


class _FrameLabels(Labels):
    """The columns of each numeric dtype are one array. The others, such as text, cannot vary."""

    def __init__(self, x: pd.DataFrame) -> None:
        dtypes = list(x.dtypes)
        kinds = dict.fromkeys(filter(_is_numeric, dtypes))
        self._places = [[i for i, dtype in enumerate(dtypes) if dtype == kind] for kind in kinds]
        self.shapes = [(len(x), len(places)) for places in self._places]
        self._other_places = [i for i, dtype in enumerate(dtypes) if not _is_numeric(dtype)]
        self._others = call(x.take, self._other_places, axis=1)
        self._columns, self._constructor = x.columns, x._constructor

    def arrays_of(self, x: pd.DataFrame) -> list[Array]:
        return [_values(call(x.take, places, axis=1)) for places in self._places]

    def _around(self, arrays: list[Array]) -> Value:
        frames = [call(self._constructor, x, self._others.index, copy=False) for x in arrays]
        frame = frames[0] if len(frames) == 1 else None
        if frame is None or self._other_places:
            order = np.argsort(
                [i for places in (*self._places, self._other_places) for i in places]
            )
            frame = call(call(pd.concat, [*frames, self._others], axis=1).take, order, axis=1)
        frame.columns = self._columns
        return frame

    def _aligned(self, other: Value, name: str) -> list[Array] | None:
        if not isinstance(other, pd.DataFrame):
            return None
        other = _in_order(other, self._others.index, 0, name)
        return self.arrays_of(_in_order(other, self._columns, 1, name))

    def __eq__(self, other: object) -> bool:
        return (
            type(other) is _FrameLabels
            and self._places == other._places
            and self._columns.identical(other._columns)
            and self._others.equals(other._others)
        )

    def __hash__(self) -> int:
        return hash(self._others.shape)


def _values(x: Value) -> Array:
    return seen(call(x.to_numpy))


def _open_series(x: pd.Series) -> Opened | None:
    is_array = _is_numeric(x.dtype) or x.dtype == bool
    return (_SeriesLabels(x), [_values(x)]) if is_array else None


def _open_frame(x: pd.DataFrame) -> Opened | None:
    if np.dtype(object) in set(x.dtypes):  # such a column may hide traced numbers
        x = call(x.infer_objects)
    labels = _FrameLabels(x)
    return labels, labels.arrays_of(x)


openers.update({pd.Series: _open_series, pd.DataFrame: _open_frame})
