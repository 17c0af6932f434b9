"""Programs in which a body that is recorded once could differ from one that runs each time."""

import itertools
import math
from types import SimpleNamespace

import numpy as np
import pytest
from backends import needs_compiler
from numpy.testing import assert_allclose
from scipy import special

from fwdgrad import jit, value_and_grad

pytestmark = [needs_compiler, pytest.mark.filterwarnings("ignore:fwdgrad.jit runs")]

X = np.array([1.0, -2, 3, 4, -5, 6, 7, -8, 9, 10, -11, 12])
STEPS = range(len(X))
PROGRAMS = []


def program(f):
    PROGRAMS.append(f)
    return f


@program
def a_flag_that_is_true(x):
    found = False
    for i in STEPS:
        if x[i] > 11.5:
            found = True
    return x.sum() if found is True else x[0]


@program
def pairs_of_different_objects(x):
    points, total = [x[i] * np.ones(2) for i in STEPS], 0.0
    for p in points:
        for q in points:
            if p is not q:
                total += p @ q
    return total


@program
def which_buffer_is_in_front(x):
    first = x * 1
    u, v = first, x * 0
    for _ in STEPS:
        v[:] = u * 0.9 + 1
        u, v = v, u
    return u[0] if u is first else -u[0]


@program
def writes_to_the_rows_of_a_growing_slice(x):
    matrix = np.outer(x, x)
    for i in STEPS:
        for row in matrix[:i]:
            row[0] *= x[i] / 9
    return matrix.sum()


@program
def a_list_that_grows_under_its_loop(x):
    todo, total = list(x), 0.0
    for k, item in enumerate(todo):
        total += item
        if k < 3:
            todo.append(item * 2)
    return total


@program
def an_endless_loop_on_the_other_side(x, step=0.0):
    if x[0] > 100:
        t = 0.0
        while t < 1:
            t += step
    return x.sum()


@program
def an_array_of_integers_or_floats(x):
    y = 1 if x[0] > 0 else 2.5
    pair = np.array([y, y])
    pair[0] = 0.5
    return pair @ x[:2]


@program
def the_type_of_a_sum(x):
    total = 0
    for i in STEPS:
        total = total + (x[i] if isinstance(total, int) else 2 * x[i])
    return total


@program
def an_integer_that_a_float_would_round(x):
    n = 0
    for i in STEPS:
        n = n + 2**60 + 1 if i < 3 else n
        if x[i] > 100:
            n = 0.5
    return n % 7 * x[0]


@program
def a_quotient_of_such_integers(x):
    n, total = 2**55, 0.0
    for i in STEPS:
        n += 1
        total += (n / 3 - 2**55 / 3) * x[i]
    return total


@program
def pythons_booleans_or_numpys(x):
    count = 0
    for i in STEPS:
        flag = True if x[i] > 0 else x[i] > -3
        count += flag + flag
    return count * x[0]


@program
def an_array_without_axes_or_a_scalar(x):
    total = np.array(1.0) if x[0] > 0 else x[1]
    alias = total
    total += 1
    return alias * x[2]


@program
def a_write_that_depends_on_memory_order(x):
    matrix = np.outer(x[:3], x[3:6])
    if x[0] > 0:
        matrix = matrix.T * 2
    matrix.reshape(-1)[1] = 7.0
    return matrix.sum()


@program
def an_exact_sum(x):
    return math.fsum(np.concatenate([[1e20], x, [-1e20]]))


@program
def a_special_function_of_an_integer(x):
    return sum(special.eval_laguerre(i - 2, X[i] / 12) * x[i] for i in STEPS)


@program
def an_object_inside_another(x):
    inner = SimpleNamespace(v=x[0])
    outer = SimpleNamespace(v=inner)
    for i in STEPS:
        inner = SimpleNamespace(v=inner.v + x[i])
        outer = SimpleNamespace(v=inner)
    inner.v = 3 * x[1]
    return outer.v.v


@program
def a_loop_that_ends_by_stop_iteration(x):
    numbers, total = iter([1, 2, 3]), x[0]
    try:
        while True:
            total = total + next(numbers)
    except StopIteration:
        return -total


@program
def a_histogram_and_a_mask_as_state(x):
    counts, seen = np.zeros(4, int), np.zeros(4, bool)
    for i in STEPS:
        k = int(x[i]) % 4
        counts[k] += 1
        seen[k] = x[i] > 0
    return (counts + seen) @ x[:4]


@program
def all_indices_of_a_matrix(x):
    matrix, total = np.outer(x[:4], x[4:9]), 0.0
    for i, j in np.ndindex(matrix.shape):
        total += matrix[i, j] * (i - j)
    return total


@pytest.mark.parametrize("f", PROGRAMS)
@pytest.mark.filterwarnings("ignore::fwdgrad.SingularPointWarning")
def test_it_gives_what_python_gives(f):
    compiled, derivative = jit(f), jit(value_and_grad(f))
    for x in (X, -X, X):
        assert_allclose(compiled(x), f(x.copy()), rtol=1e-12)
        value, gradient = derivative(x)
        assert_allclose(value, f(x.copy()), rtol=1e-12)
        assert_allclose(gradient, value_and_grad(f)(x)[1], rtol=1e-12)


def by_iterator():
    numbers = itertools.count()
    return lambda: next(numbers)


def by_out():
    count = np.zeros(1)
    return lambda: np.add(count, 1, out=count)[0]


def by_class_attribute():
    class Counter:
        count = 0

    def advance():
        Counter.count += 1
        return Counter.count

    return advance


@pytest.mark.parametrize("counter", [by_iterator, by_out, by_class_attribute])
def test_a_second_attempt_does_not_count_twice(counter):
    def run(wrap):
        count = counter()

        def f(x):
            total = count() * 1.0
            for i in STEPS:
                total += x[
                    i - 1 : i + 2
                ].sum()  # empty at first, which the recording did not expect
            return total

        return wrap(f)(X)

    assert run(jit) == run(lambda f: f)
