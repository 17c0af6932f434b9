"""A Python branch: both sides run from the same state, and what they change is merged."""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections.abc import Hashable, Iterator, Sequence
from types import CellType

from ...rule_types import Function, Value
from ..control.flow import State
from ..control.tracing import Again, Restart
from . import trees
from .changes import Changes
from .journal import DEAD, Frame, Place, cell_place
from .trees import Path


class SideFailed(BaseException):
    """One side has raised, or cannot be recorded."""

    def __init__(self, side: int, error: BaseException) -> None:
        self.side, self.error = side, error


class Merge:
    def __init__(
        self, changes: Changes, sides: Sequence[Function], dead: Sequence[CellType]
    ) -> None:
        self._changes, self._journal, self._sides, self._dead = (
            changes,
            changes.journal,
            sides,
            dead,
        )
        self._result = cell_place(CellType(DEAD))
        self._frames: list[Frame] = []
        self._ends: list[dict[Hashable, Value]] = []  # of each side, what each place holds
        self._places: dict[Hashable, Place] = {}
        self._paths: dict[Hashable, list[Path]] = {}
        self._memory: dict[tuple[Hashable, Path], list[dict[int, object]]] = {}

    def run(self, condition: Value) -> Value:
        """The merged result of the sides."""
        sides = [functools.partial(self._run_side, k) for k in (0, 1)]
        merged = self._changes.trace.branch(condition, sides)
        arrays: dict[tuple[Hashable, Path], dict[int, object]] = {}
        for key, place in self._places.items():
            values = [end[key] for end in self._ends]
            if any(map(self._changes.is_spoiled, values)):
                self._changes.spoil(place)
                continue
            paths, template = self._paths[key], values[values[0] is DEAD]
            if not any(x is DEAD for x in values):
                self._changes.freeze(x for v in values for p in paths for x in trees.holders(v, p))
            new = self._changes.put(
                place, template, {path: merged[key, path] for path in paths}, values
            )
            arrays |= {(key, path): self._changes.candidates(place, new, path) for path in paths}
        self._link(arrays)
        self._count_appended()
        result = self._result.get()
        self._journal.frames[-1].changes.pop(self._result.key, None)
        return result

    def _run_side(self, k: int) -> Function:
        try:
            with self._journal.frame() as frame:
                self._journal.store(self._result, self._sides[k]())
                if problem := self._changes.trace.problem:
                    raise problem
                for cell in self._dead:
                    self._journal.store(cell_place(cell), DEAD)
                self._ends.append({key: place.get() for key, (place, _) in frame.changes.items()})
        except (KeyboardInterrupt, Restart, Again):
            raise
        except BaseException as error:
            raise SideFailed(k, error) from None
        self._frames.append(frame)
        self._places |= {key: place for key, (place, _) in frame.changes.items()}
        return functools.partial(self._numbers_of, k)

    def _is_new(self, x: object) -> bool:
        return self._journal.birth_of(x) >= self._frames[0].started

    def _find_differences(self) -> None:
        for key, place in self._places.items():
            before = place.get()
            a, b = values = [end.setdefault(key, before) for end in self._ends]
            if a is DEAD or b is DEAD:
                a, b = DEAD, b if a is DEAD else a
            is_kept = any(map(self._changes.is_spoiled, values)) or (a is DEAD and b is before)
            self._paths[key] = [] if is_kept else list(trees.differences(a, b, self._is_new))

    def _numbers_of(self, k: int) -> State:
        if k == 0:
            self._find_differences()
        state: State = {}
        with self._at_end_of(k):
            for key, paths in self._paths.items():
                place, value = self._places[key], self._ends[k][key]
                for path in paths:
                    state[key, path] = self._changes.carried(place, value, path)
                    if memory := self._changes.candidates(place, value, path):
                        self._memory.setdefault((key, path), [{}, {}])[k] = memory
        return state

    @contextlib.contextmanager
    def _at_end_of(self, k: int) -> Iterator[None]:
        with self._journal.frame():
            for key, (place, _) in self._frames[k].changes.items():
                self._journal.store(place, self._ends[k][key])
            yield

    def _link(self, arrays: dict[tuple[Hashable, Path], dict[int, object]]) -> None:
        changes = self._changes
        own = {
            slot: next(iter(x.values())) for slot, x in arrays.items() if x and slot in self._memory
        }
        for slot, memory in own.items():
            older = [x for side in self._memory[slot] for x in side.values() if not self._is_new(x)]
            changes.aliases.link(memory, older)
        for a, b in itertools.combinations(own, 2):
            if any(
                ours and next(iter(ours)) in theirs
                for ours, theirs in zip(self._memory[a], self._memory[b])
            ):
                changes.aliases.link(own[a], [own[b]])

    def _count_appended(self) -> None:
        then, otherwise = (frame.appended for frame in self._frames)
        for key in then | otherwise:
            fewest, most = zip(then.get(key, (0, 0)), otherwise.get(key, (0, 0)))
            self._journal.frames[-1].count_appended(key, min(fewest), max(most))
