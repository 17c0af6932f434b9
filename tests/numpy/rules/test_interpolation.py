import numpy as np
import pytest
from checker import case, check, check_compiled, complex_, each, exactly, positive, python, real
from numpy.testing import assert_allclose, assert_array_equal

from fwdgrad import deriv, hessian, jacfwd, jacrev, jit

POINTS, KNOTS = exactly([[-2.0, -0.3], [0.9, 3.1]]), exactly([-1.0, 0.2, 1.5])
PHASES = exactly([0.1, 5.0, 4.0, -6.0])

COMPILED = [
    case(np.interp, POINTS, KNOTS, real(3)),
    case(np.unwrap, PHASES, period=exactly(4.4)),
]
# Compiling these would add time and little else.
CASES = COMPILED + [
    one.without(check_compiled)
    for one in [
        case(np.interp, [-2, 0.5, 4], [0, 1], complex_(2), left=real(), right=complex_()),
        case(np.interp, [-2, 0.5, 4], [0, 1], [1, 2], right=real()),
        case(np.interp, POINTS, KNOTS, [1, 4j, 2], period=exactly(-2.75)),
        case(np.interp, python(real(low=0, high=1)), [0, 1], [2, 5], 0, 0),
        case(np.interp, POINTS, [0.5], real(1)),
        case(np.unwrap, real(3, 2, low=-9, high=9), 4.0, axis=0),
        case(np.trapezoid, real(3, 2), real(3), axis=0),
        case(np.trapezoid, complex_(2, 3), dx=positive()),
    ]
]
if "trapz" in vars(np):
    CASES.append(case(vars(np)["trapz"], real(3)))


@each(CASES)
def test_rule(case):
    check(case)


@pytest.mark.parametrize("jacobian", [jacfwd, jacrev])
def test_on_knots_the_two_sides_share(jacobian):
    xp, fp = np.array([0.0, 1.0, 3.0]), np.array([1.0, 3.0, 2.0])
    in_x, in_xp, in_fp = jacobian(np.interp, (0, 1, 2))(xp, xp, fp)
    assert_array_equal(in_x, np.diag([1, 0.75, -0.25]))
    assert_array_equal(in_xp, -in_x)
    assert_array_equal(in_fp, np.eye(3))


def test_the_hessian_on_a_knot_is_symmetric():
    found = hessian(lambda z: np.interp(z[0], [0, 1, 3], z[1:]))(np.array([1.0, 1, 3, 2]))
    assert_allclose([found[0], found[:, 0]], [[0, -0.5, 0.25, 0.25]] * 2)


def test_a_compiled_derivative_that_meets_a_knot():
    slope = jit(deriv(lambda x: np.interp(x, [0, 1, 3], [1, 3, 2])))
    assert [slope(0.5), slope(1.0)] == [2, 0.75]


def test_just_before_a_late_knot():
    xp = np.arange(-1000.0, 2)
    assert deriv(np.interp)(-1e-20, xp, np.abs(xp)) == -1


@pytest.mark.parametrize(
    "xp", [[0, 1, 1, 2], [0, 0, 2, 2], [2, 1, 0.5, 0], [0, 2, 1, 3], [-np.inf, 0, 1, np.inf]]
)
def test_unusual_knots(xp):
    x = np.array([-1, 0, 0.3, 1, 1.5, 2, 4])
    matrix = np.transpose([np.interp(x, xp, unit) for unit in np.eye(4)])
    assert_allclose(jacrev(np.interp, (0, 2))(x, xp, np.arange(4.0))[1], matrix)


def test_points_that_are_not_finite():
    slopes = deriv(np.interp)(np.array([-np.inf, 0.5, np.nan, np.inf]), [0, 1], [0, 2])
    assert_array_equal(slopes, [0, 2, np.nan, 0])


def test_unwrap_at_steps_of_half_a_period():
    found = jacfwd(np.unwrap)(np.array([0.0, 180, 0, 540]), period=360)
    assert_array_equal(found, np.eye(4))
