"""`scipy.stats`. We follow its code, and define the methods of distributions and the kernels."""

from scipy import stats

from .. import special as special
from ..indices import def_piecewise_constant
from . import kernels as kernels
from . import matrices as matrices
from . import stand_ins as stand_ins

def_piecewise_constant(stats.rankdata)
