import numpy as np
import pytest
import scipy.linalg
from checker import case, check, check_mistake, complex_, each, exactly, python, real
from numpy.linalg import cholesky, matrix_norm, norm, solve, vector_norm
from numpy.testing import assert_allclose, assert_array_equal

from fwdgrad import jacfwd, jvp
from fwdgrad.numpy.solves import solve_triangular

VECTOR_ORDERS = [None, 0, 1, 2, 3, 4, 2.5, 1.5, 0.5, -1, -2, np.inf, -np.inf]
MATRIX_ORDERS = [None, "fro", 1, -1, np.inf, -np.inf]


def dominant(*shape, dtype=float):
    """Not symmetric, yet either triangle is that of a positive definite matrix."""
    re, im = np.random.default_rng(1).uniform(-1, 1, (2, *shape))
    return (re + 1j * im if dtype is complex else re) + 2 * shape[-1] * np.eye(shape[-1])


def curvature(f, x, v):
    return jvp(lambda x: jvp(f, (x,), (v,))[1], (x,), (v,))[1]


CASES = [
    case(solve, exactly(dominant(3, 3)), real(3)),
    case(solve, exactly(dominant(3, 3, 3)), real(3)),
    case(solve, exactly(dominant(2, 1, 3, 3, dtype=complex)), real(4, 3, 2)),
    case(solve, [[2, 1], [0, 3]], complex_(2, 2)),
    case(solve, real(0, 0), real(0, 2)),
    case(solve_triangular, exactly(dominant(3, 3)), complex_(2, 3, 2), True),
    case(solve_triangular, exactly(dominant(2, 3, 3, dtype=complex)), real(3, 1), lower=False),
    case(solve_triangular, real(0, 0), real(0, 2), True),
    case(cholesky, exactly(dominant(3, 3))),
    case(cholesky, exactly(dominant(40, 40))),
    case(cholesky, exactly(dominant(2, 3, 3, dtype=complex))),
    case(cholesky, exactly(dominant(2, 3, 3, dtype=complex)), upper=True),
    case(cholesky, real(2, 0, 0)),
    *[case(norm, real(4), order) for order in VECTOR_ORDERS],
    *[case(norm, complex_(2, 3), order, -1, True) for order in VECTOR_ORDERS],
    *[case(norm, real(3, 4), order) for order in MATRIX_ORDERS],
    *[case(norm, complex_(2, 3, 4), order, axis=(2, 0)) for order in MATRIX_ORDERS],
    case(norm, real(2, 3, 2), keepdims=True),
    case(norm, python(real())),
    case(norm, real(0, 2), axis=0),
    case(vector_norm, real(2, 3, 2), axis=(2, 0), ord=3),
    case(vector_norm, real(2, 3), keepdims=True),
    case(vector_norm, real(), ord=3),
    case(matrix_norm, real(2, 3, 2), ord=1, keepdims=True),
]

MISTAKES = [
    case(solve, exactly(np.ones((2, 2))), real(2)),
    case(solve, real(2, 3), real(2)),
    case(solve, real(2, 2), real(3)),
    case(solve, real(2, 2), real()),
    case(cholesky, exactly(-np.eye(2))),
    case(cholesky, real(2)),
    case(norm, real(3), "fro"),
    case(norm, real(3, 3), 3),
    case(norm, real(2, 2, 2), 1),
    case(norm, real(2, 2), axis=(0, 0)),
    case(norm, real(2, 2), axis=2),
    case(norm, real(2, 2), axis=[0, 1]),
    case(vector_norm, real(2, 2), ord="fro"),
]


@each(CASES)
def test_rule(case):
    check(case)


@each(MISTAKES)
def test_a_mistake_raises_what_numpy_raises(case):
    check_mistake(case)


@pytest.mark.parametrize("lower", [True, False])
@pytest.mark.parametrize("n, columns", [(5, 1), (5, 40), (75, 2), (75, 75), (40, 0)])
def test_triangular_solve_matches_scipy_and_reads_one_triangle(n, columns, lower):
    a = dominant(n, n, dtype=complex)
    b = np.random.default_rng(0).normal(size=(n, columns))
    read = np.tri(n, dtype=bool) if lower else np.tri(n, dtype=bool).T
    found = solve_triangular(np.where(read, a, np.nan), b, lower)
    assert_allclose(a * read @ found, b, atol=1e-13)
    if columns:
        assert_allclose(found, scipy.linalg.solve_triangular(a, b, lower=lower), atol=1e-15)


@pytest.mark.parametrize("columns", [3, 50])
@pytest.mark.parametrize("solver", [solve, lambda a, b: solve_triangular(a, b, True)])
def test_a_non_finite_tangent_spoils_only_its_column(solver, columns):
    a, b = np.tril(dominant(50, 50)), np.ones((50, columns))
    v = b.copy()
    v[0, :2] = np.nan, np.inf
    value, tangent = jvp(lambda b: solver(a, b), (b,), (v,))
    assert not np.isfinite(tangent[0, :2]).any()
    assert_allclose(tangent[:, 2:], value[:, 2:])


@pytest.mark.parametrize("upper", [True, False])
def test_cholesky_reads_one_triangle_of_the_tangent(upper):
    a = dominant(4, 4)
    unread = np.tri(4, k=-1, dtype=bool) if upper else ~np.tri(4, dtype=bool)
    value, tangent = jvp(lambda a: cholesky(a, upper=upper), (a,), (np.where(unread, np.nan, a),))
    assert_allclose(tangent, value / 2)  # the factor of (1 + t) a grows as the root of 1 + t


@pytest.mark.parametrize("upper", [False, True])
def test_cholesky_by_panels(upper):
    a, v = dominant(2, 2, 211, 211, dtype=complex)

    def f(t):
        return cholesky(a + t * v, upper=upper)

    assert_allclose(jacfwd(f)(0.0), (f(1e-5) - f(-1e-5)) / 2e-5, atol=1e-7)
    assert_allclose(curvature(f, 0.0, 1.0), (f(1e-3) - 2 * f(0) + f(-1e-3)) / 1e-6, atol=1e-4)


@pytest.mark.parametrize("n", [100, 300])
def test_cholesky_of_an_ill_conditioned_kernel(n):
    t = np.linspace(0, n / 10, n)
    kernel = np.exp(-0.5 * (t[:, None] - t) ** 2) + 1e-8 * np.eye(n)
    value, tangent = jvp(cholesky, (kernel,), (kernel,))
    assert_allclose(tangent, value / 2, atol=3e-8)


@pytest.mark.filterwarnings("ignore:divide by zero")  # as NumPy does for a negative order
@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize(
    "shape, order", [*[(3, p) for p in VECTOR_ORDERS], *[((2, 3), p) for p in MATRIX_ORDERS]]
)
@pytest.mark.filterwarnings("ignore::fwdgrad.SingularPointWarning")
def test_every_norm_is_flat_at_zero(shape, order, dtype):
    x, v = np.zeros(shape, dtype), np.ones(shape, dtype)
    assert jvp(lambda x: norm(x, order), (x,), (v,)) == (0, 0)
    assert curvature(lambda x: norm(x, order), x, v) == 0


@pytest.mark.parametrize("shape, order", [(3, None), (3, 2), ((2, 2), "fro"), (1, 1), (1, 3)])
def test_squared_norm_keeps_its_curvature_at_zero(shape, order):
    v = np.full(shape, 3.0)
    assert curvature(lambda x: norm(x, order) ** 2, np.zeros(shape), v) == 2 * np.sum(v * v)


@pytest.mark.parametrize("order", [0.5, 1, 1.5, 3])
def test_a_zero_entry_adds_no_slope(order):
    assert_allclose(jvp(lambda x: norm(x, order), (np.array([0.0, -2.0]),), (np.ones(2),))[1], -1)


def test_p_norm_slope_does_not_overflow():
    _, tangent = jvp(lambda x: norm(x, -1), (np.full(2, 1e-200),), (np.array([1.0, 0.0]),))
    assert_allclose(tangent, 0.25)


def test_a_zero_row_leaves_the_others_alone():
    x = np.array([[0.0, 0.0], [0.0, 2.0]])
    assert_array_equal(jvp(lambda x: norm(x, axis=1), (x,), (np.ones((2, 2)),))[1], [0, 1])
