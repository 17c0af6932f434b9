"""Prints, as JSON, what comes of mixing an array of the importable `cupy` with a foreign type.

With the real CuPy and no GPU, the arrays are hollow: they point at host memory. Views, dispatch and
many checks work on those, and whatever needs the device has an unknown outcome.
"""

import json
import operator
import traceback

import cupy
import cupyx.scipy.special
import numpy as np
import scipy.special

EXPRESSIONS = """
    a * box; box * a; a @ box; a < box; a == box; a ** box; divmod(a, box); np.add(a, box)
    np.add.at(a, i, box); np.concatenate([a, box]); np.where(mask, a, box); scipy.special.xlogy(a, box)
    cupy.sin(box); cupy.add(a, box); cupy.add(1.0, box, out=a); cupy.true_divide(box, 2); cupy.abs(box)
    special.erf(box); special.expit(box); cupy.where(mask, box, box); kernel(a, box)
    operator.iadd(a, box); operator.imul(a, box); operator.itruediv(a, box); operator.ipow(a, box)
    cupy.sum(box); cupy.sum(box, axis=0); cupy.max(box); cupy.mean(box); cupy.reshape(box, (4,))
    cupy.clip(box, 0, 1); cupy.transpose(box); cupy.var(box, ddof=1); cupy.take(box, 0)
    cupy.stack([box, box]); cupy.cumsum(box); cupy.nansum(box); cupy.matmul(a, box); cupy.dot(a, box)
    a.dot(box); cupy.concatenate([box]); cupy.broadcast_to(box, (2, 2)); cupy.moveaxis(box, 0, 1)
    operator.setitem(a, 0, box); operator.setitem(a, slice(None), box); a.fill(box)
    cupy.array([box, box]); cupy.asnumpy(box); cupy.asarray(box); cupy.get_array_module(box)
    cupy.get_array_module(a); cupy.add.at(a, slice(None), box); cupy.shape(box); cupy.ndim(box)
    a * fake; a @ fake; a < fake; np.matmul(a, fake); a.dot(fake); cupy.sum(fake); a.fill(fake)
    cupy.cumsum(fake); operator.setitem(a, 0, fake); cupy.get_array_module(fake); cupy.asarray(lender)
    a @ lender; a.dot(lender); a.fill(lender); operator.setitem(a, 0, lender); a[lender]

    np.add(a, a, where=mask); np.add(a, a, order="C"); np.add(a, a, subok=True); np.modf(a, out=(a, a))
    np.maximum.reduce(a); np.maximum.accumulate(a); np.multiply.at(a, i, a); np.multiply.reduceat(a, i)
    np.add.reduce(a, initial=0); np.add.at(a, (i, i), 1.0); np.add.at(a, slice(None), 1.0)
    np.add.at(z, i, z); np.subtract.at(a, i, a); np.spacing(a); scipy.special.jv(1, a)
    np.block([a, a]); np.insert(a, 0, 1); np.linalg.multi_dot([a, a]); np.linalg.vector_norm(a)
    np.sum(a, where=mask); np.max(a, initial=0); np.var(a, correction=1); np.clip(a, min=0)
    np.sort(a, stable=True); np.take(a, i, mode="clip"); np.count_nonzero(a, keepdims=True)
    np.linalg.cholesky(a, upper=True); a.astype(int, casting="safe"); np.zeros_like(a, subok=True)
    np.asarray(a); operator.index(i[0]); round(a[0, 0]); hash(a[0, 0]); a.flags.writeable; a.setflags
    a.__array_interface__; a.__array_namespace__; a[2]; a + [1.0, 2.0]; a + host; a + host[0, 0, ...]
    cupy.sum(1.0); cupy.reshape(1.0, (1,)); cupy.broadcast_to(1.0, (1,)); operator.setitem(a, ..., host)

    a[0, 1]; a[::-1]; a[:, None]; a[1:][0]; a.T; a.mT; a.reshape(4); a.ravel(); a.view(); a.real
    z.real; z.imag; a.diagonal(); np.broadcast_to(a, (3, 2, 2)); np.swapaxes(a, 0, 1); np.flip(a, 0)
    np.expand_dims(a, 0); a[:1].squeeze(); np.moveaxis(a, 0, 1); a.astype(float, copy=False)
    cupy.lib.stride_tricks.as_strided(a, (3,), (8,)); next(iter(a)); np.split(a, 2)[1]
    a.transpose(1, 0); a.reshape(2, 2); a[...]
    np.shape(a); np.ndim(a); np.size(a); np.result_type(a, 1j); np.iscomplexobj(z); len(a)
"""


class Reached(BaseException):
    """Says where a call arrived."""


def label(x):
    if isinstance(x, tuple | list):
        return [label(part) for part in x]
    return type(x).__name__ if isinstance(x, cupy.ndarray | Probe) else repr(x)


def reach(where, *args, **kwargs):
    raise Reached(f"{where} {label(args)} { ({key: label(x) for key, x in kwargs.items()}) }")


class Probe:
    """Has the hooks of a traced value, and no way to reach its data."""

    shape, ndim, dtype = (2, 2), 2, np.dtype(float)

    def __array_ufunc__(self, ufunc, method, *args, **kwargs):
        reach(f"__array_ufunc__ {ufunc.__name__}.{method}", *args, **kwargs)

    def __array_function__(self, function, types, args, kwargs):
        reach(f"__array_function__ {function.__name__}", *args, **kwargs)

    def __cupy_override_elementwise_kernel__(self, kernel, *args, **kwargs):
        reach(f"hook {kernel.name} nin={kernel.nin}", *args, **kwargs)

    def __array__(self, dtype=None, copy=None):
        reach("__array__")

    def __eq__(self, other):
        reach("__eq__", other)

    def __mul__(self, other):
        reach("__mul__", other)

    def __getattr__(self, name):
        if name not in "sum max mean reshape clip transpose var take".split():
            raise AttributeError(name)
        return lambda *args, **kwargs: reach(f"method {name}", *args, **kwargs)


class Fake(Probe):
    __class__ = property(lambda self: cupy.ndarray)

    def __cupy_override_elementwise_kernel__(self, kernel, *args, **kwargs):
        return self


class Lender(Probe):
    def __cupy_get_ndarray__(self):
        reach("__cupy_get_ndarray__")


def on_device(host):
    if cupy.is_available():
        return cupy.array(host)
    memory = cupy.cuda.UnownedMemory(host.ctypes.data, host.nbytes, host, device_id=0)
    return cupy.ndarray(host.shape, host.dtype, cupy.cuda.MemoryPointer(memory, 0))


def outcome(expression):
    host = np.eye(2)
    a, z, i, mask = map(on_device, [host, host + 0j, np.arange(2), host > 0])
    names = {"a": a, "z": z, "i": i, "mask": mask, "host": host, "box": Probe()}
    names |= {"fake": Fake(), "lender": Lender()}
    names |= {"cupy": cupy, "special": cupyx.scipy.special, "np": np, "scipy": scipy}
    names |= {
        "operator": operator,
        "kernel": cupy.ElementwiseKernel("T x, T y", "T z", "z = x", "k"),
    }
    try:
        x = eval(expression, names)
    except Reached as reached:
        return str(reached)
    except Exception as error:
        if "__repr__" in traceback.format_exc():  # NumPy was wording a TypeError
            return "refused"
        needs_device = isinstance(error, ImportError) or type(error).__name__ == "CUDARuntimeError"
        return "unknown" if needs_device else "refused"
    if isinstance(x, Probe):
        return label(x)
    if not isinstance(x, cupy.ndarray):
        return getattr(x, "__name__", None) or repr(x)
    owner = z if expression.startswith("z.") else a
    strides = [step for step, n in zip(x.strides, x.shape) if n > 1]
    flags = x.flags.c_contiguous, x.flags.f_contiguous, x.flags.owndata
    return (
        f"{x.shape} {strides} {flags} {x.data.ptr - owner.data.ptr} {x is owner} {x.base is owner}"
    )


if __name__ == "__main__":
    expressions = filter(None, map(str.strip, EXPRESSIONS.replace("\n", ";").split(";")))
    print(json.dumps({expression: outcome(expression) for expression in expressions}))
