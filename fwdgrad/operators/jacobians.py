"""Dense Jacobians and Hessians: the derivative, applied to batches of unit vectors."""

from __future__ import annotations

import contextlib
import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..containers import unflatten
from ..core import ZERO
from ..errors import DifferentiationError
from ..linear.batch import Batch, TooWide
from ..linear.transpose import ReverseOnly, can_transpose, transposed
from ..numpy import linear_core as core
from ..numpy.numpy_vspaces import ArrayVSpace
from ..numpy.numpy_wrapper import Array, array_module, zeros
from ..tracer import peek
from .boundary import Argnum, Call, Derived, Results, Tree
from .forward import push_forward
from .linear_map import Recorded, record

# Elements in one batched array: what a chunk is chosen for, and what makes us start again.
_AIM, _LIMIT = 1 << 22, 1 << 25
_FEW_COLUMNS = 4  # these cost less than a tape, however few rows there are

Linear = Callable[[list[Any]], Sequence[Any]]  # from tangents to tangents; None stands for zero


def jacfwd(
    f: Callable[..., Any], argnum: Argnum = 0, *, chunk: int | None = None
) -> Callable[..., Any]:
    """The Jacobian, of shape ``f(x).shape + x.shape``, by columns.

    Each run of ``f`` gives ``chunk`` columns: by default all, or as many as keep memory bounded.

    >>> jacfwd(lambda x: x[0] * x)(np.array([2.0, 3.0]))
    array([[4., 0.],
           [3., 2.]])
    """
    if chunk is not None and operator.index(chunk) < 1:
        raise ValueError(f"chunk must be at least 1, not {chunk}.")
    return Derived(functools.partial(_jacfwd, chunk=chunk), f, argnum)


def jacrev(f: Callable[..., Any], argnum: Argnum = 0) -> Callable[..., Any]:
    """The Jacobian by rows, from one recorded run of ``f``.

    >>> jacrev(np.prod)(np.array([2.0, 3.0]))
    array([3., 2.])
    """
    return Derived(_jacrev, f, argnum)


def jacobian(f: Callable[..., Any], argnum: Argnum = 0) -> Callable[..., Any]:
    """The Jacobian by columns or by rows, whichever are fewer.

    >>> jacobian(lambda t: t * np.arange(3.0))(2.0)
    array([0., 1., 2.])
    """
    return Derived(_jacobian, f, argnum)


def hessian(f: Callable[..., Any], argnum: Argnum = 0) -> Callable[..., Any]:
    """The second derivatives, of shape ``f(x).shape + x.shape + x.shape``, forward over reverse.

    >>> hessian(np.prod)(np.array([2.0, 3.0]))
    array([[0., 1.],
           [1., 0.]])
    """
    return Derived(_hessian, f, argnum)


def real_spaces(call: Call) -> list[ArrayVSpace]:
    spaces = call.array_spaces()
    if any(space.iscomplex for space in spaces):
        raise DifferentiationError(
            "A Jacobian or Hessian needs real inputs, since one complex number cannot hold the "
            "derivative along both parts of another. Pass the real and imaginary parts separately, "
            "or use make_jvp or make_vjp."
        )
    return spaces


def count(spaces: Sequence[ArrayVSpace]) -> int:
    return sum(math.prod(space.shape) for space in spaces)


class _Runs:
    """The derivative as a linear map that runs ``f`` anew each time."""

    def __init__(self, call: Call) -> None:
        self.call = call
        self.output: Tree | None = None

    def __call__(self, tangents: list[Any]) -> list[Any]:
        values, gs, structure = push_forward(
            self.call, [ZERO if g is None else g for g in tangents]
        )
        output = Tree(unflatten(structure, values))
        if self.output is None:  # f may return the same buffer each time
            self.output, self._first = output, [np.copy(peek(x)) for x in output.leaves]
        elif structure != self.output.structure or not all(map(_same, self._first, output.leaves)):
            raise DifferentiationError(
                "The function gave different values for the same input, so the chunks of its "
                "Jacobian would not belong together. Seed its random draws inside it, or pass a "
                "chunk that covers all columns."
            )
        return [None if gs[i] is ZERO else gs[i] for i in output.varying]


def _same(first: Array, again: Array) -> bool:
    """Up to rounding, which threads or the alignment of memory may change."""
    again = peek(again)
    if np.shape(again) != first.shape:
        return False
    scale = np.max(np.abs(np.where(np.isfinite(first), first, 0))) if first.size else 0
    return bool(np.allclose(first, again, 0, 64 * np.finfo(first.dtype).eps * scale, True))


def _units(spaces: Sequence[ArrayVSpace], start: int, stop: int) -> list[Array | None]:
    """Those unit vectors of all the spaces together, as one batch for each space that they touch."""
    batches, offset = [], 0
    for space in spaces:
        size = math.prod(space.shape)
        touched = start < offset + size and offset < stop
        eye = array_module(space.example).eye
        rows = eye(stop - start, size, start - offset, space.dtype) if touched else None
        batches.append(None if rows is None else rows.reshape(stop - start, *space.shape))
        offset += size
    return batches


def apply_to_batch(linear: Linear, seeds: list[Any], batch: Batch) -> Any:
    """For each result, the stack of what ``linear`` gives for each row of the seeds, or None."""
    with batch:
        results = linear([None if rows is None else batch.box(rows) for rows in seeds])
        return [None if g is None else batch.node_of(g) for g in results]


def _on_all_units(linear: Linear, spaces: Sequence[ArrayVSpace], chunk: int | None) -> list[Any]:
    """Pairs of the size of a chunk and its results."""
    total, done = count(spaces), 0
    chunks: list[Any] = []
    size, limit = (chunk, math.inf) if chunk else (max(1, _AIM // max(total, 1)), _LIMIT)
    while done < total or not chunks:
        rows = min(size, total - done)
        batch = Batch(rows, limit if rows > 1 else math.inf)  # one row cannot get any narrower
        try:
            found = apply_to_batch(linear, _units(spaces, done, done + rows), batch)
        except TooWide as wide:
            if wide.batch is not batch:  # it is for an enclosing Jacobian to start again
                raise
            size = max(1, _AIM // wide.width)
            continue
        chunks.append((rows, found))
        done += rows
    return chunks


def _stacked(chunks: list[Any], spaces: Sequence[ArrayVSpace]) -> list[Array]:
    """For each result, all chunks as one array."""
    results, stacks = Results(), []
    for i, space in enumerate(spaces):
        parts = [
            zeros((rows, *space.shape), space.example) if found[i] is None else found[i]
            for rows, found in chunks
        ]
        stacks.append(
            results.own(parts[0] if len(parts) == 1 else core.concatenate(*parts, axis=0))
        )
    return stacks


def _blocks(stack: Array, spaces: Sequence[ArrayVSpace]) -> list[Array]:
    """Cut the first axis of a stack into one block for each space, and give it that shape."""
    blocks, start = [], 0
    for space in spaces:
        stop = start + math.prod(space.shape)
        part = stack if len(spaces) == 1 else stack[start:stop]
        blocks.append(core.reshape(part, space.shape + stack.shape[1:]))
        start = stop
    return blocks


def _nested(call: Call, output: Tree, blocks: Sequence[Sequence[Array]]) -> Any:
    """The structure of the output, with that of the input at each leaf."""
    return output.rebuild(
        call.rebuild(Results.wrap(core.to_dtype(block, space.dtype)[()]) for block in row)
        for row, space in zip(blocks, output.array_spaces())
    )


def _by_columns(call: Call, output: Tree, chunks: list[Any]) -> Any:
    blocks, spaces = [], call.array_spaces()
    for stack in _stacked(chunks, output.array_spaces()):
        row = []
        for block, space in zip(_blocks(stack, spaces), spaces):
            row.append(core.transpose(block, (*range(space.ndim, block.ndim), *range(space.ndim))))
        blocks.append(row)
    return _nested(call, output, blocks)


def _by_rows(call: Call, recorded: Recorded) -> Any:
    outputs, recording = recorded.output.array_spaces(), recorded.recording

    def rows(unit: complex) -> list[Array]:
        def pull(cts: list[Any]) -> list[Any]:
            return transposed(
                recording, [ct if ct is None or unit == 1 else ct * unit for ct in cts]
            )

        return _stacked(_on_all_units(pull, outputs, None), call.array_spaces())

    if len(outputs) == 1 and outputs[0].size == 1:  # a gradient needs no batch
        found = transposed(recording, [outputs[0].ones()], once=True)
        stacks = _stacked([(1, [x if x is None else x[None] for x in found])], call.array_spaces())
    else:
        stacks = rows(1)
    if any(space.iscomplex for space in outputs):  # a cotangent gives only a real part
        stacks = [real + 1j * imaginary for real, imaginary in zip(stacks, rows(-1j))]
    columns = [_blocks(stack, outputs) for stack in stacks]
    return _nested(call, recorded.output, [[c[i] for c in columns] for i in range(len(outputs))])


def _jacfwd(call: Call, chunk: int | None) -> Any:
    runs = _Runs(call)
    chunks = _on_all_units(runs, real_spaces(call), chunk)
    assert runs.output is not None
    return _by_columns(call, runs.output, chunks)


def _jacrev(call: Call) -> Any:
    real_spaces(call)
    return _by_rows(call, record(call))


def _jacobian(call: Call) -> Any:
    spaces = real_spaces(call)
    if count(spaces) <= _FEW_COLUMNS:
        with contextlib.suppress(ReverseOnly):
            return _jacfwd(call, None)
    recorded = record(call)
    rows = sum(space.size for space in recorded.output.spaces)
    if rows >= count(spaces) or not can_transpose(recorded.recording):
        with contextlib.suppress(ReverseOnly):
            chunks = _on_all_units(recorded.recording, spaces, None)
            return _by_columns(call, recorded.output, chunks)
    return _by_rows(call, recorded)


def _hessian(call: Call) -> Any:
    return _jacfwd(call.of(jacrev), None)
