"""A term that is constant because it passes through infinity has slope zero. A pole has not."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special
from scipy.integrate import quad, solve_ivp
from scipy.optimize import brentq

from fwdgrad import SingularPointWarning, deriv, grad, hessian, jacfwd, jit

pytestmark = pytest.mark.filterwarnings("ignore:.* encountered in")
INF = np.inf

# Each is a sum over data, with an entry that makes its term constant.
TERMS = {
    "open bin": (lambda k, edge: np.exp(-k * edge), INF),
    "Hill curve": (lambda k, dose: 1 / (1 + (k / dose) ** k), 0.0),
    "log dose": (lambda k, dose: special.expit(k * np.log(dose)), 0.0),
    "logistic tail": (lambda k, x: 1 / (1 + np.exp(-k * x)), -2000.0),
    "Planck": (lambda k, e: 1 / np.expm1(e / k), 800.0),
    "soliton": (lambda k, x: 1 / np.cosh(k * x) ** 2, 2000.0),
    "Weibull": (lambda k, t: np.exp(-(t**k)), INF),
    "Arrhenius": (lambda k, t: np.exp(-k / t), 0.0),
    "screening": (lambda k, r: np.exp(-k * r) / r, INF),
    "tanh": (lambda k, x: np.tanh(k * x), INF),
    "arctan": (lambda k, x: np.arctan(k * x), INF),
    "normal": (lambda k, x: special.ndtr((x - k) / k), INF),
    "gamma": (lambda k, x: special.gammainc(2.0, k * x), INF),
    "logaddexp": (lambda k, x: np.logaddexp(k, k * x), -INF),
}
MODES = {
    "deriv": deriv,
    "grad": grad,
    "jacfwd": jacfwd,
    "hessian": hessian,
    "deriv twice": lambda f: deriv(deriv(f)),
    "grad twice": lambda f: grad(grad(f)),
}


def by_differences(f, order, k=0.7, h=1e-4):
    ahead, behind = f(k + h), f(k - h)
    return (ahead - behind) / (2 * h) if order == 1 else (ahead - 2 * f(k) + behind) / h**2


def total(name):
    term, special_entry = TERMS[name]
    return lambda k: np.sum(term(k, np.array([1.5, special_entry])))


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", TERMS)
def test_a_constant_term(name, mode):
    order = 1 if mode in ("deriv", "grad", "jacfwd") else 2
    assert_allclose(MODES[mode](total(name))(0.7), by_differences(total(name), order), 1e-5, 1e-6)


@pytest.mark.parametrize(("mode", "order"), [(deriv, 1), (grad, 1), (hessian, 2)])
def test_compiled(mode, order):
    def f(k):
        return sum([total(name)(k) for name in TERMS])

    compiled = jit(mode(f))
    compiled(0.9)
    assert_allclose(compiled(0.7), by_differences(f, order), rtol=1e-5)


@pytest.mark.parametrize("mode", [deriv, grad, hessian])
@pytest.mark.parametrize("reduce", [special.logsumexp, lambda z: special.softmax(z)[0]])
def test_a_masked_softmax(reduce, mode):
    def f(scores):
        return lambda k: reduce(k * np.array(scores))

    assert_allclose(mode(f([1, 2, -INF]))(0.7), mode(f([1, 2]))(0.7))


@pytest.mark.parametrize("mode", [deriv, grad, jacfwd])
@pytest.mark.parametrize("f", [np.reciprocal, np.log, np.sqrt, lambda x: x**-2.0])
def test_a_pole_stays_one(f, mode):
    assert not np.isfinite(mode(f)(np.float64(0)))


@pytest.mark.parametrize("mode", [deriv, grad])
@pytest.mark.parametrize("f", [lambda x: np.exp(np.log(x)), lambda x: 1 / (1 + 1 / x)])
def test_a_pole_that_a_later_step_hides_is_not_taken_for_a_constant(f, mode):
    with pytest.warns(SingularPointWarning):  # the true slope is 1
        mode(f)(np.float64(0))


@pytest.mark.parametrize("mode", ["deriv", "hessian", "deriv twice"])
@pytest.mark.parametrize("wrap", [lambda g: g, jit])
def test_a_tangent_that_overflows_before_its_value(mode, wrap):
    def f(k):
        return np.sum(k / (1 + np.exp(np.arange(1.0, 600, 0.5) / k)))

    expected = by_differences(f, 1 if mode == "deriv" else 2)
    compiled = wrap(MODES[mode](f))
    assert_allclose([compiled(0.7), compiled(0.7)], expected, rtol=1e-5)


def planck(temperature):
    return quad(lambda e: e**3 / np.expm1(e / temperature), 0, INF)[0]


def chemical_potential(shift):
    levels = np.array([0.0, 1.0, 1.02, 9.0]) + shift
    return brentq(lambda m: np.sum(1 / (1 + np.exp((levels - m) / 0.01))) - 1.8, 0, 3)


def switched_off(start):
    def rate(t, y):
        return 1 / (1 + np.exp((t - start) / 0.01))

    return solve_ivp(rate, (0, 20), [0.0], rtol=1e-9, atol=1e-11).y[0, -1]


@pytest.mark.parametrize("mode", [deriv, grad])
@pytest.mark.parametrize(
    ("f", "slope"), [(planck, 4 * np.pi**4 / 15), (chemical_potential, 1), (switched_off, 1)]
)
def test_an_overflow_inside_a_solver(f, slope, mode):
    assert_allclose(mode(f)(1.0), slope, rtol=1e-5)
