import numpy as np
from checker import case, check, check_mistake, complex_, each, exactly, real

MODES = ["constant", "edge", "wrap", "reflect", "symmetric", "linear_ramp"]
MODES += ["mean", "median", "maximum", "minimum"]

CASES = [
    *[case(np.pad, real(3, 4), ((1, 2), (9, 0)), mode) for mode in MODES],
    *[case(np.pad, complex_(3), 2, mode=mode) for mode in MODES],
    *[case(np.pad, real(1, 2), (2, 1), mode) for mode in MODES],
    *[case(np.pad, real(0, 2), ((0, 0), (1, 1)), mode) for mode in MODES],
    *[
        case(np.pad, real(length, 2), [[1, 11], [6, 1]], mode, reflect_type="odd")
        for length in (1, 2, 4)
        for mode in ("reflect", "symmetric")
    ],
    *[case(np.pad, real(4, 3), 1, mode, stat_length=((2, 3), (1, 7))) for mode in MODES[-4:]],
    case(np.pad, exactly([[1, np.nan, 2], [5, 3, 4]]), ((0, 0), (1, 1)), "median").where_not_finite(
        lambda v: np.pad(v, ((0, 0), (1, 1)), constant_values=np.nan)
    ),
    case(np.pad, real(2), 0),
    case(np.pad, real(), 1),
    case(np.pad, real(2), 1, constant_values=5.0),
    # NumPy hands over the call only if the array is traced.
    case(lambda x: np.pad(x, [[1], [2]], constant_values=((x[0, 0], 2), (3, x[1, 0]))), real(2, 2)),
    case(lambda x: np.pad(x, 1, constant_values=x[0].real), complex_(2, 2)),
    case(lambda x: np.pad(x, (2, 3), "linear_ramp", end_values=(4, x.sum())), real(2, 2)),
    case(lambda x: np.pad(x, 2, "empty")[2:-2], real(3)),
    case(lambda x: np.pad(x.T, 1).ravel("K"), real(2, 3)),
]
MISTAKES = [
    case(np.pad, real(2), -1),
    case(np.pad, real(2), 1.0),
    case(np.pad, real(2), (1, 2, 3)),
    case(np.pad, real(2), 1, "nearest"),
    case(np.pad, real(2), 1, "edge", constant_values=1),
    case(np.pad, real(2), 1, "maximum", stat_length=0),
    case(np.pad, real(0), 1, "wrap"),
]
if np.lib.NumpyVersion(np.__version__) >= "2.4.0":
    CASES += [case(np.pad, real(2, 1, 2), {0: 1, -1: (0, 2)})]


@each(CASES)
def test_rule(case):
    check(case)


@each(MISTAKES)
def test_a_mistake_raises_what_numpy_raises(case):
    check_mistake(case)
