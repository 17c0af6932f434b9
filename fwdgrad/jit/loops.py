"""The loop form of a kernel: what a renderer needs, free of any one buffer.

Kernels that differ only in the memory they work on have equal loop forms, and so are compiled once.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from ..numpy.arrays import Shape
from .elementwise import ELEMENTWISE
from .fuse import MAX_PARTS, Allocation, Instruction, Kernel

_WORK_PER_PART = 1 << 17  # instructions; less is done before another thread has woken


class Address(NamedTuple):
    pointer: int
    strides: Shape
    shifts: Shape


class Loops(NamedTuple):
    extents: Shape  # outermost first
    reduced: tuple[bool, ...]
    parts: int  # the outermost loop is cut into this many, for threads to share
    body: tuple[Instruction, ...]  # with an Address for each access


def loop_form(kernel: Kernel) -> tuple[Loops, list[tuple[Allocation, int]]]:
    """The loops, and the buffer and element offset that each of their pointers stands for."""
    groups = _mergeable_axes(kernel)
    pointers: dict[tuple[Allocation, int], int] = {}
    body = []
    for instruction in kernel.body:
        if instruction.access is not None:
            buffer, view = instruction.access
            inner = [group[-1] for group in groups] if view.shape else []
            address = Address(
                pointers.setdefault((buffer, view.offset), len(pointers)),
                tuple(view.strides[axis] for axis in inner),
                tuple(view.shifts[axis] for axis in inner),
            )
            instruction = instruction._replace(access=address)
        elif instruction.op == "literal":
            x = instruction.attr  # as text, since 0.0 is not -0.0
            text = f"{x.real!r} {x.imag!r}" if isinstance(x, complex) else repr(x)
            instruction = instruction._replace(attr=text)
        body.append(instruction)
    extents = tuple(math.prod(kernel.shape[axis] for axis in group) for group in groups)
    reduced = tuple(group[0] in kernel.reduced for group in groups)
    return Loops(extents, reduced, _parts(kernel, extents), tuple(body)), list(pointers)


def _mergeable_axes(kernel: Kernel) -> list[list[int]]:
    """Runs of axes that every access steps through as if they were one."""
    views = {x.access.view for x in kernel.body if x.access is not None and x.access.view.shape}
    groups: list[list[int]] = []
    for axis, n in enumerate(kernel.shape):
        if groups and all(
            view.strides[axis - 1] == n * view.strides[axis]
            and view.shifts[axis - 1 : axis + 1] == (0, 0)
            for view in views
        ):
            groups[-1].append(axis)
        else:
            groups.append([axis])
    return groups


def _parts(kernel: Kernel, extents: Shape) -> int:
    if kernel.parts or not extents or kernel.scatters:
        return kernel.parts or 1
    cost = sum(ELEMENTWISE[x.op].cost if x.op in ELEMENTWISE else 1 for x in kernel.body)
    return max(1, min(cost * math.prod(extents) // _WORK_PER_PART, extents[0], MAX_PARTS))


def is_sequential(body: tuple[Instruction, ...]) -> bool:
    """Positions may repeat in a scatter, so its iterations have to run in order."""
    return any(x.op == "scatter" and not x.access.strides for x in body)
