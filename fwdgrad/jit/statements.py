"""The statements of a loop body, which C and CUDA share. Only numbers and our names reach the text."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from .elementwise import ELEMENTWISE
from .fuse import Instruction
from .loops import Address, Loops

IDENTITY = {
    "add": "0",
    "multiply": "1",
    "maximum": "-__builtin_inf()",
    "minimum": "__builtin_inf()",
}
_TYPES = {"i4": "int", "i8": "index", "f4": "float", "f8": "double", "c16": "complex"}


def c_type(dtype: Any, boolean: str = "bool") -> str:
    return boolean if dtype.kind == "b" else _TYPES[f"{dtype.kind}{dtype.itemsize}"]


def indent(lines: Iterable[str]) -> list[str]:
    return [f"  {line}" for line in lines]


def block(head: str, lines: Iterable[str]) -> list[str]:
    return [f"{head} {{".lstrip(), *indent(lines), "}"]


def _literal(text: str) -> str:
    if " " in text:
        return f"from_parts({', '.join(map(_literal, text.split()))})"
    special = {
        "True": "1",
        "False": "0",
        "nan": '__builtin_nan("")',
        str(-(2**63)): f"-{2**63 - 1} - 1",
    }
    return special.get(text, text.replace("inf", "__builtin_inf()"))


def _through_pointer(pointer: int, position: str) -> str:
    return f"p{pointer}[{position or 0}]"


class Statements:
    """Instruction ``k`` defines ``vk``, loop ``d`` counts ``id``, and pointer ``n`` is ``pn``."""

    boolean = "bool"  # the type of a mask in a register

    def __init__(self, loops: Loops, at: Callable[[int, str], str] = _through_pointer) -> None:
        self.at = at  # the element at a position from a pointer
        self.loops, self.body, self.depth = loops, loops.body, len(loops.extents)
        self.reductions = [(k, x) for k, x in enumerate(self.body) if x.op == "reduce"]

    def _shifts(self, level: int) -> list[int]:
        return sorted({x.access.shifts[level] for x in self.body if x.op == "load"} - {0})

    def _wraps(self, level: int, at: str) -> list[str]:
        n = self.loops.extents[level]
        return [
            f"const index roll{level}_{s} = {at} < {s} ? {n - s} : {-s};"
            for s in self._shifts(level)
        ]

    def _element(self, address: Address, extra: str = "") -> str:
        terms = [extra] if extra else []
        for d, (stride, shift) in enumerate(zip(address.strides, address.shifts)):
            if stride:
                i = f"(i{d} + roll{d}_{shift})" if shift else f"i{d}"
                terms.append(i if stride == 1 else f"{i} * {stride}")
        return self.at(address.pointer, " + ".join(terms))

    def _pick(self, x: Instruction) -> str:
        return "pick"

    def _expression(self, op: str, x: Instruction, *operands: str) -> str:
        typed = self.body[x.operands[-1]].dtype  # a comparison's own type says nothing of it
        suffix = "f" * (typed.itemsize == 4)
        code = ELEMENTWISE[op].code_for(typed.kind)
        return code.format(*operands, f=suffix, pick=self._pick(x))

    def _accumulate(self, k: int, x: Instruction, value: str) -> str:
        return f"v{k} = {self._expression(x.attr, x, f'v{k}', value)};"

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
        return f"const {c_type(x.dtype, self.boolean)} v{k} = {value};"
