"""Ufuncs and operators: each rule at ordinary points, and then at cuts, kinks and zeros."""

import operator

import numpy as np
import pytest
from checker import case, check, complex_, each, exactly, positive, python, real
from numpy.testing import assert_allclose, assert_array_equal

from fwdgrad import deriv, jvp


def unit(*shape):
    return real(*shape, low=-0.9, high=0.9)


def beyond_one(*shape):
    return real(*shape, low=1.2, high=3)


# Each function of one argument, with a marker for its real domain.
ALSO_COMPLEX = {
    real: "positive negative conjugate square absolute sign rint exp exp2 expm1 sin cos sinh cosh"
    " tanh arctan arcsinh isfinite isinf isnan logical_not",
    positive: "reciprocal sqrt log log2 log10 log1p",
    unit: "tan arcsin arccos arctanh",
    beyond_one: "arccosh",
}
ONLY_REAL = "cbrt fabs deg2rad rad2deg radians degrees modf frexp ceil floor trunc spacing signbit"
BINARY_ALSO_COMPLEX = """add subtract multiply divide power float_power maximum minimum fmax fmin
    equal not_equal less less_equal greater greater_equal logical_and logical_or logical_xor"""
BINARY_ONLY_REAL = """remainder fmod divmod floor_divide nextafter logaddexp logaddexp2 arctan2 hypot
    copysign heaviside"""
ARITHMETIC = [operator.add, operator.sub, operator.mul, operator.truediv, operator.pow]
REAL_OPERATORS = [operator.mod, operator.floordiv, divmod, operator.lt, operator.le, operator.gt]
REAL_OPERATORS += [operator.ge, operator.eq, operator.ne]


def named(names):
    return [getattr(np, name) for name in names.split()]


def unary_cases(f, domain, also_complex):
    yield case(f, domain(2, 3))
    yield case(f, python(domain()))
    if also_complex:
        yield case(f, complex_(8))
        yield case(f, python(complex_()))


def binary_cases(f, also_complex):
    yield case(f, positive(2, 1), real(3))
    yield case(f, python(positive()), python(real()))
    yield case(f, positive(3), 2)
    yield case(f, 1.5, real(3))
    yield case(f, positive(), np.array([1, -2, 3], np.int8))
    yield case(f, np.array([0.75, 2.5], np.float32), real(2))
    if also_complex:
        yield case(f, complex_(3), complex_(2, 1))
        yield case(f, positive(3), complex_())


CASES = [
    *[
        c
        for x, names in ALSO_COMPLEX.items()
        for f in named(names)
        for c in unary_cases(f, x, True)
    ],
    *[c for f in named(ONLY_REAL) for c in unary_cases(f, real, False)],
    *[c for f in (operator.neg, operator.pos, abs) for c in unary_cases(f, real, True)],
    *[c for f in named(BINARY_ALSO_COMPLEX) + ARITHMETIC for c in binary_cases(f, True)],
    *[c for f in named(BINARY_ONLY_REAL) + REAL_OPERATORS for c in binary_cases(f, False)],
    *[case(f, real(6), real(6)) for f in named(BINARY_ONLY_REAL)],
    case(np.ldexp, real(3), np.array([-3, 0, 5])),
    case(np.ldexp, python(real()), 3),
    case(np.heaviside, np.array([-1.0, 0.0, 1.0]), real(3)),
    case(np.power, real(4), 3),
    case(np.power, real(4), np.arange(4)),
    case(np.power, real(4, low=-2, high=-0.5), -2),
    case(np.power, exactly([0.0, 1.0, -1.0]), np.array([[0], [1], [2], [3]])),
    case(np.power, 0.0, positive(3)),
    case(operator.pow, positive(3), 0.5),
    case(operator.pow, real(3), True),
    case(operator.pow, complex_(3), -1),
    case(operator.pow, python(real(low=-2, high=-1)), 0.5),
    case(lambda x: x * [2.0, x[0]], real(2)),
    case(operator.mul, real(2), np.array([True, False])),
    case(lambda x: [x[1], 1.0] - x, real(2)),
    case(np.add, real(0, 3), real(3)),
    case(np.multiply, exactly(np.array(1.5)), exactly(np.array(-2.0))),
    case(np.fmax, real(2), np.array([np.nan, 0.0])),
    case(np.fmin, np.array([np.nan, 0.0]), real(2)),
    case(np.maximum, real(2), -np.inf),
    case(np.logaddexp, real(2), -np.inf),
    case(lambda x: np.abs(x) ** 2, exactly([0.0, 1.0])),
    case(lambda z: np.square(abs(z)), exactly([0j, 1j])),
    case(lambda x, y: np.hypot(x, y) ** 2, exactly([0.0, 1.0]), exactly([0.0, 2.0])),
]


@each(CASES)
def test_rule(case):
    check(case)


def derivative(f, order):
    return f if order == 0 else deriv(derivative(f, order - 1))


@pytest.mark.parametrize("side", [1, -1])
@pytest.mark.parametrize(
    ("f", "on_cut", "across"),
    [
        *[(f, x, 1j) for f in (np.arcsin, np.arccos, np.arctanh) for x in (2.0, -2.0)],
        *[(np.arccosh, x, 1j) for x in (0.5, -2.0)],
        *[(f, -2.0, 1j) for f in (np.sqrt, np.log, lambda z: z**0.3)],
        *[(f, x, 1) for f in (np.arcsinh, np.arctan) for x in (2.0, -2.0)],
    ],
)
def test_the_sign_of_zero_chooses_the_side_of_a_branch_cut(f, on_cut, across, side):
    def point(offset):
        return np.array([complex(on_cut, offset) if across == 1j else complex(offset, on_cut)])

    for order in (1, 2):
        slope = derivative(f, order)
        assert_allclose(slope(point(side * 0.0)), slope(point(side * 1e-9)), rtol=1e-7)


@pytest.mark.parametrize("f", [np.maximum, np.minimum, np.fmax, np.fmin])
def test_a_tie_shares_the_derivative(f):
    assert jvp(f, (1.0, 1.0), (2.0, 4.0))[1] == 3.0
    assert deriv(lambda x: f(x, x))(1.0) == 1.0


@pytest.mark.parametrize("zero", [0.0, 0j, np.float32(0), np.zeros(2)])
def test_a_modulus_has_slope_zero_at_zero(zero):
    assert_array_equal(deriv(np.abs)(zero), 0)
    assert_array_equal(deriv(lambda x: np.hypot(x.real, 0))(zero), 0)


@pytest.mark.parametrize("f", [np.sqrt, np.cbrt, lambda x: x**0.5, lambda x: np.arcsin(1 - x) * -1])
def test_an_infinite_slope_spoils_only_its_own_direction(f):
    assert_array_equal(jvp(f, (np.zeros(2),), (np.array([0.0, 1.0]),))[1], [0.0, np.inf])
    assert jvp(f, (0.0,), (0.0,))[1] == 0.0
    assert jvp(f, (0.0,), (1.0,))[1] == np.inf


@pytest.mark.parametrize("kind", [int, float, np.int64, np.uint8, np.float64, np.array])
@pytest.mark.parametrize("n", range(4))
def test_every_derivative_of_a_whole_power_at_zero(n, kind):
    found = [derivative(lambda x: x ** kind(n), order)(0.0) for order in range(1, 6)]
    assert found == [np.prod(range(1, n + 1)) * (order == n) for order in range(1, 6)]


def test_mixed_derivative_of_a_power_at_exponent_zero():
    assert deriv(lambda y: deriv(lambda x: x**y)(2.0))(0.0) == 0.5
    assert deriv(lambda x: deriv(lambda y: x**y)(0.0))(2.0) == 0.5


def test_curvature_survives_a_zero_slope():
    assert deriv(deriv(lambda x: np.exp(x * x)))(0.0) == 2.0
    assert deriv(deriv(lambda x: np.sqrt(1 + x * x)))(0.0) == 1.0


def test_the_loser_of_a_maximum_adds_nothing():
    assert deriv(lambda x: np.maximum(np.sqrt(x), 1.0))(0.0) == 0.0
    assert deriv(deriv(lambda x: np.maximum(np.sqrt(x), 1.0 + x * x)))(0.0) == 2.0


def test_scaling_by_a_power_of_two_beyond_the_range_of_floats():
    assert jvp(lambda x: np.ldexp(x, 1500), (2.0**-1000,), (2.0**-1000,))[1] == 2.0**500
    assert jvp(lambda x: np.frexp(x)[0], (2.0**-1060,), (2.0**-1060,))[1] == 0.5
