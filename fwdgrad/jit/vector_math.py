"""Our own exp, sin and so on for blocks of numbers, since few C libraries have vectorised ones.

They are compiled when a program first needs them, into a library that later programs share.
"""

from __future__ import annotations

import ctypes
from collections.abc import Collection, Sequence
from typing import NamedTuple

from . import build
from .elementwise import LIBRARY
from .fuse import Instruction

# These need not round as NumPy does, so they may use fused multiply-add. In gcc that takes both flags.
OPTIONS = ["-ffp-contract=fast", "-fexpensive-optimizations"]


class VectorFunction(NamedTuple):
    """In C, its parameters are a length, an array for each result and one for each operand."""

    names: tuple[
        str, ...
    ]  # in the C library; there are two if a sine and a cosine share their work
    arity: int
    is_single: bool

    @property
    def symbol(self) -> str:
        return "_".join(["vector", *self.names])

    @property
    def pointer(self) -> str:
        """The variable through which a program calls it."""
        return self.symbol + "f" * self.is_single

    @property
    def declaration(self) -> str:
        array = ", float *" if self.is_single else ", double *"
        return f"EXPORT void (*{self.pointer})(index{array * (len(self.names) + self.arity)});"

    @property
    def definition(self) -> str:
        return f"DEFINE{'_PAIR' if self.names[1:] else self.arity}({', '.join(self.names)})"


class BlockCall(NamedTuple):
    function: VectorFunction
    results: tuple[int, ...]  # positions in the body of a loop
    operands: tuple[int, ...]


_addresses: dict[VectorFunction, int] = {}


def block_calls(body: Sequence[Instruction]) -> list[BlockCall]:
    """The calls that do the work of a vectorised loop's elementary functions."""
    groups = {
        k: [k]
        for k, x in enumerate(body)
        if x.op in LIBRARY and x.op != "fmod" and x.dtype.kind == "f"
    }
    sines = {body[k].operands: k for k in groups if body[k].op == "sin"}
    for k in list(groups):
        if body[k].op == "cos" and body[k].operands in sines:
            groups[sines.pop(body[k].operands)] += groups.pop(k)
    calls = []
    for results in groups.values():
        names, x = tuple(LIBRARY[body[k].op] for k in results), body[results[0]]
        function = VectorFunction(names, len(x.operands), x.dtype.itemsize == 4)
        calls.append(BlockCall(function, tuple(results), x.operands))
    return calls


def source(functions: Collection[VectorFunction]) -> str:
    """For functions of one precision."""
    precision = ["#define SINGLE"] * any(f.is_single for f in functions)
    files = map(build.source_of, ["vector_constants.h", "vectors.h", "vector_math.c"])
    definitions = [f.definition for f in functions]
    return "\n".join([build.EXPORT, *precision, *files, *definitions, ""])


def missing(functions: Collection[VectorFunction]) -> list[VectorFunction]:
    return sorted(f for f in functions if f not in _addresses)


def load(functions: Collection[VectorFunction]) -> None:
    for is_single in (False, True):
        if group := [f for f in missing(functions) if f.is_single == is_single]:
            library = build.load(source(group), OPTIONS)  # and never unloaded
            for f in group:
                _addresses[f] = ctypes.c_void_p.from_buffer(library[f.symbol]).value or 0


def link(program: ctypes.CDLL, functions: Collection[VectorFunction]) -> None:
    load(functions)
    for f in functions:
        ctypes.c_void_p.in_dll(program, f.pointer).value = _addresses[f]
