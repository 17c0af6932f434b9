"""The gamma function and its relatives."""

from __future__ import annotations

from scipy import special

from ..core import defjvp
from ..numpy.linear_core import scale
from ..tracer import Primitive
from .special_partials import def_partials

hurwitz = Primitive(special.zeta)
def_partials(hurwitz, "x", lambda ans, s, q: -s * hurwitz(s + 1, q))
def_partials(special.psi, lambda ans, x: hurwitz(2, x))
defjvp(special.gamma, lambda g, ans, x: scale(g, ans * special.psi(x)))
defjvp(special.gammaln, lambda g, ans, x: scale(g, special.psi(x)))
