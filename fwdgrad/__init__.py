"""Forward-mode automatic differentiation of plain NumPy code."""

from . import numpy as numpy
from .errors import DifferentiationError
from .operators.forward import deriv, jvp, make_jvp, stop_gradient

__all__ = ["DifferentiationError", "deriv", "jvp", "make_jvp", "stop_gradient"]
