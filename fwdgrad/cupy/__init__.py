"""A drop-in for CuPy: ``import fwdgrad.cupy as cp``.

Outside a trace every name behaves as CuPy's own. Inside one, a function with a traced argument is
defined as NumPy's function of that name is.
"""

from typing import Any as _Any

from ..dropin import attribute as _attribute


def __getattr__(name: str) -> _Any:
    if name.startswith("__") and name not in ("__all__", "__version__"):
        raise AttributeError(name)  # tools that look at every module must not need CuPy
    import cupy

    return _attribute(cupy, globals(), name)


def __dir__() -> list[str]:
    import cupy

    return dir(cupy)
