"""The steps that are not compiled: a call of NumPy, SciPy or a user's primitive, between kernels."""

from __future__ import annotations

import functools
import operator
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..containers import flatten
from ..numpy.arrays import PLAIN_TYPES, PYTHON_DTYPES, Array, dtype_of, shape_of
from ..numpy.devices import DEVICE_TYPES, is_array, shows
from ..rule_types import Value
from .graph import GuardFailed


def restorer(value: Value) -> Callable[..., Value]:
    """What turns the array of a node back into the kind of object that was recorded."""
    if isinstance(value, np.ndarray):
        return np.asarray
    if type(value) in DEVICE_TYPES:
        return sys.modules["cupy"].asarray
    return (
        operator.methodcaller("item") if type(value) in PYTHON_DTYPES else operator.itemgetter(())
    )


def _restorer_with_order(value: Value) -> Callable[[Array], Value]:
    """The graph drops needless copies, but a routine that takes a pointer counts on the order."""
    if not is_array(value) or not (value.flags.c_contiguous or value.flags.f_contiguous):
        return restorer(value)
    return functools.partial(restorer(value), order="C" if value.flags.c_contiguous else "F")


def contiguous(x: Any) -> Array:
    return (sys.modules["cupy"] if type(x) in DEVICE_TYPES else np).asarray(x, order="C")


def _read_only(x: Value) -> Value:
    if type(x) is not np.ndarray:  # CuPy has no such flag
        return x
    view = x.view()
    view.flags.writeable = False
    return view


class PythonCall:
    """A step that stays in Python. Its results have to have the shapes that they had at first.

    One that ``is_harmless`` takes any operands, so it may run although an earlier guard has failed.
    """

    def __init__(
        self, name: str, fun: Any, arguments: Any, traced: list[int], ans: Any, is_harmless: bool
    ) -> None:
        self.name, self.fun, self.is_harmless = name, fun, is_harmless
        args, self.kwargs = arguments
        restorer_of = restorer if is_harmless else _restorer_with_order
        self.slots = [(i, restorer_of(args[i])) for i in traced]
        self.args = [None if i in traced else arg for i, arg in enumerate(args)]
        leaves, self.structure = flatten(ans)
        self.types = [None if x is None else (shape_of(x), dtype_of(x)) for x in leaves]
        # Some of NumPy's functions write only for some data. Others' may refuse a read-only array.
        self.protects_operands = name.startswith("numpy.")

    def __call__(self, operands: Sequence[Array]) -> list[Array]:
        """Return each result as a contiguous array that shares no memory with an operand."""
        args = self.args.copy()
        for (i, restore), operand in zip(self.slots, operands):
            args[i] = _read_only(restore(operand)) if self.protects_operands else restore(operand)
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
