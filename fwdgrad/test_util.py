"""Checking derivatives against finite differences."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .containers import leaves_of
from .operators.boundary import Argnum, Call, Derived
from .operators.forward import make_jvp
from .vspace import vspace

__all__ = ["check_grads"]

_MODES = ("fwd",)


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
    _check(call.run, call.leaves, modes, order, np.random.default_rng(0), ())


def _check(f: Any, x: Any, modes: list[str], order: int, rng: Any, path: tuple[str, ...]) -> None:
    v = vspace(x).randn(rng)

    def forward(x: Any) -> Any:
        return make_jvp(f)(x)(v)[1]

    _compare(f, x, v, forward(x), " over ".join(("fwd", *path)))
    if order > 1:
        _check(forward, x, modes, order - 1, rng, ("fwd", *path))


def _numbers(tree: Any) -> Any:
    arrays = [np.ravel(leaf) for leaf in leaves_of(tree)]
    return np.concatenate([np.zeros(0), *[a for a in arrays if a.dtype.kind in "fc"]])


def _compare(f: Any, x: Any, v: Any, tangent: Any, name: str) -> None:
    """No one step suits every function, so the tangent has to agree with one of a range of them."""
    space, found = vspace(x), _numbers(tangent)
    dtypes = [np.asarray(leaf).dtype for leaf in leaves_of((x, tangent))]
    eps = max((float(np.finfo(d).eps) for d in dtypes if d.kind in "fc"), default=0.0)
    size = max(1.0, float(np.max(np.abs(_numbers(x)), initial=0.0)))
    best: tuple[float, Any] = (np.inf, None)
    for step in [eps**0.25 * 10.0**-k for k in range(4)] + [eps**0.25 * size]:
        with np.errstate(all="ignore"):
            a, b, c, d = (
                _numbers(f(space.add(x, space.scalar_mul(v, k * step)))) for k in (-2, -1, 1, 2)
            )
            expected = (a - d + 8 * (c - b)) / (12 * step)
            rounding = 20 * eps * np.abs(b) / step
            error = np.abs(found - expected)
            allowed = 10 * eps**0.5 * np.max(np.abs(expected), initial=0.0)
        # The rounding of a small step would excuse anything, so only the first step may plead it.
        if np.all(error <= allowed + (rounding if best[1] is None else 0)):
            return
        if best[1] is None or np.max(error) < best[0]:
            best = np.max(error), expected
    raise AssertionError(
        f"The derivative ({name}) differs from finite differences by {best[0]:.3g}:\n"
        f"  fwdgrad:     {found}\n  differences: {best[1]}"
    )
