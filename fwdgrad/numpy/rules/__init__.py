"""NumPy's functions on traced values, by topic. Importing a module registers its definitions."""

from .. import moduli, numpy_jvps
from . import (
    creation,
    differences,
    einsum,
    elementwise,
    joining,
    linalg,
    norms,
    padding,
    products,
    rearranging,
    reductions,
    shapes,
    ufuncs,
    underived,
)

__all__ = [
    "creation",
    "differences",
    "einsum",
    "elementwise",
    "joining",
    "linalg",
    "moduli",
    "norms",
    "numpy_jvps",
    "padding",
    "products",
    "rearranging",
    "reductions",
    "shapes",
    "ufuncs",
    "underived",
]
