"""Writes loop forms as C."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from .build import EXPORT, source_of
from .fuse import Instruction
from .loops import Loops, is_sequential
from .passes import BlockPass, passes_of
from .statements import IDENTITY, Statements, block, c_type
from .vector_math import BlockCall, VectorFunction, block_calls

_SHORTEST_VECTOR_LOOP = 8
_WIDEST_VECTOR = 16  # numbers; a block is a multiple of this
_LONGEST_BLOCK = 128
_NUMBERS_IN_BLOCKS = 2048  # of all a loop's arrays together, which should stay in the first cache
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


def render(
    kernels: Sequence[Loops],
    nests: Sequence[str] = (),
    inlined: Sequence[Loops] = (),
    includes: Sequence[str] = (),
) -> str:
    """A C file with a function for each kernel, then those of the ``nests``, and a table of all."""
    instructions = [x for loops in (*kernels, *inlined) for x in loops.body]
    declarations = [f.declaration for f in vector_functions([*kernels, *inlined])]
    if any(x.dtype.kind == "c" for x in instructions):
        includes = ["complex.c", *includes]
    functions = [Function(loops).text(f"kernel{i}") for i, loops in enumerate(kernels)]
    names = [f"kernel{i}" for i in range(len(kernels))] + [f"nest{i}" for i in range(len(nests))]
    table = f"EXPORT int (*const kernels[])(char **, index) = {{{', '.join([*names, '0'])}}};\n"
    parts = [*map(source_of, includes), *declarations, "", *functions, *nests]
    return "\n".join([EXPORT, _PRELUDE, *parts, table])


def vector_functions(forms: Sequence[Loops]) -> list[VectorFunction]:
    """Those that the loops call. A loop that is not vectorised calls the C library."""
    bodies = [loops.body for loops in forms if _is_vectorised(loops)]
    return sorted({call.function for body in bodies for call in block_calls(body)})


def _is_vectorised(loops: Loops) -> bool:
    return (
        bool(loops.extents)
        and loops.extents[-1] >= _SHORTEST_VECTOR_LOOP
        and not is_sequential(loops.body)
        and not any(x.dtype.kind == "c" for x in loops.body)
    )


def _call(call: BlockCall) -> str:
    arrays = ", ".join(f"a{k}" for k in (*call.results, *call.operands))
    return f"{call.function.pointer}(length, {arrays});"


class Function(Statements):
    boolean = "index"  # as wide as the numbers that a mask selects between

    def __init__(self, loops: Loops, *at: Callable[[int, str], str]) -> None:
        super().__init__(loops, *at)
        self.vectorised = _is_vectorised(loops)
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
        if not self._shifts(level):
            return self._in_passes(level, start, stop)
        # Between the places where a roll wraps around, its addresses are plain offsets.
        cuts = [0, *self._shifts(level), self.loops.extents[level]]
        run = [
            f"const index from = cuts[run] > {start} ? cuts[run] : {start};",
            f"const index to = cuts[run + 1] < {stop} ? cuts[run + 1] : {stop};",
            *self._wraps(level, "from"),
            *self._in_passes(level, "from", "to"),
        ]
        return [
            f"static const index cuts[] = {{{', '.join(map(str, cuts))}}};",
            *block(f"for (int run = 0; run < {len(cuts) - 1}; run++)", run),
        ]

    def _pragma(self) -> str:
        clauses = ["reduction(|:failed)"] * any(x.op == "guard" for x in self.body)
        for k, x in self.reductions if self.in_registers else []:
            clauses.append(f"reduction({_OPENMP[x.attr]}:v{k})")
            clauses += [f"reduction(+:nan{k})"] * (x.attr in ("maximum", "minimum"))
        return " ".join(["#pragma omp simd", *clauses])

    def _in_passes(self, level: int, start: str, stop: str) -> list[str]:
        """Array ``ak`` holds the values of instruction ``k`` for one block."""
        inside = {k for k, x in enumerate(self.body) if self._depth_of(x) == self.depth}
        passes = passes_of(self.body, inside)
        if len(passes) == 1:
            return [self._pragma(), *self._for(level, start, stop, self._level(level + 1))]
        arrays = [k for each in passes for k in each.kept]
        arrays += [k for each in passes for call in each.calls for k in call.results]
        size = min(_NUMBERS_IN_BLOCKS // len(arrays), _LONGEST_BLOCK, self.loops.extents[level])
        size = max(math.ceil(size / _WIDEST_VECTOR), 1) * _WIDEST_VECTOR
        lines = [f"const index length = {stop} - first < {size} ? {stop} - first : {size};"]
        lines += [f"{self._type(k)} a{k}[{size}] __attribute__((aligned(64)));" for k in arrays]
        for each in passes:
            if each.kept or not each.calls:
                lines.append("#pragma omp simd" if each.calls else self._pragma())
                lines += block("for (index j = 0; j < length; j++)", self._pass(level, each))
            lines += map(_call, each.calls)
        return block(f"for (index first = {start}; first < {stop}; first += {size})", lines)

    def _pass(self, level: int, each: BlockPass) -> list[str]:
        return [
            f"const index i{level} = first + j;",
            *[f"const {self._type(k)} v{k} = a{k}[j];" for k in each.recalled],
            *[self._statement(k, self.body[k]) for k in each.computed],
            *[f"a{k}[j] = v{k};" for k in each.kept],
        ]

    def _type(self, k: int) -> str:
        return c_type(self.body[k].dtype, self.boolean)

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
