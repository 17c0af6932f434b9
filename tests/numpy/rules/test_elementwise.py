"""Elementwise functions that are not ufuncs, and functions that are piecewise constant."""

import numpy as np
import pytest
from checker import case, check, complex_, each, exactly, positive, python, real
from numpy.testing import assert_allclose, assert_array_equal

from fwdgrad import deriv, jvp

MASK = np.array([True, False, True])
NOT_FINITE = [1.5, np.nan, np.inf, -np.inf]
CONSTANT = """all any argmax argmin argsort argwhere nonzero flatnonzero count_nonzero round around
    isposinf isneginf isreal iscomplex where"""

CASES = [
    case(np.where, MASK, real(3), real(2, 1)),
    case(np.where, MASK, real(), 0),
    case(np.where, MASK, 1.0, complex_(3)),
    case(np.where, MASK, python(real()), np.ones(3, np.float32)),
    case(lambda x: np.where([True, False], [x[1], 2.0], x), real(2)),
    case(np.where, real(3), real(3), real(3)),
    case(np.where, True, real(), real()),
    case(lambda x: np.where(x > 0, np.sqrt(x), x**2), real(6)),
    case(lambda x: np.where(x > 0, x * np.log(x), 0), real(6)),
    case(np.clip, real(8), -1, 1),
    case(np._core.umath.clip, real(8), -1, 1),
    case(np.clip, real(8), real(low=-1, high=0), positive(2, 1)),
    case(np.clip, real(8), None, real()),
    case(np.clip, real(8), real(8), None),
    case(np.clip, real(4), positive(), real(low=-1, high=0)),
    case(np.clip, np.arange(-2, 3), real(low=-1, high=0), positive()),
    case(np.clip, python(real()), -3.0, 3.0),
    *[case(f, x) for f in (np.real, np.imag, np.angle) for x in (real(3), complex_(3), complex_())],
    case(np.real, python(complex_())),
    case(np.angle, complex_(3), deg=True),
    case(np.sinc, real(8)),
    case(np.sinc, complex_(4)),
    case(np.sinc, exactly([0.0, 1e-8, 1.0])),
    case(np.sinc, python(real())),
    case(np.nan_to_num, real(3)),
    case(np.nan_to_num, real()),
    case(np.nan_to_num, complex_(3)),
    case(np.nan_to_num, exactly(NOT_FINITE), nan=2.0, posinf=3.0, neginf=-3.0),
    case(lambda x: np.nan_to_num(x, nan=x[0], posinf=x[0] ** 2, neginf=-x[0]), exactly(NOT_FINITE)),
    case(np.nan_to_num, exactly([complex(1, np.nan), complex(np.inf, 2)]), posinf=5.0),
    *[case(getattr(np, name), real(2, 3)) for name in CONSTANT.split()],
    case(lambda x: np.fix(x), real(3)),
    case(np.round, real(3), decimals=1),
    case(np.argmax, real(2, 3), axis=1, keepdims=True),
    case(np.argpartition, real(5), 2),
    *[case(f, real(3), real(3)) for f in (np.allclose, np.isclose, np.array_equal, np.array_equiv)],
    case(np.isclose, real(3), 0.0, atol=positive()),
    case(np.searchsorted, exactly([-1.0, 0.0, 1.0]), real(4), side="right"),
    case(np.digitize, real(4), exactly([-1.0, 0.0, 1.0])),
]
if np.lib.NumpyVersion(np.__version__) >= "2.1.0":
    CASES += [case(np.clip, real(8), min=real()), case(np.clip, real(8), min=-1, max=positive())]


@each(CASES)
def test_rule(case):
    check(case)


def test_clip_shares_the_derivative_at_a_bound():
    x = np.array([-1.0, 0.0, 0.5, 1.0, 2.0])
    assert_array_equal(deriv(lambda x: np.clip(x, 0, 1))(x), [0, 0.5, 1, 0.5, 0])
    assert_array_equal(deriv(lambda high: np.clip(x, 0, high))(1.0), [0, 0, 0, 0.5, 1])


@pytest.mark.filterwarnings("ignore::fwdgrad.SingularPointWarning")
def test_the_unselected_branch_adds_nothing_even_if_its_slope_is_infinite():
    def f(x):
        return np.where(x > 0, np.sqrt(x), x * x)

    assert deriv(f)(0.0) == 0.0
    assert deriv(deriv(f))(0.0) == 2.0


def test_sinc_has_its_taylor_coefficients_at_zero():
    f = np.sinc
    for expected in [0, -(np.pi**2) / 3, 0, np.pi**4 / 5, 0]:
        f = deriv(f)
        assert_allclose(f(0.0), expected, rtol=1e-14)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_what_nan_to_num_replaces_is_constant(dtype):
    x = np.array(NOT_FINITE, dtype)
    value, tangent = jvp(np.nan_to_num, (x,), (x,))
    assert_array_equal(value, np.nan_to_num(x), strict=True)
    assert_array_equal(tangent, [1.5, 0, 0, 0])
