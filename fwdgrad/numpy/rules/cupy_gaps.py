"""What CuPy lacks of NumPy, and what the rules do in its place."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...rule_types import Keywords
from ..arrays import Array
from ..devices import on_device

# The keywords that CuPy's functions do not take, each with its default in NumPy.
_DEFAULTS = {"hermitian": False, "upper": False, "weights": None, "where": True}


def unless_default(**options: object) -> Keywords:
    """The keywords that have to be passed. CuPy rejects these even at their defaults."""
    return {name: x for name, x in options.items() if x is not _DEFAULTS[name]}


def take_clipped(x: Array, indices: Array) -> Array:
    """CuPy's ``take`` has no ``mode``."""
    if on_device(x):
        return x[np.clip(indices, 0, len(x) - 1)]
    return x.take(indices, mode="clip")


def pinv_of_zeros(a: Array, rcond: Array | float | None, hermitian: bool, rtol: Any) -> Array:
    """The options only matter for NumPy's errors, and CuPy lacks the last two."""
    if on_device(a) and rtol is np._NoValue:  # type: ignore[attr-defined]
        return np.linalg.pinv(a)
    return np.linalg.pinv(a, rcond, hermitian, rtol=rtol)
