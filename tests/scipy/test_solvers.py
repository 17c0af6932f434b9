"""SciPy's solvers, against closed forms of the same functions, in every mode."""

import gc
import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize
from scipy.integrate import complex_ode, dblquad, ode, odeint, quad, solve_ivp
from scipy.sparse import csc_array
from scipy.sparse.linalg import factorized, lsqr, spilu, splu

from fwdgrad import (
    DifferentiationError,
    deriv,
    grad,
    hessian,
    jacfwd,
    jacrev,
    jit,
    make_jvp,
    stop_gradient,
)

P, V = np.array([0.7, 1.3, 0.4]), np.array([0.3, -1.0, 0.6])
TIGHT = {"rtol": 1e-8, "atol": 1e-10}
TIMES = np.array([0.0, 0.2, 0.5])
MATRIX = csc_array([[3.0, 1, 0], [0, 2, 1], [1, 0, 4]])


def cube_root(p):
    return np.cbrt(p[0] * p[1])


def roots(p):
    return np.array([np.sqrt(p[0] * p[1]), np.sqrt(p[0] / p[1])])


def equations(x, p):
    return [x[0] * x[1] - p[0], x[0] - p[1] * x[1]]


def logistic(p, t=TIMES):
    return p[1] / (1 + (p[1] / p[2] - 1) * np.exp(-p[0] * t))


def growth(t, y, p):
    rate = y.copy()
    rate *= p[0] * (1 - y / p[1])
    return rate


def by_method(method):
    def f(p):
        return solve_ivp(growth, (0, 0.5), p[2:], method, TIMES, args=(p,), **TIGHT).y[0]

    return f


def landing(p):
    def ground(t, y):
        return y[0] - p[2]

    ground.terminal = True
    found = solve_ivp(lambda t, y: [y[1], -p[0]], (0, 9), [p[1], 0], events=ground)
    return np.array([found.t_events[0][0], found.y_events[0][0, 1], found.t[-1], found.y[1, -1]])


def landing_exactly(p):
    time = np.sqrt(2 * (p[1] - p[2]) / p[0])
    return np.array([time, -p[0] * time] * 2)


def with_workspace(p):
    out = np.zeros(1)

    def rate(y, t):
        out[0] = p[0] * y[0] * (1 - y[0] / p[1])
        return out

    return odeint(rate, [p[2]], TIMES)[:, 0]


def stored(p):
    state = {}

    def residual(x):
        state["flow"] = p[2] * x
        return x**3 - p[0] * p[1]

    optimize.newton(residual, 1.0, lambda x: 3 * x**2, tol=1e-14)
    return state["flow"]


PAIRS = {
    "brentq": (lambda p: optimize.brentq(lambda x: x**3 - p[0] * p[1], 0, 3 + p[2]), cube_root),
    "bisect": (
        lambda p: (
            optimize.bisect(lambda x, a: x**3 - a, 0, 3, p[0] * p[1], full_output=True)[1].root
        ),
        cube_root,
    ),
    "newton": (
        lambda p: optimize.newton(lambda x: x**3 - p[0] * p[1], p[2], lambda x: 3 * x**2),
        cube_root,
    ),
    "newton on arrays": (lambda p: optimize.newton(lambda x: x**2 - p, np.ones(3)), np.sqrt),
    "root_scalar": (
        lambda p: (
            optimize.root_scalar(lambda x: (x**3 - p[0] * p[1], 3 * x**2), x0=1, fprime=True).root
        ),
        cube_root,
    ),
    "fsolve": (lambda p: optimize.fsolve(equations, [1, 1], p, xtol=1e-12), roots),
    "root": (lambda p: optimize.root(lambda x: equations(x, p), p[:2], method="lm").x, roots),
    "fixed_point": (lambda p: optimize.fixed_point(lambda x: (x + p / x) / 2, p), np.sqrt),
    "newton on coupled entries": (
        lambda p: optimize.newton(lambda x: x + x[::-1] / 9 - p, P, np.ones_like, tol=1e-12),
        lambda p: np.linalg.solve(np.eye(3) + np.eye(3)[::-1] / 9, p),
    ),
    "newton with a list": (
        lambda p: optimize.newton(lambda x, a, b: x**3 - a * b, 1.0, args=[p[0], p[1]]),
        cube_root,
    ),
    "not holomorphic": (
        lambda p: optimize.newton(lambda z: z + np.conj(z) / 9 - 1j * p[0], 1j, np.ones_like).imag,
        lambda p: p[0] * 9 / 8,
    ),
    "stored by the callback": (stored, lambda p: p[2] * cube_root(p)),
    "quad": (
        lambda p: quad(lambda x: np.exp(p[0] * x), p[2], p[1] ** 2)[0],
        lambda p: (np.exp(p[0] * p[1] ** 2) - np.exp(p[0] * p[2])) / p[0],
    ),
    "quad in a limit": (lambda p: quad(np.cos, 0, p[0] * p[1])[0], lambda p: np.sin(p[0] * p[1])),
    "quad to infinity": (
        lambda p: quad(lambda x, a: np.exp(-a * x), 0, np.inf, (p[0],), weight="cos", wvar=2)[0],
        lambda p: p[0] / (p[0] ** 2 + 4),
    ),
    "quad of a singularity": (
        lambda p: quad(lambda x: x ** (p[0] - 1), 0, 1)[0],
        lambda p: 1 / p[0],
    ),
    "quad of zero": (  # the value needs no subdivision, but the tangent does
        lambda p: quad(lambda x: (p[0] - 0.7) * np.cos(60 * x), 0, 2)[0],
        lambda p: (p[0] - 0.7) * np.sin(120) / 60,
    ),
    "quad up to a jump": (
        lambda p: quad(lambda x: p[1] * x if p[2] < x < p[0] else 0, p[2], p[0])[0],
        lambda p: p[1] * (p[0] ** 2 - p[2] ** 2) / 2,
    ),
    "quad across a jump": (
        lambda p: quad(lambda x: p[1] * x if x < p[0] else 1, 2, 0, points=[p[0], 5 * p[1]])[0],
        lambda p: p[0] - 2 - p[1] * p[0] ** 2 / 2,
    ),
    "complex quad": (
        lambda p: quad(lambda x, k=1j * p[0]: np.exp(k * x), 0, p[1], complex_func=True)[0].imag,
        lambda p: (1 - np.cos(p[0] * p[1])) / p[0],
    ),
    **{name: (by_method(name), logistic) for name in ("RK45", "DOP853", "Radau", "BDF", "LSODA")},
    "moving span": (
        lambda p: solve_ivp(lambda t, y: p[0] * t * y, (p[2], p[1]), [1], **TIGHT).y[0, -1],
        lambda p: np.exp(p[0] * (p[1] ** 2 - p[2] ** 2) / 2),
    ),
    "span between jumps": (
        lambda p: odeint(lambda y, t: p[1] * (p[2] < t < p[0]), 0, [p[2], p[0]])[-1, 0],
        lambda p: p[1] * (p[0] - p[2]),
    ),
    "pulse": (
        lambda p: solve_ivp(lambda t, y: p[1] * (t < p[0]), (0, p[0]), [0], **TIGHT).y[0, -1],
        lambda p: p[1] * p[0],
    ),
    "dense output": (
        lambda p: solve_ivp(growth, (0, 1), p[2:], dense_output=True, args=[p], **TIGHT).sol(p[0]),
        lambda p: logistic(p, p[:1]),
    ),
    "complex state": (
        lambda p: (
            solve_ivp(lambda t, y, k=1j * p[0]: k * y, (0, 1), [p[1] + 0j], **TIGHT).y[0, -1].real
        ),
        lambda p: p[1] * np.cos(p[0]),
    ),
    "event": (landing, landing_exactly),
    "odeint": (
        lambda p: odeint(growth, p[2], TIMES * p[1], (p,), tfirst=True)[:, 0],
        lambda p: logistic(p, TIMES * p[1]),
    ),
    "workspace": (with_workspace, logistic),
}
MODES = {
    "jvp": lambda f: make_jvp(f)(P)(V)[1],
    "jacfwd": lambda f: jacfwd(f)(P),
    "jacrev": lambda f: jacrev(f)(P),
    "hessian": lambda f: hessian(lambda p: np.sum(f(p) ** 2))(P),
}


SLOW = {(name, "hessian") for name in ("workspace", "Radau", "BDF", "quad of zero", "pulse")}
SLOW |= {(name, "hessian") for name in ("moving span", "quad of a singularity", "dense output")}


@pytest.mark.parametrize("name, mode", sorted(set(itertools.product(PAIRS, MODES)) - SLOW))
def test_against_a_closed_form(name, mode):
    solved, exact = PAIRS[name]
    assert_allclose(MODES[mode](solved), MODES[mode](exact), rtol=2e-6, atol=2e-6)


@pytest.mark.parametrize("name", sorted(PAIRS.keys() - {"stored by the callback"}))
def test_values_are_scipys_own(name):
    solved = PAIRS[name][0]
    assert_array_equal(make_jvp(solved)(P)(V)[0], solved(P.copy()))


@pytest.mark.parametrize("name", ["brentq", "quad", "moving span"])
def test_third_order(name):
    solved, exact = (deriv(deriv(deriv(lambda t, f=f: f(P + t * V)))) for f in PAIRS[name])
    assert_allclose(solved(0.0), exact(0.0), rtol=1e-6)


@pytest.mark.parametrize("name", ["brentq", "quad", "RK45", "odeint"])
def test_jit_runs_a_solver_uncompiled(name):
    solved, exact = PAIRS[name]
    compiled = jit(lambda p, v: make_jvp(solved)(p)(v))
    with pytest.warns(RuntimeWarning, match="a solver calls back"):
        compiled(P, V)
    assert_allclose(compiled(1.1 * P, -V), make_jvp(exact)(1.1 * P)(-V), rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize("method", ["BDF", "LSODA"])
def test_a_stiff_system(method):
    def final(log_rates):
        a, b, c = np.exp(log_rates)

        def rate(t, y):
            first, second = a * y[0] - b * y[1] * y[2], c * y[1] ** 2
            return [-first, first - second, second]

        return solve_ivp(rate, (0, 10), [1, 0, 0], method, rtol=1e-7, atol=1e-12).y[:, -1]

    x = np.log([0.04, 1e4, 3e7])
    expected = (final(x + 1e-2 * V) - final(x - 1e-2 * V)) / 2e-2
    assert_allclose(make_jvp(final)(x)(V)[1], expected, rtol=1e-3)


def swing(y, t):
    return [y[1], -9 * y[0]]


@pytest.mark.parametrize("size", [1e-12, 1e9])
@pytest.mark.parametrize(
    "f, x, slope",
    [
        (lambda a: odeint(swing, [a, 0], [0, 2])[-1, 0], 0.0, np.cos(6)),
        (
            lambda a: solve_ivp(lambda t, y: swing(y, t), (0, 2), [a, 0], rtol=1e-6).y[0, -1],
            0.0,
            np.cos(6),
        ),
        (lambda a: quad(lambda x: a * np.cos(60 * x), 0, 2)[0], 0.0, np.sin(120) / 60),
    ],
)
def test_a_tangent_of_any_size(f, x, slope, size):
    assert_allclose(make_jvp(f)(x)(size)[1] / size, slope, rtol=1e-3)


def test_a_tangent_that_is_only_rounding_error_is_not_chased():
    calls = []

    def f(a):
        def rate(t, y):
            calls.append(t)
            return -(a * np.sin(y)) / a

        return solve_ivp(rate, (0, 1), [1.0], **TIGHT).y[0, -1]

    assert abs(deriv(f)(0.7)) < 1e-12
    assert len(calls) < 1000


def test_a_period_between_turning_points():
    def period(energy):
        end = optimize.brentq(lambda x: x**4 - energy, 0, 3)
        return quad(lambda x: 1 / np.sqrt(energy - x**4), 0, end)[0]

    assert_allclose(deriv(period)(1.3), -period(1.3) / 4 / 1.3, rtol=1e-6)
    assert_allclose(deriv(deriv(period))(1.3), period(1.3) * 5 / 16 / 1.3**2, rtol=1e-5)


def test_a_singular_limit_of_an_infinite_range():
    def f(a):
        return quad(lambda x: np.exp(-x) / np.sqrt(x - a), a, np.inf)[0]

    assert_allclose(deriv(f)(0.5), -f(0.5), rtol=1e-6)


def test_a_sparse_factorisation_made_before_the_call():
    lu, solve = splu(MATRIX), factorized(MATRIX)
    for mode in MODES.values():
        found = mode(lambda p: lu.solve(p**2) + solve(p))
        assert_allclose(found, mode(lambda p: np.linalg.solve(MATRIX.toarray(), p**2 + p)))


def test_a_double_integral():
    def f(p):
        return dblquad(lambda y, x: p[0] * x * y, 0, p[2], 0, lambda x: p[1] * x)[0]

    assert_allclose(grad(f)(P), grad(lambda p: p[0] * p[1] ** 2 * p[2] ** 4 / 8)(P))


def test_a_parameter_that_only_acts_later():
    def f(k):
        return solve_ivp(lambda t, y: y * (k if t > 1 else 0), (0, 2), [1], **TIGHT).y[0, -1]

    assert_allclose([deriv(f)(0.5), grad(f)(0.5)], np.exp(0.5), rtol=1e-5)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "f",
    [
        lambda a: optimize.fsolve(lambda x: x**2 + a, 1.0),
        lambda a: optimize.root(lambda x: x**2 + a, 1.0).x,
        lambda a: optimize.root(lambda x: x**2 + a, 1.0, method="lm").x,
        lambda a: optimize.brentq(lambda x: x**3 - a, 0, 9, maxiter=2, disp=False),
        lambda a: optimize.brentq(lambda x: a * np.sign(x - 0.3), 0, 9),
        lambda a: optimize.newton(lambda x: x**2 + a, 1.0, disp=False),
        lambda a: optimize.brentq(lambda x: x - a + np.sign(x - 2.001) / 50, 0, 9),
        lambda a: optimize.newton(lambda x: x**2 - (a - 2), 1.0, maxiter=200),
        lambda a: optimize.brentq(lambda x: x**3 - (a - 2), -1, 2, maxiter=500),
        lambda a: quad(lambda x: a / x, 0, 1)[0],
        lambda a: quad(lambda x: 1 / x, 0, a)[0],
        lambda a: solve_ivp(lambda t, y: a * y**2, (0, 5), [1]).y,
        lambda a: odeint(lambda y, t: a * np.cos(99 * t), 1, [0, 50], mxstep=9),
    ],
)
def test_a_failed_solve_has_no_derivative(f):
    with pytest.raises(DifferentiationError, match=r"did not converge|singular"):
        deriv(f)(2.0)


INTEGRATORS = {
    "solve_ivp": lambda f: solve_ivp(lambda t, y: [f(t)], (0, 1), [0.0], max_step=0.2).y[0, -1],
    "odeint": lambda f: odeint(lambda y, t: f(t), 0.0, [0, 1], rtol=1e-3, atol=1e-3)[-1, 0],
    "quad": lambda f: quad(f, 0, 1, epsabs=0.1)[0],
}


def latched(k):
    seen = []
    return lambda t: seen.append(t) or k * (3 if max(seen) > 0.7 else 1)


def latched_at_zero(k):
    """Only its tangent changes."""
    seen = []
    return lambda t: seen.append(t) or 1 + (k - 0.5 if max(seen) > 0.7 else 0)


def counting(k):
    calls = itertools.count()
    return lambda t: k * (1 + 1e-4 * next(calls))


def drawing(k):
    rng = np.random.default_rng(0)
    return lambda t: k * rng.uniform(1, 1.001)


@pytest.mark.parametrize("operator", [deriv, grad, jacfwd])
@pytest.mark.parametrize("stateful", [latched, latched_at_zero, counting, drawing])
@pytest.mark.parametrize("name", INTEGRATORS)
def test_an_integrator_refuses_a_callback_that_changes(name, stateful, operator):
    with pytest.raises(DifferentiationError, match=rf"given to {name} .* draw random numbers"):
        operator(lambda k: INTEGRATORS[name](stateful(k)))(0.5)


def test_a_callback_that_runs_out_of_data_is_refused():
    def f(k):
        data = iter(np.ones(21))
        return quad(lambda x: k * next(data), 0, 1)[0]

    with pytest.raises(DifferentiationError, match="did not repeat"):
        deriv(f)(0.5)


@pytest.mark.parametrize(
    "solver, stateful",
    [(optimize.newton, counting), (optimize.newton, drawing), (optimize.fsolve, counting)],
)
def test_a_root_finder_refuses_a_callback_that_changes(solver, stateful):
    def f(a):
        factor = stateful(1.0)
        return solver(lambda x: factor(x) * (x - a), 1.0)

    with pytest.raises(DifferentiationError, match="did not repeat"):
        deriv(f)(0.5)


@pytest.mark.parametrize("operator", [deriv, grad])
@pytest.mark.parametrize("name", INTEGRATORS)
def test_a_callback_may_log_its_calls_and_warm_start_a_solve(name, operator):
    def f(a):
        log = [1.0]

        def rate(t):
            log.append(optimize.newton(lambda x: x**2 - a, log[-1]))
            return log[-1]

        return INTEGRATORS[name](rate)

    assert_allclose(operator(f)(4.0), 0.25, rtol=1e-6)


def test_a_callback_may_write_beside_its_parameters():
    def f(p):
        work = np.append(p, 0.0)
        parameters = work[:3]

        def integrand(x):
            total = np.sum(parameters**2)
            work[3] = x
            return total * x

        return np.sum(parameters**2) + quad(integrand, 0, 1)[0]

    assert_allclose(grad(f)(P), 3 * P)


def test_two_solves_of_a_pure_function_need_not_agree():
    def f(rho):
        def lorenz(t, y):
            return [10 * (y[1] - y[0]), y[0] * (rho - y[2]) - y[1], y[0] * y[1] - 8 / 3 * y[2]]

        return solve_ivp(lorenz, (0, 8), [1, 1, 20], rtol=0.01).y[0, -1]

    value, slope = make_jvp(f)(28.0)(1.0)
    assert value == f(28.0)
    assert np.isfinite(slope)


def first_of_two_solves(p, other, by_args):
    solutions = []
    for k in (p[0], other(p)):
        rate = (lambda t, y, k: -k * y) if by_args else (lambda t, y, _: -k * y)  # noqa: B023
        solutions.append(solve_ivp(rate, (0, 1), [1], dense_output=True, args=[k], rtol=1e-6).sol)
    return solutions[0](p[2])[0]


@pytest.mark.parametrize("operator", [grad, jacfwd])
@pytest.mark.parametrize("other", [lambda p: 5.0, lambda p: p[0] + (p[1] - P[1])])
def test_a_dense_output_whose_parameters_are_rebound(other, operator):
    with pytest.raises(DifferentiationError, match="through args="):
        operator(first_of_two_solves)(P, other, by_args=False)
    expected = -np.exp(-P[0] * P[2]) * np.array([P[2], 0, P[0]])
    assert_allclose(operator(first_of_two_solves)(P, other, by_args=True), expected, rtol=1e-4)


def test_a_solve_that_involves_no_derivative_is_scipys():
    def f(a):
        with pytest.warns(RuntimeWarning):
            optimize.fsolve(lambda x: x**2 + 1, 1.0)
        return a * solve_ivp(lambda t, y: np.array([-y[0]]), (0, 1), np.ones(1)).y[0, -1]

    assert deriv(f)(2.0) == f(1.0)


def test_a_solver_without_a_rule_is_named():
    with pytest.raises(DifferentiationError, match=r"broyden1 of scipy\.optimize.*custom_jvp"):
        deriv(lambda a: optimize.broyden1(lambda x: x**3 - a, [1.0]))(2.0)


def stepped(rate=1.0, start=1.0, end=1.0, is_complex=False):
    kind = complex_ode if is_complex else ode
    stepper = kind(lambda t, y: [-rate * y[0]]).set_initial_value([start])
    return stepper.integrate(end)[0].real


# Traced, several of these would stop at once or only compare values, and so give a slope of zero.
ITERATIONS = {
    "brute": (lambda a: optimize.brute(lambda x: (x[0] - a) ** 2, [(-1, 2)]), "start minimize"),
    "bracket": (lambda a: optimize.bracket(lambda x: (x - a) ** 2)[0], "Use minimize_scalar"),
    "linprog": (lambda a: optimize.linprog([1], bounds=[(a, 3)]).x, "active constraints"),
    "lsqr": (lambda a: lsqr(MATRIX, a * P)[0], "Use spsolve"),
    "ode": (lambda a: stepped(rate=a), "solve_ivp or odeint"),
    "ode start": (lambda a: stepped(start=a), "solve_ivp or odeint"),
    "ode end": (lambda a: stepped(end=a + 1), "solve_ivp or odeint"),
    "complex_ode": (lambda a: stepped(a, is_complex=True), "solve_ivp or odeint"),
}


@pytest.mark.parametrize("name", ITERATIONS)
def test_an_iteration_is_refused_with_its_fix(name, request):
    f, fix = ITERATIONS[name]
    # SciPy's `ode` goes on calling back with the error pending, which trips Hypothesis's gc hook.
    gc.disable()
    request.addfinalizer(gc.enable)
    with pytest.raises(DifferentiationError, match=rf"scipy[a-z.]*\.{name.split()[0]}\. .*{fix}"):
        deriv(f)(0.0)


@pytest.mark.parametrize("name", ITERATIONS)
def test_a_refused_iteration_still_runs_on_constants(name):
    f = ITERATIONS[name][0]
    assert_array_equal(deriv(lambda a: a * f(stop_gradient(a)))(0.5), f(0.5))


def test_an_incomplete_factorisation():
    inverse = spilu(MATRIX, drop_tol=0.5).solve(np.eye(3))
    for mode in MODES.values():
        found = mode(lambda p: spilu(MATRIX, drop_tol=0.5).solve(p**2))
        assert_allclose(found, mode(lambda p: inverse @ p**2), atol=1e-14)


@pytest.mark.parametrize("method", ["RK45", "DOP853", "Radau", "BDF", "LSODA"])
def test_an_untraced_dense_output_at_a_traced_time(method):
    options = {"method": method, "dense_output": True, "rtol": 1e-9, "atol": 1e-11}
    curve = solve_ivp(lambda t, y: -y, (0, 2), [1.0], **options).sol
    times = np.array([0.73, 0.21])
    assert_allclose(deriv(lambda t: curve(t)[0])(0.73), -np.exp(-0.73), rtol=1e-5)
    assert_allclose(grad(lambda t: curve(t).sum())(times), -np.exp(-times), rtol=1e-5)
