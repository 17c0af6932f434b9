"""Applies a derivative to all unit vectors, a chunk at a time, here or on an executor."""

from __future__ import annotations

import functools
import math
import os
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from ..core import ZERO
from ..errors import DifferentiationError
from ..linear.batch import HEADROOM, Batch
from ..numpy.arrays import Array, array_module
from ..numpy.numpy_vspaces import ArrayVSpace
from .boundary import Call, Tree, output_and_aux
from .forward import push_forward
from .reruns import agree, numbers_of

if TYPE_CHECKING:
    from concurrent.futures import Executor

_AIM = 1 << 22  # elements in one batched array

Linear = Callable[[list[Any]], Sequence[Any]]  # from tangents to tangents; None stands for zero


class Chunk(NamedTuple):
    start: int
    size: int
    results: list[Any]  # for each output, a stack of that size, or None


def count(spaces: Sequence[ArrayVSpace]) -> int:
    return sum(math.prod(space.shape) for space in spaces)


class Runs:
    """The derivative as a linear map that runs ``f`` anew each time."""

    output: Tree
    aux: Any = None

    def __init__(self, call: Call, has_aux: bool = False) -> None:
        self.call, self.has_aux = call, has_aux
        self._first: list[Array] | None = None

    def __call__(self, tangents: list[Any]) -> list[Any]:
        values, gs, structure = push_forward(
            self.call, [ZERO if g is None else g for g in tangents]
        )
        output, aux = output_and_aux(values, structure, self.has_aux)
        self.note(output, aux)
        return [None if gs[i] is ZERO else gs[i] for i in output.varying]

    def note(self, output: Tree, aux: Any) -> None:
        numbers = numbers_of(output.leaves)
        if self._first is None:
            self.output, self.aux, self._first = output, aux, numbers
        elif output.structure != self.output.structure or not agree(self._first, numbers):
            raise DifferentiationError(
                "The function gave different values for the same input, so the chunks of its "
                "Jacobian would not belong together. Seed its random draws inside it, or pass a "
                "chunk that covers all columns."
            )


def _units(spaces: Sequence[ArrayVSpace], start: int, stop: int) -> list[Array | None]:
    """Those unit vectors of all the spaces together, as one batch for each space that they touch."""
    batches, offset = [], 0
    for space in spaces:
        size = math.prod(space.shape)
        touched = start < offset + size and offset < stop
        eye = array_module(space._example).eye
        rows = eye(stop - start, size, start - offset, space.dtype) if touched else None
        batches.append(None if rows is None else rows.reshape(stop - start, *space.shape))
        offset += size
    return batches


def apply_to_batch(linear: Linear, seeds: list[Any], batch: Batch) -> Any:
    """For each result, the stack of what ``linear`` gives for each row of the seeds, or None."""
    with batch:
        results = linear([None if rows is None else batch.box(rows) for rows in seeds])
        return [None if g is None else batch.stack_of(g) for g in results]


def in_turn(
    linear: Linear, spaces: Sequence[ArrayVSpace], chunk: int | None = None, units: Any = None
) -> Iterator[Chunk]:
    """The results for a range of unit vectors, by default all. There is at least one chunk."""
    total = count(spaces)
    start, stop = (0, total) if units is None else (units.start, units.stop)
    size, limit = (chunk, math.inf) if chunk else (max(1, _AIM // max(total, 1)), HEADROOM * _AIM)
    while True:
        batch = Batch(min(size, stop - start), limit)
        found = apply_to_batch(linear, _units(spaces, start, start + batch.size), batch)
        yield Chunk(start, size := batch.size, found)
        if (start := start + size) == stop:
            return


def _task(
    call: Call, has_aux: bool, chunk: int | None, units: range, name: str
) -> tuple[Tree, Any, list[Chunk]]:
    """The ``name`` makes each task unlike any other, since Dask reuses the result of an equal one."""
    runs = Runs(call, has_aux)
    chunks = list(in_turn(runs, call.array_spaces(), chunk, units))
    return runs.output, runs.aux, chunks


def on_executor(executor: Executor, runs: Runs, chunk: int | None) -> Iterator[Chunk]:
    """All chunks, as they are finished. Whatever ends this early cancels those not yet begun."""
    from concurrent.futures import as_completed

    total = count(runs.call.array_spaces())
    tasks = 4 * max(os.cpu_count() or 1, 8)  # an executor does not tell how many workers it has
    size = chunk or max(1, min(_AIM // max(total, 1), math.ceil(total / tasks)))
    futures = []
    try:
        for start in range(0, max(total, 1), size):
            units = range(start, min(start + size, total))
            # In a partial, so that no executor looks inside the user's containers.
            task = functools.partial(
                _task, runs.call, runs.has_aux, chunk, units, os.urandom(16).hex()
            )
            futures.append(executor.submit(task))
        for future in as_completed(futures):
            output, aux, chunks = future.result()
            runs.note(output, aux)
            yield from chunks
    finally:
        for future in futures:
            future.cancel()
