import numpy as np
import pytest
from checker import case, check, check_mistake, complex_, each, exactly, positive, python, real

import fwdgrad

RANGES = [
    case(lambda a, h: np.arange(a, 4.05, h), real(), positive()),
    case(lambda stop, h: np.arange(stop, None, h), exactly(2.5), exactly(0.7)),
    case(lambda h: np.arange(1, stop=4.05, step=h) + len(np.arange(3 * h)), positive()),
]
CASES = [
    # The limits decide the shape, so jit guards their exact values, and not just the length.
    *[one.recording_twice() for one in RANGES],
    case(lambda x: sum(value * (i - j) for (i, j), value in np.ndenumerate(x)), real(2, 3)),
    case(lambda x: x * np.empty_like(x, shape=(4,)).size, real(3)),
    case(np.zeros_like, real(2, 3)),
    case(np.zeros_like, python(complex_())),
    case(np.ones_like, real(2), int, shape=(1, 3)),
    case(np.full_like, complex_(2), 3),
    # NumPy hands over the call only if the prototype is traced.
    case(lambda x: np.full_like(x, x[0, 1]), real(2, 3)),
    case(lambda x: np.full_like(x, [x[0, 0], 1.0, 2.0], complex), real(2, 3)),
    case(lambda x: np.full_like(x, fill_value=x, shape=(2, 3), order="F"), real(1, 1, 3)),
    case(lambda x: np.full_like(x.transpose(1, 2, 0), x[:, 0].T).ravel("K"), real(2, 3, 4)),
    case(lambda x: np.full((2, 3), x), real(3)),
    case(lambda x: np.full(2, x, complex, "F"), real()),
    case(lambda x: np.asarray([x, 2 * x], complex), real(2)),
    case(lambda x: np.asanyarray([x[0], 1]), real(2)),
    case(lambda x: np.asarray_chkfinite([x[1], x[0]]), real(2)),
    case(lambda x: np.ascontiguousarray(x.T).ravel("K"), real(2, 3)),
    case(lambda x: np.asfortranarray(x).ravel("K"), real(2, 3)),
    case(lambda x: np.require(x, complex, "F").ravel("K"), real(2, 3)),
    case(lambda x: np.fromfunction(lambda i, j: x * i + j, (2, 3)), real()),
    case(lambda x: np.array([[1, 2], [0, 3]]).T.dot(x), real(2)),
    case(np.linspace, python(real()), python(real())),
    case(np.linspace, 0, real(), 4, retstep=True),
    case(np.linspace, real(2, 1), complex_(3), 4, False, True, axis=-1),
    case(np.linspace, [0.5, 1.0], real(), 3, dtype=np.float32),
    case(np.linspace, real(), 20, 3, dtype=int),
    case(np.linspace, exactly(1.0), exactly(1.0), 3),
    case(np.linspace, real(), real(), 1, retstep=True).where_not_finite(0),  # there is no step
    case(np.linspace, real(), real(), 1, endpoint=False),
    case(np.linspace, real(2), real(), 0),
]
MISTAKES = [
    case(np.zeros_like, real(2), order="X"),
    case(lambda x: np.full_like(x, x[:2]), real(3)),
    case(np.linspace, real(), 1, -1),
    case(np.linspace, real(), 1, 2.0),
    case(np.linspace, real(2), real(3)),
]


@pytest.mark.parametrize("func", [np.zeros_like, np.ones_like, np.empty_like])
@pytest.mark.parametrize("order", "KACF")
def test_an_array_like_a_traced_one_is_plain_and_has_numpys_layout(func, order):
    made = []

    def f(x):
        made.append(func(x.transpose(1, 2, 0), order=order))
        return x

    x = np.ones((2, 3, 4), np.float32)
    f(x)
    fwdgrad.deriv(f)(x)
    expected, found = made
    assert isinstance(found, np.ndarray) and found.flags.writeable
    assert (found.dtype, found.shape, found.strides) == (x.dtype, expected.shape, expected.strides)


def test_the_ends_of_linspace_are_exact():
    points, _ = fwdgrad.jvp(lambda x: np.linspace(0.1, x, 50), (0.3,), (1.0,))
    np.testing.assert_array_equal(points, np.linspace(0.1, 0.3, 50))


@each(CASES)
def test_rule(case):
    check(case)


@each(MISTAKES)
def test_a_mistake_raises_what_numpy_raises(case):
    check_mistake(case)
