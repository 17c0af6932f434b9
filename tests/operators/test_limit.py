"""`limit`, against closed forms. tests/singular tries it on each kind of singular point."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fwdgrad import (
    DifferentiationError,
    deriv,
    grad,
    hessian,
    hvp,
    jit,
    limit,
    make_jvp,
    value_and_grad,
)


def growth(rate):
    """The sum of rate**k / (k + 1)!."""
    return 1.0 if rate == 0 else np.expm1(rate) / rate


@pytest.mark.parametrize("wrap", [lambda g: g, jit, lambda g: pickle.loads(pickle.dumps(g))])
def test_it_takes_any_derivative(wrap):
    assert_allclose(limit(wrap(grad(growth)))(0.0), 1 / 2, rtol=1e-6)
    assert_allclose(limit(wrap(hessian(growth)))(0.0), 1 / 3, rtol=1e-5)


def test_it_can_be_pickled():
    assert_allclose(pickle.loads(pickle.dumps(limit(deriv(growth))))(0.0), 1 / 2, rtol=1e-6)


def test_operators_with_more_arguments_or_results():
    assert_allclose(limit(value_and_grad(growth))(0.0), (1, 1 / 2), rtol=1e-6)
    assert_allclose(limit(make_jvp(growth))(0.0)(3.0), (1, 3 / 2), rtol=1e-6)
    assert_allclose(limit(hvp(growth))(0.0, 3.0), 1, rtol=1e-5)


def test_it_moves_only_the_differentiated_argument():
    def f(gain, p):
        assert gain == 2
        return gain * growth(p["rate"]) * p["size"]

    found = limit(grad(f, 1))(2.0, {"rate": 0.0, "size": 5.0})
    assert_allclose([found["rate"], found["size"]], [5, 2], rtol=1e-6)


def test_at_a_regular_point_it_is_the_derivative():
    assert_allclose(limit(grad(np.sin))(1.0), np.cos(1), rtol=1e-7)


def test_at_the_edge_of_the_domain_one_side_is_enough():
    assert_allclose(limit(deriv(lambda x: np.sqrt(x) ** 2))(0.0), 1)


@pytest.mark.parametrize(
    ("f", "x", "why"),
    [
        (abs, 0.0, "depends on the side"),
        (np.linalg.norm, np.zeros(2), "depends on the side"),
        (np.max, np.ones(3), "depends on the side"),
        (np.cbrt, 0.0, "does not settle"),
        (lambda x: x * x * np.sin(1 / x), 0.0, "does not settle"),
    ],
)
def test_it_refuses_where_there_is_no_limit(f, x, why):
    with pytest.raises(DifferentiationError, match=why):
        limit(grad(f))(x)


def test_an_error_of_the_function_reaches_the_caller():
    with pytest.raises(KeyError):
        limit(grad(lambda x: {}["missing"]))(1.0)
    with pytest.raises(TypeError, match="limit"):
        limit(3)
