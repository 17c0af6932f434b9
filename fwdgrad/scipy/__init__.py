"""A drop-in for SciPy: ``import fwdgrad.scipy as scipy``, or ``from fwdgrad.scipy import special``.

With no traced argument a function is SciPy's own. With one, it is differentiated or refused.
"""

import sys as _sys

import scipy as _scipy

from ..dropin import serve as _serve

_serve(_sys.modules[__name__], _scipy)
