"""NumPy's functions that look at their values to decide what to return."""

from __future__ import annotations

import numpy as np

from .borrowed import def_borrowed

def_borrowed(np.real_if_close, np.geomspace)
def_borrowed(*[getattr(np.emath, name) for name in np.emath.__all__])
