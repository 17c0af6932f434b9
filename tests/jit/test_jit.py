"""A compiled function gives what the uncompiled one gives, or raises what it raises."""

import array
import ctypes
import multiprocessing
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import toeplitz
from scipy.optimize import rosen, rosen_hess

from fwdgrad import deriv, hessian, jit, make_jvp
from fwdgrad.extend import defjvp, primitive
from fwdgrad.jit import record

pytestmark = pytest.mark.usefixtures("backend")

X = np.array([0.5, -1.0, 2.0, 0.3])


def test_python_runs_once_per_signature():
    calls = []
    compiled = jit(lambda x: calls.append(1) or deriv(np.tanh)(x))
    for x in (X, 2 * X, X[::-1], X[:2], X.astype(np.float32), 3 * X):
        result = compiled(x)
        assert result.dtype == x.dtype
        assert_allclose(result, np.cosh(x) ** -2, rtol=1e-5)
    assert len(calls) <= 4
    assert "for" in compiled.source(np.ones(10_000))


def test_results_are_not_overwritten_by_the_next_call():
    compiled = jit(lambda x: (x * 2, x, np.ones(2)))
    first = compiled(X)
    first[2][:] = 9.0
    second = compiled(X + 1)
    assert_array_equal(first[0], X * 2)
    assert_array_equal(second[2], np.ones(2))
    assert not np.shares_memory(first[1], X)


def test_branches_loops_and_masks_follow_the_data():
    def f(x):
        while np.sum(x * x) < 120:
            x = 1.5 * x
        return np.sum(x[x > 0] ** 3) if x[0] > 0 else x[int(abs(x[1])) % 4]

    compiled = jit(deriv(f))
    with pytest.warns(RuntimeWarning, match="uncompiled.*paths") as caught:
        for x in np.random.default_rng(0).normal(size=(40, 24)):
            assert_allclose(compiled(x), deriv(f)(x), rtol=1e-10)
    assert sum("uncompiled" in str(warning.message) for warning in caught) == 1


def test_scalars_and_static_arguments():
    compiled = jit(lambda x, scale, how: scale * getattr(np, how)(x), static_argnums=(2,))
    for scale, how in [(2.0, "sum"), (3.0, "sum"), (3.0, "max")]:
        assert_allclose(compiled(X, scale, how), scale * getattr(np, how)(X))


def test_indices_are_checked():
    compiled = jit(lambda x, i: x[i] * 2)
    assert_array_equal(compiled(X, np.array([0, 1])), [1.0, -2.0])
    assert_array_equal(compiled(X, np.array([-1, 2])), [0.6, 4.0])
    with pytest.raises(IndexError):
        compiled(X, np.array([0, 4]))


def test_special_values_survive():
    def f(x):
        return (
            np.maximum(x, 0.0),
            x * 0.0,
            x - x,
            np.exp(x),
            np.max(x),
            np.sign(x),
            x % 3.0,
            x // 2.0,
        )

    compiled = jit(f)
    compiled(np.ones(7000))
    x = np.tile([np.nan, np.inf, -np.inf, -0.0, -7.5, 710.0, 5e-324], 1000)
    with np.errstate(all="ignore"):
        for actual, expected in zip(compiled(x), f(x)):
            assert_allclose(actual, expected, rtol=1e-14)


def test_a_long_single_precision_sum_is_accurate():
    x, compiled = np.full(4_000_000, 0.1, np.float32), jit(lambda x: np.sum(x * x))
    compiled(x)
    assert_allclose(compiled(x), 40_000, rtol=1e-5)


def test_jit_inside_an_operator():
    compiled = jit(lambda x: np.sin(x) * x)
    compiled(X)
    assert_allclose(make_jvp(compiled)(X)(np.ones(4))[1], np.cos(X) * X + np.sin(X))


BIG = np.linspace(0.0, 1.0, 400_000)
SLOPE = None


def total(k):
    return np.sum(SLOPE(BIG + k))


def report_total(results):
    results.put(total(1))


@pytest.mark.filterwarnings("ignore:.*fork")
def test_threads_and_fork(monkeypatch):
    monkeypatch.setitem(globals(), "SLOPE", jit(deriv(lambda x: np.sin(x) * np.exp(x))))
    expected = [np.sum((np.sin(BIG + k) + np.cos(BIG + k)) * np.exp(BIG + k)) for k in range(6)]
    with ThreadPoolExecutor(3) as pool:
        assert_allclose(list(pool.map(total, range(6))), expected)
    results = multiprocessing.get_context("fork").Queue()
    with multiprocessing.get_context("fork").Pool(2, report_total, [results]):
        assert_allclose([results.get(timeout=60) for _ in range(2)], [expected[1]] * 2)


def recordings(f, *calls):
    """How often jit runs ``f`` in Python for these calls, each of which must give what ``f`` gives."""
    runs = []
    compiled = jit(lambda *args: runs.append(1) or f(*args))
    for args in calls:
        found, expected = compiled(*args), f(*args)
        assert type(found) is type(expected)
        assert_allclose(found, expected, rtol=1e-6, strict=True)
    return len(runs)


def test_an_integer_as_a_key_is_a_guard():
    weights = {0: 2.0, 1: 5.0, 2: 7.0}
    assert recordings(lambda x, n: x * weights[n] * (n in {1, 3}), (X, 1), (X, 2), (2 * X, 1)) == 2
    assert recordings(lambda x: x * weights[np.argmax(x[:2])], (X,), (-X,), (2 * X,)) == 2


def test_each_branch_is_recorded_once():
    calls = [(k * X,) for k in (1, -1, 2, -2, 3)]
    assert recordings(lambda x: np.exp(x) if x[0] > 0 else x[:2], *calls) == 2


def test_a_mask_is_guarded_by_its_count():
    assert recordings(lambda x: x[x > 0] * 2, (X,), (X[::-1].copy(),), (-X,)) == 2


def test_a_shape_that_only_python_reads_is_guarded():
    assert recordings(lambda x: x * len(np.unique(x)), (X,), (2 * X,), (np.ones(4),)) == 2


def test_python_scalars_stay_weak_and_exact():
    single = X.astype(np.float32)
    assert recordings(lambda x, a: x * (a + 1), (single, 2.0), (single, 3.0)) == 1
    assert recordings(lambda a, b: a / b, (1.0, 2.0), (3.0, 4.0)) == 1
    compiled = jit(lambda n: n**5)
    assert [compiled(n) for n in (2, 3)] == [32, 243]
    with pytest.warns(RuntimeWarning, match="uncompiled"):
        assert compiled(10**6) == 10**30


def test_python_arithmetic_still_raises():
    compiled = jit(lambda a, b: a / b)
    compiled(1.0, 2.0)
    with pytest.raises(ZeroDivisionError):
        compiled(1.0, 0.0)


def test_a_loop_count_is_a_guard_unless_the_loop_is_compiled(backend):
    def f(x, n):
        for _ in range(n):
            x = np.sin(x)
        return x

    assert recordings(f, (X, 2), (2 * X, 2), (X, 3), (X, 2)) == (1 if backend == "c" else 2)


def test_a_conversion_by_compiled_code_is_a_guard_that_tells_the_zeros_apart():
    calls = [(np.float64(a),) for a in (0.0, -0.0, np.nan, np.nan)]
    assert recordings(lambda a: np.copysign(1.0, array.array("d", [a])[0]), *calls) == 3
    assert recordings(lambda a: np.copysign(1.0, float(a)), *calls) == 1


def test_a_call_waits_for_the_guards_before_it():
    seen = []
    root = primitive(lambda a: seen.append(a) or np.sqrt(a))
    compiled = jit(lambda a: root(a) if a > 0 else a)
    assert [compiled(a) for a in (4.0, 9.0, -1.0)] == [2.0, 3.0, -1.0]
    assert seen == [4.0, 9.0]


def test_an_error_of_numpy_reaches_the_function():
    def f(a):
        try:
            return np.linalg.cholesky(a)
        except np.linalg.LinAlgError:
            return a

    compiled = jit(f)
    assert_allclose(compiled(4 * np.eye(2)), 2 * np.eye(2))
    with pytest.warns(RuntimeWarning, match="catches an error"):
        assert_allclose(compiled(-np.eye(2)), -np.eye(2))
    assert_allclose(compiled(9 * np.eye(2)), 3 * np.eye(2))


def test_a_primitive_of_the_user_runs_on_each_call():
    cube = primitive(lambda a: np.asarray(a) ** 3)
    defjvp(cube, lambda g, ans, a: 3 * g * a * a)
    assert recordings(deriv(lambda x: np.sin(cube(x))), (X,), (2 * X,)) == 1


def test_constants_are_frozen_as_they_were_when_read():
    weights = np.arange(400.0)

    def f(x):
        first = x * weights
        weights[7] += 1
        return first + x * weights

    compiled, expected = jit(f), 2 * weights + np.eye(400)[7]
    for x in (1.0, 2.0):
        assert_allclose(compiled(x), x * expected)


BANDED = toeplitz(np.sin(np.arange(190.0)), np.cos(np.arange(180.0)))
ALMOST_BANDED = BANDED + 1.0 * (np.arange(BANDED.size).reshape(BANDED.shape) == 20_000)
SIGNED_ZEROS = np.where(ALMOST_BANDED == BANDED, 0.0, -0.0)


def rows_in_turn(a, x):
    total = x[0]
    for i in range(len(a)):
        total = np.sin(total) + a[i] * x[i] + (a @ total)[i]
    return total


@pytest.mark.filterwarnings("ignore:.*slow recording")
@pytest.mark.parametrize(
    "constant",
    [BANDED, BANDED[::-1, ::-1], BANDED > 0, BANDED * 1j, ALMOST_BANDED, SIGNED_ZEROS],
    ids=["banded", "reversed", "boolean", "complex", "but for one entry", "but for one sign"],
)
@pytest.mark.parametrize(
    "use",
    [
        lambda a, x: np.signbit((a * abs(x)).real) + (a * x).sum(0) + a[:, :1] * x,
        lambda a, x: np.stack([a, x]).reshape(-1, 20) + np.where(a, x, a).sum(),
        lambda a, x: (a * np.ones_like(x))[np.argsort(x[:, 0])] @ x[0],
        lambda a, x: rows_in_turn(a / 200, x),
    ],
    ids=["arithmetic", "joined", "gathered", "in a loop"],
)
def test_a_large_constant_with_one_number_on_each_diagonal(constant, use):
    compiled = jit(lambda x: use(constant, x))
    for x in np.random.default_rng(0).normal(size=(2, *constant.shape)):
        assert_allclose(compiled(x), use(constant, x), rtol=1e-9, atol=1e-11)


def test_the_hessian_of_many_variables():
    compiled = jit(hessian(rosen))
    for x in np.random.default_rng(0).uniform(size=(2, 200)):
        assert_allclose(compiled(x), rosen_hess(x))


@pytest.mark.parametrize(
    "arrange",
    [
        lambda x: x[::2].copy(),
        lambda x: x[::-1] * 1.0,
        lambda x: np.ascontiguousarray(x.T),
        lambda x: np.asfortranarray(x + 1),
        lambda x: np.full(5, x[0, 1]),
        lambda x: np.where(True, np.eye(70), x),
    ],
)
def test_a_routine_that_takes_a_pointer_finds_its_array_in_order(arrange):
    @primitive
    def start_of_memory(a):
        assert a.flags.forc
        return np.array((ctypes.c_double * 4).from_address(a.ctypes.data))

    compiled = jit(lambda x: start_of_memory(arrange(x)))
    for x in np.random.default_rng(0).normal(size=(2, 70, 70)):
        assert_array_equal(compiled(x), arrange(x).ravel("K")[:4])
    assert recordings(lambda x: start_of_memory(arrange(x)), (x,), (2 * x,)) == 1


def test_memory_order_is_part_of_the_signature():
    a = np.arange(6.0).reshape(2, 3)
    assert recordings(lambda x: x.ravel("K"), (a,), (np.asfortranarray(a),), (a + 1,)) == 2


def test_equal_static_arguments_of_different_types_differ():
    compiled = jit(lambda x, k: x * k, static_argnums=1)
    assert [compiled(np.arange(2), k).dtype for k in (1, 1.0)] == [np.int64, np.float64]


def test_containers_and_keywords():
    compiled = jit(lambda p, *, by: {"y": p["x"] * by, "name": p["name"], "none": None})
    for by in (2.0, 3.0):
        result = compiled({"x": X, "name": "a"}, by=by)
        assert (result["name"], result["none"]) == ("a", None)
        assert_allclose(result["y"], by * X)


@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.uint64, np.float16, np.complex128, bool])
def test_other_dtypes(dtype):
    x = np.arange(1, 13).reshape(3, 4)

    def f(x):
        return np.concatenate([x.T[::2] * x[0, 1], np.sum(x, 1)[None].astype(dtype)])

    assert recordings(f, (x.astype(dtype),), ((x % 3).astype(dtype),)) == 1


def test_an_output_given_twice_is_two_arrays():
    compiled = jit(lambda x: (x + 1, x + 1, x[:0]))
    for _ in range(2):
        first, second, empty = compiled(X)
        assert not np.shares_memory(first, second)
        assert empty.shape == (0,)


def test_a_graph_past_the_limit_runs_uncompiled(monkeypatch):
    def f(x):
        for step in [np.sin] * 100:
            x = step(x)
        return x

    monkeypatch.setattr(record, "MAX_NODES", 50)
    with pytest.warns(RuntimeWarning, match="more than 50 operations"):
        assert recordings(f, (X,), (X,)) == 2


def test_an_object_that_may_change_is_never_frozen():
    class Model:
        rate = 2.0

    model, compiled = Model(), jit(lambda model, x: model.rate * x)
    with pytest.warns(RuntimeWarning, match="static_argnums"):
        compiled(model, X)
    model.rate = 3.0
    assert_allclose(compiled(model, X), 3 * X)


def test_bad_static_arguments():
    with pytest.raises(TypeError, match="hashable"):
        jit(lambda x, k: x, static_argnums=1)(X, [1])
    with pytest.raises(TypeError, match="static_argnums names argument 2"):
        jit(lambda x: x, static_argnums=2)(X)


def test_pickling():
    compiled = jit(deriv(np.sin))
    compiled(X)
    assert_allclose(pickle.loads(pickle.dumps(compiled))(X), np.cos(X))
