"""Dense Jacobians and Hessians."""

import itertools
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, optimize

from fwdgrad import DifferentiationError, grad, hessian, jacfwd, jacobian, jacrev, jit
from fwdgrad.numpy.linear_core import scatter
from fwdgrad.operators import chunks

X = np.array([0.5, -1.0, 2.0, 0.3])
ALL = [jacfwd, jacrev, jacobian]
every_mode = pytest.mark.parametrize("operator", ALL)


def rosenbrock(x):
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def assert_matrix_of(linear, x):
    """Both modes give what the plain function does to each unit vector."""
    columns = np.stack([linear(unit.reshape(x.shape)) for unit in np.eye(x.size)], axis=-1)
    expected = columns.reshape(columns.shape[:-1] + x.shape)
    for operator in (jacfwd, jacrev):
        assert_allclose(operator(linear)(x), expected, atol=1e-10, strict=True)


@every_mode
def test_f_runs_once(operator):
    calls = []
    result = operator(lambda x: calls.append(1) or np.outer(x, x))(X)
    half = np.einsum("ik,j->ijk", np.eye(4), X)
    assert_allclose(result, half + half.transpose(1, 0, 2))
    assert len(calls) == 1


@pytest.mark.parametrize(("outer", "inner"), list(itertools.product(ALL, repeat=2)))
def test_every_nesting_gives_the_hessian(outer, inner):
    assert_allclose(outer(inner(rosenbrock))(X), optimize.rosen_hess(X), atol=1e-10)


@pytest.mark.parametrize(("a", "b", "c"), list(itertools.product([jacfwd, jacrev], repeat=3)))
def test_third_order(a, b, c):
    expected = np.zeros((4, 4, 4))
    expected[tuple(zip(*itertools.permutations(range(3))))] = 1.0
    assert_allclose(a(b(c(lambda x: np.prod(x[:3]))))(X), expected, atol=1e-12)


@every_mode
def test_containers_nest_with_the_output_outside(operator):
    result = operator(lambda p: {"y": p["w"] * p["b"], "constant": 1.0})({"w": X, "b": 2})
    assert_allclose(result["y"]["w"], 2 * np.eye(4))
    assert_allclose(result["y"]["b"], X)
    assert_array_equal(result["constant"]["w"], np.zeros(4), strict=True)


def test_hessian_of_several_arguments():
    (aa, ab), (ba, bb) = hessian(lambda a, b: a * b @ b, (0, 1))(3, X)
    assert aa == 0
    assert_allclose([ab, ba], [2 * X, 2 * X])
    assert_allclose(bb, 6 * np.eye(4))


@every_mode
def test_dtypes_and_empty_arrays(operator):
    assert operator(np.sin)(X.astype(np.float32)).dtype == np.float32
    assert operator(lambda x: x.sum(0))(np.zeros((0, 3))).shape == (3, 0, 3)
    assert operator(lambda x: x[:0])(np.ones(6)).shape == (0, 6)
    assert_allclose(operator(lambda x: np.exp(1j * x))(X), np.diag(1j * np.exp(1j * X)))


@pytest.mark.parametrize("operator", [*ALL, hessian])
def test_complex_inputs_are_refused(operator):
    with pytest.raises(DifferentiationError, match="real inputs"):
        operator(np.abs)(X + 1j)


@every_mode
def test_an_infinite_partial_spoils_no_other_entry(operator):
    assert_array_equal(operator(np.sqrt)(np.array([0.0, 1.0])), [[np.inf, 0], [0, 0.5]])


@every_mode
def test_results_share_no_memory(operator):
    first, second = operator(lambda x: (x, x))(X)
    first[:] = 7
    assert_array_equal(second, np.eye(4))


# ----- The linear core under batching and transposition -----

ENTRIES = [-1, slice(None, None, -1), None, ..., np.array([0, 2, 0]), np.array([[1], [1]])]
ENTRIES += [np.array([True, False, True]), np.array(True)]


@pytest.mark.parametrize("first", ENTRIES, ids=str)
def test_reading_and_writing_at_every_kind_of_index(first):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(3, 3, 3))
    for rest in itertools.product(ENTRIES[1:5], ENTRIES):
        index = (first, *rest)
        try:
            source = rng.integers(0, x.size, x[index].shape)
        except IndexError:
            continue

        def f(x, index=index, source=source):
            stored = scatter(2 * x, x.ravel()[source], *index)
            return scatter(stored, 3 * x[index], *index, accumulate=True)

        assert_matrix_of(f, x)


SHAPES = [(3,), (3, 3), (2, 3, 3), (2, 1, 3, 3)]


@pytest.mark.parametrize(("left", "right"), list(itertools.product(SHAPES, repeat=2)), ids=str)
def test_stacked_products_and_solves(left, right):
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=left), rng.normal(size=right)
    assert_matrix_of(lambda a: a @ b, a)
    assert_matrix_of(lambda b: a @ b, b)
    if a.ndim > 1:
        assert_matrix_of(lambda b: np.linalg.solve(a, b), b)


# ----- Chunks -----


@pytest.mark.parametrize("chunk", [1, 3, 100])
def test_chunks_change_nothing(chunk):
    by_x, by_a = jacfwd(lambda x, a: a * np.cumsum(x), (0, 1), chunk=chunk)(X, 2.0)
    assert_allclose(by_x, 2 * np.tri(4))
    assert_allclose(by_a, np.cumsum(X))


def test_chunks_notice_a_function_that_changes():
    rng = np.random.default_rng(0)
    with pytest.raises(DifferentiationError, match="different values"):
        jacfwd(lambda x: x * rng.normal(), chunk=2)(X)


@pytest.mark.parametrize(("outer", "inner"), list(itertools.product([jacfwd, jacrev], repeat=2)))
def test_a_batch_that_grows_too_wide_drops_columns(outer, inner, monkeypatch):
    monkeypatch.setattr(chunks, "_AIM", 16)
    t = np.linspace(0, 1, 9)

    def f(x):
        y = np.zeros(4)
        y[:] = x * x
        y += np.sin(x[:, None] * t).sum(1)
        return y

    expected = np.zeros((4, 4, 4))
    expected[np.diag_indices(4, 3)] = 2 - np.sin(np.outer(X, t)) @ t**2
    assert_allclose(outer(inner(f))(X), expected)


def test_the_run_that_drops_columns_has_to_agree_with_the_next(monkeypatch):
    monkeypatch.setattr(chunks, "_AIM", 16)

    def f(x, weights):
        return sum(weights) * np.outer(x, np.ones(9)).sum(1)

    with pytest.raises(DifferentiationError, match="different values"):
        jacfwd(f)(X, iter([1.0, 2.0]))


def test_a_batch_keeps_its_columns_while_a_solver_carries_them(monkeypatch):
    monkeypatch.setattr(chunks, "_AIM", 16)

    def f(k):
        def rate(t, y):
            return -k * np.outer(y, np.ones(9)).mean(1)

        return integrate.solve_ivp(rate, (0, 1), np.ones(4), rtol=1e-8).y[:, -1]

    assert_allclose(jacfwd(f)(X), np.diag(-np.exp(-X)), rtol=1e-5, atol=1e-9)


# ----- With other tools -----


@pytest.mark.parametrize("operator", [hessian, *[lambda f, j=j: j(grad(f)) for j in ALL]])
def test_compiled(operator, backend):
    compiled = jit(operator(rosenbrock))
    for x in (X, 2 * X):
        assert_allclose(compiled(x), optimize.rosen_hess(x), atol=1e-10)


def test_operators_pickle():
    copy = pickle.loads(pickle.dumps(jacfwd(grad(rosenbrock), chunk=2)))
    assert_allclose(copy(X), optimize.rosen_hess(X), atol=1e-10)


def test_least_squares():
    def residuals(p, t, y):
        return p[0] * np.exp(-p[1] * t) - y

    t = np.linspace(0, 3, 20)
    fit = optimize.least_squares(residuals, [1, 1], jacfwd(residuals), args=(t, 2 * np.exp(-t / 4)))
    assert_allclose(fit.x, [2, 0.25], rtol=1e-6)


def test_solve_ivp():
    def rates(t, y):  # stiff, and solved by y = (exp(-2 t), exp(-t))
        return np.stack([-1002 * y[0] + 1000 * y[1] ** 2, y[0] - y[1] * (1 + y[1])])

    found = integrate.solve_ivp(rates, (0, 1), [1, 1], "Radau", jac=jacfwd(rates, 1), rtol=1e-6)
    assert_allclose(found.y[:, -1], np.exp([-2, -1]), rtol=1e-4)
    assert found.nfev < 500


def test_a_batch_of_scalars_meets_a_batch_of_vectors_as_long_as_the_batch():
    found = jacfwd(lambda x: 2 * x + x[0])(np.ones(3))
    assert_allclose(found, 2 * np.eye(3) + [1, 0, 0])
