"""Picking each element of the result from one of several arrays."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...tracer import peek
from .. import linear_core as core
from ..arrays import Array, ArrayLike, Axis, Unconverted, array_module
from ..devices import placed_with
from ..movers import move
from ..numpy_wrapper import asarray, composite, static
from .common import in_dtype, in_order, operand


def _in_common_dtype(choices: Sequence[Unconverted]) -> list[Array]:
    """Python's numbers adapt to the precision of the other choices."""
    choices = [operand(x) for x in choices]
    dtype = np.result_type(*map(peek, choices))
    return [in_dtype(asarray(x), dtype) for x in choices]


@composite(np.select, integers=True)
def _select(
    condlist: Sequence[Unconverted], choicelist: Sequence[Unconverted], default: Unconverted = 0
) -> Array:
    conditions = [asarray(condition) for condition in condlist]
    np.select([np.zeros((), x.dtype) for x in conditions], [0] * len(choicelist))  # NumPy's errors
    choices = _in_common_dtype([*choicelist, default])
    *choices, result = [placed_with(x, *conditions, *choices) for x in choices]
    for condition, choice in zip(conditions[::-1], choices[::-1]):  # so that the first one wins
        result = np.where(condition, choice, result)
    return in_order(result, "C")


@composite(np.choose, integers=True)
def _choose(a: ArrayLike, choices: Any, out: None = None, mode: Any = "raise") -> Array:
    np.choose(np.zeros((), a.dtype), [0], mode=mode)  # NumPy's errors
    choices = np.stack(np.broadcast_arrays(*_in_common_dtype(choices)))
    if mode in ("raise", 2) and np.any((a < 0) | (a >= len(choices))):
        raise ValueError("invalid entry in choice array")
    last, which = len(choices) - 1, in_dtype(a, np.intp)
    which = which % len(choices) if mode in ("wrap", 1) else np.minimum(np.maximum(which, 0), last)
    places = [array_module(choices).arange(n) for n in choices.shape[1:]]
    return choices[which, *np.ix_(*places)]


@composite(np.insert, integers=True)
def _insert(
    arr: ArrayLike, obj: Unconverted | slice, values: ArrayLike, axis: Axis = None
) -> Array:
    places = static(obj, "an index")
    values = core.to_dtype(values, arr.dtype)
    return move(lambda a, b: np.insert(a, places, b, axis), arr, values, name="numpy.insert")
