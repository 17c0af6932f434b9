"""Our definitions for ``scipy.linalg``."""

from . import (  # noqa: F401
    linalg_assembly,
    linalg_banded,
    linalg_factors,
    linalg_functions,
    linalg_solves,
    linalg_spectra,
)
