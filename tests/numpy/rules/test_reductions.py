"""Reductions, running sums and products, and sorting."""

import itertools
import math

import numpy as np
import pytest
from checker import case, check, check_mistake, complex_, each, exactly, python, real
from numpy.testing import assert_allclose, assert_array_equal

from fwdgrad import jvp

REDUCTIONS = [np.sum, np.mean, np.prod, np.max, np.amax, np.min, np.amin, np.var, np.std]
WITH_ZEROS = [[2.0, 0.0, 3.0, -1.5], [0.0, 2.0, 0.0, 3.0], [0.0, 0.0, 0.0, 2.0], [0.0] * 4]


def reduction_cases(f):
    yield case(f, real(2, 3))
    yield case(f, real(2, 3), axis=-1)
    yield case(f, real(2, 3), keepdims=True)
    yield case(f, real(2, 3, 2), axis=(-1, 0))
    yield case(f, real(2, 3, 2), axis=(0, 1), keepdims=True)
    yield case(f, real(2, 3), axis=())
    yield case(f, real(0, 3), axis=1)
    yield case(f, complex_(2, 3), axis=0)
    yield case(f, python(real()))
    yield case(f, exactly(np.arange(1.0, 7).reshape(2, 3).T), axis=np.int64(1))


def running_cases(f):
    yield from (case(f, real(n)) for n in (0, 1, 2, 3, 6, 7))
    yield from (case(f, real(2, 3, 2), axis=axis) for axis in (None, 0, 1, -1))
    yield case(f, complex_(5))
    yield case(f, real())


CASES = [
    *[c for f in REDUCTIONS for c in reduction_cases(f)],
    *[c for f in (np.cumsum, np.cumprod) for c in running_cases(f)],
    *[
        case(f, real(2, 3), axis=1, dtype=dtype)
        for f in (np.sum, np.mean, np.prod, np.var, np.std, np.cumsum, np.cumprod)
        for dtype in (np.float32, np.float64, complex)
    ],
    *[case(f, real(3, 4), axis=0, ddof=ddof) for f in (np.var, np.std) for ddof in (1, 0.5)],
    *[case(f, complex_(4), correction=1) for f in (np.var, np.std)],
    *[case(f, real(0, 2), axis=0) for f in (np.sum, np.prod)],
    *[case(f, real(0, 2), axis=0).where_not_finite(0) for f in (np.mean, np.var)],
    *[case(f, exactly(WITH_ZEROS), axis=axis) for f in (np.prod, np.cumprod) for axis in (0, 1)],
    case(np.sum, real(4), dtype=int),
    case(lambda x: np.std(x) ** 2, exactly([1.0, 1.0, 1.0])),
    *[case(np.sort, real(3, 4, 2), axis=axis) for axis in (None, 0, 1, -1)],
    case(np.sort, real(5), kind="stable"),
    case(np.sort, real(5), stable=True),
    case(np.sort, complex_(5)),
    case(np.sort, real(0)),
    case(np.sort, exactly([2.0, np.nan, -np.inf, 1.0])).where_not_finite(lambda v: v[[2, 3, 0, 1]]),
    *[case(np.partition, real(3, 4, 3), 1, axis=axis) for axis in (None, 0, 1, -1)],
    case(np.partition, real(9), (2, -2)),
    case(np.partition, complex_(6), -2),
]

MISTAKES = [
    case(f, real(2, 3), axis)
    for f in [*REDUCTIONS, np.cumsum, np.cumprod, np.sort]
    for axis in [2, -3, (0, 0), 1.0, [0]]
]


@each(CASES)
def test_rule(case):
    check(case)


@each(MISTAKES)
def test_a_mistake_raises_what_numpy_raises(case):
    check_mistake(case)


def along(f, v):
    return lambda x: jvp(f, (x,), (v,))[1]


def derivative_of_product(x, vs):
    """By Leibniz's rule: each direction replaces a different factor."""
    return sum(
        math.prod(v[i] for v, i in zip(vs, chosen))
        * math.prod(x[i] for i in range(len(x)) if i not in chosen)
        for chosen in itertools.permutations(range(len(x)), len(vs))
    )


@pytest.mark.parametrize("order", [1, 2, 3])
@pytest.mark.parametrize("x", [*WITH_ZEROS, [1.5, 0.0, 2.0, 0.0, -1.0, 0.0, 3.0]])
def test_products_at_zeros(x, order):
    vs = np.random.default_rng(0).normal(size=(order, len(x)))
    total, running = np.prod, np.cumprod
    for v in vs:
        total, running = along(total, v), along(running, v)
    expected = [derivative_of_product(x[: n + 1], vs) for n in range(len(x))]
    assert_allclose(total(np.array(x)), expected[-1], atol=1e-13)
    assert_allclose(running(np.array(x)), expected, atol=1e-13)


@pytest.mark.parametrize("f", [np.prod, np.cumprod])
def test_products_whose_running_value_stays_in_range(f):
    x = np.array([1e-200, 1e200, 1e200, 1e-200, 1e-200, 1e200])
    expected = f(x) * (np.arange(1, 7) if f is np.cumprod else 6)
    assert_allclose(along(f, x)(x), expected)


@pytest.mark.parametrize(("f", "sign"), [(np.max, 1), (np.min, -1)])
def test_ties_share_the_derivative(f, sign):
    x = sign * np.array([[3.0, 1.0, 3.0], [2.0, 2.0, 2.0]])
    v = np.array([[1.0, 10.0, 3.0], [3.0, 6.0, 12.0]])
    assert_allclose(along(lambda x: f(x, axis=1), v)(x), [2.0, 7.0])
    assert_allclose(along(f, v)(x), 2.0)


@pytest.mark.parametrize("f", [np.max, np.min, np.prod, np.std])
def test_a_nan_gives_no_finite_slope_except_along_zero(f):
    x = np.array([1.0, np.nan, 2.0])
    assert np.isnan(along(f, np.array([1.0, 2.0, 4.0]))(x))
    assert along(f, np.zeros(3))(x) == 0


@pytest.mark.parametrize("axis", [0, 1])
def test_sort_takes_ties_in_stable_order(axis):
    rng = np.random.default_rng(0)
    x, v = rng.integers(0, 4, (40, 50)).astype(float), rng.normal(size=(40, 50))
    expected = np.take_along_axis(v, np.argsort(x, axis, kind="stable"), axis)
    assert_array_equal(along(lambda x: np.sort(x, axis), v)(x), expected)


@pytest.mark.parametrize("distinct", [5, 10**9])
def test_partition_moves_each_tangent_with_its_value(distinct):
    x = np.random.default_rng(0).integers(0, distinct, 3000).astype(float)
    value, origin = jvp(lambda x: np.partition(x, 1000), (x,), (np.arange(3000.0),))
    assert_array_equal(value, np.partition(x, 1000))
    assert_array_equal(x[origin.astype(int)], value)
    assert_array_equal(np.sort(origin), np.arange(3000))


def test_std_of_equal_values_has_slope_zero():
    assert along(np.std, np.array([1.0, 2.0, 4.0]))(np.ones(3)) == 0.0


def test_var_does_not_cancel_far_from_the_origin():
    x, v = np.array([0.0, 1.0, 5.0]), np.array([1.0, 2.0, 4.0])
    assert_allclose(along(np.var, v)(x + 1e9), 2 * np.cov(x, v, ddof=0)[0, 1], rtol=1e-12)


def test_half_precision_means_do_not_overflow():
    x = np.full(100, 1000, np.float16)
    assert jvp(np.mean, (x,), (x,)) == (1000, 1000)
