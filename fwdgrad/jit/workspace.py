"""The memory of one run of a compiled program, and what its loops ask of Python."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Sequence

import numpy as np

from ..memory import check_fits
from ..numpy.arrays import Array
from .fuse import Allocation, CallStep
from .graph import FailedInside, GuardFailed
from .views import View, strided

CACHE_LINE = 64
_GROW = -2  # as in run.h
_FIRST_TABLE = 1 << 16  # bytes
_MOST_VIEWS = 1024


def header_size(tables: int) -> int:
    return math.ceil(24 * tables / CACHE_LINE) * CACHE_LINE


class Workspace(np.ndarray):
    """Scratch memory, which starts with a ``struct table`` for each table of residuals."""

    header: Array
    tables: list[Array]
    views: dict[tuple[int, ...], list[Array]]  # for a call, by the addresses of its arrays

    @staticmethod
    def of(size: int, tables: int) -> Workspace:
        memory = np.empty(size + CACHE_LINE, np.uint8)
        start = memory[-memory.ctypes.data % CACHE_LINE :]
        workspace = start.view(Workspace)
        workspace.header = start[: 24 * tables].view(np.int64).reshape(tables, 3)
        workspace.header[...] = 0
        workspace.tables, workspace.views = [np.empty(0, np.uint8)] * tables, {}
        return workspace


class Server:
    def __init__(self, calls: Sequence[CallStep], row_sizes: Sequence[int]) -> None:
        self._calls, self._row_sizes = calls, row_sizes

    def __call__(self, workspace: Workspace, request: int, pointers: int) -> None:
        if request == _GROW:
            self._grow(workspace)
            return
        step = self._calls[request]
        count = len(step.operands) + len(step.results)
        addresses = (ctypes.c_int64 * count).from_address(pointers)[:]
        if (arrays := workspace.views.get(key := (request, *addresses))) is None:
            if len(workspace.views) > _MOST_VIEWS:  # rows of a table, each of which is read once
                workspace.views.clear()
            places = [*step.operands, *[(x, x.node.view) for x in step.results.values()]]
            arrays = [_array_at(address, *place) for address, place in zip(addresses, places)]
            if not any(any(view.shifts) for _, view in places):  # a roll is a copy
                workspace.views[key] = arrays
        try:
            found = step.node.attr(arrays[: len(step.operands)])
        except GuardFailed as error:
            raise FailedInside from error
        for i, result in zip(step.results, arrays[len(step.operands) :]):
            result[...] = found[i]

    def _grow(self, workspace: Workspace) -> None:
        for k, (_, capacity, used) in enumerate(workspace.header.tolist()):
            if used > capacity:
                size = self._row_sizes[k]
                rows = max(used, 2 * capacity, _FIRST_TABLE // max(size, 1))
                what = "Reverse mode through this loop"
                check_fits(rows * size, what, "forward mode, or fewer steps")
                old, new = workspace.tables[k], np.empty(rows * size, np.uint8)
                new[: old.size], workspace.tables[k] = old, new
                workspace.header[k, :2] = new.ctypes.data, rows


def _array_at(address: int, buffer: Allocation, view: View) -> Array:
    node = buffer.node
    memory = (ctypes.c_char * (node.size * node.dtype.itemsize)).from_address(address)
    return strided(np.frombuffer(memory, node.dtype), view)
