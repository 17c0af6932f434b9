"""The methods and keywords of ufuncs, and the keywords that reductions have from them."""

import numpy as np
from checker import case, check, check_mistake, complex_, each, exactly, positive, real
from numpy.testing import assert_allclose

from fwdgrad import grad, jacfwd

MASK = np.array([[True, False, True], [False, True, True]])
HOLES = exactly([[1.0, np.nan, 3.0], [np.inf, -2.0, 0.5]])
FOLDING = [np.add, np.multiply, np.maximum, np.fmin, np.logaddexp, np.hypot, np.subtract, np.divide]

CASES = [
    *[case(f.reduce, positive(3, 2)) for f in FOLDING],
    *[case(f.reduce, positive(2, 3), 1, None, None, True, 1.5, MASK) for f in FOLDING],
    *[case(f.accumulate, positive(2, 5), axis=-1) for f in FOLDING],
    *[
        case(f.reduceat, real(2, 6), [0, 3, 2, 2, 4], axis=1)
        for f in (np.add, np.minimum, np.subtract, np.hypot)
    ],
    case(np.power.reduce, positive(3, 2)),  # along the last axis, NumPy is wrong with AVX-512
    case(np.logaddexp.reduce, real(2, 3, 2), axis=(2, 0)),
    case(np.hypot.reduce, real(2, 3), axis=None),
    case(np.hypot.reduce, real(1)),
    case(np.hypot.reduce, exactly([-3.0]), initial=None),
    case(lambda x: np.hypot.reduce(x[1:], initial=x[0]), exactly([0.0, 0.0, 0.0, 1.0])),
    case(np.hypot.accumulate, exactly([-1.0, 0.0, 0.0, 2.0])),
    case(lambda x: np.hypot.reduce(x) ** 2, exactly([0.0, 0.0])),
    case(np.logaddexp.reduce, real(0, 2)).where_not_finite(0),
    case(np.divide.reduce, complex_(3), initial=2.0),
    case(np.add.reduce, real(3), dtype=complex),
    case(np.subtract.outer, real(2), real(2, 3)),
    case(np.multiply.outer, [1, 2], complex_(2)),
    case(np.add, real(3), 1, dtype=complex),
    case(np.multiply, real(2, 3), real(3), dtype=np.float32, order="F"),
    case(np.exp, real(3), signature="D->D", casting="safe"),
    case(np.matmul, real(2, 3), real(3), dtype=complex),
    case(lambda x: np.log(x, out=np.zeros_like(x), where=x > 0), real(5)),
    *[case(f, HOLES, where=MASK) for f in (np.sum, np.prod, np.mean, np.var, np.std)],
    *[case(f, real(2, 3), 1, where=MASK, keepdims=True) for f in (np.mean, np.std)],
    *[case(f, HOLES, 0, where=MASK, initial=0.7) for f in (np.sum, np.prod, np.max, np.min)],
    *[case(lambda x, y, f=f: f(x, initial=y), real(0), real()) for f in (np.sum, np.max)],
    case(lambda x: x.max(axis=1, keepdims=True, initial=0.1), real(3, 2)),
    case(lambda x: np.mean(x, where=x > 0), real(6)),
    case(lambda x, m: np.var(x, 1, mean=m, ddof=1), real(2, 3), real(2, 1)),
]

MISTAKES = [
    case(np.subtract.reduce, real(2, 3), axis=None),
    case(np.maximum.reduce, real(0, 3)),
    case(np.add.reduce, real(0), initial=None),
    case(np.add.accumulate, real(2, 3), axis=None),
    case(np.add.reduceat, real(2, 3), [0, 7]),
    case(np.sin.reduce, real(2, 3)),
    case(lambda x: np.max(x, where=x > 0), real(2, 3)),
    case(np.sum, real(2, 3), where=np.ones(3)),
    case(np.add, real(2, 3), 1, dtype=int),
    case(np.add, real(2, 3), 1, dtype=np.float32, casting="safe"),
]


@each(CASES)
def test_rule(case):
    check(case)


@each(MISTAKES)
def test_a_mistake_raises_what_numpy_raises(case):
    check_mistake(case)


def test_the_initial_value_shares_a_tie_with_the_selected_entries_only():
    found = grad(lambda x: np.max(x[1:], initial=x[0], where=[True, True, False]))(np.ones(4))
    assert_allclose(found, [1 / 3, 1 / 3, 1 / 3, 0])


def test_a_running_maximum_follows_the_record_holder():
    x = np.random.default_rng(0).normal(size=37)
    holders = [np.argmax(x[: i + 1]) for i in range(len(x))]
    assert_allclose(jacfwd(np.maximum.accumulate)(x), np.eye(37)[holders])
