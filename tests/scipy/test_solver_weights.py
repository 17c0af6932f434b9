"""`quad` with a weight, and the integrators of arrays, against closed forms."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special
from scipy.integrate import fixed_quad, quad, quad_vec

from fwdgrad import deriv, jacrev, make_jvp

P, V = np.array([0.7, 1.3, 0.4]), np.array([0.3, -1.0, 0.6])


def decaying_wave(p):
    exponent = -p[0] + 20j * p[1]
    return (np.exp(3 * exponent) - np.exp(p[2] * exponent)) / exponent


def wave(weight):
    return lambda p: quad(lambda x: np.exp(-p[0] * x), p[2], 3, weight=weight, wvar=20 * p[1])[0]


def powers(weight):
    return lambda p: quad(lambda x: x - p[2], p[2], 2, weight=weight, wvar=(-p[0], p[1]))[0]


def beta(p, a=0.0, b=0.0):
    a, b = 2 - p[0] + a, 1 + p[1] + b
    return (2 - p[2]) ** (a + b - 1) * special.beta(a, b)


def principal_value(p, pole):
    return (2 - p[2]) + (pole + p[0]) * np.log(abs((2 - pole) / (pole - p[2])))


def exponentials(p):
    return (np.exp(p * p[1]) - np.exp(p * p[2])) / p


PAIRS = {
    "cos": (wave("cos"), lambda p: decaying_wave(p).real),
    "sin": (wave("sin"), lambda p: decaying_wave(p).imag),
    "to infinity": (
        lambda p: quad(lambda x: np.exp(-p[0] * x), 0, np.inf, weight="sin", wvar=p[1])[0],
        lambda p: p[1] / (p[0] ** 2 + p[1] ** 2),
    ),
    "alg": (powers("alg"), beta),
    "alg-loga": (powers("alg-loga"), lambda p: deriv(beta, 1)(p, 0.0)),
    "alg-logb": (powers("alg-logb"), lambda p: deriv(beta, 2)(p, 0.0, 0.0)),
    "alg-log": (powers("alg-log"), lambda p: deriv(deriv(beta, 1), 2)(p, 0.0, 0.0)),
    "cauchy": (
        lambda p: quad(lambda x: x + p[0], p[2], 2, weight="cauchy", wvar=p[1])[0],
        lambda p: principal_value(p, p[1]),
    ),
    "cauchy downwards": (
        lambda p: quad(lambda x: x + p[0], 2, p[2], weight="cauchy", wvar=p[1])[0],
        lambda p: -principal_value(p, p[1]),
    ),
    "quad_vec": (
        lambda p: quad_vec(lambda x, k: np.exp(k * x), p[2], p[1], args=(p,))[0],
        exponentials,
    ),
    "quad_vec across jumps": (
        lambda p: quad_vec(lambda x: x * (x < p[:2]), 0, 2)[0],
        lambda p: p[:2] ** 2 / 2,
    ),
    "fixed_quad": (
        lambda p: fixed_quad(lambda x: np.exp(p[:, None] * x), p[2], p[1], n=9)[0],
        exponentials,
    ),
    "pole outside": (
        lambda p: quad(lambda x: x + p[0], p[2], 2, weight="cauchy", wvar=-p[1])[0],
        lambda p: principal_value(p, -p[1]),
    ),
}
if hasattr(integrate, "tanhsinh"):
    PAIRS["tanhsinh"] = (
        lambda p: integrate.tanhsinh(lambda x, k: np.exp(k * x), p[2], p[1], args=(p,)).integral,
        exponentials,
    )


@pytest.mark.parametrize("name", PAIRS)
def test_value_and_tangent(name):
    assert_allclose(*[make_jvp(f)(P)(V) for f in PAIRS[name]], rtol=1e-6)


@pytest.mark.parametrize("name", ["cos", "alg", "cauchy", "quad_vec"])
def test_gradient_and_curvature(name):
    assert_allclose(*[jacrev(f)(P) for f in PAIRS[name]], rtol=1e-6)
    curvatures = [deriv(deriv(lambda t, f=f: f(P + t * V)))(0.0) for f in PAIRS[name]]
    assert_allclose(*curvatures, rtol=1e-6)
