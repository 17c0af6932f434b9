"""Histograms, unique values and set operations."""

import numpy as np
import pytest
from checker import case, check, complex_, each, exactly, positive, real
from numpy.testing import assert_allclose, assert_array_equal

from fwdgrad import grad, jit, jvp

nan = np.nan
EDGES = [-1.9, -0.3, 0.4, 1.5]

CASES = [
    case(np.bincount, [2, 0, 2, 3], weights=real(4), minlength=6),
    case(np.histogram, real(2, 3), 3, density=True, weights=positive(2, 3)),
    case(np.histogram, [-3, 0, 1, 1.2], exactly(EDGES), density=True, weights=complex_(4)),
    case(np.histogram_bin_edges, real(5), "sturges"),
    case(np.histogram2d, real(5), real(5), [2, EDGES], density=True),
    case(np.histogramdd, real(5, 2), 2, [(exactly(-1.9), 2), None], weights=real(5)),
    case(np.unique, real(2, 2), True, True, True),
    case(lambda x: np.unique(x[:, [1, 0, 1]], axis=1), real(2, 2)),
    case(lambda x: np.sort(np.unique_values(x)), complex_(4)),  # in no promised order
    *[case(f, real(3)) for f in (np.unique_counts, np.unique_inverse, np.unique_all)],
    *[case(f, real(3), [0.5]) for f in (np.union1d, np.setxor1d)],
    case(lambda x: np.intersect1d(x[:3], x[1:], return_indices=True), real(4)),
    case(lambda x: np.setdiff1d(x, x[1:2]), real(4)),
    case(np.sort_complex, real(3)),
    case(lambda x: x[:, np.lexsort(x)], real(2, 3)),
    case(lambda x: x[np.lexsort((x, np.isin(x, x[:2])))], real(4)),
]
if hasattr(np, "in1d"):
    CASES += [case(lambda x: x[np.in1d(x, x[:2])], real(3))]  # noqa: NPY201


@each(CASES)
def test_rule(case):
    check(case)


def test_weights_follow_numpys_bins():
    """On every edge, outside, and at NaN. A histogram is linear in its weights."""
    a = np.array([*np.linspace(0, 1, 11), *np.arange(11) / 10, -1, 2, nan])
    v = np.random.default_rng(0).normal(size=a.size)
    for f in (
        lambda w: np.histogram(a, 10, (0, 1), weights=w)[0],
        lambda w: np.histogram(a.astype(np.float32), 10, (0, 1), weights=w)[0],
        lambda w: np.histogram(a, [0, 0.5, 0.5, 1, 1], weights=w)[0],
        lambda w: np.histogram2d(a, a[::-1], [0, 0.3, 1], weights=w)[0],
        lambda w: np.histogramdd([a], [5], [(0, 1)], weights=w)[0],
    ):
        assert_allclose(jvp(f, [np.ones(a.size)], [v])[1], f(v), atol=1e-12)


def test_histogram_of_one_value_moves_with_it():
    _, (heights, edges) = jvp(lambda x: np.histogram(x, 2, density=True), [[3.0]], [[1.0]])
    assert_allclose(heights, 0, atol=1e-15)
    assert_allclose(edges, 1)


def test_histogram_of_nothing():
    _, (_, edges) = jvp(lambda x: np.histogram(x, 2), [np.empty(0)], [np.empty(0)])
    assert_array_equal(edges, [0, 0, 0])


@pytest.mark.parametrize(
    ("f", "expected"),
    [
        (np.unique, [2, 0, 1]),
        (np.unique_values, [2, 0, 1, 4]),
        (lambda x: np.unique(x[:0]), []),
        (lambda x: np.union1d(x[3:], x[:1]), [3, 4]),
        (lambda x: np.setdiff1d(x, [1.0], assume_unique=True), [0, 1, 3, 4]),
    ],
)
def test_a_value_comes_from_its_first_occurrence(f, expected):
    x = np.array([2.0, nan, 1.0, 2.0, nan])
    assert_array_equal(jvp(f, [x], [np.arange(5.0)])[1], expected)


def test_compiled_unique_follows_the_data():
    compiled = jit(grad(lambda x: np.sum(np.unique(x) ** 2)))
    assert_array_equal(compiled(np.array([3.0, 1.0, 2.0])), [6, 2, 4])
    assert_array_equal(compiled(np.array([3.0, 3.0, 2.0])), [6, 0, 4])
