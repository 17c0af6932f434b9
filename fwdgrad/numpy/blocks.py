"""Takes an elementwise step on large arrays block by block.

A rule's temporaries then stay in the processor's cache, and threads can share the blocks.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..core import ZERO, JVPNode, JVPTrace, Rule
from ..threads import share_out
from ..tracer import Box, Primitive

BLOCK_SIZE = 1 << 16
LARGE = 4 * BLOCK_SIZE
_MOST_THREADS = 4  # more would only wait for the interpreter lock

# A step that only waits for memory has to be larger still, to outlast the waking of a thread.
HUGE = 3 * LARGE
_CHEAP = set("add subtract multiply positive negative conjugate square absolute".split())


def is_large(x: Any) -> bool:
    """Whether ``x`` is a large array, and is being differentiated."""
    if not isinstance(x, Box) or type(x._trace) is not JVPTrace:
        return False
    while isinstance(x, Box):
        x = x._value
    return type(x) is np.ndarray and x.size >= LARGE


def for_large_arrays(op: Primitive, args: Sequence[Any]) -> Primitive:
    """The primitive of a ufunc, with its value and its rule worked out in blocks if that pays."""
    rule = op.rules.get(JVPNode)
    ufunc: Any = op.fun if isinstance(op.fun, np.ufunc) else getattr(np, op.name)  # of an operator
    if rule is None or ufunc.nout != 1 or ufunc.signature:
        return op
    is_square = op.name == "power" and type(args[1]) in (int, float) and args[1] == 2
    is_cheap = op.name in _CHEAP or is_square
    if is_cheap and max(getattr(x, "size", 1) for x in args) < HUGE:
        return op
    into = None if op.name == "power" else ufunc  # ** has shortcuts that np.power lacks
    twin = Primitive(functools.partial(by_rows, op.fun, into=into), op.name)
    twin.rules = op.rules | {JVPNode: functools.partial(_tangent, rule)}
    return twin


def by_rows(fun: Callable[..., Any], *args: Any, into: Any = None) -> Any:
    """``fun(*args)``, which keeps the shape and treats each index of the first axis by itself.

    ``into`` is the same function with an ``out=``, which saves copying each block.
    """
    return _in_blocks(fun, args, into) if _can_cut(args) else fun(*args)


def _tangent(rule: Rule, argnums: list[int], gs: Any, ans: Any, args: Any, kwargs: Any) -> Any:
    def part(ans: Any, *rest: Any) -> Any:
        return rule(argnums, rest[: len(gs)], ans, rest[len(gs) :], kwargs)

    operands = (ans, *gs, *args)
    return by_rows(part, *operands)


def _can_cut(operands: Sequence[Any]) -> bool:
    """Whether they are plain, in NumPy's usual order, and broadcast to the shape of the largest."""
    if any(isinstance(x, Box) for x in operands):
        return False
    arrays = [x for x in operands if not isinstance(x, int | float | complex | np.generic)]
    if not all(type(x) is np.ndarray and (x.flags.c_contiguous or x.ndim == 1) for x in arrays):
        return False
    shape: Any = max([x.shape for x in arrays], key=math.prod, default=())
    if math.prod(shape) < LARGE or shape[0] < 4 or any(x.ndim > len(shape) for x in arrays):
        return False
    return all(m in (1, n) for x in arrays for m, n in zip(x.shape[::-1], shape[::-1]))


def _in_blocks(fun: Callable[..., Any], operands: Sequence[Any], into: Any) -> Any:
    shape = max(map(np.shape, operands), key=math.prod)
    rows = max(1, BLOCK_SIZE * shape[0] // math.prod(shape))
    cut = [np.ndim(x) == len(shape) and len(x) > 1 for x in operands]

    def parts(block: slice) -> list[Any]:
        return [x[block] if along else x for x, along in zip(operands, cut)]

    def work(start: int) -> None:
        block = slice(start, start + rows)
        if into is None:
            result[block] = fun(*parts(block))
        else:
            into(*parts(block), out=result[block])

    empty = fun(*parts(slice(0)))  # for the dtype
    if empty is ZERO:
        return ZERO
    result = np.empty(shape, empty.dtype)
    share_out(work, range(0, shape[0], rows), _MOST_THREADS)
    return result
