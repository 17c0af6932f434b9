import itertools

import numpy as np
import pytest
from checker import case, check, check_compiled, check_mistake, complex_, each, real
from numpy.testing import assert_allclose, assert_array_equal

from fwdgrad import grad, jacfwd, jacrev, jvp

CASES = [
    case(np.convolve, real(5), real(2), "same"),
    case(np.correlate, complex_(2), complex_(4), mode="same"),
    case(np.convolve, real(), [1, 2]).without(check_compiled),  # as the first case
    case(np.correlate, real(4), complex_(3)).without(check_compiled),  # as the second
]

MISTAKES = [
    case(func, real(3), *args)
    for func in (np.convolve, np.correlate)
    for args in [([],), (np.ones((2, 2)),), ([1.0], "middle")]
]


@each(CASES)
def test_rule(case):
    check(case)


@each(MISTAKES)
def test_a_mistake_raises_what_numpy_raises(case):
    check_mistake(case)


@pytest.mark.parametrize("mode", ["full", "same", "valid"])
@pytest.mark.parametrize("func", [np.convolve, np.correlate])
def test_every_pair_of_lengths(func, mode):
    for n, m in itertools.product([1, 2, 3, 4, 7], repeat=2):
        a, v = np.split(np.random.default_rng(0).normal(size=n + m), [n])
        in_a = np.transpose([func(unit, v, mode) for unit in np.eye(n)])
        in_v = np.transpose([func(a, unit, mode) for unit in np.eye(m)])
        for jacobian in (jacfwd, jacrev):
            found = jacobian(func, (0, 1))(a, v, mode)
            assert_allclose(np.hstack(found), np.hstack([in_a, in_v]), atol=1e-14)


@pytest.mark.parametrize(("outer", "inner"), list(itertools.product([jacfwd, jacrev], repeat=2)))
def test_batches_in_both_arguments(outer, inner):
    def f(x):
        return np.convolve(x[:4], x[4:], "same")

    expected = [[f(u + v) - f(u) - f(v) for u in np.eye(6)] for v in np.eye(6)]
    assert_allclose(outer(inner(f))(np.arange(6.0)), np.transpose(expected))


def test_a_long_signal_needs_no_matrix():
    signal = np.arange(200_000.0)
    slopes = grad(lambda v: np.convolve(signal, v, "same").sum())(np.ones(3))
    assert_allclose(slopes, [signal[1:].sum(), signal.sum(), signal[:-1].sum()])


def test_an_infinity_stays_local():
    a, v = np.array([np.inf, 1, 2, 3]), np.array([1.0, 2.0])
    assert_array_equal(jvp(lambda v: np.convolve(a, v), (v,), (v,)), [np.convolve(a, v)] * 2)
