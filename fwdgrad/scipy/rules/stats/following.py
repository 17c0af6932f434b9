"""Following one of the private formulas of a distribution, such as its `_logpdf`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
from scipy import stats

from fwdgrad.containers import map_leaves
from fwdgrad.errors import DifferentiationError, listener
from fwdgrad.mutable.opening import opened, wrapped
from fwdgrad.numpy.arrays import Array, shape_of
from fwdgrad.rewriting.running import followed
from fwdgrad.singular.findings import is_quiet, quiet
from fwdgrad.tracer import is_differentiated

T = TypeVar("T")

# These only test their shapes to choose between forms of one smooth function.
_WITHOUT_SHORTCUTS = {"truncnorm", "gamma", "chi2", "t", "beta", "binom", "poisson", "bernoulli"}


def has_own(distribution: object, name: str) -> bool:
    """Whether it has a formula of its own, and not a numerical method, for which ours are quicker."""
    is_discrete = isinstance(distribution, stats.rv_discrete)
    base = stats.rv_discrete if is_discrete else stats.rv_continuous
    formula = getattr(type(distribution), name)
    names = getattr(getattr(formula, "__code__", None), "co_names", ())
    return formula is not getattr(base, name) and "quad" not in names


def attempt(compute: Callable[[], T]) -> T | None:
    """None for a refusal. The caller has another way, so the operator need not hear of it."""
    token = listener.set(None)
    try:
        return compute()
    except DifferentiationError:
        return None
    finally:
        listener.reset(token)


def follow(
    distribution: Any,
    name: str,
    points: Sequence[Array],
    shapes: Sequence[Array],
    *leading: int,
    **options: str,
) -> Any:
    """The result of the formula, or None if it ends in compiled code that has no rule.

    SciPy gives its formulas vectors of one length. A density also takes a shape of length 1.
    """
    shape = np.broadcast_shapes(*map(shape_of, [*points, *shapes]))
    vectors = [np.ravel(np.broadcast_to(x, shape)) for x in points]
    for x in shapes:
        is_shared = np.size(x) == 1 and name.endswith(("pdf", "pmf"))
        vectors.append(np.ravel(x if is_shared else np.broadcast_to(x, shape)))

    def reshaped(result: Any) -> Array | None:
        if result is None:
            return None
        result = opened(result)
        return np.reshape(result, () if np.size(result) == 1 else shape)

    # A test of a shape may be a shortcut, which deserves a warning. But one of the point only picks
    # a piece of the density, and the moments test whether they exist.
    is_wary = name not in ("_get_support", "_stats", "_munp") and any(
        map(is_differentiated, shapes)
    )
    is_wary = is_wary and distribution.name not in _WITHOUT_SHORTCUTS
    with quiet(is_quiet.get() or not is_wary):
        formula = followed(getattr(distribution, name))
        results = attempt(lambda: formula(*leading, *map_leaves(wrapped, vectors), **options))
    return tuple(map(reshaped, results)) if isinstance(results, tuple | list) else reshaped(results)
