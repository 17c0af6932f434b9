"""The array, which wraps a NumPy array. `_functions` and `_ufuncs` add its methods and operators."""

import itertools
import sys
import types

import numpy as np

from . import cuda

DTYPES = "?bBhHiIlLqQefdFD"
SCALARS = {bool, int, float, complex, *(np.dtype(code).type for code in DTYPES)}
_first_wins = itertools.cycle([True, False])


def really(x, kinds):
    """The check of compiled code, which ``__class__`` does not fool."""
    return issubclass(type(x), kinds)


def unwrapped(x):
    """The array for which a foreign object stands, if it offers one."""
    return x.__cupy_get_ndarray__() if hasattr(x, "__cupy_get_ndarray__") else x


class Flags:
    __slots__ = "c_contiguous", "f_contiguous", "owndata"
    fnc = property(lambda self: self.f_contiguous and not self.c_contiguous)
    forc = property(lambda self: self.f_contiguous or self.c_contiguous)

    def __getitem__(self, name):
        if name not in ("C_CONTIGUOUS", "F_CONTIGUOUS", "OWNDATA"):
            raise KeyError(f"{name} is not defined for cupy.ndarray.flags")
        return getattr(self, name.lower())


class MemoryPointer(types.SimpleNamespace):
    def __add__(self, offset):
        return MemoryPointer(**vars(self) | {"ptr": self.ptr + offset})


def _read(name):
    return property(lambda self: getattr(self._host, name))


def _part(name):
    def write(self, value):
        getattr(self._host, name)[...] = operand(value)

    return property(lambda self: wrap(getattr(self._host, name), [self]), write)


def _downloading(convert):
    return lambda self, *args: convert(self.get(), *args)


class ndarray:
    __module__ = "cupy"
    __slots__ = "__weakref__", "_base", "_host", "_memory"
    __array_priority__ = 100
    __hash__ = None

    dtype, shape, strides, ndim = map(_read, ["dtype", "shape", "strides", "ndim"])
    size, itemsize, nbytes = map(_read, ["size", "itemsize", "nbytes"])
    T, mT, real, imag = map(_part, ["T", "mT", "real", "imag"])
    __bool__, __int__, __float__, __complex__ = map(_downloading, [bool, int, float, complex])
    __repr__, __str__, __format__ = map(_downloading, [repr, str, format])
    base = property(lambda self: self._base)
    device = property(lambda self: cuda.Device())

    def __init__(self, shape, dtype=float, memptr=None, strides=None, order="C"):
        self._base = None
        if memptr is None:
            self._host = self._memory = wrap(spoiled(np.empty(shape, dtype, order)))._host
        else:
            self._memory = memory = memptr.mem._host.ravel("K")
            self._host = np.ndarray(
                shape, dtype, memory, memptr.ptr - memptr.mem.ptr, strides, order
            )

    @property
    def flags(self):
        flags, host = Flags(), self._host.flags
        flags.c_contiguous, flags.f_contiguous = host.c_contiguous, host.f_contiguous
        flags.owndata = self._base is None
        return flags

    @property
    def data(self):
        whole = self._memory
        memory = types.SimpleNamespace(ptr=whole.ctypes.data, size=whole.nbytes, _host=whole)
        address = self._host.ctypes.data if whole.size else 0
        return MemoryPointer(ptr=address, mem=memory, device=self.device, device_id=0)

    @property
    def __cuda_array_interface__(self):
        return {**self._host.__array_interface__, "stream": 1}

    def __array__(self, dtype=None, copy=None):
        raise TypeError("Implicit conversion to a NumPy array is not allowed. Use `.get()`.")

    def __array_function__(self, func, types, args, kwargs):
        module = sys.modules.get(func.__module__.replace("numpy", "cupy", 1))
        ours = getattr(module, func.__name__, func)
        if ours is func or not all(issubclass(kind, ndarray | np.ndarray) for kind in types):
            return NotImplemented
        return ours(*args, **kwargs)

    def get(self, stream=None, order="C", out=None, blocking=True):
        cuda._sync()
        cuda._counts["downloads"] += 1
        if out is None:
            return self._host.copy(order)
        np.copyto(out, self._host, "no")
        return out

    def set(self, arr, stream=None):
        if not isinstance(arr, np.ndarray) or arr.shape != self.shape:
            raise TypeError("Only a numpy.ndarray of the same shape can be set to cupy.ndarray")
        np.copyto(self._host, uploaded(arr), "no")

    def __len__(self):
        return len(self._host)

    def __iter__(self):
        return (self[i] for i in range(len(self)))

    def __copy__(self):
        return self.copy()

    def __deepcopy__(self, memo):
        return self.copy()

    def __reduce__(self):
        return _unpickled, (self.get(),)

    def __getitem__(self, index):
        index, fancy = host_index(index)
        cuda._counts["launches"] += fancy
        return wrap(self._host[index], [] if fancy else [self])

    def __setitem__(self, index, value):
        (index, fancy), value = host_index(index), unwrapped(value)
        cuda._counts["launches"] += 1
        if not fancy:
            if not really(value, ndarray) and type(value) not in SCALARS:
                value = np.asarray(value)
                if value.ndim:
                    raise ValueError("non-scalar numpy.ndarray cannot be used for fill")
                value = value[()]
            self._host[index] = operand(value)
            return
        self._host[index] = value = np.array(uploaded(value))
        if next(_first_wins) and value.size > 1:  # among repeated indices, on every other call
            places = np.arange(self.size).reshape(self.shape)[index]
            values = np.empty(places.shape, self.dtype)
            values[...] = value
            self._host.flat[places.ravel()[::-1]] = values.ravel()[::-1]


def _unpickled(host):
    return wrap(uploaded(host))


def wrap(host, sources=(), keep_layout=False):
    """An array for NumPy's result: one of the sources, a view of one, or a new array."""
    if type(host) is not np.ndarray:
        host = np.asarray(host)
    if host.dtype.char not in DTYPES:
        raise ValueError(f"Unsupported dtype {host.dtype}")
    base = None
    for source in sources:
        if host is source._host:
            return source
        owner = source if source._base is None else source._base
        if host.base is not None and (
            host.base is owner._host or np.may_share_memory(host, owner._host)
        ):
            base = owner
    if base is None:
        if host.base is not None or not (keep_layout or host.flags.c_contiguous):
            host = host.copy("K" if keep_layout else "C")
    elif (interface := host.__array_interface__)["data"][1]:  # CuPy has no read-only views
        interface |= {"data": (interface["data"][0], False), "strides": host.strides}
        host = np.asarray(types.SimpleNamespace(__array_interface__=interface, owner=host)).view(
            host.dtype
        )
    array = object.__new__(ndarray)
    array._host, array._base = host, base
    array._memory = host if base is None else base._memory
    return array


def spoiled(host):
    """Uninitialised memory that gets noticed when it is read."""
    host[...] = np.nan if host.dtype.kind in "fc" else 113
    return host


def operand(x):
    """What a kernel accepts: a device array or a scalar."""
    if really(x, ndarray):
        return x._host
    if type(x) in SCALARS:
        return x
    raise TypeError(f"Unsupported type {type(x)}")


def uploaded(x):
    """As `cupy.asarray` reads its argument. Scalars stay as they are, and cost no transfer."""
    x = unwrapped(x)
    if really(x, ndarray) or type(x) in SCALARS:
        return operand(x)
    if isinstance(x, list | tuple) and x and _all_on_device(x):
        return np.array([uploaded(part) for part in x])
    host = np.array(x)
    cuda._counts["uploads"] += host.ndim > 0
    return host


def _all_on_device(x):
    return all(map(_all_on_device, x)) if isinstance(x, list | tuple) else really(x, ndarray)


def host_index(index):
    """The index for NumPy, made to give a 0-d view in place of a scalar, and whether it is fancy."""
    parts, fancy = [], False
    for part in index if isinstance(index, tuple) else (index,):
        part = unwrapped(part)
        if really(part, ndarray | np.ndarray | list | tuple | bool | np.bool_):
            fancy, empty = True, isinstance(part, list | tuple) and not part
            part = np.asarray(uploaded(part), np.intp if empty else None)
            if part.dtype == bool and part.ndim:
                cuda._sync()  # the host needs the size of the result
        elif isinstance(part, slice):
            ends = part.start, part.stop, part.step
            part = slice(*(int(end) if really(end, ndarray) else end for end in ends))
        parts.append(part)
    return tuple(parts) if any(part is ... for part in parts) else (*parts, ...), fancy
