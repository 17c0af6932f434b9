"""The stand-in's part of cupyx."""

import cupy as _cupy
from cupy.cuda import _allow_synchronize as allow_synchronize  # noqa: F401
from cupy.cuda import _DeviceSynchronized as DeviceSynchronized  # noqa: F401

for _name in "cupyx.scipy", "cupyx.scipy.special", "cupyx.scipy.linalg":
    _cupy._functions.populate(_name)
