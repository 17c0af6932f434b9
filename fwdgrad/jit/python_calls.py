"""The steps that are not compiled: a call of NumPy, SciPy or a user's primitive, between kernels."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..containers import flatten
from ..numpy.arrays import PLAIN_TYPES, PYTHON_DTYPES, Array, dtype_of, shape_of
from ..numpy.devices import DEVICE_TYPES, shows
from .graph import GuardFailed


def restorer(value: Any) -> Callable[[Array], Any]:
    """What turns the array of a node back into the kind of object that was recorded."""
    if isinstance(value, np.ndarray):
        return np.asarray
    if type(value) in DEVICE_TYPES:
        return sys.modules["cupy"].asarray
    return (
        operator.methodcaller("item") if type(value) in PYTHON_DTYPES else operator.itemgetter(())
    )


def contiguous(x: Any) -> Array:
    return (sys.modules["cupy"] if type(x) in DEVICE_TYPES else np).asarray(x, order="C")


def _read_only(array: Array) -> Array:
    if type(array) in DEVICE_TYPES:  # CuPy has no such flag
        return array
    view = array.view()
    view.flags.writeable = False
    return view


class PythonCall:
    """A step that stays in Python. Its results have to have the shapes that they had at first."""

    def __init__(self, name: str, fun: Any, arguments: Any, traced: list[int], ans: Any) -> None:
        self.name, self.fun = name, fun
        args, self.kwargs = arguments
        self.slots = [(i, restorer(args[i])) for i in traced]
        self.args = [None if i in traced else arg for i, arg in enumerate(args)]
        leaves, self.structure = flatten(ans)
        self.types = [None if x is None else (shape_of(x), dtype_of(x)) for x in leaves]
        # Some of NumPy's functions write only for some data. Others' may refuse a read-only array.
        self.protects_operands = name.startswith("numpy.")
        self.is_harmless = False  # whether it may run although an earlier guard has failed

    def __call__(self, operands: Sequence[Array]) -> list[Array]:
        """Return each result as a contiguous array that shares no memory with an operand."""
        args = self.args.copy()
        for (i, restore), operand in zip(self.slots, operands):
            args[i] = restore(_read_only(operand) if self.protects_operands else operand)
        try:
            ans = self.fun(*args, **self.kwargs)
            leaves, structure = flatten(ans) if type(ans) not in PLAIN_TYPES else ([ans], None)
            results: list[Any] = [x if x is None else contiguous(x) for x in leaves]
        except Exception as error:  # the function itself gets to meet the error, and may catch it
            raise GuardFailed from error
        if structure != self.structure:
            raise GuardFailed
        for i, x in enumerate(results):
            if (x if x is None else (x.shape, x.dtype)) != self.types[i]:
                raise GuardFailed
            for operand in operands if x is not None else ():
                if shows(x, operand):
                    x = results[i] = x.copy()
        return results
