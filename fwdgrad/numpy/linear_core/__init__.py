"""The linear core: the few operations that any rule, in the end, applies to its tangent.

Each takes its options in one normal form, with axes counted from zero, and leaves the spellings that
NumPy allows to the composites in `rules/`. Below each stand its rules: see `linear_maps`. Those of
the arithmetic operators stand with their calculus, in `numpy_jvps`.
"""

# ruff: noqa: F401

from .elementwise import (
    add,
    conjugate,
    divide,
    fades,
    has_met_pole,
    imag,
    multiply,
    negative,
    positive,
    real,
    scale,
    scale_primitive,
    subtract,
    where,
)
from .fitting import along_last_axis, copy_in_order, fitted, laid_out_as, to_dtype, to_shape
from .joins import concatenate, stack
from .products import matmul
from .shapes import broadcast_to, cast, copy, cumsum, reduce_sum, reshape, roll, transpose
from .subscripts import getitem, scatter
