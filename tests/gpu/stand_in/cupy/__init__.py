"""A strict stand-in for CuPy, which computes with NumPy.

It has only the names and parameters in manifest.json, refuses what CuPy refuses, and is awkward
wherever CuPy promises nothing. What it does not model is missing or raises.
"""

from . import _functions, cuda  # noqa: F401
from ._array import ndarray  # noqa: F401
from ._elementwise import ElementwiseKernel  # noqa: F401
from ._manifest import MANIFEST as _MANIFEST
from ._raw import RawKernel  # noqa: F401
from ._ufuncs import ufunc  # noqa: F401

__version__ = _MANIFEST["version"]

for _name in "", ".linalg", ".fft", ".lib", ".lib.stride_tricks":
    _functions.populate("cupy" + _name)
