import itertools

import numpy as np
import pytest
from checker import case, check, complex_, each, exactly, real
from numpy import linalg as la
from numpy.testing import assert_allclose

from fwdgrad import DifferentiationError, grad, hessian, jacfwd, jacrev, jit, jvp


def draw(*shape, seed=0, dtype=float):
    re, im = np.random.default_rng(seed).normal(size=(2, *shape))
    return re + 1j * im if dtype is complex else re


def with_singular_values(s, m, n, dtype=float):
    u, v = (la.qr(draw(k, len(s), seed=k + i, dtype=dtype)).Q for i, k in enumerate((m, n)))
    return u * s @ v.conj().T


def with_eigenvalues(w):
    q = la.qr(draw(len(w), len(w), seed=3)).Q
    return q * w @ q.T


def derivative(f, x, *vs):
    if not vs:
        return f(x)
    return jvp(lambda x: derivative(f, x, *vs[1:]), (x,), (vs[0],))[1]


def unique_part_of_svd(a):
    u, s, vh = la.svd(a)
    return u[:, : len(s)], s, vh[: len(s)]


def determinant_slope(a):
    """Checked to second order, this reaches the third derivative of the determinant."""
    return grad(la.det)(a)


CASES = [
    case(determinant_slope, exactly(with_singular_values([2, 1, 1, 0], 4, 4))),
    *[case(la.det, real(n, n)) for n in (0, 1, 2, 3)],
    case(la.det, complex_(2, 4, 4)),
    case(la.det, exactly([with_singular_values([2, 1, 1, 0], 4, 4, complex), np.eye(4)])),
    case(la.slogdet, real(3, 3)),
    case(la.slogdet, complex_(2, 2, 2)),
    case(la.inv, complex_(2, 2, 2)),
    case(la.tensorinv, real(4, 2, 2), ind=1),
    case(la.tensorsolve, real(2, 4, 2), real(4), axes=(2, 0)),
    *[case(la.matrix_power, real(2, 2, 2), n) for n in (-2, 0, 5)],
    case(la.multi_dot, [real(2), np.ones((2, 3)), complex_(3, 2), np.ones(2)]),
    case(la.matrix_rank, real(3, 2)),
    case(la.eigh, real(3, 3)),
    case(la.eigh, complex_(2, 3, 3)),
    case(la.eigh, complex_(3, 3), UPLO="U"),
    case(la.eigvalsh, complex_(2, 3, 3), "U"),
    case(la.eig, real(3, 3)),
    case(la.eig, exactly([[1, -2, 0.3], [3, 0.5, 1], [0.2, 0.4, 2]])),
    case(la.eig, complex_(2, 3, 3)),
    case(la.eigvals, real(2, 3, 3)),
    case(grad(lambda a: np.sum(la.eigvalsh(a) ** 3)), real(2, 2)),
    case(la.svd, real(2, 3)),
    case(la.svd, complex_(2, 2, 2)),
    case(la.svd, complex_(2, 4), full_matrices=False),
    case(unique_part_of_svd, real(4, 2)),
    case(la.svd, complex_(3, 3), hermitian=True),
    case(la.svd, real(3, 3), compute_uv=False, hermitian=True),
    case(la.svdvals, complex_(2, 3, 2)),
    case(la.qr, complex_(2, 3, 2)),
    case(la.qr, complex_(2, 3)),
    case(la.qr, real(3, 3), "r"),
    case(la.qr, complex_(4, 2), mode="complete"),
    case(la.pinv, complex_(2, 2, 3)),
    case(la.pinv, real(3, 3), hermitian=True, rtol=None),
    case(la.pinv, exactly(with_singular_values([2, 2, 0.5], 4, 3, complex)), 0.5),
    case(la.lstsq, complex_(4, 2), real(4)),
    case(la.lstsq, real(2, 3), complex_(2, 2)),
    case(la.lstsq, exactly(with_singular_values([2, 1.5, 0.5], 3, 4)), np.ones(3), rcond=0.5),
    case(la.norm, real(3, 2), 2),
    case(la.norm, complex_(2, 2, 3), "nuc", (2, 0), True),
    case(la.matrix_norm, real(2, 2, 3), ord=-2),
    case(la.cond, real(3, 2)),
    case(la.cond, complex_(2, 2, 2), 1),
]


@each(CASES)
def test_rule(case):
    check(case)


SQUARE_ONLY = [la.det, la.slogdet, la.inv, la.eig, la.eigvals, la.eigh, la.eigvalsh]
ANY_SHAPE = [la.svd, la.svdvals, la.qr, la.pinv, la.cond, lambda a: la.lstsq(a, np.ones(len(a)))]


@pytest.mark.parametrize("f", SQUARE_ONLY + ANY_SHAPE)
@pytest.mark.parametrize("shape", [(3,), (2, 3), (0, 0), (2, 0), (0, 2), (0, 2, 2), (1, 1)])
def test_odd_shapes_give_numpys_results_and_errors(f, shape):
    a = draw(*shape)
    try:
        expected = f(a)
    except la.LinAlgError:
        with pytest.raises(la.LinAlgError):
            jvp(f, (a,), (a,))
    else:
        assert type(jvp(f, (a,), (a,))[1]) is type(expected)


@pytest.mark.parametrize("n, rank", [(2, 0), (3, 1), (4, 0), (4, 1), (4, 2), (4, 3), (5, 3)])
def test_det_is_exact_at_every_order(n, rank):
    a, v = draw(n, rank) @ draw(rank, n, seed=1), draw(n, n, seed=2)
    for order in range(1, 5):  # each derivative replaces one more row
        choices = itertools.permutations(range(n), order)
        expected = sum(la.det(np.where(np.isin(range(n), c)[:, None], v, a)) for c in choices)
        assert_allclose(derivative(la.det, a, *[v] * order), expected, atol=1e-10)


def test_det_of_badly_scaled_and_underflowing_matrices():
    a, rows = draw(4, 4), np.array([[1e-20], [1], [1e20], [1e5]])
    assert_allclose(grad(la.det)(rows * a), 1e5 * la.det(a) * la.inv(a).T / rows)
    assert_allclose(grad(la.det)(1e-100 * np.eye(4)), 1e-300 * np.eye(4))


def test_compiled_det_recorded_at_a_regular_matrix():
    compiled = jit(grad(la.det))
    compiled(np.eye(4))
    assert_allclose(compiled(np.diag([1.0, 2, 3, 0])), np.diag([0, 0, 0, 6]), atol=1e-14)


@pytest.mark.parametrize("f", [lambda a: la.slogdet(a)[1], la.cond, lambda a: la.cond(a, 1)])
def test_a_pole_spoils_only_its_own_matrix(f):
    a, v = np.array([np.diag([1.0, 0]), [[2, 1], [0.5, 4]]]), draw(2, 2, 2)
    value, tangent = jvp(f, (a,), (v,))
    assert_allclose(value, f(a))
    assert not np.isfinite(tangent[0])
    assert_allclose(tangent[1], derivative(f, a[1], v[1]))


BESIDE_A_PAIR = [
    (lambda a: la.eigh(a)[1][:, -1] ** 2 @ np.arange(3.0), 2),
    (lambda a: la.eigvalsh(a)[-1], 2),
    (lambda a: la.svdvals(a)[0], 2),
    (lambda a: la.norm(a, 2), 2),
    (lambda a: np.max(la.eigvals(a).real), 1),
    (lambda a: la.eig(a)[1][0, np.argmax(la.eig(a)[0].real)].real ** 2, 1),
    (lambda a: la.svd(a).U[:, 0] ** 2 @ la.svd(a).Vh[0] ** 2, 1),
]


@pytest.mark.parametrize("f, order", BESIDE_A_PAIR)
@pytest.mark.parametrize("a", [np.diag([1.0, 5, 1]), with_eigenvalues([1, 1, 5])])
def test_a_simple_value_or_vector_beside_a_repeated_pair(f, order, a):
    v, h = draw(3, 3), 1e-4
    ahead, behind = f(a + h * v), f(a - h * v)
    slopes = derivative(f, a, v), np.sum(grad(f)(a) * v), np.sum(jacfwd(f)(a) * v)
    assert_allclose(slopes, (ahead - behind) / (2 * h), atol=1e-6)
    if order == 2:
        curvatures = derivative(f, a, v, v), np.einsum("ijkl,ij,kl", hessian(f)(a), v, v)
        assert_allclose(curvatures, (ahead - 2 * f(a) + behind) / h**2, atol=1e-5)


@pytest.mark.parametrize(
    "f, a",
    [
        (lambda a: la.eigh(a)[1][:, 0], with_eigenvalues([1, 1, 5])),
        (lambda a: la.eigh(a)[1][:, 0], np.eye(3)),
        (lambda a: la.eig(a)[1], np.eye(2)),
        (lambda a: la.eigvals(a)[0], np.array([[1.0, 1], [0, 1]])),
        (lambda a: la.eigvals(a)[0].real, np.array([[3.0, 1], [-1, 1]]) / 3),
        (lambda a: la.svd(a).Vh[0], with_singular_values([2, 2, 1], 3, 3)),
        (lambda a: la.svd(a).U[:, 2], draw(4, 2)),
        (lambda a: la.svd(a).U[:, 1], with_singular_values([2, 0], 4, 2)),
        (lambda a: la.qr(a).Q[:, 1], np.ones((3, 2))),
    ],
)
@pytest.mark.filterwarnings("ignore::fwdgrad.SingularPointWarning")
def test_no_finite_guess(f, a):
    assert not np.isfinite(derivative(f, a, draw(*a.shape))).any()
    assert not np.isfinite(jacrev(f)(a)).all()


@pytest.mark.parametrize(
    "f, a",
    [
        (lambda a: la.svd(a).Vh[-1] ** 2, with_singular_values([3, 1, 0], 5, 3)),
        (lambda a: la.svd(a).U ** 2, with_singular_values([3, 1, 0], 3, 3)),
        (lambda a: la.qr(a).R, np.ones((2, 2))),
        (lambda a: la.qr(a, "complete").Q[:, :2] ** 2, np.eye(4, 2)),
        (lambda a: la.pinv(a, 0.1), with_singular_values([1, 1, 0, 0], 4, 4)),
        (lambda a: la.lstsq(a, np.arange(4.0))[0], np.eye(4, 3)),
    ],
)
def test_what_exists_at_a_degenerate_matrix_is_right(f, a):
    v, h = draw(*a.shape), 1e-4
    ahead, behind = f(a + h * v), f(a - h * v)
    for slope in derivative(f, a, v), np.tensordot(jacrev(f)(a), v):
        assert_allclose(slope, (ahead - behind) / (2 * h), atol=1e-6)
    curvature = (ahead - 2 * f(a) + behind) / h**2
    assert_allclose(derivative(f, a, v, v), curvature, atol=1e-4)


def test_qr_before_a_dependent_column():
    a, v = np.ones((3, 2)), draw(3, 2)
    expected = jacrev(lambda a: -a[:, 0] / la.norm(a[:, 0]))(a)
    assert_allclose(jacrev(lambda a: la.qr(a).Q[:, 0])(a), expected, atol=1e-14)
    assert_allclose(derivative(la.qr, a, v).Q[:, 0], np.tensordot(expected, v))


@pytest.mark.parametrize(
    "f, a",
    [
        *[(f, np.eye(2)) for f in (la.eigvalsh, la.eigvals, la.svdvals)],
        *[(lambda a, f=f: f(a).eigenvalues, np.eye(2)) for f in (la.eigh, la.eig)],
        (lambda a: la.svd(a).S, np.eye(2)),
        (la.svdvals, np.eye(3, 2) * [1, 0]),
        (la.svdvals, np.diag([2.0, 0, 0])),
    ],
)
@pytest.mark.filterwarnings("ignore::fwdgrad.SingularPointWarning")
def test_a_minimum_at_repeated_values_gets_no_wrong_hessian(f, a):
    def energy(x):
        return np.sum(np.real(f(x) - f(a)) ** 2)  # eig is always complex from NumPy 2.5

    v = draw(*a.shape)
    assert not np.isfinite(derivative(energy, a, v, v))
    assert not np.isfinite(derivative(grad(energy), a, v)).all()
    assert not np.isfinite(jacrev(grad(energy))(a)).all()


@pytest.mark.parametrize("size", [1e-200, 1e200])
def test_singular_vectors_of_extreme_matrices(size):
    a, v = draw(3, 3), draw(3, 3, seed=1)
    assert_allclose(derivative(la.svd, size * a, size * v).U, derivative(la.svd, a, v).U)


def test_eigenvalues_of_a_large_matrix_keep_their_order():
    a = draw(200, 200)
    assert_allclose(*jvp(la.eigvals, (a,), (a,)))


@pytest.mark.parametrize("order", [2, -2, "nuc"])
def test_norms_of_singular_values_are_flat_at_zero(order):
    assert derivative(lambda a: la.norm(a, order), np.zeros((2, 3)), draw(2, 3)) == 0


def test_raw_qr_is_refused():
    with pytest.raises(DifferentiationError, match="raw"):
        derivative(lambda a: la.qr(a, "raw"), np.eye(2), np.eye(2))
