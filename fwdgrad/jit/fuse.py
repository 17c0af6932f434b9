"""Gathers nodes into kernels, each of which makes one pass over one shape.

Nodes are taken in order. Each joins the kernel of an operand, or the latest one of its shape, if all
that it reads is ready by then, and else starts a new one. A value goes to memory only if another step
reads it.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ..numpy.arrays import Shape
from .graph import Node, last_readers
from .views import View

MAX_INSTRUCTIONS = 240  # in a kernel: the C compiler's time grows faster than a function's length
PART_SIZE, MAX_PARTS = 1 << 14, 32  # of the pieces of a reduction that threads share out


@dataclasses.dataclass(eq=False)
class Allocation:
    """Contiguous memory, and the positions of the steps that use it."""

    node: Node
    first: int = -1
    written: int = -1
    last: int = -1
    in_python: bool = False  # a call or the caller sees it, so it has to be a NumPy array
    home: Allocation | None = None  # if it only shows, inside a loop or a branch, one from outside


class Access(NamedTuple):
    buffer: Allocation
    view: View


class Instruction(NamedTuple):
    """An elementwise op, or literal, load, gather, store, scatter, reduce or guard."""

    op: str
    dtype: Any
    operands: tuple[int, ...] = ()  # earlier instructions
    attr: Any = None
    access: Any = None


@dataclasses.dataclass(eq=False)
class Kernel:
    position: int
    shape: Shape  # without axes of length one
    reduced: Shape = ()
    scatters: bool = False  # positions may repeat, so its iterations have to run in order
    parts: int = 0  # if a reduction fixes them: each part has its own partial result
    body: list[Instruction] = dataclasses.field(default_factory=list)
    values: dict[Node, int] = dataclasses.field(default_factory=dict)

    def has_room_for(self, reduced: Shape, scatters: bool) -> bool:
        if len(self.body) >= MAX_INSTRUCTIONS:
            return False
        if reduced:  # threads share a reduction, and would race in a scatter beside it
            return self.reduced in ((), reduced) and not self.scatters
        return not (scatters and self.reduced)

    def emit(self, *fields: Any, **named: Any) -> int:
        self.body.append(Instruction(*fields, **named))
        return len(self.body) - 1


class CallStep(NamedTuple):
    node: Node
    operands: list[Access]
    results: dict[int, Allocation]


def _squeeze(shape: Shape) -> Shape:
    return tuple(n for n in shape if n != 1) if 1 in shape else shape


def _aligned(node: Node) -> Node:
    """Look through a view that only adds or drops axes of length one."""
    if node.op == "view" and node.attr.squeezed() == View.whole(_squeeze(node.source.shape)):
        return node.source
    return node


def _parts_for_threads(shape: Shape, reduced: Shape) -> int:
    if 0 not in reduced:
        return 0
    return max(1, min(math.prod(shape) // PART_SIZE, shape[0] // 8, MAX_PARTS))


class Schedule:
    def __init__(
        self,
        nodes: Sequence[Node],
        outputs: Sequence[Node],
        reduction_parts: Callable[[Shape, Shape], int] = _parts_for_threads,
        last_reader: dict[Node, Node | None] | None = None,
        buffers: dict[Node, Allocation] | None = None,
    ) -> None:
        self._reduction_parts = reduction_parts
        self.steps: list[Any] = []  # kernels and calls, and the steps that `nests` adds
        self.buffers = buffers or {}
        self._last_reader = last_reader or last_readers(nodes, outputs)
        self._home: dict[Node, Kernel] = {}  # where each elementwise node is computed
        self._latest: dict[Shape, Kernel] = {}
        self._calls: dict[Node, CallStep] = {}
        for node in nodes:
            self._place(node)
        self.outputs = [self._buffer(node) for node in outputs]
        for buffer in self.outputs:
            buffer.in_python, buffer.last = True, len(self.steps)

    def _place(self, node: Node) -> None:
        match node.op:
            case "view" | "literal" | "zero":
                pass
            case "input" | "constant":
                self.buffers[node] = Allocation(node, in_python=True)
            case "call":
                self._call(node)
            case "result":
                position = len(self.steps) - 1
                buffer = self.buffers[node] = Allocation(node, position, position, position, True)
                self._calls[node.inputs[0]].results[node.attr] = buffer
            case "reduce":
                self._reduce(node)
            case "join":
                buffer = self.buffers[node] = Allocation(node)
                for region, piece in zip(node.attr, node.inputs):
                    self._store("store", Access(buffer, region), False, [piece])
            case "update" | "scatter":
                self._write(node)
            case "gather":
                source = self._buffer(node.inputs[0])
                kernel = self._kernel(node.shape, node.inputs[1:], after=source.written)
                source.last = max(source.last, kernel.position)
                view = View.whole(()) if node.attr is None else node.attr.squeezed()
                self._compute(kernel, node, node.inputs[1:], Access(source, view))
            case _:
                self._compute(self._kernel(node.shape, node.inputs), node, node.inputs)

    def _kernel(
        self,
        shape: Shape,
        operands: Sequence[Node],
        after: int = -1,
        reduced: Shape = (),
        scatters: bool = False,
    ) -> Kernel:
        """A kernel in which ``operands`` can be read, later than the step at ``after``."""
        shape = _squeeze(shape)
        # Scalar code runs in order, so it can read what it has just written.
        gap = 1 if shape else 0
        earliest, homes = after + gap, []
        for node in map(_aligned, operands):
            if node in self._home:
                earliest = max(earliest, self._home[node].position)
                if node not in self.buffers:  # joining its kernel saves a store
                    homes.append(self._home[node])
            elif not node.is_uniform:
                earliest = max(earliest, self._buffer(node.source).written + gap)
        for kernel in [*homes, self._latest.get(shape)]:
            if kernel and kernel.position >= earliest and kernel.has_room_for(reduced, scatters):
                break
        else:
            kernel = self._latest[shape] = Kernel(len(self.steps), shape)
            self.steps.append(kernel)
        kernel.scatters |= scatters
        return kernel

    def _compute(
        self, kernel: Kernel, node: Node, operands: Sequence[Node], access: Any = None
    ) -> None:
        fetched = tuple([self._fetch(kernel, operand) for operand in operands])
        kernel.values[node] = kernel.emit(node.op, node.dtype, fetched, access=access)
        self._home[node] = kernel

    def _fetch(self, kernel: Kernel, node: Node) -> int:
        node = _aligned(node)
        if node not in kernel.values:
            if node.is_uniform:
                kernel.values[node] = kernel.emit("literal", node.dtype, attr=node.attr.item())
            else:
                buffer = self._buffer(node.source)
                buffer.last = max(buffer.last, kernel.position)
                access = Access(buffer, node.view.squeezed())
                kernel.values[node] = kernel.emit("load", node.dtype, access=access)
        return kernel.values[node]

    def _buffer(self, node: Node) -> Allocation:
        """The memory of a node. One that lives in a register is stored from now on."""
        if node not in self.buffers:
            self.buffers[node] = buffer = Allocation(node)
            kernel = self._home.get(node) or self._kernel(node.shape, [node])
            self._emit_write(kernel, "store", Access(buffer, View.whole(node.shape)), False, [node])
        return self.buffers[node]

    def _store(
        self, op: str, access: Access, accumulate: bool, operands: Sequence[Node], after: int = -1
    ) -> None:
        scatters = op == "scatter" and not access.view.shape  # else it only moves a view
        kernel = self._kernel(operands[0].shape, operands, after, scatters=scatters)
        self._emit_write(kernel, op, access, accumulate, operands)

    def _emit_write(
        self, kernel: Kernel, op: str, access: Access, attr: Any, operands: Sequence[Node]
    ) -> None:
        buffer, fetched = access.buffer, tuple([self._fetch(kernel, x) for x in operands])
        kernel.emit(op, buffer.node.dtype, fetched, attr, Access(buffer, access.view.squeezed()))
        buffer.first = kernel.position if buffer.first < 0 else min(buffer.first, kernel.position)
        buffer.written = max(buffer.written, kernel.position)
        buffer.last = max(buffer.last, kernel.position)

    def _can_overwrite(self, base: Node, reader: Node) -> bool:
        foreign = base.is_uniform or base.op in ("input", "constant", "result", "view")
        return not foreign and self._last_reader[base] is reader

    def _write(self, node: Node) -> None:
        """Write into the base's own memory if nothing reads the base later, and else into a copy."""
        base, *operands = node.inputs
        if self._can_overwrite(base, node):
            buffer = self._buffer(base)
        else:
            buffer = Allocation(node)
            self._store("store", Access(buffer, View.whole(node.shape)), False, [base])
        self.buffers[node] = buffer
        if node.op == "update":
            self._store("store", Access(buffer, node.attr[0]), node.attr[1], operands, buffer.last)
        else:
            accumulate, view = node.attr
            access = Access(buffer, view or View.whole(()))
            self._store("scatter", access, accumulate, operands, buffer.last)

    def _reduce(self, node: Node) -> None:
        (operand,), (op, axes) = node.inputs, node.attr
        long_axes = [axis for axis, n in enumerate(operand.shape) if n != 1]
        reduced = tuple(i for i, axis in enumerate(long_axes) if axis in axes)
        kernel = self._kernel(operand.shape, [operand], reduced=reduced)
        kernel.reduced, shape = reduced, kernel.shape
        kernel.parts = self._reduction_parts(shape, reduced)
        target = node
        if kernel.parts > 1:
            target = Node("partial", (), (kernel.parts, *node.shape), node.dtype, None)
        buffer = self.buffers[target] = Allocation(target)
        kept = tuple(1 if i in reduced else n for i, n in enumerate(shape))
        self._emit_write(
            kernel, "reduce", Access(buffer, View.whole(kept).broadcast(shape)), op, [operand]
        )
        if target is not node:
            combined = Node("reduce", [target], node.shape, node.dtype, (op, (0,)))
            self._reduce(combined)
            self.buffers[node] = self.buffers[combined]

    def _call(self, node: Node) -> None:
        """A call comes after every step so far, and so after every guard that it depends on."""
        operands = [Access(self._buffer(x.source), x.view) for x in node.inputs]
        for buffer, _ in operands:
            buffer.in_python, buffer.last = True, len(self.steps)
        self._calls[node] = CallStep(node, operands, {})
        self.steps.append(self._calls[node])
