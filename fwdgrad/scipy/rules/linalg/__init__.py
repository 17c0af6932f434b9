"""`scipy.linalg`, by topic. `calls` has the two ways in which its functions are defined."""

from . import banded, factors, functions, least_squares, solves, spectra, sylvester  # noqa: F401
