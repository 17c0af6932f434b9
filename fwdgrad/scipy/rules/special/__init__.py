"""The rules of `scipy.special`, by family. They are set on SciPy's own ufuncs, which dispatch."""

from . import (  # noqa: F401
    bessel,
    distributions,
    elementary,
    gamma,
    hypergeometric,
    integrals,
    legendre,
    noncentral,
    normal,
    softmax,
    zeta,
)
