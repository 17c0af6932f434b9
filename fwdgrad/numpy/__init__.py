"""A drop-in for NumPy: ``import fwdgrad.numpy as np``.

Every name is NumPy's own, except the constructors that NumPy never hands to a traced value.
"""

from typing import Any as _Any

import numpy as _numpy

from ..checked import holds_box as _holds_box
from . import rules as _rules  # noqa: F401
from .numpy_wrapper import composites as _composites


def array(object: _Any, *args: _Any, **kwargs: _Any) -> _Any:
    """`numpy.array`, also of traced values and nested lists of them."""
    build = _composites[_numpy.array] if _holds_box(object) else _numpy.array
    return build(object, *args, **kwargs)


def asarray(a: _Any, dtype: _Any = None, order: _Any = None, **kwargs: _Any) -> _Any:
    """`numpy.asarray`, also of traced values and nested lists of them."""
    if _holds_box(a):
        return array(a, dtype, order=order, **{"copy": None, **kwargs})
    return _numpy.asarray(a, dtype, order, **kwargs)


def __getattr__(name: str) -> _Any:
    return getattr(_numpy, name)
