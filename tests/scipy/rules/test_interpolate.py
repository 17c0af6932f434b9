"""`scipy.interpolate`."""

import numpy as np
import pytest
from checker import case, check, check_first_order, check_transposed, complex_, each, exactly, real
from numpy.testing import assert_allclose
from scipy.interpolate import CubicSpline, interp1d

from fwdgrad import DifferentiationError, deriv, grad

KNOTS = np.array([0.0, 0.7, 1.1, 2.0, 2.6])
X, Y, POINTS = exactly(KNOTS), real(5), exactly([-0.3, 0.2, 1.4, 2.9])
KINDS = "linear nearest nearest-up previous next zero slinear quadratic cubic".split()


def spline(x, y, points, nu=0, **options):
    return CubicSpline(x, y, **options)(points, nu)


def calculus(x, y, a, b, **options):
    curve = CubicSpline(x, y, **options)
    others = curve.derivative(), curve.derivative(4), curve.antiderivative(2)
    return curve.integrate(a, b), curve.c, [other(a) for other in others]


def periodic(function, x, y, *args):
    return function(x, np.concatenate([y, y[:1]]), *args, bc_type="periodic")


def interpolated(x, y, points, kind, **options):
    return interp1d(x, y, kind, **options)(points)


IN_EVERY_MODE = [
    case(spline, KNOTS, Y, POINTS),
    case(interpolated, KNOTS, Y, POINTS, "quadratic", fill_value="extrapolate"),
]
# These are made of the same primitives, so their slopes and transposes say enough.
VARIANTS = [
    *[case(spline, exactly(KNOTS[:n]), real(n), POINTS) for n in (2, 3, 5)],
    *[case(periodic, spline, exactly(KNOTS[:n]), real(n - 1, 2), POINTS) for n in (2, 3, 5)],
    case(spline, X, complex_(2, 5), real(2, 1), nu=1, axis=-1, bc_type="natural"),
    case(spline, X, Y, POINTS, nu=2, bc_type=((2, real()), (1, real()))),
    case(spline, X, real(5, 2), 1.5, bc_type=("clamped", (2, real(2)))),
    case(spline, KNOTS, KNOTS**4, POINTS, extrapolate=False).where_not_finite(0),
    case(calculus, X, real(2, 5), exactly(2.2), exactly(-0.1), axis=1),
    case(lambda x, y: CubicSpline(x, y).derivative().roots(), X, Y),
    case(periodic, calculus, X, real(4), exactly(0.3), exactly(7.0)),
    *[
        case(interpolated, X, Y, POINTS, kind, fill_value="extrapolate")
        for kind in KINDS
        if kind not in ("previous", "next")
    ],
    *[  # the first point has no previous knot, and the last has no next one
        case(interpolated, X, Y, POINTS, kind, fill_value="extrapolate").where_not_finite(0)
        for kind in ("previous", "next")
    ],
    *[
        case(interpolated, X, y, POINTS, kind, axis=0, bounds_error=False, fill_value=(real(), 1))
        for kind, y in [("linear", Y), ("next", KNOTS), ("cubic", complex_(5, 2))]
    ],
    case(interpolated, exactly(KNOTS[::-1]), real(2, 5), exactly(0.3), 4),
]
CASES = IN_EVERY_MODE + VARIANTS


@each(IN_EVERY_MODE)
def test_rule(case):
    check(case)


@each(VARIANTS)
def test_variant(case):
    check_first_order(case)
    check_transposed(case)


@pytest.mark.parametrize("kind", KINDS)
def test_an_interpolant_made_before_the_call(kind):
    curve, t = interp1d(KNOTS, KNOTS**3, kind), np.array([0.2, 1.4])
    assert_allclose(deriv(lambda t: curve(t))(t), (curve(t + 1e-6) - curve(t - 1e-6)) / 2e-6)


def test_a_spline_made_before_the_call():
    curve = CubicSpline(KNOTS, KNOTS**3)
    assert_allclose(deriv(lambda t: curve(t))(1.5), 3 * 1.5**2)
    assert_allclose(deriv(lambda t: curve.derivative()(t))(1.5), 6 * 1.5)
    assert_allclose(deriv(lambda t: curve.integrate(0, t))(1.5), 1.5**3)
    assert_allclose(grad(lambda s: s * curve(2.0))(1.0), 8.0)


def test_a_root_moves_with_the_level_to_third_order():
    def cube_root(y):
        return CubicSpline(KNOTS, KNOTS**3).solve(y, extrapolate=False)[0]

    assert_allclose(deriv(deriv(deriv(cube_root)))(2.0), 10 / 27 * 2 ** (-8 / 3))


def test_a_root_where_a_spline_is_flat_is_refused():
    with pytest.raises(DifferentiationError, match="brentq"):
        grad(lambda y: CubicSpline(KNOTS, y).roots()[0])(0 * KNOTS)
