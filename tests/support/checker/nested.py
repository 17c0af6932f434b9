"""Walking and comparing nested values, without the help of the code under test."""

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal


def map_leaves(fun, tree):
    if isinstance(tree, dict):
        return {key: map_leaves(fun, value) for key, value in tree.items()}
    if not isinstance(tree, tuple | list):
        return fun(tree)
    parts = [map_leaves(fun, part) for part in tree]
    return type(tree)(*parts) if hasattr(tree, "_fields") else type(tree)(parts)


def leaves(tree):
    found = []
    map_leaves(found.append, tree)
    return found


def outline(tree):
    """The containers of ``tree`` as text, with a shape and dtype for each leaf."""
    return repr(map_leaves(lambda x: f"{np.asarray(x).dtype}{list(np.shape(x))}", tree))


def varies(x):
    return (x.dtype if hasattr(x, "dtype") else np.asarray(x).dtype).kind in "fc"


def epsilon(*trees):
    """The rounding error of the least precise number in ``trees``, and at least that of a double."""
    dtypes = [np.asarray(x).dtype for x in leaves(trees) if varies(x)]
    return max(float(np.finfo(dtype).eps) for dtype in [np.float64, *dtypes])


def largest(x):
    return float(np.max(np.abs(np.asarray(x)), where=np.isfinite(x), initial=0))


def assert_close(found, expected, tolerance, what, scale=0.0):
    """Leaf by leaf, relative to the largest finite entry of the leaf or to ``scale``."""
    for a, b in zip(leaves(found), leaves(expected), strict=True):
        if not varies(b):
            assert_array_equal(a, b, err_msg=what)
            continue
        size = max(scale, largest(b))
        assert_allclose(a, b, rtol=0, atol=tolerance * size, err_msg=what)


def assert_same_value(found, expected, what):
    assert outline(found) == outline(expected), f"{what}: {outline(found)} != {outline(expected)}"
    assert_close(found, expected, 100 * epsilon(expected), what, scale=1.0)
