"""The stable order of an array, by which sorting and its kin move their tangents."""

from __future__ import annotations

import numpy as np

from ..core import JVPNode, register_notrace
from ..tracer import primitive
from .arrays import Array


@primitive
def stable_order(x: Array, axis: int) -> Array:
    return np.argsort(x, axis, kind="stable")


register_notrace(JVPNode, stable_order)
