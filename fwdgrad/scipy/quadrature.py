"""`quad`, by Leibniz's rule: integrate the tangents, and add what the moving limits sweep out."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
from scipy import integrate

from ..dropin.functions import replaces
from ..errors import DifferentiationError
from ..mutable.handles import opened, wrapped
from ..numpy.moduli import with_tangent_of
from ..numpy.numpy_wrapper import Array, static
from ..tracer import is_differentiated
from .callbacks import as_tuple, bare, by_name, not_converged, traceable
from .sensitivities import Level, Rate, moved, with_sensitivities


@replaces(integrate.quad)
def _quad(*args: Any, **kwargs: Any) -> Any:
    given, level = by_name(integrate.quad, args, kwargs), Level()
    fun, extra = given.pop("func"), as_tuple(given.pop("args", ()))
    limits = [opened(given.pop(name)) for name in "ab"]
    options = {name: static(opened(x), f"{name}= of quad") for name, x in given.items()}
    a, b = map(bare, limits)
    is_python = callable(fun) and not hasattr(fun, "argtypes")
    extra = extra if is_python else static(opened(extra), "an argument of a compiled integrand")
    result = integrate.quad(level.watch.callback(fun) if is_python else fun, a, b, extra, **options)
    limits_move = any(map(is_differentiated, limits))
    if level.trace is None and not limits_move:
        return result
    if limits_move and (options.get("weight") or not is_python):
        raise DifferentiationError(
            "quad with a weight or a compiled integrand cannot be differentiated in its limits. "
            "Pass a Python function that includes the weight."
        )
    integrand, total = traceable(fun, extra), np.asarray(result[0])[()]

    def rate(x: Any, _: Array) -> Array:
        return np.reshape(integrand(x), ())

    solve = functools.partial(_each_component, a, b, options)
    if level.trace is None:
        solve(lambda x, y: bare(rate(x, y)), total)  # to learn whether it converged
    else:
        packed, unpack = with_sensitivities(solve, rate, total, level)
        total = with_tangent_of(total, unpack(packed))
    zero = np.float64(0)
    total = total + moved(rate, b, zero, limits[1]) - moved(rate, a, zero, limits[0])
    return wrapped(total), *result[1:]


def _each_component(a: Any, b: Any, options: dict[str, Any], rate: Rate, like: Array) -> Array:
    """Each gets the subdivision that it needs. They share most of their points."""
    options = options | {"full_output": 1, "complex_func": False}
    at = functools.cache(lambda x: np.asarray(rate(x, np.zeros_like(like)), like.dtype))
    totals = np.zeros(like.shape, like.dtype)
    for part in (np.real, np.imag) if like.dtype.kind == "c" else (np.real,):
        for index in np.ndindex(like.shape):
            seen = [0.0]

            def component(
                x: float, part: Any = part, index: Any = index, seen: Any = seen
            ) -> float:
                seen.append(float(part(at(x)[index])))
                return seen[-1]

            part(totals)[index], error, _, *trouble = integrate.quad(component, a, b, **options)
            # A relative tolerance cannot be met by a tangent that integrates to zero.
            if trouble and not error <= 1e-12 * np.median(np.abs(seen)) * min(abs(b - a), 1e3):
                raise not_converged(integrate.quad, trouble[0])
    return totals[()]
