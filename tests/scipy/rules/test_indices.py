"""SciPy's functions that return only indices or ranks."""

import numpy as np
from checker import case, check, check_first_order, each, exactly, real
from numpy.testing import assert_array_equal

from fwdgrad import grad, jit
from fwdgrad.scipy import optimize, signal, stats

WAVE = [0.0, 2.0, 1.0, 3.0, 0.5]

WITH_A_CALLBACK = case(signal.argrelextrema, exactly(WAVE), np.greater)  # jit runs it uncompiled
COMPILED = [
    case(signal.argrelmax, exactly(WAVE), order=2),
    case(signal.argrelmin, exactly(WAVE)),
    case(signal.find_peaks, exactly(WAVE), distance=3),
    case(stats.rankdata, real(2, 3), axis=1),
    case(optimize.linear_sum_assignment, real(2, 3)),
]
CASES = [*COMPILED, WITH_A_CALLBACK]


@each(COMPILED)
def test_rule(case):
    check(case)


def test_a_comparator():
    check_first_order(WITH_A_CALLBACK)


def test_compiled_code_follows_the_peaks():
    slopes = jit(grad(lambda x: np.sum(x[signal.find_peaks(x)[0]] ** 2)))
    assert_array_equal(slopes(np.array(WAVE)), [0, 4, 0, 6, 0])
    assert_array_equal(slopes(-np.array(WAVE)), [0, 0, -2, 0, 0])
