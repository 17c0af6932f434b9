import numpy as np
from checker import case, check, check_mistake, complex_, each, exactly, positive, python, real

UNEVEN = [0.0, 0.7, 1.9, 2.5]

CASES = [
    case(np.diff, real(4)),
    case(np.diff, complex_(4, 2), 2, 0),
    case(np.diff, real(2), 0, prepend=1.0),
    case(np.diff, real(2), 3),
    case(np.diff, real(2, 3), prepend=python(real()), append=real(2, 2)),
    case(np.diff, [1, 2], 1, -1, real(), 3),
    case(np.ediff1d, real(2, 2)),
    case(np.ediff1d, complex_(3), real(2, 1), python(real())),
    case(np.ediff1d, real(0), to_begin=[1, 2]),
    case(np.gradient, real(2)),
    case(np.gradient, complex_(3, 4), edge_order=2),
    case(np.gradient, real(3, 2), python(positive())),
    case(np.gradient, [1, 4, 9], positive()),
    case(np.gradient, real(2, 4), UNEVEN, axis=-1),
    case(np.gradient, real(3), np.array([5, 3, 2], np.uint8)),
    case(np.gradient, exactly([1, np.nan, 2]), [0, 2, 4]).where_not_finite(
        lambda v: np.gradient(v, 2)
    ),
    case(np.gradient, real(3, 2, 4), exactly(UNEVEN), positive(), axis=(2, 0), edge_order=2),
    case(np.gradient, complex_(4), exactly([0, 1, 2, 3])),
    case(np.gradient, real(3), exactly([0, 1, 2]), edge_order=2),
    case(np.gradient, real(2), exactly([0, 2])),
]
MISTAKES = [
    case(np.diff, real()),
    case(np.diff, real(3), -1),
    case(np.diff, real(2, 3), prepend=real(3)),
    case(np.ediff1d, real(3), 1j),
    case(np.gradient, real(1)),
    case(np.gradient, real(2), edge_order=2),
    case(np.gradient, real(5), edge_order=3),
    case(np.gradient, real(3), [0, 1]),
    case(np.gradient, real(3, 3), [0, 1, 2]),
]


@each(CASES)
def test_rule(case):
    check(case)


@each(MISTAKES)
def test_a_mistake_raises_what_numpy_raises(case):
    check_mistake(case)
