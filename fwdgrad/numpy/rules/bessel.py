"""`np.i0`. NumPy lacks the function that is its slope, so SciPy is loaded when that is needed."""

from __future__ import annotations

import importlib

import numpy as np

from ...core import defjvp
from ...tracer import Primitive
from ..arrays import Array, ArrayLike
from ..linear_core import scale
from ..numpy_wrapper import composite


def _i1(x: Array) -> Array:
    return importlib.import_module("scipy.special").i1(x)


i0 = Primitive(np.i0)
defjvp(i0, lambda g, ans, x: scale(g, _i1(x)))


@composite(np.i0)
def _i0(x: ArrayLike) -> Array:
    return i0(x)
