"""`scipy.fft`. Each transform is a one-dimensional one along each of its axes in turn."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import fft

from fwdgrad.definitions import Kind
from fwdgrad.library.numpy_calls import def_on_handles, own_code
from fwdgrad.mutable.calls import call_function
from fwdgrad.mutable.subscripts import store
from fwdgrad.numpy.arrays import Array, Axis, array_module
from fwdgrad.numpy.linear_maps import def_linear_map
from fwdgrad.numpy.numpy_wrapper import composite, converted
from fwdgrad.numpy.rules.fourier import Norm, along_axis, resized
from fwdgrad.numpy.rules.twins import twinned
from fwdgrad.numpy.signatures import Parameters
from fwdgrad.rule_types import Function
from fwdgrad.tracer import primitive

Transform = Callable[..., Array]  # (x, n, axis, norm, **options)

_TRANSPOSED_TYPE = {1: 1, 2: 3, 3: 2, 4: 4}
# The entries that these transforms count once, where they count the others twice.
_SINGLE = {("dct", 1): [0, -1], ("dct", 3): [0], ("dst", 3): [-1]}
_SINGLE |= {("idct", 1): [0, -1], ("idct", 2): [0], ("idst", 2): [-1]}


@primitive
def trigonometric(x: Array, name: str, type: int, norm: Norm, orthogonalize: bool) -> Array:
    """A cosine or sine transform along the last axis."""
    return getattr(fft, name)(x, type, norm=norm, orthogonalize=orthogonalize)


def _transpose(ct: Array, x: Array, name: str, type: int, norm: Norm, orthogonalize: bool) -> Array:
    def weights(type: int) -> Array:
        found = array_module(ct).ones(ct.shape[-1], np.finfo(ct.dtype).dtype)
        found[[] if orthogonalize else _SINGLE.get((name, type), [])] = 0.5
        return found

    other = _TRANSPOSED_TYPE[type]
    transformed = trigonometric(ct * (1 / weights(other)), name, other, norm, orthogonalize)
    return transformed * weights(type)


def_linear_map(trigonometric, _transpose)


def _trigonometric_step(
    name: str,
    x: Array,
    n: int,
    axis: int,
    norm: Norm,
    type: int = 2,
    orthogonalize: bool | np.bool | None = None,
) -> Array:
    orthogonalize = norm == "ortho" if orthogonalize is None else orthogonalize
    x = np.swapaxes(resized(np.swapaxes(x, axis, -1), n), axis, -1)
    return along_axis(trigonometric, x, axis, name, type, norm, orthogonalize)


def _def_transform(func: Function, last: Transform, others: Transform) -> None:
    """``func`` applies ``last`` along the last of its axes, and ``others`` along the rest."""
    parameters = Parameters(func)
    takes_real = last in (np.fft.rfft, np.fft.ihfft)

    def twin(ans: Array, x: Array, **given: Any) -> Array:
        sizes = given.get("s", given.get("n"))
        sizes = None if sizes is None else np.atleast_1d(sizes).tolist()
        axes = given.get("axes", given.get("axis"))
        axes = range(-(x.ndim if sizes is None else len(sizes)), 0) if axes is None else axes
        axes = np.atleast_1d(axes).tolist()
        steps = [(others, ans.shape[axis], axis) for axis in axes[:-1]]
        if takes_real:  # half a spectrum does not tell whether the length was odd
            n = sizes[-1] if sizes and sizes[-1] != -1 else x.shape[axes[-1]]
            steps.insert(0, (last, n, axes[-1]))
        elif axes:
            steps.append((last, ans.shape[axes[-1]], axes[-1]))
        options = {name: given[name] for name in ("type", "orthogonalize") if name in given}
        for step, n, axis in steps:
            x = step(x, n, axis, given["norm"], **options)
        return x

    with_twin = twinned(func, twin)

    @composite(func)
    def definition(*args: object, **kwargs: object) -> Array:
        given = converted(parameters.by_name(args, kwargs, defaults=True), ["x"])
        # A traced value may be needed again, so it is never overwritten.
        return with_twin(given.pop("x"), **given | {"overwrite_x": False})


for _name in ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft"):
    _others = np.fft.ifft if _name.startswith("i") else np.fft.fft
    for _suffix in ("", "2", "n"):
        _def_transform(getattr(fft, _name + _suffix), getattr(np.fft, _name), _others)
for _name in ("dct", "idct", "dst", "idst"):
    _step = functools.partial(_trigonometric_step, _name)
    for _suffix in ("", "n"):
        _def_transform(getattr(fft, _name + _suffix), _step, _step)
for _name in ("fht", "ifht"):  # a compiled dispatcher stands before their Python code
    if _code := getattr(getattr(fft, "_fftlog_backend", None), _name, None):
        def_on_handles(getattr(fft, _name), own_code(_code), Kind.FOLLOWED)
for _name in ("fftshift", "ifftshift"):
    if getattr(fft, _name) is not getattr(np.fft, _name):
        composite(getattr(fft, _name))(getattr(np.fft, _name))


# ----- The kernels that the older `scipy.fftpack` calls -----

_NORMS = "backward", "ortho", "forward"  # by the kernels' code for the scale of a forward transform


def _complex_kernel(x: Array, axes: Axis, forward: bool, scale: int, *unused: object) -> Array:
    func, norm = (fft.fftn, _NORMS[scale]) if forward else (fft.ifftn, _NORMS[2 - scale])
    return call_function(func, (x,), {"axes": axes, "norm": norm})


def _real_kernel(
    func: Function,
    x: Array,
    type: int,
    axes: Axis,
    scale: int,
    out: Array | None,
    workers: int,
    orthogonalize: bool | None = None,
) -> Array:
    options = {"axes": axes, "norm": _NORMS[scale], "orthogonalize": orthogonalize}
    transformed = call_function(func, (x, type), options)
    return transformed if out is None else store(out, transformed, func)


for _backend in ("pocketfft", "duccfft"):  # before SciPy 1.18, and from then on
    if _kernels := getattr(getattr(fft, f"_{_backend}", None), f"py{_backend}", None):
        def_on_handles(_kernels.c2c, _complex_kernel)
        def_on_handles(_kernels.dct, functools.partial(_real_kernel, fft.dctn))
        def_on_handles(_kernels.dst, functools.partial(_real_kernel, fft.dstn))
