"""Reverse mode through an ODE with many parameters, against forward mode, which works another way."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special
from scipy.integrate import odeint, solve_ivp

from fwdgrad import deriv, grad, hvp, jacrev, linearize, make_jvp, speed_ups

W, V = np.random.default_rng(0).normal(size=(2, 60))
TIMES = np.array([0.0, 0.3, 0.35, 1.0])
TOLERANCES = {"rtol": 1e-6, "atol": 1e-8}


def network(w):
    first, second = w[:30].reshape(15, 2), w[30:].reshape(2, 15) / 4
    return lambda t, y: second @ np.tanh(first @ y + t)


def solved(rate, y0=(1.0, -0.5), span=(0, 1), **options):
    return solve_ivp(rate, span, y0, **TOLERANCES | options)


def plus(w, term, **options):
    rate = network(w)
    return solved(lambda t, y: rate(t, y) + term(t, y), **options).y[:, -1]


def by_method(method):
    return lambda w: solved(network(w), w[:2], method=method, t_eval=TIMES).y


def until_an_event(w):
    def reached(t, y):
        return t + y[0] / 9 - 0.6 - w[3] / 9

    reached.terminal = True
    found = solved(network(w), events=reached)
    return np.append(found.t_events[0], found.y_events[0])


def with_workspace(w):
    out, rate = np.zeros(2), network(w)

    def filled(y, t):
        out[:] = rate(t, y)
        return out

    return odeint(filled, [1.0, -0.5], TIMES / 4, **TOLERANCES)


def heat(w):
    def rate(t, y):
        return 300 * np.diff(y, 2, prepend=0, append=0) + w

    return solved(rate, np.zeros(60), method="BDF", rtol=1e-5).y[::20, -1]


def rebound(w):
    y, weights = np.array([1.0, -0.5]), w.copy()

    def rate(t, y):
        return network(weights)(t, y)

    for _ in range(2):
        y = solved(rate, y, (0, 0.2)).y[:, -1]
        weights *= 0.5
    return y


PROBLEMS = {
    **{method: by_method(method) for method in ("RK45", "DOP853", "Radau", "LSODA")},
    "backwards": lambda w: solved(network(w), span=(1 + w[0], w[1])).y[:, -1],
    "no time": lambda w: solved(network(w), w[:2], span=(1, 1)).y[:, -1],
    "dense output": lambda w: solved(network(w), dense_output=True).sol(0.4 + w[:2]),
    "event": until_an_event,
    "workspace": with_workspace,
    "moving jump": lambda w: plus(w, lambda t, y: 1.0 * (t < 0.3 + w[0])),
    "narrow peak": lambda w: plus(w, lambda t, y: special.expit(1e5 * (t - 0.3 - w[0]))),
    "at rest": lambda w: solved(lambda t, y: [y[1], -90 * y[0] + (w - W) @ V], (0, 0)).y[:, -1],
    "complex": lambda w: solved(lambda t, y: 1j * np.mean(w * V) * y, [1 + 0j]).y[:, -1].imag,
    "stiff": lambda w: plus(w, lambda t, y: [0, 1e5 * (y[0] - y[1])], method="LSODA"),
    "large and stiff": heat,
    "rebound": rebound,
}


def total(name):
    return lambda w: np.sum(np.sin(PROBLEMS[name](w)))


@pytest.mark.parametrize("name", PROBLEMS)
def test_the_gradient(name):
    f = total(name)
    assert_allclose(grad(f)(W) @ V, make_jvp(f)(W)(V)[1], rtol=3e-4)


@pytest.mark.parametrize("name", ["RK45", "Radau", "moving jump"])
def test_a_hessian_product(name):
    f = total(name)
    assert_allclose(hvp(f)(W, V) @ V, deriv(deriv(lambda t: f(W + t * V)))(0.0), rtol=1e-3)


def test_reverse_mode_on_the_outside():
    f = total("RK45")
    expected = hvp(f)(W, V)
    assert_allclose(grad(lambda w: make_jvp(f)(w)(V)[1])(W), expected, atol=1e-4)
    assert_allclose(grad(lambda w: grad(f)(w) @ V)(W), expected, atol=1e-4)


@pytest.mark.parametrize("setting", ["on", "off"])
@pytest.mark.parametrize("name", ["RK45", "workspace"])
def test_the_tape_runs_both_ways(name, setting):
    f = PROBLEMS[name]
    expected = make_jvp(f)(W)(V)[1]
    with speed_ups.switched(setting):
        assert_allclose(linearize(f)(W)[1](V), expected, atol=5e-5)
        assert_allclose(jacrev(f)(W) @ V, expected, atol=5e-5)


def test_the_solver_does_not_carry_a_tangent_for_each_parameter():
    weights = np.full(200_000, 0.5)  # their unit vectors would take 320 GB

    def f(w):
        return solved(lambda t, y: -np.mean(w) * y, [1.0], rtol=1e-4).y[0, -1]

    assert_allclose(grad(f)(weights), -np.exp(-0.5) / weights.size, rtol=1e-4)
