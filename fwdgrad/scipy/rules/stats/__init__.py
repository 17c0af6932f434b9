"""`scipy.stats`. SciPy computes each value, and `univariate` or `multivariate` its derivatives."""

from scipy import stats

from .. import special as special
from ..indices import def_piecewise_constant
from . import stand_ins as stand_ins

def_piecewise_constant(stats.rankdata)
