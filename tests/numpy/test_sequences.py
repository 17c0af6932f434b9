"""Operands that are neither arrays nor lists, but that NumPy takes all the same."""

import array
from collections import UserList, deque, namedtuple
from fractions import Fraction

import numpy as np
import pytest
from checker import case, check, real
from numpy.testing import assert_allclose
from scipy import optimize, special

from fwdgrad import DifferentiationError, grad, jacfwd, jit

X = np.array([1.0, 2.0])
Pair = namedtuple("Pair", "a b")


class Row(list):
    pass


def stored(values):
    y = np.zeros(2)
    y[:] = values
    y += values
    return y


def objects(parts):
    result = np.empty(2, object)
    result[0], result[1] = parts
    return result


USES = {
    "stack": lambda make, x: np.stack(make([x, x * x])),
    "concatenate": lambda make, x: np.concatenate(make([x, x * x])),
    "untraced": lambda make, x: np.vstack(make([np.ones(2), np.zeros(2)])) * x,
    "array": lambda make, x: np.array([make([x[0], x[1] ** 2])] * 3),
    "keyword": lambda make, x: np.average(x, weights=make([x[0], x[1] ** 2])),
    "ufunc": lambda make, x: np.sin(make([x[0], x[1] ** 2])),
    "operator": lambda make, x: x * make([x[0], x[1] ** 2]) + make([3.0, 4.0]) / x,
    "store": lambda make, x: stored(make([x[0], x[1] ** 2])),
    "scipy": lambda make, x: special.logsumexp(make([x[0], x[1] ** 2])),
}


@pytest.mark.parametrize("make", [deque, UserList, Row, Pair._make])
@pytest.mark.parametrize("use", USES)
def test_a_sequence_acts_as_a_list(make, use):
    check(case(lambda x: USES[use](make, x), real(2)))


@pytest.mark.parametrize("use", ["stack", "concatenate", "untraced"])
def test_joining_an_array_of_arrays(use):
    check(case(lambda x: USES[use](objects, x), real(2)))


@pytest.mark.parametrize("op", [np.multiply, np.add, lambda a, b: a * b, lambda a, b: b - a])
def test_traced_values_in_an_array_of_objects_are_not_taken_for_constants(op):
    with pytest.raises(DifferentiationError, match="object"):
        jacfwd(lambda x: op(x, objects([x[0], x[1]])))(X)


def test_a_vector_class_keeps_its_own_operators():
    class Vector(Pair):
        def __rmul__(self, factor):
            return Vector(factor * self.a, factor * self.b)

    assert_allclose(grad(lambda x: (x[0] * Vector(x[0], x[1])).b)(X), X[::-1])


def test_a_callback_gets_the_named_tuple_that_it_was_given():
    def root(x):
        return optimize.brentq(lambda t, p: p.a * t - p.b, 0, 9, args=(Pair(x[0], x[1]),))

    assert_allclose(grad(root)(X), [-2, 1])


@pytest.mark.parametrize("wrap", [lambda f: f, jit], ids=["eager", "jit"])
def test_fractions_and_the_array_module(wrap):
    def f(x):
        third = Fraction(1, 3)
        return x[0] * third * (x[1] > third) + np.sum(x * array.array("d", [1, 2]))

    assert_allclose(wrap(grad(f))(X), [4 / 3, 2])


def test_a_traced_scalar_has_an_array_namespace():
    assert grad(lambda x: x.__array_namespace__().sin(x))(np.float64(0)) == 1
