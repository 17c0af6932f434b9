"""The rules of `scipy.special`, by family. They are set on SciPy's own ufuncs, which dispatch."""

from . import (  # noqa: F401
    special_bessel,
    special_distributions,
    special_elementary,
    special_gamma,
    special_hypergeometric,
    special_integrals,
    special_normal,
    special_softmax,
)
