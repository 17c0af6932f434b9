"""scipy.linalg: each function and option in every mode, and the hard points against closed forms."""

import dataclasses
import inspect

import numpy as np
import pytest
import scipy.linalg
from checker import (
    case,
    check,
    check_compiled,
    check_first_order,
    check_transposed,
    complex_,
    each,
    exactly,
    leaves,
    real,
    since,
)
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import expm

from fwdgrad import DifferentiationError, deriv, grad, hessian, jacfwd, jit, jvp
from fwdgrad.scipy import linalg as la

RNG = np.random.default_rng(3)
# Each triangle makes a positive definite matrix, and the two differ.
REAL = RNG.uniform(-1, 1, (3, 3)) + np.diag([3.0, 4.5, 6.0])
COMPLEX = REAL + 0.5j * RNG.uniform(-1, 1, (3, 3))
A, Z, B = exactly(REAL), exactly(COMPLEX), exactly(REAL[::-1, ::-1].T)
BAND = RNG.uniform(-1, 1, (4, 5)) + np.array([[0], [5], [0], [0]])
JORDAN = np.array([[2.0, 1, 0], [0, 2, 1], [0, 0, 2]])
PIVOTS = np.array([2, 2, 2], np.int32)


COMPILED = [
    case(la.solve, A, real(3), assume_a="pos"),
    case(la.eigh, A, subset_by_value=(4.0, np.inf)),
    case(la.lu_factor, real(3, 3)),
    case(la.solve_banded, (2, 1), exactly(BAND), real(5)),
    case(lambda a, b: la.cho_solve(la.cho_factor(a), b), A, real(3)),
    case(la.expm, real(2, 2)),
]
OTHERS = [
    case(la.solve, A, real(3, 2), transposed=True),
    case(la.solve, Z, real(3), assume_a="sym", lower=True),
    case(la.solve, Z, complex_(3), assume_a="her"),
    case(la.inv, Z),
    case(la.det, real(3, 3)),
    case(la.cholesky, Z),
    case(la.cho_factor, A, lower=True),
    case(la.cho_solve, (Z, True), real(3, 2)),
    case(la.solve_triangular, Z, real(3), trans="C", unit_diagonal=True),
    case(la.solve_triangular, A, real(3, 2), lower=True),
    case(la.lu, real(3, 2)),
    case(la.lu, complex_(2, 3), permute_l=True),
    case(la.lu_solve, (A, PIVOTS), real(3)),
    case(la.lu_solve, (Z, PIVOTS), real(3, 2), trans=2),
    case(la.qr, real(3, 2), pivoting=True),
    case(la.qr, complex_(3, 2), mode="r"),
    case(la.svd, complex_(2, 3), full_matrices=False),
    case(la.svdvals, real(3, 2)),
    case(lambda a: la.eigh(a, lower=False)[1] ** 2, Z),  # the default driver's signs jump
    case(la.eigh, A, B, subset_by_index=(1, 2)),
    case(la.eigvalsh, Z, B, type=2, lower=False),
    case(la.eig, complex_(3, 3), left=True),
    case(la.eigvals, real(3, 3), B),
    case(la.lstsq, real(4, 2), real(4)),
    case(la.pinv, real(3, 2)),
    case(la.pinvh, A, lower=False, return_rank=True),
    case(la.norm, real(3)),
    case(la.norm, real(3, 2), 1),
    case(la.solveh_banded, exactly(BAND[1:] + 0.2j), real(5, 2), lower=True),
    case(la.expm, complex_(2, 2, 2)),
    case(la.expm, exactly(JORDAN)),
    case(la.sqrtm, exactly(JORDAN)),
    case(la.logm, exactly(JORDAN[:2, :2])),
    case(la.solve_sylvester, A, real(2, 2, low=0), real(3, 2)),
    case(la.solve_continuous_lyapunov, Z, complex_(3, 3)),
    case(la.solve_discrete_lyapunov, exactly(COMPLEX / 10), complex_(3, 3)),
    case(la.block_diag, real(2, 1), [[1, 2]], complex_()),
    case(la.toeplitz, complex_(3)),
    case(la.hankel, real(3), real(2)),
    case(la.circulant, real(3)),
]
CASES = COMPILED + [one.without(check_compiled) for one in OTHERS]  # the same few paths through jit

STRUCTURES = ["diagonal", "tridiagonal", "banded", "upper triangular", "lower triangular", "sym"]
OPTIONS = [
    case(la.solve, real(1, 1, low=1), real(1)),
    case(la.solve, Z, real(3), assume_a="pos", lower=True),
    case(la.solve, exactly(np.diag([1.0, 2, 3])), real(3)),
    *[case(la.solve_triangular, Z, real(3), trans=t) for t in (0, 1, 2, "T")],
    case(la.cholesky, Z, lower=True),
    case(la.cho_factor, Z),
    case(la.cho_solve, (Z, False), real(3)),
    case(la.lu, real(4, 4), p_indices=True),
    *[case(la.lu_factor, complex_(*shape)) for shape in [(4, 2), (2, 4)]],
    case(la.lu_solve, (Z, PIVOTS), real(3), trans=1),
    *[case(la.qr, complex_(4, 2), mode=m, pivoting=True) for m in ("full", "r", "economic")],
    case(la.qr, real(2, 4)),
    *[
        case(la.svd, complex_(*shape), False, lapack_driver=driver)
        for shape in [(7, 2), (2, 7), (3, 3), (3, 4)]
        for driver in ("gesvd", "gesdd")
    ],
    case(la.svd, real(3, 2)),
    case(la.svd, real(3, 2), compute_uv=False),
    *[case(la.eigh, Z, driver=d, lower=low) for d in ("ev", "evd", "evx") for low in (True, False)],
    *[case(la.eigh, Z, exactly(COMPLEX.T + 1), type=t, lower=t == 2) for t in (1, 2, 3)],
    case(la.eigh, Z, subset_by_index=(1, 1)),
    case(la.eigh, A, eigvals_only=True, subset_by_value=(50, 60)),
    case(la.eig, real(4, 4), left=True),
    case(la.eig, A, right=False),
    case(la.eig, A, B, left=True),
    case(la.lstsq, complex_(4, 2), real(4, 2), lapack_driver="gelss"),
    case(lambda a, b: la.lstsq(a, b, lapack_driver="gelsy")[:3], real(4, 2), real(4)),
    case(la.lstsq, real(2, 4), real(2)),
    case(la.lstsq, A, real(3), cond=0.6),
    case(la.pinv, A, atol=3.7),
    case(la.norm, real(3, 2), axis=0, keepdims=True),
    case(la.solve_banded, (1, 1), exactly(BAND[:3] + 1j), real(5, 2)),
    case(la.solve_banded, (2, 1), exactly(BAND[:, :2]), real(2)),
    *[case(la.solveh_banded, exactly(BAND[1:k][::-1] + 0.2j), real(5)) for k in (3, 4)],
    case(la.expm, real()),
    case(la.sqrtm, Z),
    case(la.sqrtm, exactly([[-1.0, 0.3], [0.2, 2.0]])),
    case(la.logm, Z),
    case(la.solve_discrete_lyapunov, exactly(REAL / 10), real(3, 3), method="bilinear"),
    case(la.toeplitz, real(3), real(2)),
    case(la.hankel, real(3)),
    *since(
        "1.15.0",
        *[case(la.solve, A, real(3), assume_a=s, transposed=t) for s in STRUCTURES for t in (0, 1)],
    ),
    *since(
        "1.17.0",
        *[case(la.inv, Z, assume_a=s) for s in ("pos", "sym", "her", "diagonal", *STRUCTURES[3:5])],
        case(la.solve, real(2, 3, 3), real(3)),
        case(la.lu_solve, (exactly([REAL, REAL.T]), np.array([PIVOTS] * 2)), real(3)),
        case(la.lu_factor, real(2, 3, 3)),
        case(la.svd, real(2, 3, 3)),
        case(la.eig, real(2, 3, 3)),
        case(la.eigh, real(2, 3, 3), subset_by_index=(0, 1)),
        case(la.qr, real(2, 3, 2), mode="r"),
        case(la.solve_banded, (2, 1), exactly([BAND, BAND + 1]), real(5)),
        case(la.solve_sylvester, exactly([REAL, REAL.T]), B, real(3, 3)),
    ),
]


@each(CASES)
def test_rule(case):
    check(case)


@each(OPTIONS)
def test_option(case):
    check_first_order(case)
    check_transposed(case)


@each([one for one in CASES if "overwrite" in str(inspect.signature(one.fun))])
def test_nothing_is_overwritten(case):
    names = [name for name in inspect.signature(case.fun).parameters if "overwrite" in name]
    allowed = dataclasses.replace(case, kwargs=case.kwargs | dict.fromkeys(names, True))
    inputs = [np.asfortranarray(x) for x in case.inputs()]
    for found, expected in zip(
        leaves(jvp(allowed, inputs, inputs)), leaves(jvp(case, inputs, inputs))
    ):
        assert_array_equal(found, expected)
    for found, expected in zip(inputs, case.inputs()):
        assert_array_equal(found, expected)


@pytest.mark.parametrize("a", [JORDAN, 2 * np.eye(3), 8 * REAL, -8 * REAL])
def test_third_derivative_of_expm(a):
    e = REAL.T / 5
    chain = np.kron(np.eye(4), a) + np.kron(np.eye(4, k=1), e)
    expected = 6 * expm(chain)[:3, -3:]
    found = deriv(deriv(deriv(lambda t: expm(a + t * e))))(0.0)
    assert_allclose(found, expected, atol=1e-11 * np.abs(expected).max())


def test_expm_of_a_badly_scaled_matrix():
    a = np.array([[1.0, 1e9], [0, -1]])
    assert_allclose(jvp(expm, (a,), (np.eye(2),))[1], expm(a), rtol=1e-13)


@pytest.mark.parametrize(
    "inverse", [lambda a: la.sqrtm(a) @ la.sqrtm(a), lambda a: expm(la.logm(a))]
)
def test_inverse_functions_at_a_defective_matrix(inverse):
    slope = deriv(lambda t: inverse(JORDAN + t * REAL))
    assert_allclose(slope(0.0), REAL, atol=1e-12)
    assert_allclose(deriv(deriv(slope))(0.0), 0, atol=1e-9)


@pytest.mark.filterwarnings("ignore")
def test_singular_matrices():
    assert np.isnan(jvp(la.sqrtm, (np.diag([1.0, 0]),), (np.eye(2),))[1][1, 1])
    last_pivot = grad(lambda a: la.lu_factor(a)[0][1, 1])(np.array([[2.0, 4], [1, 2]]))
    assert_allclose(last_pivot, [[1, -0.5], [-2, 1]])


def test_a_long_banded_system():
    def loss(shift):
        ab = np.ones((3, 100_000)) * np.array([[-1], [2], [-1]]) + np.array([[0], [1], [0]]) * shift
        return scipy.linalg.solve_banded((1, 1), ab, np.ones(100_000))[50_000]

    assert_allclose([grad(loss)(2.0), hessian(loss)(2.0)], [-1 / 4, 2 / 8])  # it is 1 / shift


def test_check_finite_reads_the_value_only():
    assert np.isnan(jvp(la.solve, (REAL, np.ones(3)), (REAL * np.nan, np.ones(3)))[1]).all()
    with pytest.raises(ValueError, match="infs or NaNs"):
        jacfwd(la.cholesky)(REAL * np.nan)


def test_a_python_float_is_a_matrix():
    assert_allclose(deriv(la.expm)(0.5), [[np.exp(0.5)]])
    assert_allclose(deriv(lambda a: la.solve(a, 3.0))(2.0), -3 / 4)


def test_norm_at_the_extremes():
    assert_allclose(hessian(lambda x: la.norm(x) ** 2)(np.zeros(2)), 2 * np.eye(2))
    assert_allclose(grad(la.norm)(np.array([3e200, 4e200])), [0.6, 0.8])


def test_compiled_code_follows_new_pivots():
    def f(a):
        return la.lu_solve(la.lu_factor(a), np.arange(3.0)).sum()

    compiled = jit(grad(f))
    for a in (REAL, REAL[::-1].copy()):
        assert_allclose(compiled(a), grad(lambda a: np.linalg.solve(a, np.arange(3.0)).sum())(a))


@pytest.mark.parametrize(
    "f",
    [
        lambda a: la.qr(a, mode="raw")[1],
        lambda a: la.eigvals(a, homogeneous_eigvals=True),
        lambda a: la.eigvals(a, np.diag([1.0, 1, 0])),
        lambda a: la.eig(a * 1j, REAL.T)[1],
        lambda a: la.lstsq(a, a, cond=0.7, lapack_driver="gelsy")[0],
        lambda a: la.schur(a)[0],
        lambda a: la.funm(REAL, lambda w: a[0, 0] * w),
    ],
)
def test_refusals(f):
    with pytest.raises(DifferentiationError, match="Cannot differentiate scipy"):
        jvp(f, (REAL,), (REAL,))
