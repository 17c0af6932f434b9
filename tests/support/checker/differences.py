"""Finite differences, the reference that owes nothing to the code under test."""

import numpy as np

from .nested import assert_close, largest, leaves, varies


def difference(f, vs, traced, step):
    """The central difference of ``f``, as a function of the same inputs. Only NumPy takes part."""

    def moved(x, shift):
        if not isinstance(x, np.ndarray):
            return type(x)(x + shift)
        return np.add(x, shift, out=np.empty_like(x))  # in the memory order of x

    def slope(*inputs):
        ahead, behind = (
            leaves(f(*[moved(x, h * vs[i]) if i in traced else x for i, x in enumerate(inputs)]))
            for h in (step, -step)
        )
        return [
            np.subtract(a, b) / (2 * step) if varies(a) else np.zeros_like(a)
            for a, b in zip(ahead, behind)
        ]

    return slope


def stated_tangent(case, vs, traced):
    """The case's own word for the entries that have no differences, or None if it gives none."""
    if case.stated_tangent is None:
        return None
    return case.stated_tangent(*[v if i in traced else np.zeros_like(v) for i, v in enumerate(vs)])


def assert_matches_differences(tangent, slopes, stated, value, tolerance, what):
    """Each entry against ``slopes`` if its value is finite, and against ``stated`` if not."""
    if stated is None:
        is_finite = all(np.all(np.isfinite(y)) for y in leaves(value))
        assert is_finite, "a value is not finite, so the case must say .where_not_finite(tangent)"
        stated = slopes
    entries = zip(leaves(tangent), slopes, leaves(stated), leaves(value), strict=True)
    for found, slope, given, y in entries:
        expected = np.where(np.isfinite(y), slope, given)
        assert_close(found, expected, tolerance, what, scale=max(1.0, largest(y)))
