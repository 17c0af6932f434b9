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


def assert_matches_differences(tangent, slopes, value, tolerance, what):
    for found, slope, y in zip(leaves(tangent), slopes, leaves(value), strict=True):
        expected = np.where(np.isfinite(y), slope, found)  # infinity and NaN have no differences
        assert_close(found, expected, tolerance, what, scale=max(1.0, largest(y)))
