"""Runs a schedule: its kernels as compiled C, and the calls between them in Python."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import math
import sys
import threading
from collections import defaultdict
from collections.abc import Sequence
from importlib import resources
from typing import Any

import numpy as np

from ..numpy.arrays import Array
from ..threads import thread_count
from . import build
from .fuse import Allocation, CallStep, Kernel, Schedule
from .graph import GuardFailed
from .loops import Loops, loop_form
from .render import render
from .steps import Step, Steps

_CACHE_LINE = 64
# C reads the arrays' addresses itself: asking Python for each would cost more than a small kernel.
_DATA = object.__basicsize__
_ITEMS = _DATA + ctypes.sizeof(ctypes.c_ssize_t)


@functools.cache
def _launcher() -> Any:
    def read(address: int) -> Any:
        return ctypes.c_void_p.from_address(address).value

    probe = [np.empty(1)]
    if sys.implementation.name != "cpython" or not (
        read(read(id(probe) + _ITEMS)) == id(probe[0])
        and read(id(probe[0]) + _DATA) == probe[0].ctypes.data
    ):
        raise build.BuildError("this Python lays out its objects in an unknown way")
    source = resources.files(__package__).joinpath("runtime.c").read_text()
    launch = build.load(source, [f"-DITEMS={_ITEMS}", f"-DDATA={_DATA}", "-pthread"]).launch
    launch.argtypes = [ctypes.c_void_p, ctypes.py_object]
    return launch


class Code:
    """The C text of a schedule, in which equal kernels share one function."""

    def __init__(self, schedule: Schedule) -> None:
        self.forms = {step: loop_form(step) for step in schedule.steps if isinstance(step, Kernel)}
        self.numbers: dict[Loops, int] = {}
        for loops, _ in self.forms.values():
            self.numbers.setdefault(loops, len(self.numbers))
        self.text = render(list(self.numbers), build.has_vector_form)


class Native:
    """Only what Python sees is an array of its own. The rest is in scratch memory, in slot 0."""

    def __init__(self, schedule: Schedule, code: Code) -> None:
        self._library, launch = _load_both(code.text)
        self._functions = (ctypes.c_int64 * len(code.numbers)).in_dll(self._library, "kernels")
        buffers = dict.fromkeys(schedule.buffers.values())
        self._steps = Steps(schedule, [b for b in buffers if b.in_python], np)
        offsets, self._scratch_size = _pack([b for b in buffers if not b.in_python])
        self._places = {buffer: (0, offset) for buffer, offset in offsets.items()}
        self._places |= {buffer: (slot, 0) for buffer, slot in self._steps.slot_of.items()}
        self._spare_scratch: list[Array] = []  # kept between runs
        for positions in _runs(schedule.steps):
            steps: list[Any] = [schedule.steps[i] for i in positions]
            if isinstance(steps[0], CallStep):
                self._steps.add_call(steps[0], positions[0])
            else:
                self._steps.add(self._kernels(steps, code, launch), positions)
        has_calls = any(isinstance(step, CallStep) for step in schedule.steps)
        self.run = np.errstate(all="ignore")(self._run) if has_calls else self._run

    def _kernels(self, kernels: Sequence[Kernel], code: Code, launch: Any) -> Step:
        words = [thread_count()]
        for loops, pointers in map(code.forms.__getitem__, kernels):
            words += [self._functions[code.numbers[loops]], loops.parts, len(pointers)]
            for buffer, offset in pointers:
                slot, start = self._places[buffer]
                words += [slot, start + offset * buffer.node.dtype.itemsize]
        table = (ctypes.c_int64 * (len(words) + 1))(*words)

        def run(slots: list[Any]) -> None:
            if launch(table, slots):
                raise GuardFailed

        return run

    def _run(self, inputs: Sequence[Array]) -> list[Array]:
        try:
            scratch = self._spare_scratch.pop()
        except IndexError:  # the first run, or another thread has it
            memory = np.empty(self._scratch_size + _CACHE_LINE, np.uint8)
            scratch = memory[-memory.ctypes.data % _CACHE_LINE :]
        try:
            return self._steps.run(inputs, scratch)
        finally:
            self._spare_scratch.append(scratch)


def _runs(steps: Sequence[Kernel | CallStep]) -> list[list[int]]:
    """The positions of the steps, grouped so that consecutive kernels are one call of C."""
    runs: list[list[int]] = []
    for i, step in enumerate(steps):
        if i and isinstance(step, Kernel) and isinstance(steps[i - 1], Kernel):
            runs[-1].append(i)
        else:
            runs.append([i])
    return runs


def _load_both(text: str) -> tuple[ctypes.CDLL, Any]:
    """The kernels and the runtime. With an empty cache, the two are compiled side by side."""
    if _launcher.cache_info().currsize:
        return build.load(text), _launcher()

    def try_runtime() -> None:
        with contextlib.suppress(build.BuildError):  # raised again below
            _launcher()

    helper = threading.Thread(target=try_runtime)
    helper.start()
    try:
        library = build.load(text)
    finally:
        helper.join()
    return library, _launcher()


def _pack(buffers: list[Allocation]) -> tuple[dict[Allocation, int], int]:
    """Offsets in scratch memory, and its size. A buffer takes the place of a dead one of its size."""
    events = [(b.first, False, i) for i, b in enumerate(buffers)]
    events += [(b.last, True, i) for i, b in enumerate(buffers)]
    offsets: dict[Allocation, int] = {}
    free: dict[int, list[int]] = defaultdict(list)
    end = 0
    for _, dies, i in sorted(events):
        buffer = buffers[i]
        lines = math.ceil(buffer.node.size * buffer.node.dtype.itemsize / _CACHE_LINE)
        # An odd number of cache lines keeps arrays of a power of two from competing for the same sets.
        size = (lines | 1) * _CACHE_LINE
        if dies:
            free[size].append(offsets[buffer])
        elif free[size]:
            offsets[buffer] = free[size].pop()
        else:
            offsets[buffer], end = end, end + size
    return offsets, end
