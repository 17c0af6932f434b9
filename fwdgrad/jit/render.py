"""Writes loop forms as C. Only numbers and our own names reach the text."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from .elementwise import ELEMENTWISE, LIBRARY
from .fuse import Instruction
from .loops import Address, Loops, is_sequential

_STORED = {"b1": "unsigned char", "i4": "int", "i8": "index", "f4": "float", "f8": "double"}
_IN_REGISTER = _STORED | {"b1": "index"}  # as wide as the numbers that a mask selects between
_SHORTEST_VECTOR_LOOP = 8
_IDENTITY = {
    "add": "0",
    "multiply": "1",
    "maximum": "-__builtin_inf()",
    "minimum": "__builtin_inf()",
}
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


def render(kernels: Sequence[Loops], has_vector_form: Callable[[str], bool]) -> str:
    """A C file with one function for each kernel, and a table of them."""
    used = {(x.op, x.dtype) for loops in kernels for x in loops.body if x.op in LIBRARY}
    declarations = sorted(_declare(op, dtype, has_vector_form) for op, dtype in used)
    functions = [_Function(loops).text(f"kernel{i}") for i, loops in enumerate(kernels)]
    names = "".join(f"kernel{i}, " for i in range(len(kernels)))
    table = f"int (*const kernels[])(char **, index) = {{{names}0}};\n"
    return "\n".join([_PRELUDE, *declarations, "", *functions, table])


def _code(dtype: Any) -> str:
    return f"{dtype.kind}{dtype.itemsize}"


def _declare(op: str, dtype: Any, has_vector_form: Callable[[str], bool]) -> str:
    kind, name = _STORED[_code(dtype)], LIBRARY[op] + "f" * (dtype.itemsize == 4)
    arity = ELEMENTWISE[op].evaluate.nin  # type: ignore[attr-defined]
    simd = 'simd("notinbranch"), ' if has_vector_form(f"{'v' * arity}_{name}") else ""
    return f"__attribute__(({simd}const)) {kind} {name}({', '.join([kind] * arity)});"


def _literal(text: str) -> str:
    special = {
        "True": "1",
        "False": "0",
        "nan": '__builtin_nan("")',
        str(-(2**63)): f"-{2**63 - 1} - 1",
    }
    return special.get(text, text.replace("inf", "__builtin_inf()"))


def _indent(lines: Iterable[str]) -> list[str]:
    return [f"  {line}" for line in lines]


class _Function:
    """Instruction ``k`` defines ``vk``, loop ``d`` counts ``id``, and pointer ``n`` is ``pn``."""

    def __init__(self, loops: Loops) -> None:
        self.loops, self.body, self.depth = loops, loops.body, len(loops.extents)
        self.vectorised = (
            self.depth > 0
            and loops.extents[-1] >= _SHORTEST_VECTOR_LOOP
            and not is_sequential(loops.body)
        )
        self.reductions = [(k, x) for k, x in enumerate(self.body) if x.op == "reduce"]
        self.in_registers = self.depth > 0 and loops.reduced[-1]  # the running totals, that is

    def text(self, name: str) -> str:
        pointers = {x.access.pointer: _STORED[_code(x.dtype)] for x in self.body if x.access}
        lines = [f"{kind} *const p{n} = ({kind} *)p[{n}];" for n, kind in sorted(pointers.items())]
        lines.append("index failed = 0;")
        if self.depth:
            n, parts = self.loops.extents[0], self.loops.parts
            bounds = f"{n} * part / {parts}, stop = {n} * (part + 1) / {parts}"
            lines.append(f"const index start = {bounds if parts > 1 else f'0, stop = {n}'};")
        lines += [self._clear(instruction) for _, instruction in self.reductions]
        lines += [*self._level(0), "return failed;"]
        return "\n".join([f"static int {name}(char **p, index part) {{", *_indent(lines), "}", ""])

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
        return [
            f"for (index i{level} = {start}; i{level} < {stop}; i{level}++) {{",
            *_indent(body),
            "}",
        ]

    def _shifts(self, level: int) -> list[int]:
        return sorted({x.access.shifts[level] for x in self.body if x.op == "load"} - {0})

    def _wraps(self, level: int, at: str) -> list[str]:
        n = self.loops.extents[level]
        return [
            f"const index roll{level}_{s} = {at} < {s} ? {n - s} : {-s};"
            for s in self._shifts(level)
        ]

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
            f"for (int run = 0; run < {len(cuts) - 1}; run++) {{",
            *_indent(run),
            "}",
        ]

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
        return f"for (index k = {first}; k < {last}; k++) p{x.access.pointer}[k] = {_IDENTITY[x.attr]};"

    def _with_totals(self, loop: list[str]) -> list[str]:
        before, after = [], []
        for k, x in self.reductions:
            kind = _IN_REGISTER[_code(x.dtype)]
            before.append(f"{kind} v{k} = {_IDENTITY[x.attr]};")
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

    # ----- Statements -----

    def _element(self, address: Address, extra: str = "") -> str:
        terms = [extra] if extra else []
        for d, (stride, shift) in enumerate(zip(address.strides, address.shifts)):
            if stride:
                i = f"(i{d} + roll{d}_{shift})" if shift else f"i{d}"
                terms.append(i if stride == 1 else f"{i} * {stride}")
        return f"p{address.pointer}[{' + '.join(terms) or 0}]"

    def _expression(self, op: str, x: Instruction, *operands: str) -> str:
        typed = self.body[x.operands[-1]].dtype  # a comparison's own type says nothing of it
        masks = self.vectorised and x.dtype.kind == "f"
        pick = f"pick_{_STORED[_code(x.dtype)]}" if masks else "pick"
        return ELEMENTWISE[op].code.format(*operands, f="f" * (typed.itemsize == 4), pick=pick)

    def _statement(self, k: int, x: Instruction) -> str:
        operands = [f"v{i}" for i in x.operands]
        match x.op:
            case "guard":
                return f"failed |= !{operands[0]};"
            case "store" | "scatter":
                return f"{self._element(x.access, *operands[1:])} {'+' * x.attr}= {operands[0]};"
            case "reduce":
                return self._accumulate(k, x, operands[0])
            case "literal":
                value = _literal(x.attr)
            case "load" | "gather":
                value = self._element(x.access, *operands) + " != 0" * (x.dtype.kind == "b")
            case _:
                value = self._expression(x.op, x, *operands)
        return f"const {_IN_REGISTER[_code(x.dtype)]} v{k} = {value};"
