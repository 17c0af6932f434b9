"""Computing on large arrays block by block, so that threads share the work.

The temporaries of a block also stay in the processor's cache. Even a sum gains, on a processor
where one core alone cannot keep the memory busy.
"""

from __future__ import annotations

import functools
import math
import operator
import time
from typing import Any

import numpy as np

from ... import speed_ups
from ...core import ZERO
from ...rule_types import Function
from ...threads import in_threads
from ..arrays import SCALAR_TYPES, Array, Operand, Shape
from . import recycling

_FEWEST_BLOCKS = 4  # in an array that is just large

# Seconds for each byte of the result. A sum is three times as fast on one machine as on another.
_best_pace: dict[Function, float] = {}


def by_rows(fun: Function, *args: Operand, into: Function | None = None) -> Array:
    """``fun(*args)``, which keeps the shape and treats each index of the first axis by itself.

    ``into`` is the same function with an ``out=``. It needs no temporaries, and so no small blocks.
    """
    shape, cut = _plan(speed_ups.large, *map(_shape_to_cut, args))
    if not shape:
        return fun(*args)

    def parts(rows: slice) -> list[Operand]:
        return [x[rows] if along else x for x, along in zip(args, cut)]  # type: ignore[index]

    def copy_block(rows: slice) -> None:
        result[rows] = fun(*parts(rows))

    empty = fun(*parts(slice(0)))  # for the dtype
    if empty is ZERO:
        return ZERO
    result = recycling.empty(shape, empty.dtype)
    if into is None:
        in_threads(copy_block, shape[0], int(_FEWEST_BLOCKS * result.size / speed_ups.large))
    elif _best_pace.get(into, math.inf) * result.nbytes > speed_ups.worth_sharing:
        in_threads(lambda rows: _timed(into, parts(rows), result[rows]), shape[0])
    else:
        into(*args, out=result)
    return result


def _timed(into: Function, args: list[Operand], out: Array) -> None:
    start = time.perf_counter()
    into(*args, out=out)
    pace = (time.perf_counter() - start) / out.nbytes
    _best_pace[into] = min(pace, _best_pace.get(into, pace))


def scratch_copy(x: Array) -> Array:
    """A copy in C order, for the engine's own use."""
    return by_rows(np.ndarray.copy, x, into=_copy)


def _copy(x: Array, out: Array) -> None:
    out[...] = x


def any_equal(x: Array, number: float) -> bool:
    if x.size < 2 * speed_ups.large:  # this pass takes half the time of the others
        return bool((x == number).any())
    return any(in_threads(lambda rows: (x[rows] == number).any(), len(x)))


def may_be_large(x: Array, y: Array | None = None, *others: Array) -> bool:
    """Whether the operands broadcast to a large array, or might. It is quicker than `by_rows` is."""
    if type(x) is type(y) is np.ndarray and x.shape == y.shape and not others:
        return x.size >= speed_ups.large
    return bool(others) or getattr(x, "size", 1) * getattr(y, "size", 1) >= speed_ups.large


def is_in_c_order(x: Array) -> bool:
    """Whether each axis is slower than the next, so that NumPy's results are C-contiguous."""
    return x.flags.c_contiguous or all(map(operator.gt, x.strides, (*x.strides[1:], 0)))


def _shape_to_cut(x: Operand) -> Shape | None:
    if type(x) is np.ndarray:
        return x.shape if x.ndim == 1 or is_in_c_order(x) else None
    return () if type(x) in SCALAR_TYPES else None


@functools.lru_cache(maxsize=256)
def _plan(large: float, *shapes: Any) -> tuple[Shape, list[bool]]:
    """The shape of the result, if it is worth cutting, and which of the shapes have its first axis."""
    try:
        whole: Shape = () if None in shapes else np.broadcast_shapes(*shapes)
    except ValueError:  # it is for the step to say so
        whole = ()
    if math.prod(whole) < large or whole[0] < _FEWEST_BLOCKS:
        return (), []
    return whole, [len(shape) == len(whole) and shape[0] > 1 for shape in shapes]
