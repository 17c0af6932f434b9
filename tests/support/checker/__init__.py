"""The one checker for every rule. A test module lists its cases, one line for each rule:

    CASES = [
        case(np.sum, real(2, 3), axis=-1, keepdims=True),
        case(np.concatenate, [real(2), np.ones(3), complex_(1)]),
        case(lambda x: x[::2], exactly([0.0, 1.0, 0.0])),
    ]

    @each(CASES)
    def test_rule(case):
        check(case)

A marker (`real`, `positive`, `complex_`, `exactly`, `python`) stands for an argument that is
differentiated, also inside a list, tuple or keyword. Every other argument is a constant.

A value that is infinite or NaN has no finite differences, so its case states the tangent:

    case(np.sort, exactly([np.inf, 1.0])).where_not_finite(lambda v: v[::-1])
"""

# ruff: noqa: F401

from .cases import (
    OLDER_LIBRARY,
    case,
    complex_,
    each,
    exactly,
    is_too_new,
    positive,
    python,
    real,
    since,
)
from .checks import (
    check,
    check_arguments_are_unmodified,
    check_batched,
    check_batched_twice,
    check_compiled,
    check_first_order,
    check_forward_over_reverse,
    check_memory_order,
    check_mistake,
    check_second_order,
    check_single_precision,
    check_spellings,
    check_transposed,
    check_warnings,
)
from .modes import cotangents, directions, forward, pull, push_two
from .nested import assert_close, assert_same_value, epsilon, leaves, map_leaves, outline, varies
