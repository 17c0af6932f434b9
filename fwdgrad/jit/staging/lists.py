"""Lists that a loop appends to, or that it indexes with a recorded integer.

Such a list holds one `Rows` in the place of its items: an array with room for them all, and a length.
The hooks see to it that the list still passes for what it was, or get the items back into it.
"""

from __future__ import annotations

import functools
import gc
import math
import sys
from collections.abc import Iterator, Sequence

import numpy as np

from ...mutable.handles import HANDLES, ArrayHandle
from ...mutable.opening import buffer_of, opened, wrapped
from ...numpy import linear_core as core
from ...numpy.array_methods import python_scalar
from ...numpy.arrays import PYTHON_DTYPES, Array
from ...rule_types import Value
from ...tracer import active_traces, peek
from ..boxes import recorded_in
from ..control.tracing import Mismatch
from . import trees
from .changes import Changes
from .journal import Frame, attribute_place, whole_place
from .rows import ItemLayout, Rows, rows_of
from .spans import Span
from .subscripts import Subscripts

_MOST_ITEMS, _MOST_NUMBERS = 1 << 18, 1 << 24  # of room, where a loop does not say what it needs


class Lists:
    def __init__(self, changes: Changes, subscripts: Subscripts) -> None:
        self._changes, self._journal, self._trace = changes, changes.journal, changes.trace
        self._subscripts = subscripts
        self.converted: dict[int, tuple[list[Value], int]] = {}  # and how deep in operators
        self._room: dict[int, int] = {}  # for how many more items the loop has asked
        self._wishes: dict[int, tuple[list[Value], ItemLayout]] = {}

    # ----- Reading -----

    def length(self, items: Sequence[Value]) -> Value:
        return len(items) if (rows := rows_of(items)) is None else rows.length

    def item(self, items: Sequence[Value], index: Value) -> Value:
        rows = rows_of(items) or self._table(items)
        return self._row(rows, self._position(rows, index))

    def _table(self, items: Sequence[Value]) -> Rows:
        try:
            rows = Rows.of(items, ItemLayout.of_all(items)) if items else None
        except (Mismatch, OverflowError):
            rows = None
        if rows is None or not rows.arrays:
            self._trace.cannot_stage(
                "it picks from a list of other things than numbers of one shape"
            )
        self._protect(rows, items)
        return rows

    def _position(self, rows: Rows, index: Value) -> Value:
        if type(peek(index)) is not int:
            index = (
                python_scalar(index)
                if type(index) in HANDLES and index.dtype.kind in "iu"
                else index.__index__()
            )
        if type(index) is int and type(rows.length) is int:
            return range(rows.length)[index]
        if type(index) is int:
            index = index + rows.length if index < 0 else index
        elif self._trace.graph.bounds_of(opened(index)._graph_node).low < 0:
            index = np.where(index < 0, index + rows.length, index)[()]
        if type(index) is not int or type(rows.length) is not int:
            self._changes.require(np.logical_and(index >= 0, index < rows.length))
        return index

    def _row(self, rows: Rows, position: Value) -> Value:
        numbers = {}
        for path, form in rows.layout.forms.items():
            x = self._subscripts.read(rows.arrays[path], position)
            if form.kind in PYTHON_DTYPES:
                x = wrapped(python_scalar(opened(x)))
            elif form.may_be and (box := recorded_in(opened(x))) is not None:
                box._may_be = form.may_be
            numbers[path] = x
        item = trees.replaced(rows.layout.template, numbers)
        self._changes.freeze(holder for path in numbers for holder in trees.holders(item, path))
        self._changes.note_substitutes(item, numbers)
        return item

    def sliced(self, items: list[Value], index: slice) -> list[Value]:
        rows = items[0]
        taken = range(int(rows.length))[index]
        if len(taken) <= 16:
            return [self._row(rows, k) for k in taken]
        arrays = {
            path: array[: int(rows.length)][index].copy() for path, array in rows.arrays.items()
        }
        part = [Rows(rows.layout, arrays, len(taken))]
        self.converted[id(part)] = part, len(active_traces.get())
        for path, array in arrays.items():
            self._changes.aliases.link(
                buffer_of(array), self._changes.aliases.of(buffer_of(rows.arrays[path]))
            )
        self._journal.note_new(part)
        self._protect(part[0], [])
        self._date(part)
        return part

    def as_span(self, items: list[Value]) -> Span | None:
        """For a list of scalars whose length is recorded."""
        rows = items[0]
        if type(rows.length) is int or (array := rows.arrays.get(())) is None or array.ndim > 1:
            return None
        read = functools.partial(self._subscripts.read, array.copy())
        return Span(rows.length, len(array), array.dtype.type(0), lambda: read)

    def as_array(self, items: list[Value]) -> Value:
        """What NumPy would make of the list, or None if that takes its items."""
        rows = rows_of(items)
        assert rows is not None
        shapes, paths = {x.shape for x in rows.arrays.values()}, list(rows.arrays)
        is_flat = rows.layout.is_flat
        if len(shapes) != 1 or not (is_flat or paths == [()]):
            return None
        whole = np.stack(list(rows.arrays.values()), 1) if is_flat else rows.arrays[()]
        part = self._subscripts.read(whole, slice(rows.length))
        return part.copy() if type(part) is not ArrayHandle or len(part) else np.array([])

    def expand(self, items: Value) -> None:
        """Put the items back."""
        if (rows := rows_of(items)) is not None:
            if self._trace.is_in_region and not self._journal.is_new(items):
                self._trace.cannot_stage("it uses the whole of a list that it also appends to")
            items[:] = [self._row(rows, k) for k in range(int(rows.length))]
            self.converted.pop(id(items), None)

    def expand_those_in_use(self, depth: int) -> None:
        """Those that were converted that deep in operators, and that anyone but us still holds."""
        for is_collected in (False, True):
            for key in [key for key, (_, level) in self.converted.items() if level >= depth]:
                if sys.getrefcount(self.converted[key][0]) <= _UNSHARED:
                    del self.converted[key]
                elif is_collected or len(self.converted) > 100:
                    self.expand(self.converted[key][0])
                else:
                    gc.collect()
                    break

    # ----- Writing -----

    def append(self, items: list[Value], item: Value) -> None:
        self._changes.require_unfrozen(items)
        rows = rows_of(items)
        if self._is_at_hand(items):
            if rows is not None and rows.admit(item):
                self._enlarge(items, 1)
                self._add(rows, item)
            else:
                self.expand(items)
                self._journal.note(whole_place(items))
                items.append(item)
            return
        self._journal.frames[-1].count_appended(id(items), 1, 1)
        if rows is not None and id(items) in self._room and rows.admit(item):
            self._add(rows, item)
        else:
            self._wish(items, ItemLayout.of(item))

    def set_item(self, items: list[Value], index: Value, item: Value) -> None:
        self._changes.require_unfrozen(items)
        if (rows := rows_of(items)) is None or not rows.admit(item):
            if not self._is_at_hand(items):
                self._wish(items, ItemLayout.of(item))
                return
            self._convert(items, ItemLayout.of(item))
            rows = items[0]
        self._store(rows, self._position(rows, index), item)

    def _is_at_hand(self, items: list[Value]) -> bool:
        """Whether no loop or branch has begun since the list was made."""
        return not self._trace.is_in_region or self._journal.is_new(items)

    def _add(self, rows: Rows, item: Value) -> None:
        self._store(rows, rows.length, item)
        self._journal.store(attribute_place(rows, "length"), rows.length + 1)

    def _store(self, rows: Rows, position: Value, item: Value) -> None:
        with self._changes.writing_our_own():
            for path, array in rows.arrays.items():
                self._subscripts.write(array, position, trees.at(item, path))
        self._protect(rows, [item])

    def _protect(self, rows: Rows, items: Sequence[Value]) -> None:
        """We keep copies where Python keeps the objects, so neither may change from now on."""
        for path, array in rows.arrays.items():
            if path:
                self._changes.freeze(x for item in items for x in trees.holders(item, path))
            if array.ndim > 1:
                self._changes.freeze([buffer := buffer_of(array)])
                for item in items:
                    self._changes.aliases.link_to_list(
                        buffer, self._changes.memory_in(trees.at(item, path))
                    )

    # ----- Making room, which happens outside the loop -----

    def _wish(self, items: list[Value], layout: ItemLayout) -> None:
        birth = self._journal.birth_of(items)
        if not next(frame for frame in self._journal.frames[1:] if frame.started > birth).is_loop:
            self._trace.cannot_stage("it changes the length of a list on one side of a branch")
        if id(items) in self._wishes:
            layout = layout.joined(self._wishes[id(items)][1])
        self._wishes[id(items)] = items, layout

    def needs(self, frame: Frame, steps: int) -> dict[int, int]:
        """After a pass of a loop, the room that is missing in the lists that it is the first around."""
        found = {}
        for key in {*frame.appended, *self._wishes}:
            items = (self._wishes.get(key) or self.converted[key])[0]
            room = frame.appended.get(key, (0, 0))[1] * steps
            is_ours = len(self._journal.frames) == 1 or self._journal.is_new(items)
            if is_ours and (key in self._wishes or room > self._room[key]):
                found[key] = room
        return found

    def prepare(self, needs: dict[int, int]) -> Iterator[tuple[list[Value], list[Value]]]:
        """Yields each list that it converts, with what that held."""
        for key, room in needs.items():
            if key in self._wishes:
                items, layout = self._wishes.pop(key)
                yield items, items.copy()
                self._convert(items, layout)
            self._room[key] = room
            self._enlarge(self.converted[key][0], room)

    def finish(
        self, frame: Frame | None, fewest: int, most: int, lengths: dict[int, Value]
    ) -> None:
        """After a loop of that many steps. It has failed if there is no frame."""
        for key, (low, high) in frame.appended.items() if frame else ():
            if key not in lengths:
                self._journal.frames[-1].count_appended(key, low * fewest, high * most)
            elif low * fewest == high * most and type(lengths[key]) is int:
                rows = self.converted[key][0][0]
                self._journal.store(attribute_place(rows, "length"), lengths[key] + low * fewest)
        for key in lengths:
            self._room.pop(key, None)
        if len(self._journal.frames) == 1:
            self._wishes.clear()

    def _convert(self, items: list[Value], layout: ItemLayout) -> None:
        if (rows := rows_of(items)) is None:
            rows = Rows.of(items, layout.joined(ItemLayout.of_all(items)) if items else layout)
            self._protect(rows, items)
        else:
            rows = rows.widened(layout)
        if not rows.arrays:
            raise Mismatch("it appends other things than numbers to a list")
        self._journal.note(whole_place(items))
        items[:], self.converted[id(items)] = [rows], (items, len(active_traces.get()))
        self._date(items)

    def _enlarge(self, items: list[Value], room: int) -> None:
        rows = items[0]
        if room > _MOST_ITEMS * 64:
            width = sum(math.prod(form.shape) for form in rows.layout.forms.values())
            room = min(_MOST_ITEMS, _MOST_NUMBERS // max(width, 1))
        for path, array in rows.arrays.items() if room else ():
            more: Array = np.broadcast_to(array.dtype.type(0), (room, *array.shape[1:]))
            whole = core.concatenate(opened(array), more, axis=0) if len(array) else more
            rows.arrays[path] = ArrayHandle(whole)
            self._changes.aliases.link(
                buffer_of(rows.arrays[path]), self._changes.aliases.of(buffer_of(array))
            )
        self._protect(rows, [])
        self._date(items)

    def _date(self, items: list[Value]) -> None:
        """They are as old as the list."""
        rows, birth = items[0], self._journal.birth_of(items)
        self._journal.note_new(rows, birth)
        for array in rows.arrays.values():
            buffer_of(array).born = birth


def _references_of_a_list_in_a_table() -> int:
    table: dict[int, tuple[list[Value], int]] = {0: ([], 0)}
    return sys.getrefcount(table[0][0])


_UNSHARED = _references_of_a_list_in_a_table()
