"""`scipy.stats`. SciPy computes each value, and `univariate` or `multivariate` its derivatives."""

from .. import special as special
from .stand_ins import distribution_like as distribution_like
