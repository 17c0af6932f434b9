import math

import numpy as np
import pytest
from checker import (
    case,
    check,
    check_memory_order,
    check_mistake,
    complex_,
    each,
    exactly,
    positive,
    real,
)
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal

import fwdgrad

MASK = np.array([True, False, True])


def kinked(x, power=2):
    return x**power if x > 0 else math.sin(x)


def ramp(row, widths, axis, options):
    row[: widths[0]] = options["slope"] * row[widths[0]] ** 2


KINKED = np.vectorize(kinked)

CASES = [
    case(np.select, [MASK, ~MASK[:, None]], [real(3), 2.0], real()),
    case(lambda x: np.select([x > 1, x > -1], [x**2, np.sin(x)]), real(4)),
    case(np.choose, [[0], [2]], [real(3), 1.5, complex_(2, 1)]),
    case(np.choose, [-1, 5, 0], real(2, 3), mode="wrap"),
    case(lambda x: np.choose(x > 0, [x, x**2], mode="clip"), real(3)),
    case(np.extract, MASK, real(2, 2)),
    case(np.insert, real(2, 3), 1, real(2), axis=1),
    case(np.insert, real(3), [2, 0, 2], real()),
    case(sliding_window_view, real(2, 4), 3, axis=1),
    case(lambda x: np.piecewise(x, [x < -1, x > 1], [np.sin, x[0], np.square]), real(4)),
    case(lambda a: np.piecewise(np.arange(3.0), [MASK], [lambda t: a * t]), real()),
    case(np.apply_along_axis, lambda row, s: s * np.outer(row, row), 0, real(2, 3), real()),
    case(np.apply_along_axis, np.prod, -1, real(3)),
    case(lambda a: np.apply_along_axis(lambda row: [a, row @ row], 1, np.eye(2)), real()),
    case(np.apply_over_axes, np.prod, real(2, 2, 2), [0, -1]),
    case(np.pad, real(2, 2), 1, ramp, slope=real()),
    case(lambda x: KINKED(x), real(2, 2)),
    case(lambda x, p: np.vectorize(kinked, cache=True)(x, power=p), real(2, 1), positive(2)),
    case(lambda x: np.vectorize(lambda t: (t > 0, t * t), "?D")(x), real(2)),
    case(lambda c: np.vectorize(np.polyval, excluded=[0])(c, [1.0, 2.0]), real(3)),
    case(lambda a: np.vectorize(lambda n: sum([a] * n))([1, 2]), real()),
    case(lambda x, y: np.vectorize(np.dot, signature="(n),(n)->()")(x, y), real(2, 3), real(3)),
    case(lambda x: np.trim_zeros(np.pad(x, 1), "f"), real(2)),
    case(lambda x: np.real_if_close(x * (1 + 0j)), real(2)),
    case(np.real_if_close, complex_(2)),
    case(np.logspace, real(), real(), 3, base=positive(2), axis=-1).without(check_memory_order),
    case(np.logspace, real(), 2.0, 3, endpoint=False),
    case(np.geomspace, positive(2), positive(), 4, axis=1),
    case(np.geomspace, exactly(-1.0), exactly(-8.0), 3, endpoint=False),
    case(np.geomspace, complex_(), complex_(), 3),
    case(np.emath.power, exactly([-1.5, 2.0]), real()),
    case(np.emath.logn, positive(), exactly([-1.5, 2.0])),
    *[
        case(getattr(np.emath, name), exactly([-1.5, 0.5]))
        for name in ("sqrt", "log", "log2", "log10", "arccos", "arcsin", "arctanh")
    ],
]
MISTAKES = [
    case(np.select, [MASK], [real(3), real(3)]),
    case(np.select, [np.ones(3)], [real(3)]),
    case(np.choose, [0, 2], real(2, 2)),
    case(np.choose, [0, -1], real(2, 2)),
    case(np.choose, np.zeros(2), real(2, 2)),
    case(np.insert, real(2), 5, 1.0),
    case(np.apply_along_axis, np.sum, 1, real(0, 2)),
    case(np.geomspace, exactly(0.0), 1.0),
    case(lambda x: KINKED(x), real(0)),
    case(lambda x: np.vectorize(lambda t: t * np.ones(2))(x), real(2)),
]


@each(CASES)
def test_rule(case):
    check(case)


@each(MISTAKES)
def test_a_mistake_raises_what_numpy_raises(case):
    check_mistake(case)


def test_a_choice_that_is_not_selected_adds_nothing():
    with np.errstate(invalid="ignore"):
        slopes = fwdgrad.grad(lambda x: np.select([x > 0], [np.sqrt(x)], x).sum())(np.r_[-1.0, 4])
    assert_array_equal(slopes, [1, 0.25])


@pytest.mark.parametrize("view", [np.trim_zeros, np.real_if_close])
@pytest.mark.filterwarnings("ignore::fwdgrad.SingularPointWarning")
def test_a_write_to_the_result_reaches_the_argument(view):
    def f(x):
        view(x)[-1] *= 3
        return x

    assert_array_equal(fwdgrad.deriv(f)(np.array([0.0, 1, 2])), [1, 1, 3])


def test_a_vectorized_function_can_be_differentiated_directly():
    assert_allclose(fwdgrad.deriv(KINKED)(np.array([-1.0, 3])), [np.cos(1), 6])
    assert type(KINKED) is np.vectorize


def test_vectorize_leaves_other_types_to_numpy():
    def f(x):
        assert_array_equal(np.vectorize(str.upper)(["a", "bc"]), ["A", "BC"])
        return x * np.vectorize(len)(["a", "bc"])

    assert_array_equal(fwdgrad.deriv(f)(1.0), [1, 2])


def test_frompyfunc_is_refused():
    with pytest.raises(fwdgrad.DifferentiationError):
        fwdgrad.deriv(lambda x: np.frompyfunc(kinked, 1, 1)(x))(np.ones(2))
