"""Checking derivatives against finite differences."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .containers import leaves_of
from .numpy.devices import download
from .operators.boundary import Argnum, Call, Derived
from .operators.forward import make_jvp
from .operators.reverse import make_vjp
from .vspace import vspace

__all__ = ["check_grads"]

_MODES = ("fwd", "rev")


def __dir__() -> list[str]:
    return __all__


def check_grads(
    f: Callable[..., Any], argnum: Argnum = 0, modes: Sequence[str] = _MODES, order: int = 2
) -> Callable[..., None]:
    """``check_grads(f)(*args)`` raises AssertionError if finite differences disagree with fwdgrad.

    It checks every sequence of ``modes`` up to ``order``, along seeded random directions.

    >>> check_grads(np.tanh, order=3)(0.5)
    """
    modes = [modes] if isinstance(modes, str) else list(modes)
    if not modes or not set(modes) <= set(_MODES):
        raise ValueError(f"modes must name some of {_MODES}, not {modes}.")
    if order < 1:
        raise ValueError(f"order must be at least 1, not {order}.")
    return Derived(functools.partial(_check_grads, modes=modes, order=order), f, argnum)


def _check_grads(call: Call, modes: list[str], order: int) -> None:
    rng, x = np.random.default_rng(0), call.leaves
    # A direction in proportion to x suits entries of very different sizes, but hides small ones.
    for relative in (False, True):
        sizes = np.ones(1) if relative else np.abs(_numbers(x))
        pending: list[tuple[Any, list[str], Any]] = [(call.run, [], 0.0)]
        for f, inner, inherited in pending:
            v = vspace(x).randn(rng)
            if relative:
                v = [u * np.where(leaf == 0, 1, np.abs(leaf))[()] for u, leaf in zip(v, x)]
            value = f(x)
            magnitude = np.maximum(inherited, np.abs(_numbers(value)))
            for mode in modes:
                name = " over ".join([mode, *inner])
                if mode == "fwd":
                    derivative, carried = functools.partial(_tangent, f, v), magnitude
                    _compare(f, x, v, derivative(x), sizes, magnitude, name)
                else:
                    u = vspace(value).randn(rng)
                    derivative, carried = functools.partial(_cotangent, f, u), 0.0
                    projected = functools.partial(_projected, f, u)
                    rounding = np.sum(np.abs(_numbers(u))) * np.max(magnitude, initial=0)
                    _compare(projected, x, v, _pairing(derivative(x), v), sizes, rounding, name)
                if len(inner) + 1 < order:
                    pending.append((derivative, [mode, *inner], carried))


def _tangent(f: Any, v: Any, x: Any) -> Any:
    return make_jvp(f)(x)(v)[1]


def _cotangent(f: Any, u: Any, x: Any) -> Any:
    return make_vjp(f)(x)[0](u)


def _projected(f: Any, u: Any, x: Any) -> Any:
    return _pairing(u, f(x))


def _on_host(x: Any) -> Any:
    return np.asarray(download(x))


def _pairing(cotangent: Any, tangent: Any) -> Any:
    pairs = [tuple(map(_on_host, pair)) for pair in zip(*map(leaves_of, (cotangent, tangent)))]
    terms = [np.sum(u * v).real for u, v in pairs if v.dtype.kind in "fc"]
    return np.asarray(sum(terms), min((t.dtype for t in terms), default=float))[()]


def _numbers(tree: Any) -> Any:
    arrays = [np.ravel(_on_host(leaf)) for leaf in leaves_of(tree)]
    return np.concatenate([np.zeros(0), *[a for a in arrays if a.dtype.kind in "fc"]])


def _slope(f: Any, x: Any, v: Any, step: float) -> Any:
    """A fourth-order central difference and the steepness around it, or NaN outside the domain."""
    space = vspace(x)
    try:
        a, b, c, d = np.stack(
            [_numbers(f(space.add(x, space.scalar_mul(v, k * step)))) for k in (-2, -1, 1, 2)]
        )
    except (ValueError, ArithmeticError):
        return np.nan, np.nan
    return (a - d + 8 * (c - b)) / (12 * step), (np.abs(a - b) + np.abs(c - d)) / (2 * step)


def _compare(f: Any, x: Any, v: Any, tangent: Any, sizes: Any, magnitude: Any, name: str) -> None:
    """No one step suits every function, so each entry takes the one with the least estimated error.

    ``sizes`` are those of the inputs in units of ``v``, and ``magnitude`` that of each output.
    """
    dtypes = [_on_host(leaf).dtype for leaf in leaves_of((x, tangent))]
    eps = max((float(np.finfo(d).eps) for d in dtypes if d.kind in "fc"), default=1.0)
    sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
    largest, smallest = float(sizes.max(initial=0)), float(sizes.min(initial=1))
    found, step = _numbers(tangent), 0.1 * max(largest, 1)
    expected, uncertainty = np.full_like(found, np.nan), np.full(found.shape, np.inf)
    with np.errstate(all="ignore"):
        coarse, _ = _slope(f, x, v, step)
        while (step := step / 3) > smallest * eps**0.6:
            fine, steepness = _slope(f, x, v, step)
            error = np.abs(fine - coarse) + eps * magnitude / step
            # Steps that jump over a feature agree with each other too, until a finer one finds it.
            overruled = np.minimum(np.abs(fine), np.abs(fine - expected)) > 100 * error
            steepness = np.maximum(steepness, np.abs(np.nan_to_num(found, posinf=0, neginf=0)))
            error = error + eps * largest * steepness / step  # from rounding the inputs
            better = (error < uncertainty) | overruled
            expected = np.where(better, fine, expected)
            uncertainty, coarse = np.where(better, error, uncertainty), fine
        agrees = np.abs(found - expected) <= 10 * uncertainty + eps**0.5 * np.abs(expected)
    if not np.all(agrees | ~np.isfinite(magnitude)):
        raise AssertionError(
            f"The derivative ({name}) differs from finite differences:\n"
            f"  fwdgrad:     {found}\n  differences: {expected}"
        )
