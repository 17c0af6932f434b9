"""Applies an elementwise rule to large arrays block by block.

The rule's temporaries then stay in the processor's cache, and threads can share the blocks.
"""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from ..core import ZERO, JVPNode, Rule, defjvp_argnums
from ..threads import share_out
from ..tracer import Box, as_primitive
from .linear_core import to_dtype
from .numpy_wrapper import Array, shape_of

BLOCK_SIZE = 1 << 15
LARGE = 8 * BLOCK_SIZE
_MOST_THREADS = 4  # more would only wait for the interpreter lock


def work_in_blocks(ufunc: Any) -> None:
    rule = as_primitive(ufunc).rules[JVPNode]

    def blockwise(argnums: list[int], gs: list[Array], ans: Array, args: Any, kwargs: Any) -> Array:
        if type(ans) is np.ndarray and ans.size >= LARGE and _worth_cutting(ans, gs, args):
            return _in_blocks(rule, argnums, gs, ans, args)
        return rule(argnums, gs, ans, args, kwargs)

    defjvp_argnums(ufunc, blockwise)


def _worth_cutting(ans: Array, gs: list[Array], args: Any) -> bool:
    if any(isinstance(x, Box) for x in (*gs, *args)) or not ans.flags.c_contiguous:
        return False
    return len(ans) >= 8 and all(map(shape_of, args))  # against a scalar there are few temporaries


def _in_blocks(rule: Rule, argnums: list[int], gs: list[Array], ans: Array, args: Any) -> Array:
    _keep_freed_memory()
    tangent, rows = np.empty(ans.shape, ans.dtype), max(1, BLOCK_SIZE * len(ans) // ans.size)

    def work(start: int) -> None:
        block = slice(start, start + rows)
        value, *rest = (
            x[block] if x.ndim == ans.ndim and len(x) > 1 else x for x in (ans, *gs, *args)
        )
        g = rule(argnums, rest[: len(gs)], value, rest[len(gs) :], {})
        tangent[block] = 0 if g is ZERO else to_dtype(g, ans.dtype)

    share_out(work, range(0, len(ans), rows), _MOST_THREADS)
    return tangent


@functools.cache
def _keep_freed_memory() -> None:
    """Spare large temporaries their page faults, by freeing one larger block that is never touched.

    glibc hands free memory back to the system once it has twice the largest block it has seen freed.
    """
    np.empty(31 << 20, np.uint8)
