"""Riccati equations, the polar decomposition, null spaces, and structured matrices."""

import numpy as np
import pytest
from checker import (
    case,
    check,
    check_first_order,
    check_second_order,
    check_transposed,
    complex_,
    each,
    exactly,
    positive,
    real,
)
from numpy.testing import assert_allclose
from scipy import linalg as scipy_linalg

from fwdgrad import SingularPointWarning, grad, jacfwd, jacrev
from fwdgrad.scipy import linalg

MODES = pytest.mark.parametrize("jacobian", [jacfwd, jacrev])
BANDS = np.array([[0.3, -0.5, 0.4, 0.2], [0.1, 0.6, -0.7, 0.9], [3.0, 4.0, 3.5, 5.0]])
SQUARE = np.array([[2.0, 0.4, -0.3], [0.1, 1.5, 0.6], [0.5, -0.2, 3.0]])


def regulator(solver):
    def cost(a, b, q, r, **options):
        return solver(a, b, q @ q.conj().T, r @ r.conj().T, **options)

    return cost


CONTINUOUS, DISCRETE = map(regulator, [linalg.solve_continuous_are, linalg.solve_discrete_are])
WEIGHTS, MASS = exactly(SQUARE[:2, :2]), exactly([[1.0, 0.2], [-0.1, 0.8]])
SMALL = real(2, 1, low=-0.2, high=0.2)

IN_EVERY_MODE = [
    case(CONTINUOUS, real(2, 2), real(2, 1), WEIGHTS, positive(1, 1)),
    case(DISCRETE, real(2, 2), real(2, 1), WEIGHTS, positive(1, 1), e=MASS, s=SMALL),
    case(linalg.polar, real(3, 2)),
    case(linalg.polar, exactly(np.eye(2)), "left"),
    case(linalg.null_space, real(1, 3)),
    case(linalg.eigh_tridiagonal, real(3), real(2), select="i", select_range=(1, 2)),
]
# These are made of the same primitives.
VARIANTS = [
    case(CONTINUOUS, complex_(2, 2), complex_(2, 1), WEIGHTS, complex_(1, 1), e=MASS, s=SMALL),
    case(DISCRETE, complex_(2, 2), complex_(2, 2), WEIGHTS, WEIGHTS, balanced=False),
    case(linalg.solve_continuous_are, real(), 1.0, positive(), 2),
    case(linalg.solve_discrete_are, SQUARE, np.ones((3, 1)), np.eye(3), positive()),
    case(linalg.polar, complex_(2, 3)),
    case(linalg.polar, complex_(3, 2), side="left"),
    case(linalg.polar, real(2, 2, 2)),
    case(linalg.orthogonal_procrustes, exactly(np.eye(2)), exactly([[0, 1], [-1, 0]])),
    case(linalg.orthogonal_procrustes, complex_(3, 2), complex_(3, 2)),
    case(linalg.null_space, exactly([[1, 0, 0.5], [0, 1, 0.2]])),
    case(linalg.null_space, real(4, 6)),  # LAPACK makes this one bidiagonal at once
    case(linalg.null_space, complex_(2, 6)),
    case(linalg.orth, real(3, 2)),
    case(linalg.eigvalsh_tridiagonal, real(3), np.ones(2)),
    case(linalg.eig_banded, exactly(BANDS)),
    case(linalg.eigvals_banded, exactly(BANDS[::-1]), True, select="v", select_range=(3, 9)),
    case(linalg.cholesky_banded, exactly(BANDS)),
    case(linalg.cholesky_banded, exactly(BANDS[::-1]), lower=True),
    case(linalg.cho_solve_banded, (exactly(BANDS), False), real(4)),
    case(linalg.cho_solve_banded, (exactly(BANDS[::-1]), True), complex_(4, 2)),
    case(linalg.solve_toeplitz, (exactly([3, 1, 0.5]), real(3)), real(3, 2)),
    case(linalg.solve_toeplitz, exactly([3, 1j, 0.5]), real(3)),
    case(linalg.fractional_matrix_power, exactly(SQUARE), real()),
    case(linalg.fractional_matrix_power, exactly(np.ones((2, 2))), 2),
    case(linalg.matrix_balance, exactly([[1, 90], [0.01, 2]]), separate=True),
    case(np.linalg._umath_linalg.solve1, exactly(SQUARE), real(2, 3), signature="dd->d"),
    case(np.linalg._umath_linalg.solve, exactly(SQUARE), real(3, 2)),
]
CASES = IN_EVERY_MODE + VARIANTS


@each(IN_EVERY_MODE)
def test_rule(case):
    check(case)


@each(VARIANTS)
def test_variant(case):
    check_first_order(case)
    check_second_order(case)
    check_transposed(case)


@MODES
def test_flat_points_are_aligned_by_a_rotation(jacobian):
    points = np.array([[1.0, 0, 0], [0, 2, 0], [1, 1, 0]])

    def first_row(t):
        c, s = np.cos(t), np.sin(t)
        turned = points @ np.array([[c, 0, s], [0, 1, 0], [-s, 0, c]])
        return scipy_linalg.orthogonal_procrustes(points, turned)[0][0]

    assert_allclose(jacobian(first_row)(0.3), [-np.sin(0.3), 0, np.cos(0.3)], atol=1e-12)


def test_an_arbitrary_basis_warns_and_its_projector_is_right():
    def corner(t):
        basis = scipy_linalg.null_space(np.outer([1, 2, 3], [1, t, 0]))
        return (basis @ basis.T)[0, 0]

    with pytest.warns(SingularPointWarning, match="null_space"):
        assert_allclose(grad(corner)(2.0), 4 / 25)


def test_so_does_the_range_of_orthonormal_columns():
    def corner(t):
        basis = scipy_linalg.orth(np.array([[1, 0], [0, 1], [t, 0]]))
        return (basis @ basis.T)[0, 2]

    with pytest.warns(SingularPointWarning, match="orth"):
        assert_allclose(grad(corner)(0.0), 1)
