"""Takes a step on large arrays block by block.

A rule's temporaries then stay in the processor's cache, and threads can share the blocks.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from ..core import ZERO, JVPNode, JVPTrace
from ..threads import in_threads
from ..tracer import Box, Primitive
from .arrays import SCALAR_TYPES, Shape

BLOCK_SIZE = 1 << 16
LARGE = 4 * BLOCK_SIZE

_LINEAR = (np.add, np.subtract, np.negative)


def is_large(x: Any) -> bool:
    """Whether ``x`` is a large array, and is being differentiated."""
    if not isinstance(x, Box) or type(x._trace) is not JVPTrace:
        return False
    while isinstance(x, Box):
        x = x._value
    return type(x) is np.ndarray and x.size >= LARGE


def for_large_arrays(op: Primitive) -> Primitive:
    """The primitive of a ufunc, with its value and its rule worked out in blocks."""
    rule: Any = op.rules.get(JVPNode)
    ufunc: Any = op.fun if isinstance(op.fun, np.ufunc) else getattr(np, op.name)  # of an operator
    if rule is None or ufunc.nout != 1 or ufunc.signature:
        return op

    def value(*args: Any) -> Any:
        if ufunc is np.power:  # ** has shortcuts of its own
            if type(args[1]) is int and args[1] == 2 and type(args[0]) is np.ndarray:
                return by_rows(np.square, args[0], into=np.square)
            return by_rows(op.fun, *args)
        return by_rows(op.fun, *args, into=ufunc)

    def tangent(argnums: list[int], gs: Any, ans: Any, args: Any, kwargs: Any) -> Any:
        if ufunc in _LINEAR and len(gs) == len(args):
            return value(*gs)
        if ufunc in _LINEAR or ufunc is np.multiply:  # these have no temporaries to keep in cache
            return rule(argnums, gs, ans, args, kwargs)

        def part(ans: Any, *rest: Any) -> Any:
            return rule(argnums, rest[: len(gs)], ans, rest[len(gs) :], kwargs)

        return by_rows(part, ans, *gs, *args)

    twin = Primitive(value, op.name)
    twin.rules = op.rules | {JVPNode: tangent}
    return twin


def by_rows(fun: Callable[..., Any], *args: Any, into: Any = None) -> Any:
    """``fun(*args)``, which keeps the shape and treats each index of the first axis by itself.

    ``into`` is the same function with an ``out=``. It needs no temporaries, and so no small blocks.
    """
    shape, cut = _plan(*map(_shape_to_cut, args))
    if not shape:
        return fun(*args)

    def parts(rows: slice) -> list[Any]:
        return [x[rows] if along else x for x, along in zip(args, cut)]

    def work(rows: slice) -> None:
        if into is None:
            result[rows] = fun(*parts(rows))
        else:
            into(*parts(rows), out=result[rows])

    empty = fun(*parts(slice(0)))  # for the dtype
    if empty is ZERO:
        return ZERO
    result = np.empty(shape, empty.dtype)
    in_threads(work, shape[0], 0 if into else result.size // BLOCK_SIZE)
    return result


def is_in_c_order(x: Any) -> bool:
    """Whether each axis is slower than the next, so that NumPy's results are C-contiguous."""
    return x.flags.c_contiguous or all(map(operator.gt, x.strides, (*x.strides[1:], 0)))


def _shape_to_cut(x: Any) -> Shape | None:
    if type(x) is np.ndarray:
        return x.shape if x.ndim == 1 or is_in_c_order(x) else None
    return () if type(x) in SCALAR_TYPES else None


@functools.lru_cache(maxsize=256)
def _plan(*shapes: Any) -> tuple[Shape, list[bool]]:
    """The largest shape, if the others broadcast to it, and which have its first axis."""
    whole: Shape = () if None in shapes else max(shapes, key=math.prod)
    if math.prod(whole) < LARGE or whole[0] < 4 or max(map(len, shapes)) > len(whole):
        return (), []
    fits = all(m in (1, n) for shape in shapes for m, n in zip(shape[::-1], whole[::-1]))
    return whole if fits else (), [len(shape) == len(whole) and shape[0] > 1 for shape in shapes]
