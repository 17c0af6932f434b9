"""Schedules loops and branches. Each of their regions is a schedule of its own, inside one step.

A value that a loop carries stays in one piece of memory, its slot. So does an array that a branch
may write to. That is why a write to one element costs one element.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence

from .fuse import Access, Allocation, Kernel, Schedule
from .graph import Node, Region, last_readers
from .program import Program
from .views import View


@dataclasses.dataclass(eq=False)
class Nest:
    """A loop with its count, or a branch with its condition."""

    node: Node
    test: Access
    bodies: list[Body]
    numbers: dict[str, Allocation]  # for its "steps" and its "row", if they are needed


@dataclasses.dataclass(eq=False)
class Routine:
    node: Node
    buffers: list[Allocation]  # of its operands, and last of its result


class Body(Schedule):
    """The schedule of one region, which sees the memory around it through allocations of its own."""

    def __init__(
        self,
        program: Program,
        region: Region,
        outside: dict[Node, Allocation] | None = None,
        lent: Sequence[Node] = (),
    ) -> None:
        """It may overwrite those of the nodes ``outside`` that are ``lent``."""
        self.program, self.region, self._lent = program, region, set(lent)
        self.columns: dict[Allocation, Node] = {}  # those in the row of a table
        self._outside: dict[Allocation, Allocation] = {}
        self._outcomes: dict[tuple[Node, object], Allocation] = {}
        nodes, is_root = program.nodes_of(region), region is program.root
        outputs = program.outputs if is_root else program.outputs_of(region)
        super().__init__(
            nodes,
            outputs if is_root else (),
            last_reader=last_readers(nodes, outputs, program.operands),
            buffers={node: self.seen(buffer) for node, buffer in (outside or {}).items()},
        )
        self.stop = None if region.stop is None else self._buffer(self._copied(region.stop))

    def seen(self, outer: Allocation) -> Allocation:
        if outer not in self._outside:
            self._outside[outer] = Allocation(outer.node, home=outer)
        return self._outside[outer]

    def all_bodies(self) -> Iterator[Body]:
        yield self
        for step in self.steps:
            for body in step.bodies if isinstance(step, Nest) else ():
                yield from body.all_bodies()

    def _can_overwrite(self, base: Node, reader: Node) -> bool:
        if not super()._can_overwrite(base, reader):
            return False
        return base in self._lent if base.region is not self.region else base.op != "recall"

    def _place(self, node: Node) -> None:
        match node.op:
            case "carried":
                pass
            case "index":
                self.buffers[node] = Allocation(node)
            case "recall":
                self.buffers[node] = self._column(node.attr)
            case "save":
                self._copy_into(self._column(node.inputs[0]), node.inputs[0])
            case "routine":
                buffers = [*map(self._buffer, node.inputs), Allocation(node)]
                self.buffers[node] = buffers[-1]
                self._append(Routine(node, buffers), buffers[:-1], buffers[-1:])
            case "loop" | "branch":
                self._nest(node)
            case "outcome" | "steps" | "row":
                part = node.attr if node.op == "outcome" else node.op
                self.buffers[node] = self._outcomes[node.inputs[0], part]
            case _:
                super()._place(node)

    def _column(self, node: Node) -> Allocation:
        self.columns[column := Allocation(node)] = node
        return column

    def _append(
        self, step: Nest | Routine, read: Sequence[Allocation], written: Sequence[Allocation]
    ) -> None:
        position = len(self.steps)
        for buffer in (*read, *written):
            buffer.last = position
        for buffer in written:
            buffer.written = position
            buffer.first = position if buffer.first < 0 else buffer.first
        self.steps.append(step)

    def _nest(self, node: Node) -> None:
        test = self._buffer(node.inputs[0].source)
        outside = {x: self._buffer(x) for x in self.program.reads(node)}
        bodies, slots = (self._loop if node.op == "loop" else self._branch)(node, outside)
        wanted = [x for x in self.region.nodes if x.op in ("steps", "row") and x.inputs[0] is node]
        numbers = {x.op: Allocation(x) for x in wanted if x in self.program.needed}
        for part, buffer in (*slots.items(), *numbers.items()):
            self._outcomes[node, part] = self.buffers[Node("slot", (), (), None, None)] = buffer
        self._append(
            Nest(node, Access(test, node.inputs[0].view), bodies, numbers),
            [test, *outside.values()],
            [*slots.values(), *numbers.values()],
        )

    def _loop(
        self, node: Node, outside: dict[Node, Allocation]
    ) -> tuple[list[Body], dict[int, Allocation]]:
        region, slots = node.attr[0], {}
        in_use = {*outside, node.inputs[0].source}
        for j in self.program.results_of(node):
            first = node.inputs[1 + j]
            if first not in in_use and self._can_overwrite(first, node):
                slots[j] = self._buffer(first)
                in_use.add(first)
            else:
                self._copy_into(slots.setdefault(j, Allocation(region.carried[j])), first)
        body = Body(self.program, region, outside | {region.carried[j]: slots[j] for j in slots})
        body._leave_results_in(slots)
        return [body], slots

    def _branch(
        self, node: Node, outside: dict[Node, Allocation]
    ) -> tuple[list[Body], dict[int, Allocation]]:
        lent = [x for x in outside if self._can_overwrite(x, node)]
        bodies = [Body(self.program, region, outside, lent) for region in node.attr]
        free, slots = {outside[x] for x in lent}, {}
        for j in self.program.results_of(node):
            results = [body.region.results[j] for body in bodies]
            homes = [body.buffers[x].home for body, x in zip(bodies, results) if x in body.buffers]
            like = Node("outcome", (), results[0].shape, results[0].dtype, j)
            slots[j] = next((x for x in homes if x in free), None) or Allocation(like)
            free.discard(slots[j])
        for body in bodies:
            body._leave_results_in(slots)
        return bodies, slots

    def _leave_results_in(self, slots: dict[int, Allocation]) -> None:
        """All at once, as in ``a, b = b, a``."""
        moves = {self.seen(slots[j]): self.region.results[j] for j in slots}
        moves = {slot: x for slot, x in moves.items() if self.buffers.get(x) is not slot}
        for slot, x in moves.items():
            moves[slot] = self._copied(x) if self.buffers.get(x.source) in moves else x
        for slot, x in moves.items():
            if x.size:
                self._copy_into(slot, x)

    def _copied(self, node: Node) -> Node:
        self._place(copy := Node("copy", [node], node.shape, node.dtype, None))
        return copy

    def _copy_into(self, buffer: Allocation, node: Node) -> None:
        after, home = buffer.last, self._home.get(node)
        if home is not None and home.position == after and _reads_in_step(home, buffer):
            after -= 1  # as in x = x + v, which needs no second pass
        self._store("store", Access(buffer, View.whole(node.shape)), False, [node], after)


def _reads_in_step(kernel: Kernel, buffer: Allocation) -> bool:
    """Whether each iteration of a kernel reads only the element of the buffer that is its own."""
    uses = [x for x in kernel.body if x.access is not None and x.access.buffer is buffer]
    own = View.whole(kernel.shape)
    return bool(kernel.shape) and all(x.op == "load" and x.access.view == own for x in uses)
