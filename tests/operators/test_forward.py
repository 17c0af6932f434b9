"""Forward mode: calling conventions, results, nesting, threads and values that outlive a trace."""

import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fwdgrad import DifferentiationError, deriv, jvp, make_jvp, stop_gradient

X = np.array([0.5, -1.0, 2.0])
V = np.array([1.0, 2.0, 3.0])


def test_argnum_and_keywords():
    def f(a, b, *, power):
        return a * b**power

    assert make_jvp(f, 1)(2.0, 3.0, power=2)(1.0) == (18.0, 12.0)
    assert make_jvp(f, -1)(2.0, 3.0, power=2)(1.0) == (18.0, 12.0)
    assert make_jvp(f, (1, 0))(2.0, 3.0, power=2)((1.0, 10.0)) == (18.0, 102.0)
    assert jvp(lambda a, b: a * b, (2.0, 3.0), (1.0, 10.0)) == (6.0, 23.0)


def test_any_keyword_name_reaches_the_function():
    assert deriv(lambda x, self, f, argnum: x * self * f * argnum)(1.0, self=2, f=3, argnum=5) == 30


def test_one_array_as_two_arguments_has_two_tangents():
    assert_array_equal(jvp(np.subtract, (X, X), (V, 3 * V))[1], -2 * V)


def test_the_product_can_be_applied_to_many_tangents():
    product = make_jvp(np.cumsum)(X)
    assert_array_equal([product(v)[1] for v in np.eye(3)], np.triu(np.ones((3, 3))))


def test_integers_are_differentiated_as_floats():
    assert deriv(lambda x: x**-1)(2) == -0.25
    assert deriv(lambda x: x * x * x)(np.int8(100)) == 30000
    assert_allclose(make_jvp(np.sqrt)(np.array([1, 4]))(np.array([1, 1]))[1], [0.5, 0.25])


@pytest.mark.parametrize("dtype", "efdgFDG")
def test_a_tangent_takes_the_dtype_of_its_value(dtype):
    value, tangent = make_jvp(lambda x: 2.0 * x * x)(X.astype(dtype))([1, 2, 3])
    assert_array_equal(value, (2 * X * X).astype(dtype), strict=True)
    assert_array_equal(tangent, (4 * X * V).astype(dtype), strict=True)


def test_complex_tangents_are_real_linear():
    product = make_jvp(lambda z: z * np.conj(z))(1 + 2j)
    assert (product(1)[1], product(1j)[1]) == (2, 4)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: x,
        lambda x: x + 1.0,
        lambda x: x[::-1],
        lambda x: x[0] + np.zeros(3),
        lambda x: X,
        stop_gradient,
    ],
)
def test_results_are_plain_writable_and_unshared(f):
    value, tangent = make_jvp(f)(X)(V)
    assert not np.shares_memory(value, tangent)
    for result in (value, tangent):
        assert type(result) is np.ndarray
        assert result.flags.writeable
        assert not np.shares_memory(result, X)
        assert not np.shares_memory(result, V)


def test_two_results_do_not_share_a_tangent():
    def f(x):
        y = np.sin(x)
        return y, y + 1

    assert not np.shares_memory(*make_jvp(f)(X)(V)[1])


def test_a_result_that_ignores_the_input_has_a_zero_tangent():
    constant = np.ones((2, 2), np.float32)
    assert_array_equal(deriv(lambda x: constant)(1.0), 0 * constant, strict=True)


def test_operators_can_be_pickled_and_used_as_methods():
    class Scaled:
        factor = 3.0
        slope = deriv(lambda self, x: self.factor * x * x, 1)

    assert Scaled().slope(2.0) == 12.0
    assert pickle.loads(pickle.dumps(deriv(deriv(np.exp))))(0.0) == 1.0


def test_a_product_can_be_pickled():
    assert pickle.loads(pickle.dumps(make_jvp(np.square)(3.0)))(1.0) == (9.0, 6.0)


def test_control_flow_and_printing(capsys):
    def f(x):
        print(f"{x:.2f}", "%.1f %d" % (x, x))  # noqa: UP031
        while x < 10:
            x = x * x
        return x

    assert deriv(f)(2.0) == 32.0
    assert capsys.readouterr().out == "2.00 2.0 2\n"


def test_augmented_assignment_rebinds_a_scalar():
    def f(x):
        total = first = x
        total *= x
        total += first
        return total

    assert deriv(f)(3.0) == 7.0


def test_only_the_function_itself_trips_errstate():
    with np.errstate(all="raise"):
        assert deriv(np.sqrt)(0.0) == np.inf
        with pytest.raises(FloatingPointError):
            deriv(np.log)(0.0)


def test_no_perturbation_confusion():
    assert deriv(lambda x: x * deriv(lambda y: x + y)(1.0))(1.0) == 1.0
    assert deriv(lambda x: x * deriv(lambda y: x * y)(2.0))(1.0) == 2.0
    assert deriv(lambda x: deriv(lambda y: x)(x))(3.0) == 0.0


def test_only_the_tangent_depends_on_the_outer_input():
    assert_allclose(deriv(lambda t: jvp(np.sin, (X,), (t * t * V,))[1])(0.5), np.cos(X) * V)


def test_fifth_derivative():
    f = np.sin
    for _ in range(5):
        f = deriv(f)
    assert_allclose(f(0.7), np.cos(0.7))


def test_stop_gradient_holds_at_every_level():
    assert deriv(lambda x: x * stop_gradient(x))(3.0) == 3.0
    assert deriv(deriv(lambda x: x * stop_gradient(x * x)))(3.0) == 0.0
    assert deriv(lambda x: x * stop_gradient({"a": [x]})["a"][0])(3.0) == 3.0


def test_overlapping_threads_are_independent():
    all_inside = threading.Barrier(4, timeout=60)

    def second(k):
        def f(x):
            all_inside.wait()
            return sum(k * x**3 for _ in range(50))

        return deriv(deriv(f))(1.0)

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(second, range(8))) == [300.0 * k for k in range(8)]


def test_the_function_may_use_threads_that_differentiate():
    def f(x):
        with ThreadPoolExecutor(2) as pool:
            return sum(pool.map(deriv(lambda y: x * x * y * y), [1.0, 2.0]))

    assert deriv(f)(1.0) == 12.0


def test_an_error_in_the_function_leaves_nothing_behind():
    def f(x):
        with pytest.raises(ValueError, match="reshape"):
            deriv(lambda y: (x * y * np.ones(3)).reshape(2))(1.0)
        return x * deriv(lambda y: x * y)(1.0)

    assert deriv(f)(3.0) == 6.0


@pytest.fixture
def logged():
    log = []
    deriv(lambda x: log.append(x * x) or x)(3.0)
    return log[0]


def test_a_logged_value_acts_as_a_plain_one(logged):
    assert float(logged) == pickle.loads(pickle.dumps(logged)) == 9.0
    assert type(np.sqrt(logged)) is np.float64
    assert_array_equal(np.array([logged]), [9.0])
    assert deriv(np.square)(logged) == 18.0


@pytest.mark.parametrize(
    "use", [lambda x, old: x * old, lambda x, old: x * np.sqrt(old), lambda x, old: old]
)
def test_a_logged_value_is_refused_in_a_later_trace(logged, use):
    with pytest.raises(DifferentiationError, match="earlier differentiation"):
        deriv(use)(3.0, logged)


def test_a_value_logged_by_an_inner_trace_keeps_its_outer_derivative():
    def f(x):
        log = []
        deriv(lambda y: log.append(x * x * y) or y)(2.0)
        return log[0]

    assert deriv(f)(3.0) == 12.0


def test_a_memory_mapped_argument(tmp_path):
    np.save(tmp_path / "x.npy", np.arange(3.0))
    x = np.load(tmp_path / "x.npy", mmap_mode="r")
    assert_allclose(deriv(lambda x: np.sin(x) * x)(x), np.cos(x) * x + np.sin(x))


def test_the_function_may_reuse_the_array_that_holds_the_direction():
    work = V.copy()

    def f(x):
        work[:] = 0
        return x**3

    assert_allclose(make_jvp(f)(X)(work)[1], 3 * X**2 * V)
