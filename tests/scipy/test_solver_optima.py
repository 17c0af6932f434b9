"""Optimisers inside a differentiated function, against closed forms of their solutions."""

import numpy as np
import pytest
from checker.cases import since
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize
from scipy.optimize import (
    Bounds,
    LinearConstraint,
    NonlinearConstraint,
    curve_fit,
    least_squares,
    minimize,
    minimize_scalar,
)

from fwdgrad import DifferentiationError, deriv, grad, hessian, jacfwd, jacrev, jit, make_jvp

P, V = np.array([0.7, 1.3, 0.4]), np.array([0.3, -1.0, 0.6])
T = np.linspace(0, 2, 6)
NOISE = np.array([0.05, -0.1, 0.02, 0.9, -0.04, 0.08])
DESIGN, UNIT = np.stack([np.ones(6), T], 1), np.eye(6)


def bowl(x, p):
    return np.exp(x[0]) - p[0] * x[0] + (x[1] - p[1] * x[0]) ** 2


def bowl_slope(x, p):
    gap = 2 * (x[1] - p[1] * x[0])
    return np.array([np.exp(x[0]) - p[0] - p[1] * gap, gap])


def bottom(p):
    return np.log(p[0]) * np.array([1, p[1]])


def on_a_wall(p):
    return p[2] * np.array([1, p[1]])


def dip(x, p):
    return np.exp(x) - p[0] * p[1] * x


def lowest(p):
    return np.log(p[0] * p[1])


def by_method(method, **options):
    return lambda p: minimize(bowl, [0.5, 0.5], (p,), method, **options).x


def walled(method):
    def f(p):
        return minimize(bowl, [1.0, 1.0], (p,), method, bounds=[(p[2], 3), (None, None)]).x

    return f


def fields(result, *names):
    return np.concatenate([np.ravel(result[name]) for name in names])


def on_a_disc(method):
    def f(p):
        disc = NonlinearConstraint(lambda x: x @ x, -np.inf, p[2] ** 2)
        return minimize(lambda x: -p[:2] @ x, [0.1, 0.1], method=method, constraints=disc).x

    return f


def on_a_simplex(target):
    total = {"type": "eq", "fun": lambda w: np.sum(w) - 1}
    start, bounds = np.ones(3) / 3, [(0, 1)] * 3
    return minimize(lambda w: np.sum((w - target) ** 2), start, bounds=bounds, constraints=total).x


def data(p):
    return p[0] * np.exp(p[2] * T) + p[1] * NOISE


def line(p):
    return np.linalg.lstsq(DESIGN, data(p))[0]


# An older SciPy does not leave the gap out of sigma.
(SIGMA_WITH_GAP,) = since("1.15.0", np.ones(6)) or [None]


def straight_fit(p, points=T, sigma=1.0, **options):
    popt, pcov = curve_fit(lambda t, a, b: a + b * t, points, data(p), sigma=sigma, **options)
    return np.append(popt, pcov)


def straight_fit_exactly(p, points=T, covariance=UNIT, absolute=False, kept=slice(None)):
    design, y = np.stack([np.ones(6), points], 1)[kept], data(p)[kept]
    weights = np.linalg.inv(covariance[kept, kept])
    pcov = np.linalg.inv(design.T @ weights @ design)
    popt = pcov @ design.T @ weights @ y
    misfit = design @ popt - y
    return np.append(popt, pcov * (1 if absolute else misfit @ weights @ misfit / (len(y) - 2)))


def line_fields(p):
    design = np.stack([np.ones(6), p[0] * T], 1)
    x = np.linalg.lstsq(design, data(p))[0]
    misfit = design @ x - data(p)
    return np.concatenate([x, misfit, [misfit @ misfit / 2], design.ravel(), [0, 0]])


def through_the_origin(p):
    y = data(p) - 2
    slope = (T - 1) @ y / np.sum((T - 1) ** 2)
    return np.array([0, slope, np.linalg.norm(slope * (T - 1) - y)])


PAIRS = {
    **{name: (by_method(name), bottom) for name in ("BFGS", "Nelder-Mead", "Powell", "COBYLA")},
    "given slope": (by_method("Newton-CG", jac=bowl_slope), bottom),
    "value and slope": (
        lambda p: minimize(lambda x: (bowl(x, p), bowl_slope(x, p)), p[:2], jac=True).x,
        bottom,
    ),
    "slack bounds": (by_method("TNC", bounds=[(-3, 3)] * 2), bottom),
    **{f"{name} on a wall": (walled(name), on_a_wall) for name in ("L-BFGS-B", "SLSQP")},
    "Bounds": (
        lambda p: fields(
            minimize(bowl, [1.0, 1.0], (p,), bounds=Bounds([p[2], -9], 9)), "x", "fun", "jac"
        ),
        lambda p: np.array([*on_a_wall(p), bowl(on_a_wall(p), p), *bowl_slope(on_a_wall(p), p)]),
    ),
    "fixed unknown": (
        lambda p: minimize(bowl, [1.0, 1.0], (p,), bounds=[(p[2], p[2]), (-9, 9)]).x,
        on_a_wall,
    ),
    **{
        f"{name} on a disc": (on_a_disc(name), lambda p: p[2] * p[:2] / np.hypot(*p[:2]))
        for name in ("SLSQP", "trust-constr")
    },
    "plane": (
        lambda p: (
            minimize(lambda x: x @ x, [1, 1], constraints=[LinearConstraint([p[:2]], p[2])]).x
        ),
        lambda p: p[2] * p[:2] / (p[:2] @ p[:2]),
    ),
    "edge of a simplex": (
        lambda p: on_a_simplex(p),
        lambda p: np.array([1 + p[0] - p[1], 1 - p[0] + p[1], 0]) / 2,
    ),
    "corner of a simplex": (lambda p: on_a_simplex(9 * p), lambda p: 0 * p + [0, 1, 0]),
    "scalar": (
        lambda p: fields(minimize_scalar(dip, args=(p,)), "x", "fun"),
        lambda p: np.array([lowest(p), dip(lowest(p), p)]),
    ),
    "scalar on a bound": (
        lambda p: minimize_scalar(dip, bounds=(p[2] ** 2, 3), args=(p,)).x,
        lambda p: p[2] ** 2,
    ),
    "fmin": (lambda p: optimize.fmin(bowl, [0.5, 0.5], (p,), disp=False), bottom),
    "fmin_bfgs": (
        lambda p: optimize.fmin_bfgs(bowl, [0, 0], args=(p,), full_output=True, disp=False)[1],
        lambda p: bowl(bottom(p), p),
    ),
    "fmin_l_bfgs_b": (
        lambda p: optimize.fmin_l_bfgs_b(bowl, [1, 1], bowl_slope, (p,), 0, [(p[2], 3), (0, 3)])[0],
        on_a_wall,
    ),
    "fmin_slsqp": (
        lambda p: optimize.fmin_slsqp(
            bowl, [1, 1], ieqcons=[lambda x, p: x[0] - p[2]], args=(p,), iprint=0
        ),
        on_a_wall,
    ),
    "fminbound": (lambda p: optimize.fminbound(dip, -2, 2, (p,)), lowest),
    "golden": (lambda p: optimize.golden(dip, (p,)), lowest),
    "least_squares": (
        lambda p: fields(
            least_squares(lambda x, y: x[0] + x[1] * p[0] * T - y, [0, 0], kwargs={"y": data(p)}),
            *["x", "fun", "cost", "jac", "grad"],
        ),
        line_fields,
    ),
    "least_squares on a bound": (
        lambda p: least_squares(lambda x: DESIGN @ x - data(p), [2, 0], bounds=([p[1], -9], 9)).x,
        lambda p: np.array([p[1], T @ (data(p) - p[1]) / (T @ T)]),
    ),
    "huber": (
        lambda p: least_squares(lambda x: x - [p[0], p[1] / 2, 9], 1, loss="huber", f_scale=p[2]).x,
        lambda p: np.array([p[0] + p[1] / 2 + p[2]]) / 2,
    ),
    "leastsq": (lambda p: optimize.leastsq(lambda x: DESIGN @ x - data(p), [0, 0])[0], line),
    "root": (lambda p: optimize.root(lambda x: DESIGN @ x - data(p), [0, 0], method="lm").x, line),
    "curve_fit": (
        lambda p: straight_fit(p, T ** p[1], p[0] + T),
        lambda p: straight_fit_exactly(p, T ** p[1], np.diag((p[0] + T) ** 2)),
    ),
    "curve_fit with a covariance": (
        lambda p: straight_fit(p, T, np.eye(6) + p[2], absolute_sigma=True, bounds=(-9, 9)),
        lambda p: straight_fit_exactly(p, T, np.eye(6) + p[2], absolute=True),
    ),
    "curve_fit with a gap": (
        lambda p: straight_fit(p, np.append(np.nan, T[1:]), SIGMA_WITH_GAP, nan_policy="omit"),
        lambda p: straight_fit_exactly(p, kept=slice(1, None)),
    ),
    "curve_fit of unlike sizes": (
        lambda p: (
            curve_fit(
                lambda t, a, k: a * np.exp(-k * t),
                1e-6 * T,
                1e-9 * p[0] * np.exp(-p[1] * T),
                (1e-9, 1e6),
            )[0]
            * [1e9, 1e-6]
        ),
        lambda p: p[:2],
    ),
    "nnls": (
        lambda p: np.append(*optimize.nnls(DESIGN - [0, 1], data(p) - 2)),
        through_the_origin,
    ),
    "lsq_linear": (
        lambda p: optimize.lsq_linear(DESIGN - [0, 1], data(p) - 2, (0, 9)).x,
        lambda p: through_the_origin(p)[:2],
    ),
}

try:
    from scipy.optimize import elementwise
except ImportError:
    pass
else:

    def bracketed_root(p):
        def excess(x, a):
            return x**3 - a * p[0]

        bracket = elementwise.bracket_root(excess, p[2], args=(p,)).bracket
        return elementwise.find_root(excess, bracket, args=(p,)).x

    def bracketed_minimum(p):
        def height(x, a):
            return np.exp(x) - a * x

        bracket = elementwise.bracket_minimum(height, 0.0, args=(p,)).bracket
        return fields(elementwise.find_minimum(height, bracket, args=(p,)), "x", "f_x")

    PAIRS["find_root"] = bracketed_root, lambda p: np.cbrt(p * p[0])
    PAIRS["find_minimum"] = bracketed_minimum, lambda p: np.append(np.log(p), p - p * np.log(p))

MODES = {
    "jacfwd": lambda f: jacfwd(f)(P),
    "jacrev": lambda f: jacrev(f)(P),
    "hessian": lambda f: hessian(lambda p: np.sum(np.sin(1 + f(p))))(P),
}
pytestmark = pytest.mark.filterwarnings("ignore:delta_grad == 0.0")


@pytest.mark.parametrize("name", PAIRS)
def test_scipys_value_with_the_tangent_of_the_exact_optimum(name):
    solved, exact = PAIRS[name]
    value, tangent = make_jvp(solved)(P)(V)
    assert_array_equal(value, solved(P.copy()))
    assert_allclose(tangent, make_jvp(exact)(P)(V)[1], rtol=1e-6, atol=1e-7)


IN_ALL_MODES = {"BFGS", "Bounds", "SLSQP on a disc", "corner of a simplex", "scalar", "huber"}
IN_ALL_MODES |= {"curve_fit", "nnls", "find_root", "find_minimum"}


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", sorted(IN_ALL_MODES & PAIRS.keys()))
def test_in_the_other_modes(name, mode):
    solved, exact = PAIRS[name]
    assert_allclose(MODES[mode](solved), MODES[mode](exact), rtol=1e-4, atol=1e-4)


def test_third_order():
    pair = PAIRS["SLSQP on a disc"]
    solved, exact = (deriv(deriv(deriv(lambda t, f=f: f(P + t * V)))) for f in pair)
    assert_allclose(solved(0.0), exact(0.0), rtol=1e-6)


def test_jit_runs_an_optimiser_uncompiled():
    with pytest.warns(RuntimeWarning, match="a solver calls back"):
        assert_allclose(jit(jacrev(by_method("BFGS")))(P), jacrev(bottom)(P), atol=1e-8)


@pytest.mark.parametrize("loss", ["soft_l1", "cauchy", "arctan"])
def test_a_robust_loss_against_differences(loss):
    def f(p):
        tight = {"xtol": 1e-15, "ftol": 1e-15, "gtol": 1e-15, "loss": loss, "f_scale": p[2]}
        # An older SciPy scales the Jacobian in place.
        found = least_squares(lambda x: DESIGN @ x - data(p), [1, 0], lambda x: +DESIGN, **tight)
        return fields(found, "x", "cost")

    assert_allclose(make_jvp(f)(P)(V)[1], (f(P + 1e-3 * V) - f(P - 1e-3 * V)) / 2e-3, atol=1e-4)


NO_DERIVATIVE = {
    "too few steps": lambda a: minimize(lambda x: a * optimize.rosen(x), [-1, 1], tol=1e9).x,
    "stopped": lambda a: minimize(optimize.rosen, [-a, 1], options={"maxiter": 2}).x,
    "fit stopped": lambda a: least_squares(lambda x: np.exp(x) - a, [5.0], max_nfev=2).x,
    "flat": lambda a: minimize_scalar(lambda x: (x - a) ** 4).x,
    "valley": lambda a: minimize(lambda x: (x[0] + x[1] - a) ** 2, [0.0, 0.3]).x,
    "redundant": lambda a: least_squares(lambda x: x[0] * x[1] * T - a * NOISE, [1.0, 2.0]).x,
    "maximum": lambda a: minimize(lambda x: np.cos(x[0] - a), [2.0]).x,
    "kink": lambda a: minimize_scalar(lambda x: x * x + 9 * abs(x - a)).x,
    "wall": lambda a: optimize.fmin(lambda x: x[0] if x[0] > a else 1e9, [3.0], disp=False),
    "small kink": lambda a: minimize_scalar(lambda x: (x - 2) ** 2 + 1e-3 * abs(x - a)).x,
}


@pytest.mark.parametrize("name", NO_DERIVATIVE)
def test_a_point_that_is_no_smooth_minimum_is_refused(name):
    with pytest.raises(DifferentiationError, match="did not converge"):
        deriv(NO_DERIVATIVE[name])(2.0)


@pytest.mark.parametrize("mode", [deriv, grad, jacfwd])
@pytest.mark.parametrize(
    "f",
    [
        lambda a: minimize(lambda x: (x[0] - a) ** 2, [0.0], bounds=[(0, 2)]).x[0],
        lambda a: minimize_scalar(lambda x: (x - 2) ** 2, bounds=(0, a)).x,
        lambda a: (
            minimize(lambda x: -x[0], 0, bounds=[(0, 2)], constraints=LinearConstraint(1, ub=a)).fun
        ),
    ],
)
def test_a_weakly_active_constraint_is_refused(f, mode):
    with pytest.raises(DifferentiationError, match="weakly active"):
        mode(f)(2.0)


@pytest.mark.parametrize(
    "use",
    [
        lambda p: minimize(bowl, [0, 0], (p,)).hess_inv[0, 0],
        lambda p: np.trace(minimize(bowl, [0, 0], (p,)).hess_inv),
        lambda p: minimize(bowl, [0, 0], (p,), "L-BFGS-B").hess_inv.todense(),
        lambda p: p[0] * minimize(bowl, [0, 0], (p,), "Nelder-Mead").final_simplex[1],
        lambda p: np.diag(curve_fit(lambda t, a: a * t, T, data(p), method="trf", loss="huber")[1]),
    ],
)
def test_a_byproduct_of_the_search_is_no_constant(use):
    with pytest.raises(DifferentiationError, match=r"in the result of (minimize|curve_fit)"):
        jacfwd(use)(P)


def test_a_search_that_involves_no_derivative_is_scipys():
    def f(a):
        return a * minimize(optimize.rosen, [-1, 1], options={"maxiter": 2}).hess_inv[0, 0]

    assert deriv(f)(2.0) == f(1.0)
