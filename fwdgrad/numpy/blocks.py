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
from .short_rows import are_sides_of_pairs, by_columns, is_one_side_of_pairs

BLOCK_SIZE = 1 << 16
LARGE = 4 * BLOCK_SIZE
_SMALL = 256  # so few elements are not worth a look at their shape

_LINEAR = (np.add, np.subtract, np.negative)


def is_large(x: Any) -> bool:
    """Whether ``x`` is being differentiated, and is an array that makes large steps."""
    if not isinstance(x, Box) or type(x._trace) is not JVPTrace:
        return False
    while isinstance(x, Box):
        x = x._value
    return type(x) is np.ndarray and makes_large_steps(x)


def makes_large_steps(x: Any) -> bool:
    return x.size >= _SMALL and (x.size >= LARGE or is_one_side_of_pairs(x.shape))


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
        if ufunc in _LINEAR and are_sides_of_pairs(*args):
            pairs = functools.partial(by_columns, ufunc)
            return by_rows(pairs, *args, into=pairs)
        return by_rows(op.fun, *args, into=ufunc)

    def tangent(argnums: list[int], gs: Any, ans: Any, args: Any, kwargs: Any) -> Any:
        if ufunc in _LINEAR and len(gs) == len(args):
            return value(*gs)
        if ufunc in _LINEAR or (ufunc is np.multiply and len(gs) == 1):  # no temporaries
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
    """The shape of the result, if it is worth cutting, and which of the shapes have its first axis."""
    try:
        whole: Shape = () if None in shapes else np.broadcast_shapes(*shapes)
    except ValueError:  # it is for the step to say so
        whole = ()
    if math.prod(whole) < LARGE or whole[0] < 4:
        return (), []
    return whole, [len(shape) == len(whole) and shape[0] > 1 for shape in shapes]
