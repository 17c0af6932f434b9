"""Writes loop forms as CUDA, in which each iteration may belong to another thread."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from ..numpy.arrays import Shape
from .fuse import Instruction
from .loops import Loops
from .statements import IDENTITY, Statements, block, c_type

THREADS = 256  # in a block
_WARP = 32
_MAX_BLOCKS = 8192  # beyond that, a thread takes several iterations
_BUSY_BLOCKS = 1024  # about as many as a large GPU runs at once
_TERMS_PER_LANE = 4  # with fewer, to combine the lanes would take longer than their work

OPTIONS = ("--fmad=false",)  # round as the uncompiled function does
PRELUDE = """\
typedef long long index;

#define pick(condition, a, b) ((condition) ? (a) : (b))
#define inf() __longlong_as_double(0x7ff0000000000000LL)
#define inff() __int_as_float(0x7f800000)
"""


class Form(NamedTuple):
    """A kernel's parameters: its arrays, the offsets that are not zero, and a flag for guards."""

    loops: Loops
    by_value: tuple[bool, ...]  # for each array: whether it is one number from the host
    pointers: tuple[tuple[int, bool], ...]  # for each: its array, and whether it has an offset

    @property
    def has_guard(self) -> bool:
        return any(x.op == "guard" for x in self.loops.body)


class Tiling(NamedTuple):
    """How threads share a reduction. A block takes `rows` results, with `lanes` threads for each."""

    results: int
    terms: int  # of each result
    lanes: int

    @staticmethod
    def of(extents: Shape, reduced: Sequence[bool]) -> Tiling:
        terms = math.prod(n for n, gone in zip(extents, reduced) if gone)
        results = math.prod(extents) // terms
        # Neighbouring threads follow the last axis, so results along it get a warp's width.
        rows = 1 if reduced[-1] else min(_WARP, _power_of_two_within(2 * results - 1))
        if not reduced[-1] and results >= _BUSY_BLOCKS * THREADS:
            rows = THREADS
        lanes = min(THREADS // rows, _power_of_two_within(terms // _TERMS_PER_LANE))
        return Tiling(results, terms, lanes)

    @property
    def rows(self) -> int:
        return THREADS // self.lanes

    @property
    def tiles(self) -> int:
        return math.ceil(self.results / self.rows)


def _power_of_two_within(n: int) -> int:
    return 1 << max(n.bit_length() - 1, 0)


def reduction_parts(shape: Shape, reduced: Shape) -> int:
    """Few long rows are cut into parts, so that there are blocks for the whole GPU."""
    tiling = Tiling.of(shape, [axis in reduced for axis in range(len(shape))])
    worthwhile = tiling.terms // (2 * _TERMS_PER_LANE * tiling.lanes)
    return max(1, min(_BUSY_BLOCKS // tiling.tiles, worthwhile))


def launch_shape(loops: Loops) -> tuple[Shape, Shape]:
    """The grid and the block."""
    if any(loops.reduced):
        tiles = Tiling.of(loops.extents, loops.reduced).tiles
    else:
        tiles = math.ceil(math.prod(loops.extents) / THREADS)
    return (min(tiles, _MAX_BLOCKS), loops.parts), (THREADS if loops.extents else 1,)


def render(forms: Sequence[Form]) -> str:
    """A CUDA file with one kernel for each form. NVRTC has no headers, so it includes none."""
    kernels = [_Kernel(form).text(f"kernel{i}") for i, form in enumerate(forms)]
    return "\n".join([PRELUDE, *kernels]).replace("__builtin_", "")


class _Kernel(Statements):
    def __init__(self, form: Form) -> None:
        super().__init__(form.loops)
        self.form = form
        # A GPU divides 32-bit numbers several times faster.
        self.counter = "unsigned" if math.prod(form.loops.extents) < 2**31 else "index"

    def text(self, name: str) -> str:
        parameters, lines = self._parameters()
        if self.reductions:
            code = self._reduction()
        else:
            code = self._elementwise() if self.depth else self._iteration()
        if self.form.has_guard:
            parameters.append("int *flag")
            code = ["bool failed = 0;", *code, "if (failed) *flag = 1;"]
        head = f'extern "C" __global__ void __launch_bounds__({THREADS}) {name}'
        return "\n".join([*block(f"{head}({', '.join(parameters)})", lines + code), ""])

    def _parameters(self) -> tuple[list[str], list[str]]:
        """Those for the arrays and offsets, and the lines that make pointers of them."""
        pointers, by_value = self.form.pointers, self.form.by_value
        accesses = [(pointers[x.access.pointer][0], x) for x in self.body if x.access]
        written = {a for a, x in accesses if x.op not in ("load", "gather")}
        kinds = {a: "const " * (a not in written) + c_type(x.dtype) for a, x in accesses}
        arrays = [f"{kinds[a]} {'' if x else '*__restrict__ '}a{a}" for a, x in enumerate(by_value)]
        offsets = [f"index offset{n}" for n, (_, shifted) in enumerate(pointers) if shifted]
        lines = [
            f"{kinds[a]} *const p{n} = {'&' * by_value[a]}a{a}{f' + offset{n}' * shifted};"
            for n, (a, shifted) in enumerate(pointers)
        ]
        return arrays + offsets, lines

    def _coordinates(self, flat: str, reduced: bool) -> list[str]:
        """The indices of the reduced loops or of the others, from one that counts through them."""
        levels = [d for d in range(self.depth) if self.loops.reduced[d] == reduced]
        lines = []
        for d in levels:
            inner = math.prod(self.loops.extents[e] for e in levels if e > d)
            value = flat + f" / {inner}" * (inner > 1)
            value += f" % {self.loops.extents[d]}" * (d != levels[0])
            lines += [f"const index i{d} = {value};", *self._wraps(d, f"i{d}")]
        return lines

    def _for(self, name: str, start: str, stop: int, step: object, body: list[str]) -> list[str]:
        head = f"for ({self.counter} {name} = {start}; {name} < {stop}; {name} += {step})"
        return block(head, body)

    def _iteration(self) -> list[str]:
        return [self._statement(k, x) for k, x in enumerate(self.body)]

    def _statement(self, k: int, x: Instruction) -> str:
        if x.op == "scatter" and x.attr and self.depth:  # another thread may add to the same place
            value, position = x.operands
            return f"atomicAdd(&{self._element(x.access, f'v{position}')}, v{value});"
        return super()._statement(k, x)

    def _elementwise(self) -> list[str]:
        first, step = f"blockIdx.x * {THREADS} + threadIdx.x", f"gridDim.x * {THREADS}"
        body = self._coordinates("k", reduced=False) + self._iteration()
        return self._for("k", first, math.prod(self.loops.extents), step, body)

    def _reduction(self) -> list[str]:
        """Each lane totals some terms of result ``k``. The grid's second axis counts the parts."""
        tiling = Tiling.of(self.loops.extents, self.loops.reduced)
        lanes, rows = tiling.lanes, tiling.rows
        if self.loops.reduced[-1]:
            lines, apart = (
                [f"const unsigned t = threadIdx.x, lane = t % {lanes}, row = t / {lanes};"],
                1,
            )
        else:
            lines, apart = (
                [f"const unsigned t = threadIdx.x, lane = t / {rows}, row = t % {rows};"],
                rows,
            )
        if lanes > 1:
            kinds = sorted({c_type(x.dtype) for _, x in self.reductions})
            lines += [f"__shared__ {kind} totals_{kind}[{THREADS}];" for kind in kinds]
        term = self._coordinates("r", reduced=True) + self._iteration()
        first, step = f"blockIdx.y * {lanes} + lane", self.loops.parts * lanes
        terms = self._for("r", first, tiling.terms, step, term)
        tile = [f"const {self.counter} k = tile * {rows} + row;"]
        tile += [f"{c_type(x.dtype)} v{k} = {IDENTITY[x.attr]};" for k, x in self.reductions]
        tile += block(f"if (k < {tiling.results})", self._coordinates("k", reduced=False) + terms)
        for k, x in self.reductions:
            tile += self._combine(k, x, lanes, apart) if lanes > 1 else []
            total = f"p{x.access.pointer}[blockIdx.y * {tiling.results} + k]"
            tile.append(f"if (lane == 0 && k < {tiling.results}) {total} = v{k};")
        return lines + self._for("tile", "blockIdx.x", tiling.tiles, "gridDim.x", tile)

    def _combine(self, k: int, x: Instruction, lanes: int, apart: int) -> list[str]:
        """Halve the lanes of a result, which lie ``apart`` threads apart, until one is left."""
        totals = f"totals_{c_type(x.dtype)}"
        step = [
            f"if (lane < half * 2 && lane >= half) {totals}[t] = v{k};",
            "__syncthreads();",
            f"if (lane < half) {self._accumulate(k, x, f'{totals}[t + half * {apart}]')}",
        ]
        # No place is written twice within the loop, so each round needs only one barrier.
        return [
            *block(f"for (unsigned half = {lanes // 2}; half; half /= 2)", step),
            "__syncthreads();",
        ]
