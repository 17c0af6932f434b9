import numpy as np
import pytest
from checker import (
    assert_same_value,
    case,
    check,
    check_mistake,
    complex_,
    each,
    exactly,
    python,
    real,
)

import fwdgrad
from fwdgrad.numpy.movers import move
from fwdgrad.numpy.numpy_boxes import ArrayBox
from fwdgrad.tracer import Trace

MOVERS = [
    case(np.tile, real(2, 3), (2, 1, 2)),
    case(np.tile, python(real()), 3),
    case(np.tile, complex_(2), 0),
    case(np.repeat, real(2, 2), 2),
    case(np.repeat, complex_(2, 3), [1, 0, 2], axis=1),
    case(np.diag, real(3), -1),
    case(np.diag, complex_(3, 4), k=1),
    case(np.diagflat, real(2, 2), 1),
    case(np.delete, real(2, 3), [0, -1]),
    case(np.delete, real(2, 4), slice(None, None, 2), axis=1),
    case(np.delete, real(3), np.array([True, False, True])),
    case(np.resize, real(2, 2), (3, 3)),
    case(np.resize, real(0), 2),
    case(np.pad, real(2, 3), (4, 1), "reflect"),
]
CASES = [
    *MOVERS,
    case(np.flipud, real(3)),
    case(np.fliplr, complex_(2, 3)),
    *[case(np.rot90, real(2, 3, 4), k, axes=(-1, 1)) for k in range(-1, 4)],
    case(np.rot90, real(2, 3)),
    case(np.triu, real(2, 3, 4), 1),
    case(np.triu, exactly([[1, 2], [np.nan, 3]])),
    case(np.tril, complex_(3), k=-1),
    case(np.take, real(2, 3), 4),
    case(np.take, real(2, 3), [[0, -1], [2, 2]], axis=-1),
    case(np.take, complex_(2, 3), [-4, 7], 1, mode="wrap"),
    case(np.take, real(3, 2), [-1, 7], 0, mode="clip"),
    case(np.take, real(3, 2), 5, 0, mode="clip"),
    case(np.take, real(3), np.array([True, False])),
    case(np.take, real(3), []),
    case(np.take, real(), 0),
    case(lambda x: x.take([2, 0], axis=1).ravel("K"), real(2, 3)),
    case(np.compress, [0, 1, 1], real(2, 3)),
    case(np.compress, [True, False, False, False], complex_(2, 3), axis=1),
    case(lambda x: x.compress(x > 0), real(6)),
]
MISTAKES = [
    case(np.repeat, real(3), [1, 2]),
    case(np.diag, real(2, 2, 2)),
    case(np.delete, real(3), 3),
    case(np.fliplr, real(3)),
    case(np.rot90, real(2, 2), axes=(0, -2)),
    case(np.triu, real()),
    case(np.take, real(3), 3),
    case(np.take, real(3), np.array([1.0])),
    case(np.take, real(3), 0, axis=1),
    case(np.take, real(3), 0, mode="nearest"),
    case(np.take, real(0), [0], mode="wrap"),
    case(np.compress, [0, 0, 1], real(2)),
    case(np.compress, [[1]], real(2)),
]


class Expanding(Trace):
    """Runs the expansion of a primitive in its place."""

    def process(self, op, args, kwargs):
        return op.expansion(*[x._value if self.owns(x) else x for x in args], **kwargs)


def three_parts(a, b):
    return np.insert(a, [0, 2], b), np.diag(b), a[1]


@each([*MOVERS, case(lambda a, b: move(three_parts, a, b), real(3), real(2))])
def test_the_expansion_of_a_mover_equals_the_mover(case):
    inputs = case.inputs()
    with Expanding() as trace:
        found = case(*[ArrayBox(x, trace) for x in inputs])
    assert_same_value(found, case(*inputs), "the expansion")


def test_a_traced_count_is_refused():
    with pytest.raises(fwdgrad.DifferentiationError, match="repeat"):
        fwdgrad.deriv(lambda x: np.repeat(x, x))(np.ones(2))


@each(CASES)
def test_rule(case):
    check(case)


@each(MISTAKES)
def test_a_mistake_raises_what_numpy_raises(case):
    check_mistake(case)


class Following(Trace):
    """Follows values of any dtype, as `jit` does, and never gives one up."""

    def box(self, x):
        return ArrayBox(x, self)

    def process(self, op, args, kwargs):
        return self.box(op(*[x._value if self.owns(x) else x for x in args], **kwargs))


@pytest.mark.parametrize("mode", ["raise", "wrap", "clip"])
@pytest.mark.parametrize("indices", [np.array([[2, -1]], np.int32), np.int64(-2), 1])
def test_take_follows_traced_indices(indices, mode):
    x = np.arange(6.0).reshape(2, 3)
    with Following() as trace:
        found = np.take(trace.box(x), trace.box(indices), 1, mode=mode)
    assert_same_value(found._value, np.take(x, indices, 1, mode=mode), "take")
