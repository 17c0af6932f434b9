"""The rules of `scipy.special`, by family. They are set on SciPy's own ufuncs, which dispatch."""

from . import special_elementary, special_gamma, special_normal, special_softmax  # noqa: F401
