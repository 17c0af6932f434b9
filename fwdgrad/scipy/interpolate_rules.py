"""`scipy.interpolate`, by topic."""

from . import cubic_splines as cubic_splines
from . import interpolants as interpolants
