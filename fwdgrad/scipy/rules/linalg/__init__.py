"""`scipy.linalg`, by topic. `calls` has the two ways in which its functions are defined."""

from . import (  # noqa: F401
    banded,
    factors,
    functions,
    least_squares,
    polar,
    riccati,
    solves,
    spectra,
    structured,
    subspaces,
    sylvester,
)
