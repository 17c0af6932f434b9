"""Notes each change to an array or an object, and turns what has changed into values to carry."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import cast

import numpy as np

from ...linear.outline import StructureTape
from ...mutable.buffers import Buffer
from ...mutable.opening import buffer_of, opened, wrapped
from ...mutable.shadows import Shadow, give_shadow, shadow_of
from ...mutable.watching import Watcher, watcher
from ...mutable.windows import Window
from ...numpy.arrays import SCALAR_TYPES, Array
from ...numpy.devices import is_array
from ...rule_types import Value
from ...tracer import Box, active_traces
from ..boxes import recorded_in
from ..control.taped import ControlTrace
from ..graph import BOOL
from ..lower import COMPILED_DTYPES, node_of
from . import trees
from .aliases import WHY, Aliases, memory_of
from .journal import DEAD, Journal, Place, array_place, contents_place
from .trees import Path

_WHY_FROZEN = "it changes an object in place that a loop or a branch also replaces or stores"


def current_changes() -> Changes:
    return cast(Changes, watcher.get())


class Changes(Watcher):
    def __init__(self, trace: ControlTrace) -> None:
        self.trace, self.journal, self.aliases = trace, Journal(), Aliases(trace)
        self._frozen: dict[int, object] = {}  # like spoiled arrays, but they may not change at all
        self._substitutes: set[int] = set()  # the ids of what stands for one of several objects
        self._is_paused = self._is_our_write = False

    @property
    def is_staging(self) -> bool:
        """A sparsity pattern has to see every step."""
        wants_pattern = StructureTape in map(type, active_traces.get())
        return not (self._is_paused or self.trace.failure or wants_pattern)

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        before, self._is_paused = self._is_paused, True
        try:
            yield
        finally:
            self._is_paused = before

    @contextlib.contextmanager
    def writing_our_own(self) -> Iterator[None]:
        """Into the array that holds the items of a list."""
        self._is_our_write = True
        try:
            yield
        finally:
            self._is_our_write = False

    def require(self, condition: Value) -> None:
        """A guard, whatever the example is."""
        if isinstance(box := opened(condition), Box):
            self.trace.graph.guard(node_of(self.trace.graph, box, BOOL))
            self.trace.has_examples = True
        elif not box:
            raise ValueError("The lengths do not fit.")

    def require_new_iterator(self, x: Value) -> None:
        """Its steps cannot be undone, so nothing may be staged that could need that."""
        if hasattr(type(x), "__next__") and not self.journal.is_new(x):
            if self.trace.is_in_region:
                self.trace.cannot_stage(
                    "it advances an iterator from outside; index a list instead"
                )
            self._is_paused = True

    def is_older_than_all_loops(self, array: Array) -> bool:
        regions = self.journal.frames[1:2]
        is_old = regions and self.journal.birth_of(memory_of(array)) < regions[0].started
        return bool(is_old and regions[0].is_loop and array.dtype in COMPILED_DTYPES)

    def close(self) -> None:
        self.aliases.clear()
        self._frozen.clear()

    # ----- Before a change -----

    def ask(self, step: str, *operands: Value) -> Value:
        """The answer of the hook of watched code."""
        raise NotImplementedError

    def step(self, name: str, *operands: Value) -> Value:
        """Take it as watched code would."""
        return self.ask(name, *operands)(*operands)

    def note_new(self, x: object) -> None:
        self.journal.note_new(x)
        self._substitutes.discard(id(x))

    def note_substitutes(self, value: Value, paths: Iterable[Path]) -> None:
        parts = [
            trees.at(value, path[:length]) for path in paths for length in range(len(path) + 1)
        ]
        self._substitutes.update(id(x) for x in parts if type(x) not in SCALAR_TYPES)

    def require_own_identity(self, values: Iterable[Value]) -> None:
        """For a step that asks which object each of them is."""
        if not self._substitutes.isdisjoint(map(id, values)):
            self.trace.cannot_stage("it asks which object a value is, and that depends on the path")

    def before_read(self, buffer: Buffer) -> None:
        if self.trace.is_in_region:
            self.journal.frames[-1].read.add(buffer)

    def before_change(self, place: Place) -> None:
        self.require_unfrozen(place.owner)
        self.journal.note(place)

    def require_unfrozen(self, owner: object) -> None:
        if self.is_frozen(owner):
            self.trace.cannot_stage(_WHY_FROZEN)

    def is_frozen(self, x: object) -> bool:
        return id(x) in self._frozen

    def freeze(self, objects: Iterable[object]) -> None:
        self._frozen |= {id(x): x for x in objects}

    def unfreeze(self, x: object) -> None:
        self._frozen.pop(id(x), None)

    def before_write(self, buffer: Buffer) -> None:
        if self._is_our_write:
            self.journal.note(contents_place(buffer))
        elif type(buffer) is not Window:  # which passes the write on
            self.before_change(contents_place(buffer))
            self._spoil_aliases(memory_of(buffer))

    def before_real_write(self, array: Array) -> None:
        """Before a store into a real array, which inside a region has to go through a shadow."""
        memory: Value = memory_of(array)
        if self.trace.is_in_region and not self.journal.is_new(memory):
            self._buffer_for(array, f"it writes into an array of {array.dtype}")
            return
        self._spoil_aliases(memory)
        if not self.journal.is_new(memory) and not shadow_of(memory):
            self.journal.note(array_place(memory))

    def _buffer_for(self, memory: Value, reason: str) -> Buffer:
        if isinstance(memory, Buffer):
            return memory
        if memory.dtype not in COMPILED_DTYPES or not memory.flags.writeable:
            self.trace.cannot_stage(reason)
        return give_shadow(memory)

    def _spoil_aliases(self, memory: object) -> None:
        for other in self.aliases.of(memory):
            self.spoil(contents_place(self._buffer_for(other, WHY)))

    def spoil(self, place: Place) -> None:
        if not self.is_spoiled(value := place.get()):
            self.journal.store(place, self.aliases.spoiled(value))

    def is_spoiled(self, x: Value) -> bool:
        return issubclass(type(x), Box) and x._trace is self.aliases

    # ----- Between the user's values and those that are carried -----

    def carried(self, place: Place, value: Value, path: Path) -> Value:
        """The engine's value of the number at a path."""
        if (leaf := trees.at(value, path)) is DEAD:
            return None
        number = leaf if isinstance(place.owner, Buffer) else opened(leaf)
        return number.copy("K") if type(number) is np.ndarray else number  # a shadow may spoil it

    def put(
        self, place: Place, template: Value, values: Mapping[Path, Value], sources: Sequence[Value]
    ) -> Value:
        """Store a value like ``template`` that has those numbers, and stands for any of ``sources``."""
        is_buffer = isinstance(place.owner, Buffer)
        new = trees.replaced(
            template, {k: x if is_buffer else wrapped(x) for k, x in values.items()}
        )
        for path in values:
            for holder in trees.holders(new, path):
                self.journal.note_new(holder)
                self.freeze([holder])
            if not is_buffer and _differ_in_layout([trees.at(x, path) for x in sources]):
                box = recorded_in(values[path])
                assert box is not None
                box._value = np.array(box._value, order="C")  # so that as much as can be is a view
                self.freeze([memory_of(trees.at(new, path))])
        self.note_substitutes(new, () if is_buffer else values)
        self.journal.store(place, new)
        if isinstance(shadow := place.owner, Shadow):  # we do not know which entries are traced
            shadow.note_write(shadow.layout, (...,), new, False)
        return new

    def candidates(self, place: Place, value: Value, path: Path) -> dict[int, object]:
        """All the memory that the array at a path may be, by id, and its own first."""
        return {} if isinstance(place.owner, Buffer) else self.memory_in(trees.at(value, path))

    def memory_in(self, x: Value) -> dict[int, object]:
        memory = memory_of(x)
        return {} if memory is None else {id(x): x for x in (memory, *self.aliases.of(memory))}


def _differ_in_layout(leaves: Sequence[Value]) -> bool:
    """That decides whether a write is allowed, and whether one through ``reshape`` arrives."""
    arrays: list[Value] = [
        x if type(x) is np.ndarray else buffer_of(x) and x._array for x in leaves if is_array(x)
    ]
    orders = {(x.flags.c_contiguous, x.flags.f_contiguous) for x in arrays}
    return len(orders) > 1 or not all(x.flags.writeable for x in arrays)
