"""Functions that only move data, defined by what they do to an array of positions."""

from __future__ import annotations

import functools
import inspect
import math
from collections.abc import Callable
from typing import Any

from ..containers import map_leaves
from ..definitions import Kind, define
from ..names import full_name
from ..tracer import Primitive, peek
from .arrays import Array, array_module, shape_of, zeros
from .devices import can_read_without_waiting
from .linear_core import concatenate, getitem, laid_out_as, reshape
from .linear_maps import def_jointly_linear
from .numpy_wrapper import asarray, static


def move(fun: Callable[..., Any], *arrays: Array, name: str = "move") -> Any:
    """``fun(*arrays)``, where each element of the result is an element of ``arrays``, or zero.

    A plain tangent goes through ``fun`` itself. Every other reading sees a gather.
    """
    op = Primitive(fun, name)
    op.expansion = functools.partial(_as_gather, fun)
    def_jointly_linear(op)
    return op(*arrays)


def _as_gather(fun: Callable[..., Any], *arrays: Array) -> Any:
    xp, start, numbered = array_module(arrays[0]), 1, []  # position 0 stands for a zero
    for array in arrays:
        shape = shape_of(array)
        positions = xp.arange(start, start + math.prod(shape)).reshape(shape)
        numbered.append(laid_out_as(positions, peek(array)))
        start += positions.size
    flat = [reshape(array, (math.prod(shape_of(array)),)) for array in arrays]

    def gather(positions: Array) -> Array:
        if (
            len(flat) == 1 and can_read_without_waiting(positions) and positions.all()
        ):  # it needs no zero
            return getitem(flat[0], positions - 1)
        return getitem(concatenate(zeros((1,), flat[0]), *flat, axis=0), positions)

    return map_leaves(lambda positions: laid_out_as(gather(positions), positions), fun(*numbered))


def def_moves_data(*funcs: Any) -> None:
    """Declare that each function only moves the data of its first argument, and fills in zeros."""
    for func in funcs:
        define(func, Kind.LINEAR, on_boxes=functools.partial(_call_mover, func))


def _call_mover(func: Any, /, *args: Any, **kwargs: Any) -> Any:
    data, *rest = args or [kwargs.pop(next(iter(inspect.signature(func).parameters)))]
    name = full_name(func)
    rest, kwargs = static((rest, kwargs), f"an option of {name}")
    return move(lambda x: func(x, *rest, **kwargs), asarray(data), name=name)
