"""Runs a schedule: its kernels as compiled C, and the calls between them in Python."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import math
import sys
import threading
import weakref
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..numpy.arrays import Array
from ..threads import thread_count
from . import build, vector_math
from .fuse import Allocation, CallStep, Kernel
from .graph import FailedInside, GuardFailed
from .loops import loop_form
from .nests import Body, Nest, Routine
from .render import render, vector_functions
from .render_nests import NestFunction, Shared, tables_of
from .steps import Step, Steps
from .workspace import CACHE_LINE, Server, Workspace, header_size

_FAILED = 1  # as in run.h
_PYTHON_FUNCTIONS = [  # as in runtime.c
    "PyEval_SaveThread",
    "PyEval_RestoreThread",
    "PyErr_CheckSignals",
    "PyObject_CallFunction",
    "Py_DecRef",
]
# C reads the arrays' addresses itself: asking Python for each would cost more than a small kernel.
_DATA = object.__basicsize__
_ITEMS = _DATA + ctypes.sizeof(ctypes.c_ssize_t)


def runtime_source() -> str:
    layout = f"#define ITEMS {_ITEMS}\n#define DATA {_DATA}\n"
    files = map(build.source_of, ["run.h", "threads.h", "runtime.c"])
    return "\n".join([build.EXPORT, layout, *files])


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
    library = build.load(runtime_source())
    functions = (ctypes.c_void_p * len(_PYTHON_FUNCTIONS)).in_dll(library, "python")
    functions[:] = [ctypes.cast(ctypes.pythonapi[x], ctypes.c_void_p) for x in _PYTHON_FUNCTIONS]
    signature = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.py_object, ctypes.py_object)
    return signature(("launch", library))


class Code:
    """The C text of a schedule, in which equal kernels share one function."""

    def __init__(self, schedule: Body) -> None:
        self.shared = shared = Shared({}, [], tables_of(schedule.program))
        forms = {step: loop_form(step) for step in schedule.steps if isinstance(step, Kernel)}
        for loops, _ in forms.values():
            shared.kernels.setdefault(loops, len(shared.kernels))
        self.nests = {x: NestFunction(x, shared) for x in schedule.steps if isinstance(x, Nest)}
        # For each step, the number of its function, its parts, and what its pointers stand for.
        self.launches: dict[Kernel | Nest, tuple[int, int, list[tuple[Allocation, int]]]] = {
            step: (shared.kernels[loops], loops.parts, places)
            for step, (loops, places) in forms.items()
        }
        for number, (nest, function) in enumerate(self.nests.items(), len(shared.kernels)):
            self.launches[nest] = number, 0, [(x, 0) for x in function.pointers]
        steps = [step for body in schedule.all_bodies() for step in body.steps]
        includes = ["run.h"] * bool(self.nests)
        includes += ["matrices.c"] * any(isinstance(step, Routine) for step in steps)
        inlined = [loops for function in self.nests.values() for loops in function.inlined]
        nests = [function.text(f"nest{i}") for i, function in enumerate(self.nests.values())]
        self.text = render(list(shared.kernels), nests, inlined, includes)
        self.vector_functions = vector_functions([*shared.kernels, *inlined])


class Native:
    """Only what Python sees is an array of its own. The rest is in a `Workspace`, in slot 0."""

    def __init__(self, schedule: Body, code: Code) -> None:
        library = _load(code)
        weakref.finalize(self, build.unload, library).atexit = False
        vector_math.link(library, code.vector_functions)
        launch = _launcher()
        count = len(code.shared.kernels) + len(code.nests)
        self._functions = (ctypes.c_int64 * count).in_dll(library, "kernels")
        buffers = list(dict.fromkeys(schedule.buffers.values()))
        self._steps = Steps(schedule, [b for b in buffers if b.in_python], np)
        scratch = [b for b in buffers if not b.in_python]
        for nest, function in code.nests.items():
            for buffer in function.own_buffers:
                buffer.first = buffer.last = schedule.steps.index(nest)
                scratch.append(buffer)
        tables = code.shared.tables.values()
        offsets, size = _pack(scratch, header_size(len(tables)))
        self._new_workspace = functools.partial(Workspace.of, size, len(tables))
        self._server = Server(code.shared.calls, [table.row_size for table in tables])
        self._places = {buffer: (0, offset) for buffer, offset in offsets.items()}
        self._places |= {buffer: (slot, 0) for buffer, slot in self._steps.slot_of.items()}
        self._spare_workspaces: list[Workspace] = []  # kept between runs
        for positions in _runs(schedule.steps):
            steps = [schedule.steps[i] for i in positions]
            if isinstance(steps[0], CallStep):
                self._steps.add_call(steps[0], positions[0])
            else:
                self._steps.add(self._launches(steps, code, launch), positions)
        self._has_calls = bool(code.shared.calls) or CallStep in map(type, schedule.steps)

    def _launches(self, steps: Sequence[Kernel | Nest], code: Code, launch: Any) -> Step:
        words, server = [thread_count()], self._server
        for number, parts, pointers in map(code.launches.__getitem__, steps):
            words += [self._functions[number], parts, len(pointers)]
            for buffer, offset in pointers:
                slot, start = self._places[buffer]
                words += [slot, start + offset * buffer.node.dtype.itemsize]
        table = (ctypes.c_int64 * (len(words) + 1))(*words)

        def run(slots: list[Any]) -> None:
            if failure := launch(table, slots, server):
                raise GuardFailed if failure == _FAILED else FailedInside

        return run

    def runner(self) -> Callable[[Sequence[Array]], list[Array]]:
        """It keeps the library loaded. We do not keep it, so that no cycle delays the unloading."""
        return np.errstate(all="ignore")(self._run) if self._has_calls else self._run

    def _run(self, inputs: Sequence[Array]) -> list[Array]:
        try:
            workspace = self._spare_workspaces.pop()
        except IndexError:  # the first run, or another thread has it
            workspace = self._new_workspace()
        if workspace.tables:
            workspace.header[:, 2] = 0  # the rows in use
        try:
            return self._steps.run(inputs, workspace)
        finally:
            self._spare_workspaces.append(workspace)


def _runs(steps: Sequence[Kernel | Nest | CallStep]) -> list[list[int]]:
    """The positions of the steps, grouped so that those between two calls are one call of C."""
    runs: list[list[int]] = []
    for i, step in enumerate(steps):
        if i and not isinstance(step, CallStep) and not isinstance(steps[i - 1], CallStep):
            runs[-1].append(i)
        else:
            runs.append([i])
    return runs


def _load(code: Code) -> ctypes.CDLL:
    """The kernels. What they need and this process lacks is compiled side by side with them."""

    def prepare(job: Callable[[], object]) -> None:
        with contextlib.suppress(build.BuildError):  # raised again where the result is needed
            job()

    jobs: list[Callable[[], object]] = [] if _launcher.cache_info().currsize else [_launcher]
    if vector_math.missing(code.vector_functions):
        jobs.append(functools.partial(vector_math.load, code.vector_functions))
    helpers = [threading.Thread(target=prepare, args=[job]) for job in jobs]
    for helper in helpers:
        helper.start()
    try:
        return build.load(code.text)
    finally:
        for helper in helpers:
            helper.join()


def _pack(buffers: list[Allocation], end: int) -> tuple[dict[Allocation, int], int]:
    """Offsets in scratch memory, from ``end`` on, and its size. A buffer replaces a dead one."""
    events = [(b.first, False, i) for i, b in enumerate(buffers)]
    events += [(b.last, True, i) for i, b in enumerate(buffers)]
    offsets: dict[Allocation, int] = {}
    free: dict[int, list[int]] = defaultdict(list)
    for _, dies, i in sorted(events):
        buffer = buffers[i]
        lines = math.ceil(buffer.node.size * buffer.node.dtype.itemsize / CACHE_LINE)
        # An odd number of cache lines keeps arrays of a power of two from competing for the same sets.
        size = (lines | 1) * CACHE_LINE
        if dies:
            free[size].append(offsets[buffer])
        elif free[size]:
            offsets[buffer] = free[size].pop()
        else:
            offsets[buffer], end = end, end + size
    return offsets, end
