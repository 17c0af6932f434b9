"""A Python loop: its body runs until we know all that it changes, which is what the loop carries."""

from __future__ import annotations

import collections
import itertools
from collections.abc import Callable, Hashable, Sequence
from types import CellType
from typing import NamedTuple, TypeAlias

from ...mutable.watching import clock
from ...rule_types import Value
from ...tracer import Box
from ..boxes import RecordedBox
from ..control.flow import Pass, State
from ..control.tracing import Unstageable
from . import trees
from .changes import Changes
from .journal import DEAD, Frame, Place, cell_place
from .trees import Path

Slot: TypeAlias = tuple[Hashable, Path]  # the key of a place, and a path into its value


class LoopBody(NamedTuple):
    step: Callable[[Value], Value]  # takes an index, and returns whether that step is the last
    unset: Sequence[CellType]  # no step reads these before it has set them
    dead: Sequence[CellType]  # nor does anything after the loop


class BetterUnrolled(Unstageable):
    """There is nothing to gain, and so nothing to warn about."""


class Constant(BetterUnrolled):
    """Nothing in the loop depends on an argument of the compiled function."""


class Sharing:
    """Which arrays of a loop's state may be each other, or one from outside the loop."""

    def __init__(self) -> None:
        self.outside: dict[Slot, dict[int, object]] = {}
        self.pairs: set[tuple[Slot, Slot]] = set()

    def add(self, found: dict[Slot, dict[int, object]], is_new: Callable[[object], bool]) -> None:
        for slot, memory in found.items():
            older = {key: x for key, x in memory.items() if not is_new(x)}
            self.outside.setdefault(slot, {}).update(older)
        for a, b in itertools.permutations(found, 2):
            if next(iter(found[a])) in found[b]:
                self.pairs.add((a, b))

    def __len__(self) -> int:
        return len(self.pairs) + sum(map(len, self.outside.values()))

    def link(self, changes: Changes, found: dict[Slot, dict[int, object]]) -> None:
        own = {slot: next(iter(memory.values())) for slot, memory in found.items()}
        for slot, memory in own.items():
            changes.aliases.link(memory, self.outside.get(slot, {}).values())
        for a, b in self.pairs:
            if a in own and b in own:
                changes.aliases.link(own[a], [own[b]])


class Carry:
    """``after_pass`` may raise `Again`."""

    def __init__(
        self, changes: Changes, body: LoopBody, after_pass: Callable[[Frame], None]
    ) -> None:
        self._changes, self._journal, self._body = changes, changes.journal, body
        self._after_pass, self._began = after_pass, clock.now
        self._places: dict[Hashable, Place] = {}
        self._before: dict[Hashable, Value] = {}  # what each place holds when the loop starts
        self._after: dict[Hashable, Value] = {}  # and after the latest pass
        self._paths: dict[Hashable, list[Path]] = {}
        self._spoiled: dict[Hashable, Place] = {}
        self._sharing, self._at_end = Sharing(), Sharing()
        self._may_stop = self._uses_recorded = False
        self.frame: Frame  # of the latest pass

    def run(self, count: Value) -> bool:
        """Returns whether the loop always takes ``count`` steps."""
        changes, is_known = self._changes, not isinstance(count, Box)
        self._uses_recorded = not is_known
        finals = changes.trace.loop(count, self._pass, self._first, self._require_recorded)
        for place in self._spoiled.values():
            changes.spoil(place)
        arrays: dict[Slot, dict[int, object]] = {}
        for key, place in self._places.items():
            before, after = self._before[key], self._after[key]
            if after is DEAD:
                self._journal.store(place, DEAD)
                continue
            values = {path: finals[key, path] for path in self._paths[key]}
            new = changes.put(place, after if before is DEAD else before, values, [before, after])
            arrays |= self._arrays_in(key, new)
            if is_known and self._is_always_new(key):
                for holder in [x for path in values for x in trees.holders(new, path)]:
                    changes.unfreeze(holder)
        (self._at_end if is_known else self._sharing).link(changes, arrays)
        return is_known and not self._may_stop

    def _is_always_new(self, key: Hashable) -> bool:
        """Whether each step ends with lists and objects of its own, which nothing else holds."""
        holders = {
            (other, path[:length]): trees.at(after, path[:length])
            for other, after in self._after.items()
            for path in self._paths.get(other, ())
            for length in range(len(path))
        }
        counts = collections.Counter(map(id, holders.values()))
        own = [x for (other, _), x in holders.items() if other == key and not isinstance(x, tuple)]
        return all(
            self._is_new(x) and counts[id(x)] == 1 and not self._changes.is_frozen(x) for x in own
        )

    def _is_new(self, x: object) -> bool:
        return self._journal.birth_of(x) >= self.frame.started

    def _first(self, slot: Value) -> Value:
        key, path = slot
        if isinstance(
            first := self._changes.carried(self._places[key], self._before[key], path), Box
        ):
            self._uses_recorded |= _is_recorded(first)
        return first

    def _require_recorded(self) -> None:
        if not self._uses_recorded:
            raise Constant

    def _arrays_in(self, key: Hashable, value: Value) -> dict[Slot, dict[int, object]]:
        found = {
            (key, p): self._changes.candidates(self._places[key], value, p)
            for p in self._paths[key]
        }
        return {slot: memory for slot, memory in found.items() if memory}

    def _pass(self, index: Value, given: State) -> Pass:
        graph, size = self._changes.trace.graph, self._size()
        outer_use, graph.shallowest_use = graph.shallowest_use, graph.region.depth
        try:
            with self._journal.frame(is_loop=True) as self.frame:
                start = self._start(given)
                if (stop := self._body.step(index)) is True:
                    raise BetterUnrolled("its first step is its last")
                for cell in self._body.dead:
                    self._journal.store(cell_place(cell), DEAD)
                state = self._changed(start)
            self._uses_recorded |= graph.shallowest_use < graph.region.depth
        finally:
            self._changes.aliases.forget(self._is_new)
            graph.shallowest_use = min(outer_use, graph.shallowest_use)
        self._uses_recorded |= any(
            _is_recorded(x, graph.region.depth) for x in (stop, *state.values())
        )
        self._after_pass(self.frame)
        self._may_stop = stop is not False
        for key, before in self._before.items():
            self._changes.freeze(x for p in self._paths[key] for x in trees.holders(before, p))
        firsts = [self._arrays_in(key, before) for key, before in self._before.items()]
        self._sharing.add({k: x for found in firsts for k, x in found.items()}, self._is_new)
        return Pass(state, stop, self._size() == size)

    def _size(self) -> tuple[int, ...]:
        births = map(self._journal.birth_of, self._changes.aliases.in_lists.values())
        return len(self._spoiled), len(self._sharing), sum(birth <= self._began for birth in births)

    def _start(self, given: State) -> dict[Hashable, Value]:
        """Set up the state at the start of any step, and return what each place then holds."""
        for cell in self._body.unset:
            self._journal.store(place := cell_place(cell), DEAD)
            self._before.setdefault(place.key, DEAD)
            self._places[place.key], self._paths[place.key] = place, []
        for place in self._spoiled.values():
            self._changes.spoil(place)
        arrays: dict[Slot, dict[int, object]] = {}
        for key, place in self._places.items():
            if (before := self._before[key]) is not DEAD:
                values = {path: given[key, path] for path in self._paths[key]}
                arrays |= self._arrays_in(
                    key, self._changes.put(place, before, values, [before, self._after[key]])
                )
        self._sharing.link(self._changes, arrays)
        return {key: place.get() for key, place in self._places.items()}

    def _changed(self, start: dict[Hashable, Value]) -> State:
        changes, state, arrays = self._changes, State(), dict[Slot, dict[int, object]]()
        for key, (place, before) in list(self.frame.changes.items()):
            if changes.is_spoiled(after := place.get()):
                self._spoiled[key] = place
                for table in (self._places, self._paths, self._before):
                    table.pop(key, None)
            if key in self._spoiled:
                continue
            paths = list(trees.differences(start.get(key, before), after, self._is_new))
            if paths or key in self._places:
                self._places[key], self._after[key] = place, after
                self._before.setdefault(key, before)
                self._paths[key] = list(dict.fromkeys([*self._paths.get(key, ()), *paths]))
                state |= {(key, p): changes.carried(place, after, p) for p in self._paths[key]}
                arrays |= self._arrays_in(key, after)
        self._at_end = Sharing()
        for sharing in (self._sharing, self._at_end):
            sharing.add(arrays, self._is_new)
        return state


def _is_recorded(x: Value, above: float = float("inf")) -> bool:
    """Whether it depends on the arguments of the compiled function, or on a loop around that depth."""
    while isinstance(x, Box):
        if isinstance(x, RecordedBox):
            return x._graph_node.region.depth < above
        if hasattr(x, "_node") and _is_recorded(x._node.g, above):
            return True
        x = getattr(x, "_rows", x._value)
    return False
