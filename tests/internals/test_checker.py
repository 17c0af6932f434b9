"""The checker passes right rules and fails wrong ones, also beside values that are not finite."""

import numpy as np
import pytest
from checker import (
    case,
    check_compiled,
    check_first_order,
    check_forward_over_reverse,
    check_second_order,
    check_transposed,
    exactly,
)

from fwdgrad.extend import def_linear, defjvp, deftranspose, primitive, scale

pytestmark = pytest.mark.filterwarnings("ignore:.* encountered in")


# ----- Transposes -----

TRANSPOSE_CHECKS = pytest.mark.parametrize("check", [check_transposed, check_forward_over_reverse])


def weighted_squares(weights, transpose):
    """The case of ``weights * x**2``, in which the product with the weights has this transpose."""
    weights = np.array(weights)
    weighted = primitive(lambda x: weights * x)
    def_linear(weighted)
    deftranspose(weighted, lambda u, x: transpose(u, weights))
    return case(lambda x: weighted(x**2), exactly([0.5, 1.5, 2.0]))


@TRANSPOSE_CHECKS
@pytest.mark.parametrize("weight", [1.0, np.inf, np.nan])
def test_a_right_transpose_passes(check, weight):
    check(weighted_squares([weight, 2.0, 3.0], scale))


@TRANSPOSE_CHECKS
@pytest.mark.parametrize("weight", [1.0, np.inf, np.nan])
def test_a_wrong_transpose_fails_whatever_is_beside_it(check, weight):
    wrong = weighted_squares([weight, 2.0, 3.0], lambda u, w: scale(u, w * [1, 1, 1.001]))
    with pytest.raises(AssertionError, match=" != "):
        check(wrong)


@TRANSPOSE_CHECKS
@pytest.mark.parametrize("weight", [np.inf, np.nan])
def test_a_transpose_that_makes_nan_of_a_zero_cotangent_fails(check, weight):
    with pytest.raises(AssertionError, match="the cotangent of finite tangents is"):
        check(weighted_squares([weight, 2.0, 3.0], np.multiply))


@TRANSPOSE_CHECKS
def test_an_infinite_transpose_of_a_finite_map_fails(check):
    wrong = weighted_squares([1.0, 2.0, 3.0], lambda u, w: scale(u, w * [np.inf, 1, 1]))
    with pytest.raises(AssertionError, match="the cotangent of finite tangents is"):
        check(wrong)


@TRANSPOSE_CHECKS
@pytest.mark.parametrize("weights", [[np.nan, 2.0, 3.0], [np.nan] * 3])
def test_a_transpose_that_hides_a_nan_fails(check, weights):
    with pytest.raises(AssertionError, match="the cotangent is finite"):
        check(weighted_squares(weights, lambda u, w: u * np.nan_to_num(w)))


# ----- Tangents of values that are not finite -----

ORDERS = pytest.mark.parametrize("check", [check_first_order, check_second_order])
NOT_FINITE = pytest.mark.parametrize("offset", [np.inf, np.nan])


def shifted(offset, slopes):
    """The case of ``x + [offset, 0]``, with a rule that claims these slopes."""
    shift = primitive(lambda x: x + np.array([offset, 0.0]))
    defjvp(shift, lambda g, ans, x: scale(g, np.array(slopes)))
    return case(shift, exactly([0.5, 1.5]))


@ORDERS
@NOT_FINITE
def test_a_stated_tangent_passes(check, offset):
    check(shifted(offset, [1.0, 1.0]).where_not_finite(lambda v: v))
    check(shifted(offset, [0.0, 1.0]).where_not_finite(0))
    check(shifted(offset, [np.nan, 1.0]).where_not_finite(np.nan))


@ORDERS
@NOT_FINITE
def test_a_case_must_state_the_tangent(check, offset):
    with pytest.raises(AssertionError, match="where_not_finite"):
        check(shifted(offset, [1.0, 1.0]))


@ORDERS
@NOT_FINITE
@pytest.mark.parametrize("slope", [0.0, 1.01, np.inf, np.nan])
def test_a_wrong_tangent_fails(check, offset, slope):
    with pytest.raises(AssertionError, match="Not equal"):
        check(shifted(offset, [slope, 1.0]).where_not_finite(lambda v: v))


@ORDERS
def test_a_stated_tangent_does_not_excuse_a_finite_value(check):
    with pytest.raises(AssertionError, match="Not equal"):
        check(shifted(np.inf, [0.0, 0.0]).where_not_finite(0))


@ORDERS
def test_an_input_that_is_not_traced_has_a_zero_tangent(check):
    check(case(np.add, exactly([np.inf, 1.0]), exactly([1.0, 2.0])).where_not_finite(np.add))


# ----- Compiling -----


def branching(x):
    return {True: x**2, False: -x}[bool(x >= 1)]  # a key needs a guard, and an `if` would not


def test_a_function_that_is_recorded_once_passes():
    check_compiled(case(branching, exactly(2.0)))


@pytest.mark.filterwarnings("ignore::fwdgrad.SingularPointWarning")
def test_a_function_that_is_recorded_twice_fails():
    with pytest.raises(AssertionError, match="ran the Python function again"):
        check_compiled(case(branching, exactly(1.0)))


@pytest.mark.filterwarnings("ignore::fwdgrad.SingularPointWarning")
def test_a_case_may_say_that_it_is_recorded_twice():
    check_compiled(case(branching, exactly(1.0)).recording_twice())


def test_a_case_may_not_say_so_without_need():
    with pytest.raises(AssertionError, match="1 runs, not 2"):
        check_compiled(case(branching, exactly(2.0)).recording_twice())
