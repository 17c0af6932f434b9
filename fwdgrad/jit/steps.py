"""Running a schedule, on the host or the GPU. The arrays of a run are in a list, by slot."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from ..numpy.arrays import Array
from .fuse import Allocation, CallStep, Schedule
from .python_calls import contiguous
from .views import viewer

Step = Callable[[list[Any]], None]


class Steps:
    """Each array is allocated just before the first step that writes it, and dropped after the last.

    Slot 0 is left to the back end.
    """

    def __init__(self, schedule: Schedule, buffers: Iterable[Allocation], xp: Any) -> None:
        self.slot_of = {buffer: slot for slot, buffer in enumerate(buffers, 1)}
        self._empty = xp.empty
        self._constants: list[Any] = [None] * (1 + len(self.slot_of))
        self._inputs: list[tuple[int, int]] = []
        self._outputs = [self.slot_of[buffer] for buffer in schedule.outputs]
        self._born, self._dying = (
            defaultdict(list),
            defaultdict(list),
        )  # by position in the schedule
        self._steps: list[tuple[list[Any], Step, list[int]]] = []
        for buffer, slot in self.slot_of.items():
            node = buffer.node
            if node.op == "constant":
                self._constants[slot] = xp.asarray(node.attr, order="C")
            elif node.op == "input":
                self._inputs.append((slot, node.attr))
            elif node.op != "result":
                self._born[buffer.first].append((slot, node.shape, node.dtype))
            self._dying[buffer.last].append(slot)

    def add(self, step: Step, positions: Sequence[int] = ()) -> None:
        """Append a step, which does the work of those at ``positions`` in the schedule."""
        born = [x for i in positions for x in self._born.pop(i, ())]
        self._steps.append((born, step, [x for i in positions for x in self._dying.pop(i, ())]))

    def add_call(self, step: CallStep, position: int) -> None:
        call = step.node.attr
        operands = [
            (self.slot_of[b], None if view == b.node.view else viewer(view, b.node.dtype))
            for b, view in step.operands
        ]
        results = [(self.slot_of[buffer], i) for i, buffer in step.results.items()]

        def run(slots: list[Any]) -> None:
            found = call([slots[s] if view is None else view(slots[s]) for s, view in operands])
            for slot, i in results:
                slots[slot] = found[i]

        self.add(run, [position])

    def run(self, inputs: Sequence[Array], first_slot: Any) -> list[Array]:
        slots, empty = self._constants.copy(), self._empty
        slots[0] = first_slot
        for slot, position in self._inputs:
            slots[slot] = contiguous(inputs[position])
        for born, step, dying in self._steps:
            for slot, shape, dtype in born:
                slots[slot] = empty(shape, dtype)
            step(slots)
            for slot in dying:
                slots[slot] = None
        return [slots[slot] for slot in self._outputs]
