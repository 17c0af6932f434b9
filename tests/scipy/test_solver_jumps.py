"""A jump that moves with a traced value adds to the derivative. One that stays put does not."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats
from scipy.integrate import dblquad, odeint, quad, solve_ivp

from fwdgrad import (
    DifferentiationError,
    custom_jvp,
    deriv,
    grad,
    hessian,
    jacfwd,
    jit,
    stop_gradient,
)

MODES = pytest.mark.parametrize("mode", [deriv, grad, jacfwd])
TIGHT = {"rtol": 1e-9, "atol": 1e-11}


def final(rate, y0, end=1.0, **options):
    return solve_ivp(rate, (0, end), y0, **options).y[0, -1]


def tight(rate, y0, end=1.0, **options):
    return final(rate, y0, end, **TIGHT, **options)


def by_odeint(rate, times, **options):
    return odeint(rate, 0.0, times, **TIGHT, **options)[1:, 0].sum()


def slope_by_differences(f, a=0.3, h=2e-3):
    return (8 * (f(a + h) - f(a - h)) - (f(a + 2 * h) - f(a - 2 * h))) / (12 * h)


MOVING = {
    "infusion": lambda a: by_odeint(lambda y, t: (1 if t < a else 0) - y, [0, 0.1, 0.5, 1]),
    "tcrit": lambda a: by_odeint(lambda y, t: 1.0 * (t < a), [0, 0.25, 1], tcrit=[0.25]),
    "threshold": lambda a: tight(lambda t, y: np.where(y < 0.2, a, 0.1), [0.0]),
    "initial state": lambda a: tight(lambda t, y: [1 if y[0] < 0.5 else 2], [a]),
    "backwards": lambda a: tight(lambda t, y: np.heaviside(t + a, 0), [0.0], -1, method="DOP853"),
    "stiff": lambda a: tight(lambda t, y: -y + (t > a), [1.0], method="Radau"),
    "friction": lambda a: tight(lambda t, y: [y[1], -y[0] - 0.1 * np.sign(y[1])], [9 * a, 0.5], 7),
    "speed over its size": lambda a: tight(lambda t, v: -9.8 - 5 * a * v / abs(v), [3.0]),
    "by a root": lambda a: tight(lambda t, v: -9.8 - 5 * a * v / np.sqrt(v * v), [3.0]),
    "by a norm": lambda a: tight(lambda t, v: -9.8 - 5 * a * v / np.linalg.norm(v), [3.0]),
    "duty": lambda a: tight(lambda t, y: -y + (t % 1 < a), [0.0], 2.9, max_step=0.1),
    "sawtooth": lambda a: tight(lambda t, y: t % a - y, [0.0], max_step=0.05),
    "small": lambda a: tight(lambda t, y: 1 + np.sin(t) + 0.01 * (t < a), [0.0]),
    "early": lambda a: by_odeint(lambda y, t: 1.0 * (t < a) - 1e-8 * y, [0, 1, 1e8]),
    "copysign": lambda a: tight(lambda t, y: math.copysign(1, a - t) - y, [1.0]),
    "traced copysign": lambda a: tight(lambda t, y: np.copysign(a, a - t) - y, [1.0]),
    "cast": lambda a: tight(lambda t, y: (np.atleast_1d(t) / a).astype(int) - y, [1.0]),
    "divmod": lambda a: tight(lambda t, y: divmod(t, a)[0] - y, [1.0]),
    "phase": lambda a: tight(lambda t, y: np.angle(np.exp(4j * (t + a))) - y, [1.0]),
    "end of a table": lambda a: tight(lambda t, y: np.interp(t - a, [0, 1], [1, 2], 0) - y, [1.0]),
}
INTEGRALS = {  # each with its closed form near 0.3
    "step": (lambda a: quad(lambda t: 1 if t < a else 0, 0, 1)[0], lambda a: a),
    "at a node": (lambda a: quad(lambda t: t * (t < a), 0, 0.6)[0], lambda a: a**2 / 2),
    "downwards": (lambda a: quad(lambda t: t * (t < a), 1, 0)[0], lambda a: -(a**2) / 2),
    "support": (lambda a: quad(lambda t: t * stats.uniform.pdf(t, 0, a), 0, 1)[0], lambda a: a / 2),
    "support that a shape moves": (
        lambda a: quad(lambda t: t * stats.truncexpon.pdf(t, a), 0, 1)[0],
        lambda a: 1 - a / np.expm1(a),
    ),
    "infinite": (
        lambda a: quad(lambda t: math.exp(-t) * (t > a), 0, np.inf)[0],
        lambda a: np.exp(-a),
    ),
    "table": (
        lambda a: quad(lambda t: [1, 5, 2][int(7 * a * t)], 0, 1)[0],
        lambda a: 2 + 2 / (7 * a),
    ),
    "fixed points": (
        lambda a: quad(lambda t: 1 if t < a else 0, 0, 1, points=[0.3])[0],
        lambda a: a,
    ),
    "inner": (
        lambda a: dblquad(lambda y, x: x * (y < a * a), 0, 1, 0, 0.18)[0],
        lambda a: a * a / 2,
    ),
    "remainder": (
        lambda a: quad(lambda t: t % a, 0, 1)[0],
        lambda a: 1.5 * a**2 + (1 - 3 * a) ** 2 / 2,
    ),
    "wrapped angle": (
        lambda a: quad(lambda t: math.atan2(math.sin(t + a), math.cos(t + a)), 0, 4)[0],
        lambda a: (a + 4 - 2 * np.pi) ** 2 / 2 - a**2 / 2,
    ),
    "tangent's arc": (
        lambda a: quad(lambda t: np.arctan(np.tan(t + a)), 0, 2)[0],
        lambda a: (a + 2 - np.pi) ** 2 / 2 - a**2 / 2,
    ),
    "two ways round": (
        lambda a: quad(lambda t: t * (t < a * a) + 3 * (t >= a * a), 0, 1)[0],
        lambda a: a**4 / 2 + 3 * (1 - a * a),
    ),
}


@MODES
@pytest.mark.parametrize("name", MOVING)
def test_a_moving_jump_of_an_ode(name, mode):
    assert_allclose(mode(MOVING[name])(0.3), slope_by_differences(MOVING[name]), 1e-4, 5e-5)


@pytest.mark.parametrize("name", ["infusion", "threshold", "speed over its size", "divmod"])
def test_its_second_derivative(name):
    expected = slope_by_differences(deriv(MOVING[name]))
    assert_allclose(hessian(MOVING[name])(0.3), expected, rtol=2e-4)


@pytest.mark.parametrize("method", ["RK45", "DOP853", "LSODA", "BDF"])
def test_at_the_default_tolerances(method):
    def level(a):
        return final(lambda t, y: np.where(y < a, 1.0, 0.5) - y, [0.0], method=method)

    def exact(a):
        return 0.5 + (a - 0.5) / (1 - a) / np.e

    assert_allclose(grad(level)(0.3), deriv(exact)(0.3), rtol=3e-2)


@pytest.mark.parametrize("mode", [deriv, grad, hessian])
@pytest.mark.parametrize("name", INTEGRALS)
def test_a_moving_jump_of_an_integrand(name, mode):
    f, exact = INTEGRALS[name]
    assert_allclose(mode(f)(0.3), mode(exact)(0.3), rtol=1e-6, atol=1e-7)


@pytest.mark.filterwarnings("ignore:fwdgrad.jit runs")
def test_also_under_jit():
    assert_allclose(jit(grad(INTEGRALS["step"][0]))(0.3), 1)


@custom_jvp
def is_before(t, a):
    return 1.0 * (t < a)


is_before.defjvp(lambda primals, tangents: (is_before(*primals), 0 * tangents[0]))

NOT_LOCATED = {
    "slides": lambda a: final(lambda t, y: a - np.sign(y), [0.2], 0.3, atol=1e-4),
    "fall together": lambda a: quad(lambda t: (t < a) + 2.0 * (t < 0.6 - a), 0, 1)[0],
    "inside is_before": lambda a: quad(lambda t: is_before(t, a), 0, 1)[0],
    "has a weight": lambda a: quad(lambda t: 1.0 * (t < a), 0, 1, weight="cos", wvar=1)[0],
}


@MODES
@pytest.mark.parametrize("why", NOT_LOCATED)
def test_a_jump_that_cannot_be_followed_is_refused(why, mode):
    with pytest.raises(DifferentiationError, match=f"jumps near.*{why}"):
        mode(NOT_LOCATED[why])(0.3)


def in_two_spans(a):
    def rate(t, y):
        return (1 if t < a else 0) - y

    first = solve_ivp(rate, (0, a), [0.0], **TIGHT).y[:, -1]
    return odeint(rate, first, [a, 1], tfirst=True, **TIGHT)[-1, 0]


def with_an_event(a):
    def rate(t, y):
        return np.where(y < 0.2, a, 0.1)

    def event(t, y):
        return y[0] - 0.2

    event.terminal = True
    first = solve_ivp(rate, (0, 1), [0.0], events=event, **TIGHT)
    return first.y[0, -1] + 0.1 * (1 - first.t[-1])


HARMLESS = {  # each with its derivative at 0.3
    "two spans": (in_two_spans, math.exp(-0.7)),
    "event": (with_an_event, 0.02 / 0.09),
    "points": (lambda a: quad(lambda t: 1 if t < a else 0, 0, 1, points=[a])[0], 1),
    "limit": (lambda a: quad(lambda t: t if t <= a else 0, 0, a)[0], 0.3),
    "kink": (lambda a: quad(lambda t: t - a if t > a else 0, 0, 1)[0], -0.7),
    "root": (lambda a: quad(lambda t: (t - a) ** 0.5 if t > a else 0, 0, 1)[0], -(0.7**0.5)),
    "kink in y": (lambda a: final(lambda t, y: [min(y[0], 1.0)], [a], 2, **TIGHT), 1 / 0.3),
    "fixed": (lambda a: final(lambda t, y: [a if t < 0.5 else 0], [0.0], **TIGHT), 0.5),
    "clock": (lambda a: final(lambda t, y: [a * (y[1] < 0.5), 1], [0.0, 0], **TIGHT), 0.5),
    "held": (lambda a: quad(lambda t: a * (t < stop_gradient(a)), 0, 1)[0], 0.3),
    "one point": (lambda a: quad(lambda t: 9 if a * t == 0 else a, -1, 1)[0], 2),
    "never crossed": (
        lambda a: final(lambda t, y: -y if y[0] > 0 else [9], [a], **TIGHT),
        1 / math.e,
    ),
    "at the start": (lambda a: final(lambda t, y: a * (2 - np.sign(y)), [0.0], **TIGHT), 1),
    "other branch": (
        lambda a: quad(lambda t: a * (a > 0) if t < 0.4 else a * (a > 1), 0, 1)[0],
        0.4,
    ),
}


@MODES
@pytest.mark.parametrize("name", HARMLESS)
def test_other_decisions_are_differentiated(name, mode):
    f, slope = HARMLESS[name]
    assert_allclose(mode(f)(0.3), slope, rtol=1e-5)


@pytest.mark.parametrize(
    "ramp",
    [lambda x: max(x, 0), lambda x: np.maximum(x, 0), abs, lambda x: np.interp(x, [0, 1], [0, 1])],
)
@pytest.mark.parametrize("inner", [deriv, grad])
def test_a_moving_kink_is_a_jump_to_the_second_derivative(ramp, inner):
    def area(a, points=None):
        return quad(lambda t: ramp(t - a), 0, 1, points=points)[0]

    assert_allclose(deriv(inner(area))(0.3), ramp(1) + ramp(-1), rtol=1e-6)
    assert_allclose(deriv(inner(lambda a: area(a, [a])))(0.3), ramp(1) + ramp(-1))


@pytest.mark.parametrize("width", [1e-2, 1e-4, 1e-7])
@pytest.mark.parametrize("level", [3.3, 5.0, 2.5])
@pytest.mark.parametrize("end", [10, np.inf])
def test_a_steep_step_has_a_narrow_tangent(width, level, end):
    def filled(level):
        return quad(lambda e: special.expit((level - e) / width), 0, end)[0]

    assert_allclose(grad(filled)(level), 1, rtol=1e-6)


@MODES
@pytest.mark.parametrize("steepness", [3e4, 1e8])
@pytest.mark.parametrize("step", [special.expit, lambda x: np.clip(x + 0.5, 0, 1)])
def test_an_ode_with_a_steep_step(step, steepness, mode):
    def rate(t, y, a):
        return step((t - a) * steepness) - y

    found = mode(lambda a: final(rate, [1.0], args=(a,)))(0.3)
    assert_allclose(found, -np.exp(-0.7), rtol=3e-2)
    found = mode(lambda a: odeint(rate, 1.0, [0, 1], (a,), tfirst=True)[1, 0])(0.3)
    assert_allclose(found, -np.exp(-0.7), rtol=1e-4)
