"""`scipy.linalg`, by topic. `calls` has the two ways in which its functions are defined."""

from . import assembly, banded, factors, functions, solves, spectra  # noqa: F401
