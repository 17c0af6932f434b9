"""Dense Jacobians and Hessians: the derivative, applied to batches of unit vectors."""

from __future__ import annotations

import contextlib
import functools
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from ..errors import DifferentiationError
from ..linear.transpose import ReverseOnly, can_transpose, transposed
from ..memory import check_fits
from ..numpy import linear_core as core
from ..numpy.arrays import Array, zeros
from ..numpy.numpy_vspaces import ArrayVSpace
from ..tracer import active_traces
from .boundary import Argnum, Call, Derived, Results, Tree
from .chunks import Chunk, Runs, count, in_turn, on_executor
from .linear_map import Recorded, record
from .progress import with_progress

if TYPE_CHECKING:
    from concurrent.futures import Executor

_FEW_COLUMNS = 4  # these cost less than a tape, however few rows there are


def jacfwd(
    f: Callable[..., Any],
    argnum: Argnum = 0,
    *,
    chunk: int | None = None,
    executor: Executor | None = None,
    progress: bool | None = None,
    has_aux: bool = False,
) -> Callable[..., Any]:
    """The Jacobian, of shape ``f(x).shape + x.shape``, by columns.

    Each run of ``f`` gives ``chunk`` columns: by default all, or as many as keep memory bounded. An
    ``executor`` or a Dask client runs the chunks side by side. ``progress`` shows a bar over them: by
    default only on a terminal or in a notebook, after two seconds.

    With ``has_aux``, ``f`` returns a pair ``(value, aux)``, and the result is ``(jacobian, aux)``.

    >>> import numpy as np
    >>> jacfwd(lambda x: x[0] * x)(np.array([2.0, 3.0]))
    array([[4., 0.],
           [3., 2.]])
    """
    if chunk is not None and operator.index(chunk) < 1:
        raise ValueError(f"chunk must be at least 1, not {chunk}.")
    if hasattr(executor, "get_executor"):
        executor = executor.get_executor()  # type: ignore[union-attr]
    if executor is not None and not hasattr(executor, "shutdown"):
        raise TypeError(
            "executor must be a concurrent.futures.Executor or a Dask client, not a "
            f"{type(executor).__name__}."
        )
    if progress not in (None, True, False):
        raise TypeError(f"progress must be True, False or None, not {progress!r}.")
    run = functools.partial(
        _jacfwd, chunk=chunk, executor=executor, progress=progress, has_aux=has_aux
    )
    return Derived(run, f, argnum)


def jacrev(
    f: Callable[..., Any], argnum: Argnum = 0, *, has_aux: bool = False
) -> Callable[..., Any]:
    """The Jacobian by rows, from one recorded run of ``f``. ``has_aux`` is as for `jacfwd`.

    >>> import numpy as np
    >>> jacrev(np.prod)(np.array([2.0, 3.0]))
    array([3., 2.])
    """
    return Derived(functools.partial(_jacrev, has_aux=has_aux), f, argnum)


def jacobian(
    f: Callable[..., Any], argnum: Argnum = 0, *, has_aux: bool = False
) -> Callable[..., Any]:
    """The Jacobian by columns or by rows, whichever are fewer.

    >>> import numpy as np
    >>> jacobian(lambda t: t * np.arange(3.0))(2.0)
    array([0., 1., 2.])
    """
    return Derived(functools.partial(_jacobian, has_aux=has_aux), f, argnum)


def hessian(
    f: Callable[..., Any], argnum: Argnum = 0, *, has_aux: bool = False
) -> Callable[..., Any]:
    """The second derivatives, of shape ``f(x).shape + x.shape + x.shape``, forward over reverse.

    >>> import numpy as np
    >>> hessian(np.prod)(np.array([2.0, 3.0]))
    array([[0., 1.],
           [1., 0.]])
    """
    return Derived(functools.partial(_hessian, has_aux=has_aux), f, argnum)


def real_spaces(call: Call) -> list[ArrayVSpace]:
    spaces = call.array_spaces()
    if any(space.iscomplex for space in spaces):
        raise DifferentiationError(
            "A Jacobian or Hessian needs real inputs, since one complex number cannot hold the "
            "derivative along both parts of another. Pass the real and imaginary parts separately, "
            "or use make_jvp or make_vjp."
        )
    return spaces


def _gathered(chunks: Iterator[Chunk], units: int) -> list[Chunk]:
    """All chunks in order, unless the first one that arrives shows that they would not fit."""
    with contextlib.closing(chunks):  # type: ignore[type-var]
        first = next(chunks)
        if first.size < units:
            stacks = [x for x in first.results if x is not None]
            _check_fits(units, sum(x.size for x in stacks) // first.size, stacks)
        return sorted([first, *chunks], key=operator.attrgetter("start"))


def _check_fits(units: int, width: int, arrays: Sequence[Any]) -> None:
    itemsize = max([x.dtype.itemsize for x in arrays], default=0)
    check_fits(
        2 * units * width * itemsize,  # the chunks, and the array that joins them
        f"A dense Jacobian or Hessian of {units:,} by {width:,} entries",
        "sparse_jacobian or sparse_hessian if most are zero, or else linearize or make_hvp, which "
        "multiply by the matrix without forming it",
    )


def _stacked(chunks: list[Chunk], spaces: Sequence[ArrayVSpace]) -> list[Array]:
    """For each result, all chunks as one array."""
    results, stacks = Results(), []
    _check_fits(sum(chunk.size for chunk in chunks), count(spaces), spaces)
    for i, space in enumerate(spaces):
        parts = [
            zeros((rows, *space.shape), space._example) if found[i] is None else found[i]
            for _, rows, found in chunks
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
        shape = space.shape + stack.shape[1:]
        blocks.append(part if part.shape == shape else core.reshape(part, shape))
        start = stop
    return blocks


def _nested(call: Call, output: Tree, blocks: Sequence[Sequence[Array]]) -> Any:
    """The structure of the output, with that of the input at each leaf."""
    return output.rebuild(
        call.rebuild(Results.wrap(core.to_dtype(block, space.dtype)[()]) for block in row)
        for row, space in zip(blocks, output.array_spaces())
    )


def _by_columns(call: Call, output: Tree, chunks: list[Chunk]) -> Any:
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

        return _stacked(_gathered(in_turn(pull, outputs), count(outputs)), call.array_spaces())

    if len(outputs) == 1 and outputs[0].size == 1:  # a gradient needs no batch
        found = transposed(recording, [outputs[0].ones()], once=True)
        stacks = _stacked(
            [Chunk(0, 1, [x if x is None else x[None] for x in found])], call.array_spaces()
        )
    else:
        stacks = rows(1)
    if any(space.iscomplex for space in outputs):  # a cotangent gives only a real part
        stacks = [real + 1j * imaginary for real, imaginary in zip(stacks, rows(-1j))]
    columns = [_blocks(stack, outputs) for stack in stacks]
    return _nested(call, recorded.output, [[c[i] for c in columns] for i in range(len(outputs))])


def _jacfwd(
    call: Call,
    chunk: int | None = None,
    executor: Any = None,
    progress: bool | None = None,
    has_aux: bool = False,
) -> Any:
    runs, spaces = Runs(call, has_aux), real_spaces(call)
    if active_traces.get():  # boxes cannot leave this thread, and the outer call has the bar
        chunks = in_turn(runs, spaces, chunk)
    else:
        chunks = on_executor(executor, runs, chunk) if executor else in_turn(runs, spaces, chunk)
        chunks = with_progress(chunks, count(spaces), progress)
    found = _gathered(chunks, count(spaces))
    result = _by_columns(call, runs.output, found)
    return (result, runs.aux) if has_aux else result


def _jacrev(call: Call, has_aux: bool = False) -> Any:
    real_spaces(call)
    result = _by_rows(call, recorded := record(call, has_aux))
    return (result, recorded.aux) if has_aux else result


def _jacobian(call: Call, has_aux: bool = False) -> Any:
    if count(real_spaces(call)) <= _FEW_COLUMNS:
        with contextlib.suppress(ReverseOnly):
            return _jacfwd(call, has_aux=has_aux)
    result = _the_shorter_way(call, recorded := record(call, has_aux))
    return (result, recorded.aux) if has_aux else result


def _the_shorter_way(call: Call, recorded: Recorded) -> Any:
    spaces, rows = call.array_spaces(), sum(space.size for space in recorded.output.spaces)
    if rows >= count(spaces) or not can_transpose(recorded.recording):
        with contextlib.suppress(ReverseOnly):
            chunks = _gathered(in_turn(recorded.recording, spaces), count(spaces))
            return _by_columns(call, recorded.output, chunks)
    return _by_rows(call, recorded)


def _hessian(call: Call, has_aux: bool = False) -> Any:
    return _jacfwd(call.of(functools.partial(jacrev, has_aux=has_aux)), has_aux=has_aux)
