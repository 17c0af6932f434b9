"""NumPy's functions on traced values, by topic. Importing a module registers its definitions."""

from .. import numpy_jvps, roots
from . import elementwise, reductions, shapes

__all__ = ["elementwise", "numpy_jvps", "reductions", "roots", "shapes"]
