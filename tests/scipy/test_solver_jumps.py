"""A jump that moves with a traced value is refused. A kink, or a jump that stays put, is not."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.integrate import dblquad, odeint, quad, solve_ivp

from fwdgrad import DifferentiationError, deriv, grad, jacfwd, jit, stop_gradient

MODES = pytest.mark.parametrize("mode", [deriv, grad, jacfwd])
TIGHT = {"rtol": 1e-9, "atol": 1e-11}


def final(rate, y0, end=1.0, **options):
    return solve_ivp(rate, (0, end), y0, **options).y[0, -1]


MOVING = {
    "infusion": lambda a: odeint(lambda y, t: (1 if t < a else 0) - y, 0.0, [0, 1])[-1, 0],
    "tcrit": lambda a: odeint(lambda y, t: 1.0 * (t < a), 0.0, [0, 0.3, 1], tcrit=[0.3])[-1, 0],
    "threshold": lambda a: final(lambda t, y: np.where(y < 0.2, a, 0.1), [0.0]),
    "initial state": lambda a: final(lambda t, y: [1 if y[0] < 0.5 else 2], [a]),
    "backwards": lambda a: final(lambda t, y: np.heaviside(t + a, 0), [0.0], -1, method="DOP853"),
    "stiff": lambda a: final(lambda t, y: -y + (t > a), [1.0], method="Radau"),
    "friction": lambda a: final(lambda t, y: [y[1], -y[0] - 0.1 * np.sign(y[1])], [9 * a, 0], 5),
    "duty": lambda a: final(lambda t, y: -y + (t % 1 < a), [0.0], 3, max_step=0.1),
    "small": lambda a: final(lambda t, y: 1 + np.sin(t) + 0.01 * (t < a), [0.0], **TIGHT),
    "early": lambda a: odeint(lambda y, t: 1.0 * (t < a) - 1e-8 * y, 0.0, [0, 1, 1e8])[-1, 0],
    "step": lambda a: quad(lambda t: 1 if t < a else 0, 0, 1)[0],
    "at a node": lambda a: quad(lambda t: t * (t < a), 0, 0.6)[0],
    "support": lambda a: quad(lambda t: t * stats.uniform.pdf(t, 0, a), 0, 1)[0],
    "infinite": lambda a: quad(lambda t: math.exp(-t) * (t > a), 0, np.inf)[0],
    "table": lambda a: quad(lambda t: [1, 5, 2][int(7 * a * t)], 0, 1)[0],
    "fixed points": lambda a: quad(lambda t: 1 if t < a else 0, 0, 1, points=[0.3])[0],
    "inner": lambda a: dblquad(lambda y, x: x * (y < a), 0, 1, 0, 1, epsabs=1e-3)[0],
}


@MODES
@pytest.mark.parametrize("name", MOVING)
def test_a_moving_jump_is_refused(name, mode):
    with pytest.raises(DifferentiationError, match="jumps near"):
        mode(MOVING[name])(0.3)


@pytest.mark.parametrize(
    "step",
    [
        lambda t, a: math.copysign(1, a - t),
        lambda t, a: np.copysign(a, a - t),
        lambda t, a: (np.atleast_1d(t) / a).astype(int),
        lambda t, a: divmod(t, a)[0],
    ],
)
def test_other_spellings_of_a_moving_jump(step):
    with pytest.raises(DifferentiationError, match="jumps near"):
        deriv(lambda a: solve_ivp(lambda t, y: step(t, a) - y, (0, 1), [1.0]).y[0, -1])(0.3)


def test_also_under_jit():
    with pytest.raises(DifferentiationError, match="jumps near"):
        jit(grad(MOVING["step"]))(0.3)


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

    with pytest.raises(DifferentiationError, match="jumps near"):
        deriv(inner(area))(0.3)
    assert_allclose(deriv(inner(lambda a: area(a, [a])))(0.3), ramp(1) + ramp(-1))
