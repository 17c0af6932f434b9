"""CuPy's functions on traced values: each is handed to its namesake in NumPy or SciPy."""

from __future__ import annotations

import functools
import importlib
import sys
from typing import Any

import numpy as np

from ..containers import map_leaves
from ..errors import DifferentiationError
from ..mutable import calls
from ..mutable.handles import HANDLES, NOTHING_INSIDE, boxes_in, is_plain, opened, wrapped
from ..mutable.methods import to_host
from ..mutable.untraced import call_plain
from ..numpy import numpy_vspaces
from ..numpy.array_methods import ArrayMethods, answer_for, public_names
from ..numpy.arrays import PLAIN_TYPES
from ..numpy.devices import ARRAY_TYPES, DEVICE_TYPES, on_device, upload
from ..numpy.numpy_boxes import ArrayBox
from ..tracer import Box
from .functions import Function, Ufunc, replaces, substitute_for

_NAMESAKE_MODULES = {
    "cupy": "numpy",
    "cupy.linalg": "numpy.linalg",
    "cupy.fft": "numpy.fft",
    "cupy.lib.stride_tricks": "numpy.lib.stride_tricks",
    "cupyx.scipy.special": "scipy.special",
}


def connect() -> None:
    """Do this once CuPy has been imported. We never import it ourselves."""
    if DEVICE_TYPES or not hasattr(cupy := sys.modules.get("cupy"), "ndarray"):
        return
    assert cupy is not None
    ArrayBox.register(cupy.ndarray)
    answer_for(["__cupy_get_ndarray__", *public_names(cupy.ndarray)])
    numpy_vspaces.register(cupy.ndarray)
    replaces(cupy.get_array_module)(_get_array_module)
    replaces(cupy.asnumpy)(_asnumpy)
    for types in (ARRAY_TYPES, PLAIN_TYPES, NOTHING_INSIDE, DEVICE_TYPES):
        types.add(cupy.ndarray)


def _get_array_module(*args: Any) -> Any:
    return importlib.import_module(f"fwdgrad.{'cupy' if any(map(on_device, args)) else 'numpy'}")


def _asnumpy(a: Any, *args: Any, **kwargs: Any) -> Any:
    if on_device(a):
        return to_host(a, *args, **kwargs)
    return calls.call_function(np.asarray, (a,), {})


@functools.cache
def _names_in(module_name: str) -> dict[int, str]:
    """By identity, since the names that CuPy's kernels give themselves are irregular."""
    namesakes = importlib.import_module(_NAMESAKE_MODULES[module_name])
    members = vars(sys.modules[module_name]).items()
    return {id(x): name for name, x in members if name[0] != "_" and name in vars(namesakes)}


def _namesake_of(func: Any) -> Any:
    for ours, theirs in _NAMESAKE_MODULES.items():
        if ours in sys.modules and (name := _names_in(ours).get(id(func))):
            namesake = getattr(sys.modules[theirs], name)
            if theirs.startswith("scipy"):
                importlib.import_module("fwdgrad.scipy.rules").load(theirs)
            return namesake
    return None


def _call(func: Any, /, *args: Any, **kwargs: Any) -> Any:
    boxes = boxes_in((*args, *kwargs.values()))
    if all(map(is_plain, boxes)):
        return call_plain(func, args, kwargs, boxes)
    namesake = _namesake_of(func)
    if isinstance(namesake, np.ufunc):
        result = calls.call_ufunc(namesake, "__call__", args, kwargs)
    elif namesake is None and not hasattr(func, "__code__"):
        raise DifferentiationError(
            f"There is no derivative rule for the CuPy kernel {getattr(func, 'name', func)}. Give "
            "it one with fwdgrad.custom_jvp, or wrap its arguments in fwdgrad.stop_gradient."
        )
    else:
        result = calls.call_function(namesake or func, args, kwargs)
    return map_leaves(_on_the_device, result)


def _on_the_device(x: Any) -> Any:
    """A result of CuPy is there even if the arguments were not, as that of cupy.array([a, b])."""
    is_data = isinstance(x, Box) or type(x) is np.ndarray
    return wrapped(upload(opened(x))) if is_data and not on_device(x) else x


class _Ufunc(Ufunc):
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return _call(self._original, *args, **kwargs)

    def _method(self, name: str) -> Any:
        def method(*args: Any, **kwargs: Any) -> Any:
            boxes = boxes_in((*args, *kwargs.values()))
            if all(map(is_plain, boxes)):
                return call_plain(getattr(self._original, name), args, kwargs, boxes)
            return getattr(Ufunc(_namesake_of(self._original)), name)(*args, **kwargs)

        return method


def stand_in(value: Any, is_function: bool) -> Any:
    if type(value) is sys.modules["cupy"].ufunc:
        return substitute_for(value)(_Ufunc(value))
    if is_function:
        return substitute_for(value)(Function(value, functools.partial(_call, value)))
    return value


def _override_kernel(box: Any, kernel: Any, /, *args: Any, **kwargs: Any) -> Any:
    """CuPy calls this where NumPy would call ``__array_ufunc__``, and in ``array += box``."""
    result = _call(kernel, *args, **kwargs)
    return result if type(box) in HANDLES else map_leaves(opened, result)  # a rule works on boxes


ArrayMethods.__cupy_override_elementwise_kernel__ = _override_kernel  # type: ignore[attr-defined]
