"""NumPy's functions on traced values, by topic. Importing a module registers its definitions.

`common`, `twins`, `degeneracy` and `cupy_gaps` are no topics: they hold what the topics share.
"""

# ruff: noqa: F401

from .. import kernels, moduli, numpy_jvps
from . import (
    bessel,
    convolution,
    creation,
    determinants,
    differences,
    eigen,
    einsum,
    elementwise,
    fourier,
    histograms,
    interpolation,
    joining,
    least_squares,
    linalg,
    moments,
    nans,
    norms,
    padding,
    products,
    qr,
    quantiles,
    rearranging,
    reductions,
    selecting,
    sets,
    shapes,
    singular_values,
    sorting,
    statistics,
    ufuncs,
    underived,
)
