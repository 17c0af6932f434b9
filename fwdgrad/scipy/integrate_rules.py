"""`scipy.integrate`, by topic."""

from . import odes as odes
from . import quadrature as quadrature
from . import sampled_integrals as sampled_integrals
