"""Forward-mode automatic differentiation of plain NumPy code."""

from . import numpy as numpy
from .errors import DifferentiationError
from .jit.function import jit
from .operators.forward import deriv, jvp, make_jvp, stop_gradient

__all__ = ["DifferentiationError", "deriv", "jit", "jvp", "make_jvp", "stop_gradient"]
