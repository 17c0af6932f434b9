"""A drop-in for NumPy: ``import fwdgrad.numpy as np``.

Outside a trace every name behaves as NumPy's own. Inside one, its functions take traced values
even where the code that calls them is not followed.
"""

from typing import Any as _Any

import numpy as _numpy


def __getattr__(name: str) -> _Any:
    getattr(_numpy, name)  # our own submodules are asked for here too, before they are imported
    from ..dropin import attribute

    return attribute(_numpy, globals(), name)


def __dir__() -> list[str]:
    return dir(_numpy)
