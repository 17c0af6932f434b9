"""CuPy's functions on traced values: each is handed to its namesake in NumPy or SciPy."""

from __future__ import annotations

import functools
import importlib
import sys
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from ..checked import call_checked
from ..containers import leaves_of, map_leaves
from ..definitions import define, definition_of
from ..errors import DifferentiationError
from ..mutable import calls
from ..mutable.handles import HANDLES, to_host
from ..mutable.opening import boxes_in, opened, opened_call, wrapped
from ..numpy import numpy_vspaces
from ..numpy.array_methods import ArrayMethods
from ..numpy.arrays import array_module
from ..numpy.devices import ARRAY_TYPES, DEVICE_TYPES, NeedsRealArrays, on_device, upload
from ..numpy.kernels.gpu import attach_gpu_kernels
from ..numpy.numpy_boxes import JVPArrayBox
from ..rewriting.calls import call
from ..rewriting.choosers import chooses_for, class_member
from ..rewriting.contents import are_inert
from ..rewriting.unfollowed import call_seen, call_unseen, runs_as_is
from ..rule_types import Arguments, Function, Keywords
from ..tracer import Box, Primitive, is_differentiated, peek
from .array_methods import choose_array_method
from .numpy_calls import call_ufunc_method, replaces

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
    JVPArrayBox.register(cupy.ndarray)
    attach_gpu_kernels()
    numpy_vspaces.register(cupy.ndarray)
    replaces(cupy.get_array_module)(_get_array_module)
    replaces(cupy.asnumpy)(_asnumpy)
    for module in (cupy.linalg, cupy.fft):  # another package may have wrapped these
        chooses_for(*[x for x in vars(module).values() if type(x) is FunctionType])(_choose)
    for types in (ARRAY_TYPES, DEVICE_TYPES):
        types.add(cupy.ndarray)


def _get_array_module(*args: object) -> ModuleType:
    return array_module(*args)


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


def _namesake_of(func: Function) -> Function | None:
    for ours, theirs in _NAMESAKE_MODULES.items():
        if ours in sys.modules and (name := _names_in(ours).get(id(func))):
            return getattr(sys.modules[theirs], name)
    return None


def _call(func: Any, /, *args: Any, **kwargs: Any) -> Any:
    if not boxes_in((*args, *kwargs.values())):
        return call_unseen(func, *args, **kwargs)
    if getattr(func, "__name__", "") == "__call__":  # of a kernel, or of an object such as matmul
        return _call(*args, **kwargs)
    if args and type(args[0]) is sys.modules["cupy"].ufunc:  # one of its methods
        return call_ufunc_method(func.__name__, _namesake_of(args[0]), *args[1:], **kwargs)
    namesake = _namesake_of(func)
    if isinstance(namesake, np.ufunc):
        result = calls.call_ufunc(namesake, "__call__", args, kwargs)
    elif namesake is None and not hasattr(func, "__code__"):
        result = _call_kernel(func, args, kwargs)
    elif namesake is not None and definition_of(namesake).choose:
        result = call(namesake, *args, **kwargs)
    else:
        result = calls.call_function(namesake or func, args, kwargs)
    return map_leaves(_on_the_device, result)


def _call_kernel(kernel: Any, args: Arguments, kwargs: Keywords) -> Any:
    """A kernel without a rule. If it only returns new arrays, `jit` can record it as one step."""
    name, (args, kwargs) = getattr(kernel, "name", kernel), opened_call(args, kwargs)
    if any(map(is_differentiated, leaves_of((args, kwargs)))):
        raise DifferentiationError(
            f"There is no derivative rule for the CuPy kernel {name}. Give it one with "
            "fwdgrad.custom_jvp, or wrap its arguments in fwdgrad.stop_gradient."
        )
    if len(args) != getattr(kernel, "nin", None) or "out" in kwargs:
        raise NeedsRealArrays(
            f"The CuPy kernel {name} may write into its arguments, which cannot be traced. Launch "
            "it in a function that has fwdgrad.custom_jvp or fwdgrad.extend.primitive."
        )
    return wrapped(call_checked(Primitive(kernel, name), args, kwargs))


def _on_the_device(x: object) -> Any:
    """A result of CuPy is there even if the arguments were not, as that of cupy.array([a, b])."""
    is_data = isinstance(x, Box) or type(x) is np.ndarray
    return wrapped(upload(opened(x))) if is_data and not on_device(x) else x


@chooses_for("cupy cupyx")
def _choose(f: Function, args: tuple[object, ...]) -> Function:
    connect()
    name = getattr(f, "__name__", "")
    if args and on_device(args[0]) and class_member(type(peek(args[0])), name) is f:
        return choose_array_method(f, args)
    return f if are_inert(args) else functools.partial(call_seen, _call, f)


runs_as_is.add(_choose)


def _override_kernel(box: Box, kernel: Any, /, *args: Any, **kwargs: Any) -> Any:
    result = _call(kernel, *args, **kwargs)
    return result if type(box) in HANDLES else map_leaves(opened, result)  # a rule works on boxes


define(ArrayMethods.__cupy_override_elementwise_kernel__, on_boxes=_override_kernel)


@chooses_for(isinstance)
def _choose_isinstance(f: Function, args: tuple[object, ...]) -> Function:
    """The handle of a CuPy array cannot answer by its ``__class__``, as other handles do."""
    is_handle = DEVICE_TYPES and args and type(args[0]) in HANDLES
    return _isinstance if is_handle and on_device(args[0]) else f


def _isinstance(x: object, kinds: type | tuple[type, ...]) -> bool:
    return isinstance(peek(x), kinds) or isinstance(x, kinds)
