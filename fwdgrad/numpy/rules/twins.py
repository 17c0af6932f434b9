"""Functions whose value NumPy computes, and whose derivatives come from a twin.

A twin is the same function in traceable calls. It runs after NumPy has accepted the arguments, so it
checks nothing, and it need only be right near the given point and up to a constant.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ...containers import flatten, leaves_of, map_leaves, unflatten
from ...core import detach
from ...rule_types import Function
from ...tracer import is_differentiated
from ..moduli import with_tangent_of
from ..numpy_wrapper import F, call_opaque, composite


def constant_call(func: Function, /, *args: object, **kwargs: object) -> Any:
    """NumPy's own result, which has no derivative."""
    return call_opaque(func, *map_leaves(detach, (args, kwargs)))


def twinned(func: Function, twin: Function) -> Function:
    """``func``, with the derivatives of ``twin(ans, *args, **kwargs)``.

    The twin returns the leading results, those that may vary, each in any shape of the right size.
    """

    @functools.wraps(twin)
    def definition(*args: object, **kwargs: object) -> Any:
        ans = constant_call(func, *args, **kwargs)
        if not any(map(is_differentiated, leaves_of((args, kwargs)))):
            return ans
        with np.errstate(all="ignore"):
            twins = leaves_of(twin(ans, *args, **kwargs))
        values, structure = flatten(ans)
        for i, varying in enumerate(twins):
            if is_differentiated(varying):
                values[i] = with_tangent_of(values[i], np.reshape(varying, np.shape(values[i])))
        return unflatten(structure, values)

    # `composite` reads its parameters from here: they are those of the twin, after ``ans``.
    definition.__wrapped__ = functools.partial(twin, None)
    return definition


def twin_of(
    *funcs: Function, through: Callable[[Function], Function] = lambda func: func
) -> Callable[[F], F]:
    """Define functions by a twin, whose parameters are converted as those of a composite.

    The value is computed by ``through(func)``, for a function that cannot be called as it is.
    """

    def register(twin: F) -> F:
        for func in funcs:
            composite(func)(twinned(through(func), twin))
        return twin

    return register
