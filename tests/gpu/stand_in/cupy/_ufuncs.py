"""Ufuncs, the hook that lets a foreign type take them over, and the array's operators."""

import functools
import importlib
import sys

import numpy as np

from . import cuda
from ._array import SCALARS, host_index, ndarray, operand, really, unwrapped, uploaded, wrap
from ._manifest import MANIFEST, on_host

HOOK = "__cupy_override_elementwise_kernel__"
COMPARISONS = {"lt": "less", "le": "less_equal", "gt": "greater", "ge": "greater_equal"}
COMPARISONS |= {"eq": "equal", "ne": "not_equal"}
ARITHMETIC = {"add": "add", "sub": "subtract", "mul": "multiply", "truediv": "true_divide"}
ARITHMETIC |= {"floordiv": "floor_divide", "mod": "remainder", "pow": "power", "divmod": "divmod"}
ARITHMETIC |= {"and": "bitwise_and", "or": "bitwise_or", "xor": "bitwise_xor", "matmul": "matmul"}
ARITHMETIC |= {"lshift": "left_shift", "rshift": "right_shift"}
UNARY = {"neg": "negative", "pos": "positive", "abs": "absolute", "invert": "invert"}

# The dtypes for which each `at` has an atomic operation.
_AT = {"add": "iIlLqQefd", "subtract": "iI", "maximum": "iIlLqQfd", "minimum": "iIlLqQfd"}
_AT |= dict.fromkeys(["bitwise_and", "bitwise_or", "bitwise_xor"], "iIlLqQ")


class ufunc:
    __slots__ = "__name__", "_home", "name", "nargs", "nin", "nout", "types"

    def __init__(self, ufunc, home, nin, nout, types):
        self.name = self.__name__ = ufunc
        self._home, self.nin, self.nout, self.nargs = home, nin, nout, nin + nout
        self.types = types.split()

    def __repr__(self):
        return f"<ufunc '{self.name}'>"

    def __call__(self, *args, **kwargs):
        for x in args:
            if hasattr(x, HOOK):
                return getattr(x, HOOK)(self, *args, **kwargs)
        out, dtype = kwargs.pop("out", None), kwargs.pop("dtype", None)
        casting = kwargs.pop("casting", "same_kind")
        if kwargs:
            raise TypeError(f"Wrong arguments {kwargs}")
        if len(args) not in (self.nin, self.nargs):
            raise TypeError(f"Wrong number of arguments for {self.name!r}")
        outs = args[self.nin :]
        if out is not None:
            if outs:
                raise ValueError("Cannot specify 'out' as both a positional and keyword argument")
            outs = out if type(out) is tuple else (out,)
        outs = [unwrapped(x) for x in outs]
        if not all(really(x, ndarray) for x in outs):
            raise TypeError("Output arguments type must be cupy.ndarray")
        inputs = [operand(unwrapped(x)) for x in args[: self.nin]]
        if not _has_complex_loop(self) and any(map(np.iscomplexobj, inputs)):
            raise TypeError(f"Wrong type of arguments for {self.name}")
        options = {} if dtype is None else {"dtype": dtype, "casting": casting}
        with np.errstate(all="ignore"):
            results = on_host(self._home)(*inputs, **options)
            if self._home.endswith(".yn"):  # CUDA's has no negative orders
                results = np.where(np.less(inputs[0], 0), np.nan, results)
            results = results if self.nout > 1 else (results,)
            for target, result in zip(outs, results):
                np.copyto(target._host, np.asarray(result), casting)
        cuda._counts["launches"] += 1
        arrays = tuple(outs or map(wrap, results))
        return arrays if self.nout > 1 else arrays[0]

    def _method(self, method, *names):
        if self.name.removeprefix("cupy_") not in names:
            raise NotImplementedError(f"`{self.name}.{method}` is not supported yet")
        return getattr(on_host(self._home), method)

    def outer(self, A, B, **kwargs):
        A, B = (wrap(uploaded(x)) for x in (A, B))
        return self(A.reshape(A.shape + (1,) * B.ndim), B, **kwargs)

    def reduce(self, array, axis=0, dtype=None, out=None, keepdims=False):
        self._method("reduce", "add", "multiply")
        return (array.sum if self.name == "cupy_add" else array.prod)(axis, dtype, out, keepdims)

    def accumulate(self, array, axis=0, dtype=None, out=None):
        self._method("accumulate", "add", "multiply")
        return (array.cumsum if self.name == "cupy_add" else array.cumprod)(axis, dtype, out)

    def reduceat(self, array, indices, axis=0, dtype=None, out=None):
        reduceat, target = self._method("reduceat", "add"), None if out is None else operand(out)
        with np.errstate(all="ignore"):
            result = reduceat(operand(array), uploaded(indices), axis, dtype, target)
        return wrap(result) if out is None else out

    def at(self, a, indices, b=None):
        at = self._method("at", *_AT)
        index, fancy = host_index(indices)
        if not fancy:
            self(a[indices], b, a[indices])  # whatever the hook returns is lost
            return
        value = np.asarray(uploaded(b)).astype(a.dtype)
        if a.dtype.char not in _AT[self.name.removeprefix("cupy_")]:
            raise TypeError(f"{self.name}.at does not support {a.dtype}")
        with np.errstate(all="ignore"):
            at(operand(a), index, value)


@functools.cache
def _has_complex_loop(kernel):
    return any("D" in loop.partition("->")[0] for loop in kernel.types)


@functools.cache
def ufunc_at(home):
    return ufunc(**MANIFEST[home])


where_kernel = ufunc("cupy_where", "cupy.where", 3, 1, "?dd->d ?DD->D")


def _array_ufunc(self, ufunc, method, *inputs, **kwargs):
    outs, name = kwargs.get("out", ()), ufunc.__name__
    if outs:
        if len(outs) != 1:
            raise ValueError("The 'out' parameter must have exactly one array value")
        kwargs["out"] = outs[0]
    ours = getattr(sys.modules["cupy"], name, None)
    ours = ours or getattr(importlib.import_module("cupyx.scipy.special"), name, None)
    ours = ours if method == "__call__" else getattr(ours, method, None)
    known = all(
        type(x) in SCALARS or really(x, ndarray | np.ndarray) or hasattr(x, "__cupy_get_ndarray__")
        for x in inputs + outs
    )
    if ours is None or not known:
        return NotImplemented
    if name in COMPARISONS.values():
        inputs = [x.item() if isinstance(x, np.ndarray) and not x.ndim else x for x in inputs]
    return ours(*inputs, **kwargs)


def _kernel(name):
    return sys.modules["cupy"]._functions.matmul if name == "matmul" else ufunc_at(_home(name))


def _home(name):
    return MANIFEST[f"cupy.{name}"]["home"]


def _binary(name, reflected=False):
    def operator(self, other):
        operands = (other, self) if reflected else (self, other)
        if type.__instancecheck__(ndarray, other):  # asks for __class__, as CuPy's does here
            if name in COMPARISONS.values():
                operand(other)
            return _kernel(name)(*operands)
        if hasattr(other, "__array_ufunc__"):
            defers = other.__array_ufunc__ is None
        else:
            defers = getattr(other, "__array_priority__", 0) > self.__array_priority__
        return NotImplemented if defers and not reflected else getattr(np, name)(*operands)

    return operator


ndarray.__array_ufunc__ = _array_ufunc
for _short, _name in (COMPARISONS | ARITHMETIC).items():
    setattr(ndarray, f"__{_short}__", _binary(_name))
for _short, _name in ARITHMETIC.items():
    setattr(ndarray, f"__r{_short}__", _binary(_name, reflected=True))
    if f"ndarray.__i{_short}__" in MANIFEST:
        setattr(ndarray, f"__i{_short}__", lambda a, b, name=_name: _kernel(name)(a, b, a))
for _short, _name in UNARY.items():
    setattr(ndarray, f"__{_short}__", lambda a, name=_name: _kernel(name)(a))
