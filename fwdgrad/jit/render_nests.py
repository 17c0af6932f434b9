"""Writes a loop or a branch as one C function, with the kernels of its regions inside it."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

from .elementwise import ELEMENTWISE
from .fuse import Access, Allocation, CallStep, Kernel
from .graph import Node, Region
from .loops import Loops, loop_form
from .nests import Body, Nest, Routine
from .program import Program
from .render import Function
from .statements import block, c_type

_LOCAL = 256  # elements; smaller buffers are variables of the function
_COPIED_IN = 16  # elements; so are these, although they also have memory outside it
_WORK_BETWEEN_POLLS = 1 << 26  # instructions, after which Python looks for a Ctrl-C


class Table(NamedTuple):
    """The residuals of a region: where each lies in a row, in bytes."""

    number: int
    offsets: dict[Node, int]
    row_size: int


def tables_of(program: Program) -> dict[Region, Table]:
    tables = {}
    for number, (region, nodes) in enumerate(program.kept.items()):
        sizes = [math.ceil(x.size * x.dtype.itemsize / 8) * 8 for x in nodes]
        starts = list(itertools.accumulate(sizes, initial=0))
        tables[region] = Table(number, dict(zip(nodes, starts)), starts[-1])
    return tables


class Shared(NamedTuple):
    """What all the functions of a library add to."""

    kernels: dict[Loops, int]  # those that threads share, which are functions of their own
    calls: list[CallStep]
    tables: dict[Region, Table]


class NestFunction:
    """``pointers`` are the buffers that the function is given, in order."""

    def __init__(self, nest: Nest, shared: Shared) -> None:
        self._shared = shared
        self._bodies = [inner for body in nest.bodies for inner in body.all_bodies()]
        self._numbers = {body.region: n for n, body in enumerate(self._bodies)}
        self._columns = {x: (body, x.node) for body in self._bodies for x in body.columns}
        self._own = {x for body in self._bodies for x in body.buffers.values() if x.home is None}
        self._names: dict[Allocation, str] = {}
        self._locals: set[Allocation] = set()
        self.pointers: list[Allocation] = []
        self.inlined: list[Loops] = []
        self._start: list[str] = []
        self._end: list[str] = []
        self._code = self._nest(nest)

    @property
    def own_buffers(self) -> list[Allocation]:
        """Those that only this function uses, and that are too large to be its variables."""
        return [x for x in self.pointers if x in self._own]

    def text(self, name: str) -> str:
        start = [
            "struct run *const run = (struct run *)context;",
            f"index patience = {_WORK_BETWEEN_POLLS};",
        ]
        lines = [*start, *self._start, *self._code, *self._end, "return 0;"]
        return "\n".join([*block(f"static int {name}(char **p, index context)", lines), ""])

    # ----- Memory -----

    def _element(self, buffer: Allocation, offset: int, position: str = "") -> str:
        while buffer.home is not None:
            buffer = buffer.home
        if buffer not in self._names:
            self._names[buffer] = self._declared(buffer)
        if buffer in self._locals and buffer.node.size == 1:
            return self._names[buffer]
        return (
            f"{self._names[buffer]}[{' + '.join(filter(None, [position, str(offset or '')])) or 0}]"
        )

    def _declared(self, buffer: Allocation) -> str:
        node, name = buffer.node, f"b{len(self._names)}"
        kind = c_type(node.dtype, "unsigned char")
        if buffer in self._columns:
            reader = self._numbers[self._columns[buffer][0].region]
            table = self._shared.tables[node.region]
            return f"(({kind} *)(row{reader}_{table.number} + {table.offsets[node]}))"
        variable = f"{kind} {name}{f'[{node.size or 1}]' * (node.size != 1)};"
        if buffer in self._own and node.size <= _LOCAL:
            self._locals.add(buffer)
            self._start.append(variable)
            return name
        pointer = f"({kind} *)p[{len(self.pointers)}]"
        self.pointers.append(buffer)
        if buffer in self._own or node.size > _COPIED_IN:
            self._start.append(f"{kind} *const {name} = {pointer};")
            return name
        self._locals.add(buffer)
        self._start.append(variable)
        for i in range(node.size):
            own = name if node.size == 1 else f"{name}[{i}]"
            self._start.append(f"{own} = ({pointer})[{i}];")
            if node.op not in ("input", "constant", "result"):
                self._end.append(f"({pointer})[{i}] = {own};")
        return name

    def _scalar(self, access: Access) -> str:
        node = access.buffer.node
        return str(int(node.attr)) if node.is_uniform else self._element(*_start_of(access))

    def _addresses(self, places: list[tuple[Allocation, int]]) -> str:
        return f"(char *[]){{{''.join(f'(char *)&{self._element(*x)}, ' for x in places)}0}}"

    # ----- Steps -----

    def _steps(self, body: Body) -> Iterator[str]:
        for step in body.steps:
            if isinstance(step, Kernel):
                yield from self._kernel(step)
            elif isinstance(step, Nest):
                yield from self._nest(step)
            elif isinstance(step, Routine):
                name, *sizes = step.node.attr
                arrays = [f"&{self._element(x, 0)}" for x in step.buffers]
                yield f"{name}({', '.join([*map(str, sizes), *arrays])});"
            else:
                buffers = [*[x.buffer for x in step.operands], *step.results.values()]
                addresses = self._addresses([(x, 0) for x in buffers])
                yield f"if (run->ask(run, {len(self._shared.calls)}, {addresses})) return RAISED;"
                self._shared.calls.append(step)

    def _kernel(self, kernel: Kernel) -> list[str]:
        loops, places = loop_form(kernel)
        if loops.parts > 1:
            number = self._shared.kernels.setdefault(loops, len(self._shared.kernels))
            call = f"run->split(run, kernel{number}, {self._addresses(places)}, {loops.parts})"
            return [f"if ({call}) return FAILED_INSIDE;"]
        function = Function(loops, lambda n, position: self._element(*places[n], position))
        self.inlined.append(loops)
        return block("", function.inline("return FAILED_INSIDE;"))

    def _nest(self, nest: Nest) -> list[str]:
        if nest.node.op == "loop":
            return block("", self._loop(nest, nest.bodies[0]))
        then, otherwise = (
            [*self._first_row(nest, x), *self._room(x, "1"), *self._step(x, "0")]
            for x in nest.bodies
        )
        return [*block(f"if ({self._scalar(nest.test)})", then), *block("else", otherwise)]

    def _loop(self, nest: Nest, body: Body) -> Iterator[str]:
        n = self._numbers[body.region]
        yield f"const index count{n} = {self._scalar(nest.test)};"
        yield from self._first_row(nest, body)
        index = f"count{n} - 1 - step{n}" if body.region.is_reversed else f"step{n}"
        lines = [
            f"const index index{n} = {index};",
            f"step{n}++;",
            *block(
                f"if (__builtin_expect((patience -= {_work(body)}) < 0, 0))",
                [
                    f"patience = {_WORK_BETWEEN_POLLS};",
                    "if (run->ask(run, POLL, 0)) return RAISED;",
                ],
            ),
        ]
        if body.region.index in body.buffers:
            lines.append(f"{self._element(body.buffers[body.region.index], 0)} = index{n};")
        if body.stop is not None:
            lines += self._room(body, f"step{n}")
        lines += self._step(body, f"index{n}")
        if body.stop is not None:
            lines.append(f"if ({self._element(body.stop, 0)}) break;")
        if body.stop is None:  # all at once
            yield from self._room(body, f"count{n}")
        yield f"index step{n} = 0;"
        yield from block(f"while (step{n} < count{n})", lines)
        if "steps" in nest.numbers:
            yield f"{self._element(nest.numbers['steps'], 0)} = step{n};"

    def _first_row(self, nest: Nest, body: Body) -> Iterator[str]:
        """A table starts afresh, unless the rows of its region's earlier runs are still to be read."""
        if (table := self._shared.tables.get(body.region)) is not None:
            row, used = body.region.row, f"run->tables[{table.number}].used"
            is_kept = row in body.program.kept.get(row.region, ())
            yield f"const index first{self._numbers[body.region]} = {used if is_kept else 0};"
            yield f"{self._element(nest.numbers['row'], 0)} = first{self._numbers[body.region]};"

    def _room(self, body: Body, rows: str) -> Iterator[str]:
        if (table := self._shared.tables.get(body.region)) is not None:
            last = f"first{self._numbers[body.region]} + {rows}"
            yield f"if (no_room(run, {table.number}, {last})) return RAISED;"

    def _step(self, body: Body, index: str) -> Iterator[str]:
        n, tables = self._numbers[body.region], self._shared.tables
        if (table := tables.get(body.region)) is not None:
            yield self._row(n, table, f"first{n} + {index}")
        for earlier, first in body.program.recalls[body.region].items():
            yield self._row(
                n, tables[earlier], f"{self._element(body.buffers[first], 0)} + {index}"
            )
        yield from self._steps(body)

    def _row(self, n: int, table: Table, row: str) -> str:
        start = f"run->tables[{table.number}].rows + ({row}) * {table.row_size}"
        return f"char *const row{n}_{table.number} = {start};"


def _start_of(access: Access) -> tuple[Allocation, int]:
    return access.buffer, access.view.offset


def _work(body: Body) -> int:
    """Roughly how many instructions a step takes, without the loops inside it."""
    work = 1
    for step in body.steps:
        if isinstance(step, Kernel):
            costs = [ELEMENTWISE[x.op].cost if x.op in ELEMENTWISE else 1 for x in step.body]
            work += sum(costs) * math.prod(step.shape)
        elif isinstance(step, Nest) and step.node.op == "branch":
            work += max(map(_work, step.bodies))
        elif isinstance(step, Routine):
            work += step.node.attr[1] ** 3
    return work
