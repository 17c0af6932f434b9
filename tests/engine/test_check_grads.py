"""check_grads passes what is right and catches what is slightly wrong, at every scale."""

import numpy as np
import pytest

from fwdgrad.extend import defjvp, primitive
from fwdgrad.test_util import check_grads

X = np.array([0.5, 1.0, 2.0])
WRONG = 1.003


def with_slope_times(factor):
    """The identity, with a rule that is off by ``factor``."""
    op = primitive(lambda x: x)
    defjvp(op, lambda g, ans, x: factor * g)
    return op


FUNCTIONS = {
    "cube": (lambda x: x**3, X),
    "python float": (np.tanh, 0.5),
    "integer": (np.sqrt, 4),
    "at zero": (np.exp, 0.0),
    "complex": (lambda z: np.abs(z) * z, X + 1j),
    "tiny values": (lambda x: 1e-30 * np.sin(x), X),
    "huge values": (lambda x: 1e30 * np.sin(x), X),
    "small input": (np.log, 1e-4 * X),
    "tiny input": (np.log, 1e-12 * X),
    "tiny input, smooth": (np.exp, 1e-12 * X),
    "large input": (np.log, 1e4 * X),
    "huge input": (np.log, 1e12 * X),
    "mixed inputs": (np.log, np.array([1e-8, 1.0, 1e8])),
    "far and wavy": (np.sin, 1e4 * X),
    "fast": (lambda x: np.sin(300 * x), X),
    "slow": (lambda x: np.exp(1e-4 * x), X),
    "offset": (lambda x: 1e6 + np.sin(x), X),
    "long sum": (lambda x: np.sum(np.sin(x)), np.linspace(0, 1, 1000)),
    "single": (lambda x: x**3, X.astype(np.float32)),
    "single sine": (np.sin, X.astype(np.float32)),
    "single, small": (np.log, np.float32(1e-4) * X.astype(np.float32)),
    "single, large": (np.log, np.float32(1e4) * X.astype(np.float32)),
    "single result": (lambda x: np.exp(x).astype(np.float32), X),
    "single complex": (np.exp, (X + 1j).astype(np.complex64)),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_right_derivative_passes_and_a_wrong_one_does_not(name):
    f, x = FUNCTIONS[name]
    check_grads(f, modes=["fwd"], order=2)(x)
    with pytest.raises(AssertionError, match="finite differences"):
        check_grads(lambda x: with_slope_times(WRONG)(f(x)), modes=["fwd"], order=1)(x)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: 3 * x + 1,
        lambda x: np.sin(x) ** 2 + np.cos(x) ** 2,
        lambda x: (x - X) ** 3,
        lambda x: np.floor(x + 0.25),
        lambda x: (x > 0, "label", None),
    ],
)
def test_a_derivative_that_vanishes_passes(f):
    check_grads(f, modes=["fwd"], order=2)(X)


def test_a_small_result_is_not_excused_by_a_large_one():
    with pytest.raises(AssertionError):
        check_grads(lambda x: (1e9 * x, with_slope_times(WRONG)(x)), order=1)(X)


def test_a_rule_that_is_wrong_only_to_second_order():
    cosine, sine = primitive(np.cos), primitive(np.sin)
    defjvp(sine, lambda g, ans, x: g * cosine(x))
    defjvp(cosine, lambda g, ans, x: -WRONG * g * sine(x))
    check_grads(sine, modes=["fwd"], order=1)(X)
    with pytest.raises(AssertionError, match="fwd over fwd"):
        check_grads(sine, modes=["fwd"], order=2)(X)


@pytest.mark.parametrize("factor", [0.0, -1.0, np.nan, np.inf])
def test_a_rule_that_is_far_off(factor):
    with pytest.raises(AssertionError):
        check_grads(with_slope_times(factor), modes=["fwd"], order=1)(X)


def test_a_missing_conjugate():
    conjugate = primitive(np.conj)
    defjvp(conjugate, lambda g, ans, z: g)
    with pytest.raises(AssertionError):
        check_grads(conjugate, modes=["fwd"], order=1)(1 + 2j)


def test_argnum_containers_and_keywords():
    def f(a, p, *, power):
        return with_slope_times(WRONG)(a) * p["x"] ** power, p["name"]

    arguments = (2.0, {"x": X, "name": "run"})
    check_grads(f, 1, modes=["fwd"])(*arguments, power=3)
    with pytest.raises(AssertionError):
        check_grads(f, (0, 1), modes=["fwd"])(*arguments, power=3)


@pytest.mark.parametrize("options", [{"modes": []}, {"modes": ["sideways"]}, {"order": 0}])
def test_options_that_would_check_nothing_are_refused(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        check_grads(np.sin, **options)
