"""Indexing an array inside a region, where an index or the bound of a slice may be recorded."""

from __future__ import annotations

import contextlib
import operator

import numpy as np

from ...mutable.handles import HANDLES, ArrayHandle
from ...mutable.opening import boxes_in, opened, seen, wrapped
from ...mutable.subscripts import assign, window_on
from ...numpy import linear_core as core
from ...numpy.array_methods import python_scalar
from ...numpy.arrays import Array, shape_of
from ...numpy.indexing import Index, normal_index, without_ellipsis
from ...numpy.numpy_wrapper import as_integer
from ...rule_types import Function, Value
from ...tracer import peek
from ..bounds import constant_difference
from ..boxes import RampBox, RecordedBox
from ..graph import BOOL, INDEX
from ..lower import node_of
from .changes import Changes
from .spans import ItemAccess, Span


def is_recorded_index(index: Value) -> bool:
    entries = index if type(index) is tuple else (index,)
    return bool(boxes_in([_bounds(x) if type(x) is slice else x for x in entries]))


def _bounds(entry: slice) -> list[Value]:
    return [entry.start, entry.stop, entry.step]


def _is_example(x: Value) -> bool:
    return isinstance(x, RecordedBox) and x._is_example


class Subscripts:
    def __init__(self, changes: Changes) -> None:
        self._changes, self._trace = changes, changes.trace

    def read(self, array: Value, index: Value) -> Value:
        if type(seen(array)) is np.ndarray and self._changes.is_older_than_all_loops(array):
            self._trace.graph.hold_still(array)  # a write would give it a shadow
        if type(prepared := self._prepared(array, index)) is Span:
            return prepared
        if any(type(x) is RampBox for x in prepared) or (
            type(seen(array)) is np.ndarray and _is_basic(prepared)
        ):
            return window_on(seen(array), prepared)
        return (
            seen(array)[prepared]
            if type(seen(array)) is ArrayHandle
            else wrapped(core.getitem(array, *prepared))
        )

    def write(self, array: Value, index: Value, value: Value) -> None:
        if type(value) is Span and value.index is index:
            return  # the last step of a[:j] += b
        if type(array) is np.ndarray:
            self._changes.before_real_write(array)
        if type(prepared := self._prepared(array, index)) is Span:
            prepared.assign(value)
        elif self._trace.is_in_region and _is_whole_mask(array, prepared) and np.ndim(value) == 0:
            assign(number := ArrayHandle(np.zeros((), array.dtype)), ..., value, "by assignment")
            assign(array, ..., np.where(wrapped(prepared[0]), number, seen(array)), "by assignment")
        else:
            assign(array, prepared, value, "by assignment")

    def _prepared(self, array: Value, index: Value) -> Value:
        """A normal index, in which a slice that moves is a ramp, or else a span."""
        entries = index if type(index) is tuple else (index,)
        entries = tuple(
            slice(*[as_integer(opened(x)) for x in _bounds(entry)])
            if type(entry) is slice
            else opened(entry)
            for entry in entries
        )
        is_moving = [type(x) is slice and any(map(_is_example, _bounds(x))) for x in entries]
        if not (self._trace.is_in_region and any(is_moving)):
            return _in_range(array, normal_index(entries))
        entries = tuple(x if type(x) is slice else normal_index((x,))[0] for x in entries)
        entries = tuple(x for x in without_ellipsis(entries, array.ndim) if x is not ...)
        if len(entries) != array.ndim or any(x is None or shape_of(x) for x in entries):
            self._trace.cannot_stage(
                "it mixes a slice that moves with None or an array in one index"
            )
        axes = [axis for axis, x in enumerate(entries) if type(x) is slice]
        runs = [self._run(entries[axis], array.shape[axis]) for axis in axes]
        if None in runs:
            if None in runs[1:]:
                self._trace.cannot_stage(
                    "the length of a slice changes, and it is not the first slice"
                )
            span = self._span(array, entries, axes[0])
            span.index = index
            return span
        ramps = list(entries)
        for k, (axis, run) in enumerate(zip(axes, runs)):
            ramps[axis] = run and self._ramp(*run, len(axes) - 1 - k)
        return _in_range(array, tuple(ramps))

    def _run(self, entry: slice, n: int) -> tuple[Value, int, int] | None:
        """The start, the length and the step of a slice, unless its length changes."""
        step = 1 if entry.step is None else operator.index(entry.step)
        if step < 1:
            self._trace.cannot_stage("a slice runs backwards beside one that moves")
        if not any(map(_is_example, _bounds(entry))):
            taken = range(n)[entry]
            return taken.start, len(taken), step
        if entry.start is None or entry.stop is None:
            return None
        start, stop = (
            node_of(self._trace.graph, _integer(x), INDEX) for x in (entry.start, entry.stop)
        )
        length = constant_difference(stop, start)
        return (
            None
            if length is None or not 0 < length <= n
            else (entry.start, len(range(0, length, step)), step)
        )

    def _ramp(self, start: Value, length: int, step: int, later_axes: int) -> RampBox:
        graph = self._trace.graph
        steps = np.arange(0, length * step, step).reshape(length, *[1] * later_axes)
        first = node_of(graph, start, INDEX)
        ramp = RampBox(steps, self._trace, graph.apply("add", INDEX, first, graph.constant(steps)))
        ramp._start, ramp._step, ramp._is_example = first, step, True
        return ramp

    def _span(self, array: Value, entries: Index, axis: int) -> Span:
        entry, n = entries[axis], array.shape[axis]
        if entry.step not in (None, 1):
            self._trace.cannot_stage("the length of a slice with a step changes")
        start = 0 if entry.start is None else _clipped(entry.start, n)
        stop = n if entry.stop is None else _clipped(entry.stop, n)
        length = wrapped(python_scalar(np.maximum(stop - start, 0)))

        def index(k: Value) -> Index:
            return (*entries[:axis], start + opened(k), *entries[axis + 1 :])

        def frozen() -> Function:
            contents = seen(array)
            copy = ArrayHandle(opened(contents) if type(contents) in HANDLES else contents.copy())
            return lambda k: self.read(copy, index(k))

        item_shape = np.broadcast_to(0, array.shape[axis + 1 :])[
            tuple(x if type(x) is slice else 0 for x in entries[axis + 1 :])
        ].shape
        like = np.zeros(item_shape, array.dtype)[()]
        view = ItemAccess(
            lambda k: self.read(array, index(k)), lambda k, x: self.write(array, index(k), x)
        )
        return Span(length, n, like, frozen, view)


def _integer(x: Value) -> Value:
    operator.index(peek(x))  # Python's error
    return x


def _clipped(bound: Value, n: int) -> Value:
    """As Python takes the bound of a slice."""
    bound = _integer(bound)
    return python_scalar(np.minimum(np.maximum(np.where(bound < 0, bound + n, bound)[()], 0), n))


def _is_basic(index: Index) -> bool:
    return not any(shape_of(x) or getattr(x, "dtype", None) == BOOL for x in index)


def _is_whole_mask(array: Array, index: Index) -> bool:
    return (
        len(index) == 1
        and getattr(index[0], "dtype", None) == BOOL
        and index[0].shape == array.shape
    )


def _in_range(array: Array, index: Index) -> Index:
    """An example of an index may be out of range. Any other serves as well."""
    if examples := [x for x in index if _is_example(x) and x.dtype.kind in "iu"]:
        with contextlib.suppress(IndexError):
            np.broadcast_to(0, array.shape)[tuple(map(peek, index))]
            return index
        for x in examples:
            x._value = x._value if type(x) is RampBox else x._value * 0
    return index
