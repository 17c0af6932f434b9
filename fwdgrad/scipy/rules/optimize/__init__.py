"""`scipy.optimize`: roots and optima are differentiated by the equations that they satisfy."""

from scipy import optimize

from ..indices import def_piecewise_constant
from ..refusals import def_refused
from . import elementwise, fits, minimisers, root_finders  # noqa: F401

def_piecewise_constant(optimize.linear_sum_assignment)

def_refused(
    optimize,
    "brute basinhopping differential_evolution direct dual_annealing shgo",
    "Search with constants, and start minimize from the point that is found",
)
def_refused(optimize, "bracket line_search", "Use minimize_scalar")
def_refused(optimize, "linprog", "Solve for the active constraints with np.linalg.solve")
