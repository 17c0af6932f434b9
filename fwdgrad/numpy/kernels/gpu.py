"""The primitives that CuPy computes in another way than NumPy. They get these once it is imported."""

from __future__ import annotations

import functools
import importlib
import math
import sys

import numpy as np

from ...rule_types import Function, Value
from ...tracer import Primitive
from .. import linear_core as core
from .. import partials, solves
from ..arrays import SCALAR_TYPES, Array, Shape
from ..devices import on_device, to_device
from ..indexing import may_repeat
from ..linear_core.subscripts import own_memory
from .attaching import kernel_of
from .fusing import in_one_launch
from .scaling import may_need_mask

_C_TYPES = {
    "e": "float16",
    "f": "float",
    "d": "double",
    "F": "complex<float>",
    "D": "complex<double>",
}


def attach_gpu_kernels() -> None:
    kernel_of(core.scale_primitive)(_scale)
    for op in vars(partials).values():
        if isinstance(op, Primitive) and op.fun.__module__ == partials.__name__:
            kernel_of(op)(_partial)
    kernel_of(core.reduce_sum)(_reduce_sum)
    kernel_of(core.stack)(_stack)
    kernel_of(core.getitem)(_getitem)
    kernel_of(core.scatter)(_scatter)
    kernel_of(solves.solve)(_solve)
    kernel_of(solves.solve_triangular)(_solve_triangular)
    kernel_of(solves.invert_lower)(_invert_lower)


@functools.cache
def _scale_kernel(g: np.dtype, partial: np.dtype) -> Function:
    product = np.result_type(g, partial)
    kind = _C_TYPES[product.char]
    return sys.modules["cupy"].ElementwiseKernel(
        f"{g} g, {partial} partial, bool either",
        f"{product} product",
        """
        const T a = T(g);
        const T b = T(partial);
        product = pick((a == T(0)) | (either & (b == T(0))), T(0), T(a * b));
        """,
        "fwdgrad_scale",
        preamble=f"typedef {kind} T;\n#define pick(condition, a, b) ((condition) ? (a) : (b))",
    )


def _scale(otherwise: Function, g: Array, partial: Array, either: bool = False) -> Array:
    """It masks without looking for a NaN first, for which the host would have to wait."""
    if not (on_device(g) or on_device(partial)):
        return otherwise(g, partial, either)
    if type(partial) in SCALAR_TYPES and not may_need_mask(g, partial, g.size, either):
        return g * partial
    dtype = np.result_type(getattr(g, "dtype", g), getattr(partial, "dtype", partial))
    if dtype.char not in _C_TYPES:  # a product of integers is never NaN
        return g * partial
    g, partial = [x if on_device(x) else dtype.type(x) for x in (g, partial)]
    return _scale_kernel(g.dtype, partial.dtype)(g, partial, either)


def _partial(otherwise: Function, *args: Array, **options: Value) -> Array:
    """Reverse mode computes a partial apart from the tangent, so these are fused by themselves."""
    if options or not any(map(on_device, args)):
        return otherwise(*args, **options)
    return in_one_launch(otherwise, (), *args)


def _reduce_sum(otherwise: Function, x: Array, axes: Shape, keepdims: bool) -> Array:
    return x.sum(axes, keepdims=keepdims) if on_device(x) else otherwise(x, axes, keepdims)


def _stack(otherwise: Function, *arrays: Array) -> Array:
    xp = sys.modules["cupy"]
    is_there = any(map(on_device, arrays))
    return xp.stack([xp.asarray(x) for x in arrays]) if is_there else otherwise(*arrays)


def _getitem(otherwise: Function, x: Array, *index: Value) -> Array:
    return otherwise(to_device(x) if any(map(on_device, index)) else x, *index)


def _scatter(
    otherwise: Function,
    base: Array,
    value: Array,
    *index: Value,
    accumulate: bool = False,
    in_place: bool = False,
) -> Array:
    """At an index that may name a place twice, it gives the result that NumPy gives."""
    if not (on_device(base) and may_repeat(index)):
        return otherwise(base, value, *index, accumulate=accumulate, in_place=in_place)
    xp, base, value = sys.modules["cupy"], own_memory(base, in_place), to_device(value)
    if accumulate:
        for part in (xp.real, xp.imag)[: 1 + (base.dtype.kind == "c")]:  # it has no complex atomics
            xp.add.at(part(base), index, part(value))
        return base
    # Any of several writes to one place may win there, so all of them get the value of the last.
    last = xp.zeros(base.shape, np.int32)
    shape = last[index].shape
    xp.maximum.at(last, index, xp.arange(math.prod(shape), dtype=np.int32).reshape(shape))
    base[index] = xp.broadcast_to(value, shape).ravel()[last[index]]
    return base


def _stacked_alike(a: Array, b: Array) -> list[Array]:
    """CuPy's solvers do not broadcast."""
    stack = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    return [np.broadcast_to(x, stack + x.shape[-2:]) for x in (a, b)]


def _solve(otherwise: Function, a: Array, b: Array) -> Array:
    return otherwise(*_stacked_alike(a, b)) if on_device(a) else otherwise(a, b)


def _solve_triangular(otherwise: Function, a: Array, b: Array, lower: bool) -> Array:
    is_system = b.ndim >= 2 and a.shape[-2:] == (b.shape[-2],) * 2 and a.size and b.size
    if not (on_device(a) and is_system):
        return otherwise(a, b, lower)
    a, b = _stacked_alike(a.astype(np.result_type(a.dtype, b.dtype, 1.0), copy=False), b)
    return importlib.import_module("cupyx.scipy.linalg").solve_triangular(a, b, lower=lower)


def _invert_lower(otherwise: Function, a: Array) -> Array:
    if not on_device(a):
        return otherwise(a)
    return solves.solve_triangular(a, sys.modules["cupy"].eye(a.shape[-1], dtype=a.dtype), True)
