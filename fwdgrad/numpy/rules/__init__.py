"""NumPy's functions on traced values, by topic. Importing a module registers its definitions."""

from .. import numpy_jvps, roots
from . import creation, differences, elementwise, joining, padding, rearranging, reductions, shapes

__all__ = [
    "creation",
    "differences",
    "elementwise",
    "joining",
    "numpy_jvps",
    "padding",
    "rearranging",
    "reductions",
    "roots",
    "shapes",
]
