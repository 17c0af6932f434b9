"""A drop-in for SciPy: ``import fwdgrad.scipy as scipy``, or ``from fwdgrad.scipy import special``.

With no traced argument a function is SciPy's own. With one, it is differentiated or refused.
"""

from typing import Any as _Any

import scipy as _scipy


def __getattr__(name: str) -> _Any:
    getattr(_scipy, name)  # our own submodules are asked for here too, before they are imported
    from ..dropin import attribute

    return attribute(_scipy, globals(), name)


def __dir__() -> list[str]:
    return dir(_scipy)
