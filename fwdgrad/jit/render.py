"""Writes loop forms as C."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from importlib import resources
from typing import Any

from .elementwise import ELEMENTWISE, LIBRARY
from .fuse import Instruction
from .loops import Loops, is_sequential
from .statements import IDENTITY, Statements, block, c_type

_SHORTEST_VECTOR_LOOP = 8
_OPENMP = {"add": "+", "multiply": "*", "maximum": "max", "minimum": "min"}

_PRELUDE = """\
typedef long long index;

/* A selection by bit masks: with ?: the compiler moves work into branches, and cannot vectorise. */
#define DEFINE_PICK(number, bits) \\
  static inline __attribute__((always_inline)) \\
  number pick_##number(bits condition, number a, number b) { \\
    union { number n; bits b; } x = {a}, y = {b}; \\
    x.b = (x.b & -condition) | (y.b & ~-condition); \\
    return x.n; \\
  }
DEFINE_PICK(double, index)
DEFINE_PICK(float, int)
#define pick(condition, a, b) ((condition) ? (a) : (b))
"""


def source_of(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text()


def render(
    kernels: Sequence[Loops],
    has_vector_form: Callable[[str], bool],
    nests: Sequence[str] = (),
    inlined: Sequence[Loops] = (),
    includes: Sequence[str] = (),
) -> str:
    """A C file with a function for each kernel, then those of the ``nests``, and a table of all."""
    instructions = [x for loops in (*kernels, *inlined) for x in loops.body]
    used = {(x.op, x.dtype) for x in instructions if x.op in LIBRARY and x.dtype.kind == "f"}
    declarations = sorted(_declare(op, dtype, has_vector_form) for op, dtype in used)
    if any(x.dtype.kind == "c" for x in instructions):
        includes = ["complex.c", *includes]
    functions = [Function(loops).text(f"kernel{i}") for i, loops in enumerate(kernels)]
    names = [f"kernel{i}" for i in range(len(kernels))] + [f"nest{i}" for i in range(len(nests))]
    table = f"int (*const kernels[])(char **, index) = {{{', '.join([*names, '0'])}}};\n"
    parts = [*map(source_of, includes), *declarations, "", *functions, *nests]
    return "\n".join([_PRELUDE, *parts, table])


def _declare(op: str, dtype: Any, has_vector_form: Callable[[str], bool]) -> str:
    kind, name = c_type(dtype), LIBRARY[op] + "f" * (dtype.itemsize == 4)
    arity = ELEMENTWISE[op].evaluate.nin  # type: ignore[attr-defined]
    simd = 'simd("notinbranch"), ' if has_vector_form(f"{'v' * arity}_{name}") else ""
    return f"__attribute__(({simd}const)) {kind} {name}({', '.join([kind] * arity)});"


class Function(Statements):
    boolean = "index"  # as wide as the numbers that a mask selects between

    def __init__(self, loops: Loops, *at: Callable[[int, str], str]) -> None:
        super().__init__(loops, *at)
        self.vectorised = (
            self.depth > 0
            and loops.extents[-1] >= _SHORTEST_VECTOR_LOOP
            and not is_sequential(loops.body)
            and not any(x.dtype.kind == "c" for x in loops.body)
        )
        self.in_registers = self.depth > 0 and loops.reduced[-1]  # the running totals, that is

    def text(self, name: str) -> str:
        pointers = {
            x.access.pointer: c_type(x.dtype, "unsigned char") for x in self.body if x.access
        }
        lines = [f"{kind} *const p{n} = ({kind} *)p[{n}];" for n, kind in sorted(pointers.items())]
        lines += [*self._code(), "return failed;"]
        return "\n".join([*block(f"static int {name}(char **p, index part)", lines), ""])

    def inline(self, on_failure: str) -> list[str]:
        """For a kernel of one part, inside another function."""
        has_guard = any(x.op == "guard" for x in self.body)
        part = ["const index part = 0;"] * bool(self.reductions)
        return [*part, *self._code(), *[f"if (failed) {on_failure}"] * has_guard]

    def _library_prefix(self) -> str:
        """As built-ins, a sine and a cosine become one call, which would keep a loop scalar."""
        return "" if self.vectorised else "__builtin_"

    def _code(self) -> list[str]:
        lines = ["index failed = 0;"]
        if self.depth:
            n, parts = self.loops.extents[0], self.loops.parts
            bounds = f"{n} * part / {parts}, stop = {n} * (part + 1) / {parts}"
            lines.append(f"const index start = {bounds if parts > 1 else f'0, stop = {n}'};")
        lines += [self._clear(instruction) for _, instruction in self.reductions]
        return [*lines, *self._level(0)]

    def _level(self, level: int) -> list[str]:
        """The code that lies inside ``level`` loops."""
        lines = [
            self._statement(k, x) for k, x in enumerate(self.body) if self._depth_of(x) == level
        ]
        if level == self.depth:
            return lines
        start, stop = ("start", "stop") if level == 0 else ("0", str(self.loops.extents[level]))
        if level < self.depth - 1 or not self.vectorised:
            loop = self._for(
                level, start, stop, [*self._wraps(level, f"i{level}"), *self._level(level + 1)]
            )
        else:
            loop = self._vector_loop(level, start, stop)
        return lines + (
            self._with_totals(loop) if level == self.depth - 1 and self.in_registers else loop
        )

    def _depth_of(self, x: Instruction) -> int:
        """A literal or a load stands outside the loops that it does not vary with."""
        if x.op == "load":
            return max((d + 1 for d, stride in enumerate(x.access.strides) if stride), default=0)
        return 0 if x.op == "literal" else self.depth

    def _for(self, level: int, start: str, stop: str, body: list[str]) -> list[str]:
        return block(f"for (index i{level} = {start}; i{level} < {stop}; i{level}++)", body)

    def _vector_loop(self, level: int, start: str, stop: str) -> list[str]:
        clauses = ["reduction(|:failed)"] * any(x.op == "guard" for x in self.body)
        for k, x in self.reductions if self.in_registers else []:
            clauses.append(f"reduction({_OPENMP[x.attr]}:v{k})")
            clauses += [f"reduction(+:nan{k})"] * (x.attr in ("maximum", "minimum"))
        pragma, body = " ".join(["#pragma omp simd", *clauses]), self._level(level + 1)
        if not self._shifts(level):
            return [pragma, *self._for(level, start, stop, body)]
        # Between the places where a roll wraps around, its addresses are plain offsets.
        cuts = [0, *self._shifts(level), self.loops.extents[level]]
        run = [
            f"const index from = cuts[run] > {start} ? cuts[run] : {start};",
            f"const index to = cuts[run + 1] < {stop} ? cuts[run + 1] : {stop};",
            *self._wraps(level, "from"),
            pragma,
            *self._for(level, "from", "to", body),
        ]
        return [
            f"static const index cuts[] = {{{', '.join(map(str, cuts))}}};",
            *block(f"for (int run = 0; run < {len(cuts) - 1}; run++)", run),
        ]

    def _pick(self, x: Instruction) -> str:
        return f"pick_{c_type(x.dtype)}" if self.vectorised and x.dtype.kind == "f" else "pick"

    # ----- Reductions -----

    def _results_per_part(self) -> int:
        return math.prod(n for n, gone in zip(self.loops.extents, self.loops.reduced) if not gone)

    def _total(self, x: Instruction) -> str:
        own_row = f"part * {self._results_per_part()}" if self.loops.reduced[0] else ""
        return self._element(x.access, own_row)

    def _clear(self, x: Instruction) -> str:
        count, stride = self._results_per_part(), x.access.strides[0]
        first, last = (
            (f"part * {count}", f"(part + 1) * {count}")
            if self.loops.reduced[0]
            else (f"start * {stride}", f"stop * {stride}")
        )
        element = self.at(x.access.pointer, "k")
        return f"for (index k = {first}; k < {last}; k++) {element} = {IDENTITY[x.attr]};"

    def _with_totals(self, loop: list[str]) -> list[str]:
        before, after = [], []
        for k, x in self.reductions:
            kind = c_type(x.dtype, self.boolean)
            before.append(f"{kind} v{k} = {IDENTITY[x.attr]};")
            if x.attr in ("maximum", "minimum"):  # OpenMP's would lose a NaN
                before.append(f"{kind} nan{k} = 0;")
                after.append(f"if (nan{k} != 0) v{k} = nan{k};")
            after.append(
                f"{self._total(x)} = {self._expression(x.attr, x, self._total(x), f'v{k}')};"
            )
        return before + loop + after

    def _accumulate(self, k: int, x: Instruction, value: str) -> str:
        total = f"v{k}" if self.in_registers else self._total(x)
        line = f"{total} = {self._expression(x.attr, x, total, value)};"
        if self.in_registers and x.attr in ("maximum", "minimum"):
            line += f" nan{k} += {self._expression('where', x, f'{value} != {value}', value, '0')};"
        return line
