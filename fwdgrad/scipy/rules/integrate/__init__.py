"""`scipy.integrate`: differential equations, and integrals of functions and of samples."""

from . import odes, quadrature, samples, steppers  # noqa: F401
