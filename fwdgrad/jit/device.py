"""Runs a schedule on the GPU: its kernels through CuPy's RawKernel, and the calls in Python.

The host's share of such a program, as is arithmetic on a Python float, consists of calls.
"""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..numpy.arrays import Array
from . import cuda
from .build import BuildError
from .fuse import Allocation, CallStep, Kernel, Schedule
from .graph import GuardFailed, Node
from .loops import loop_form
from .steps import Step, Steps

_FLAG = 0  # the slot of the number that a kernel sets if a guard fails


def host_first(nodes: Sequence[Node], on_host: set[Node]) -> list[Node]:
    """The nodes with the host's arithmetic in front, where it keeps no kernels from fusing."""
    early: dict[Node, None] = {}
    for node in nodes:
        may_move = node in on_host and (node.op != "call" or node.attr.is_harmless)
        if may_move and all(x in early for x in node.inputs):
            early[node] = None
    return [*early, *[node for node in nodes if node not in early]]


class OnDevice:
    """CuPy's pool lends the memory, stream by stream."""

    def __init__(self, nodes: Sequence[Node], outputs: Sequence[Node], on_host: set[Node]) -> None:
        self._cupy = cupy = sys.modules["cupy"]
        self._device = cupy.cuda.runtime.getDevice()
        schedule = Schedule(host_first(nodes, on_host), outputs, cuda.reduction_parts)
        self._steps = steps = Steps(schedule, dict.fromkeys(schedule.buffers.values()), cupy)
        cupy.cuda.get_current_stream().synchronize()  # another stream may read the constants

        launches = {x: _Launch(x, on_host) for x in schedule.steps if isinstance(x, Kernel)}
        forms = list(dict.fromkeys(launch.form for launch in launches.values()))
        self.source, self._has_guards = cuda.render(forms), any(x.has_guard for x in forms)
        kernels = {form: _compiled(self.source, f"kernel{i}") for i, form in enumerate(forms)}
        unchecked = False  # whether a guard has run since the flag was read
        for i, step in enumerate(schedule.steps):
            if isinstance(step, CallStep):
                if unchecked and not step.node.attr.is_harmless:
                    steps.add(_check_flag)
                    unchecked = False
                steps.add_call(step, i)
            else:
                launch = launches[step]
                steps.add(launch.step(kernels[launch.form], steps.slot_of), [i])
                unchecked |= launch.form.has_guard
        if unchecked:
            steps.add(_check_flag)
        has_calls = len(launches) < len(schedule.steps)
        self.run = np.errstate(all="ignore")(self._run) if has_calls else self._run

    def _run(self, inputs: Sequence[Array]) -> list[Array]:
        if self._cupy.cuda.runtime.getDevice() != self._device:  # the constants lie on ours
            raise GuardFailed
        return self._steps.run(inputs, self._cupy.zeros(1, np.int32) if self._has_guards else None)


class _Launch:
    """A kernel of the schedule, as a form that others may share and the arguments for that."""

    def __init__(self, kernel: Kernel, on_host: set[Node]) -> None:
        loops, pointers = loop_form(kernel)
        self.buffers = list(dict.fromkeys(buffer for buffer, _ in pointers))
        self.offsets = [np.int64(offset) for _, offset in pointers if offset]
        from_host = [buffer for buffer in self.buffers if buffer.node in on_host]
        self.uploads = [self.buffers.index(b) for b in from_host if b.node.size > 1]
        self.form = cuda.Form(
            loops._replace(parts=kernel.parts or 1),
            tuple(b in from_host and b.node.size == 1 for b in self.buffers),
            tuple((self.buffers.index(buffer), offset != 0) for buffer, offset in pointers),
        )

    def step(self, kernel: Any, slot_of: dict[Allocation, int]) -> Step:
        grid, block = cuda.launch_shape(self.form.loops)
        places, offsets, uploads = [slot_of[b] for b in self.buffers], self.offsets, self.uploads
        flags = int(self.form.has_guard)

        def run(slots: list[Any]) -> None:
            arrays = [slots[slot] for slot in places]
            for i in uploads:  # an index array, which CuPy too takes from the host
                arrays[i] = sys.modules["cupy"].asarray(arrays[i])
            kernel(grid, block, (*arrays, *offsets, *slots[_FLAG : _FLAG + flags]))

        return run


def _check_flag(slots: list[Any]) -> None:
    if slots[_FLAG].item():
        raise GuardFailed


def _compiled(source: str, name: str) -> Any:
    """CuPy compiles a source once for all its kernels, and keeps the result on disk."""
    try:
        kernel = sys.modules["cupy"].RawKernel(source, name, cuda.OPTIONS)
        kernel.compile()
    except Exception as error:  # a missing library, missing headers and bad code all differ
        raise BuildError(f"NVRTC failed ({str(error).strip()[:300]})") from error
    return kernel
