"""Arrays that are one and the same on some paths, or in some steps, and not in others.

After ``if c: x = y``, the variable gets a new array, although in Python it may be ``y`` itself. That
does no harm until one of the two is written to. The other is then *spoiled*, and staging gives way
if it is ever read. In ``u, v = v, u`` it never is.
"""

from __future__ import annotations

import gc
import weakref
from collections.abc import Callable, Iterable

import numpy as np

from ...mutable.buffers import Buffer
from ...mutable.handles import ArrayHandle
from ...mutable.opening import buffer_of
from ...mutable.shadows import Shadow, root_of
from ...mutable.windows import Window
from ...numpy.numpy_boxes import ArrayBox
from ...rule_types import Arguments, Keywords, Value
from ...tracer import Box, Primitive, Trace, peek
from ..control.tracing import StagingTrace

WHY = "it writes to an array that only in some steps, or on some paths, has another name"


def memory_of(x: Value) -> object:
    """What an array and its views have in common: a buffer, or a real array. Else None."""
    if type(x) is np.ndarray:
        return root_of(x)
    buffer = buffer_of(x) if type(x) is ArrayHandle else x
    if type(buffer) is Window:
        return memory_of(buffer.array)
    if isinstance(buffer, Shadow):
        return buffer.root and buffer.root()
    return buffer if isinstance(buffer, Buffer) else None


class SpoiledBox(ArrayBox):
    __slots__ = ("__weakref__",)


class Aliases(Trace):
    """It is the trace of the spoiled values, to which each step on one of them comes first."""

    differentiates = False

    def __init__(self, trace: StagingTrace) -> None:
        self.level, self.ended, self._staging = 2.0**63, True, trace
        self._links: dict[int, dict[int, object]] = {}
        self._spoiled: list[weakref.ref[SpoiledBox]] = []
        self.in_lists: dict[int, object] = {}  # the memory of which a list has a copy

    def of(self, memory: object) -> list[object]:
        return list(self._links.get(id(memory), {}).values())

    def link(self, memory: object, others: Iterable[object]) -> None:
        for other in others:
            if other is not memory and other is not None:
                self._links.setdefault(id(memory), {})[id(other)] = other
                self._links.setdefault(id(other), {})[id(memory)] = memory

    def forget(self, is_gone: Callable[[object], bool]) -> None:
        for key, others in list(self._links.items()):
            self._links[key] = {k: x for k, x in others.items() if not is_gone(x)}
        linked = {key for others in self._links.values() for key in others}
        self._links = {key: others for key, others in self._links.items() if key in linked}

    def link_to_list(self, buffer: Buffer, memory: dict[int, object]) -> None:
        self.link(buffer, memory.values())
        self.in_lists |= memory

    def spoiled(self, value: Value) -> Box:
        box = SpoiledBox(peek(value), self)
        self._spoiled.append(weakref.ref(box))
        return box

    def clear(self) -> None:
        self._links.clear()
        self.in_lists.clear()

    def check_none_is_left(self) -> None:
        """An array that outlives the call would be left with the wrong numbers."""
        if any(ref() is not None for ref in self._spoiled):
            gc.collect()
            if any(ref() is not None for ref in self._spoiled):
                self._staging.cannot_stage(WHY)

    def release(self, box: Box) -> Value:
        if not self._staging.ended:
            self._staging.cannot_stage(WHY)
        return box._value

    def bypass(self, op: Primitive, args: Arguments, kwargs: Keywords) -> Value:
        return op(*[self.release(x) if self.owns(x) else x for x in args], **kwargs)
