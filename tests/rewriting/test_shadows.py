"""Traced writes into real arrays: right during the call, and plain after it."""

import functools
import pickle
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.pool import ThreadPool

import numpy as np
import pytest
from jacobian_check import X, check, differences
from numpy.lib.stride_tricks import as_strided
from numpy.testing import assert_allclose, assert_array_equal
from scipy.integrate import solve_ivp

from fwdgrad import DifferentiationError, deriv, grad, jacfwd, jit
from fwdgrad.extend import defjvp, primitive
from fwdgrad.mutable.shadows import Shadow, shadows

MEMORY = {
    "zeros": lambda: np.zeros(3),
    "a row": lambda: np.ones((2, 3))[1],
    "a column, backwards": lambda: np.ones((3, 2), order="F")[::-1, 0],
    "a part of complex numbers": lambda: np.ones(3, complex).imag,
    "a bytearray": lambda: np.frombuffer(bytearray(24)),
    "bytes seen as floats": lambda: np.zeros(24, np.uint8).view(float),
    "as_strided": lambda: as_strided(np.ones(6), (3,), (16,)),
    "unpickled": lambda: pickle.loads(pickle.dumps(np.ones(3), 5)),
}


@pytest.mark.parametrize("kind", MEMORY)
def test_any_float_array_takes_a_traced_value(kind):
    array = MEMORY[kind]()
    view = array[1:]

    def f(x):
        array[0], array[1], array[2] = x[0], 4.0, x[1] * x[2]
        return view * array[0]

    check(f)
    assert_array_equal(array, [X[0], 4, X[1] * X[2]])


READS = [
    lambda a: sum([a, a]),
    lambda a: sum(row for row in (a, a)),
    lambda a: max(a),
    lambda a: max(part for part in (np.ones(1), a[2:])),
    lambda a: sorted(a),
    lambda a: [*a, *reversed(a)],
    lambda a: [y * i for i, y in enumerate(a)],
    lambda a: (lambda *parts: parts)(*a),
    lambda a: a if a[:1] else -a,
    lambda a: a * (a[0] in a),
    lambda a: np.where(a > 1, a, 0),
    lambda a: np.nansum([a, a], axis=0),
    lambda a: np.ones(3) * [a, a],
    lambda a: a.tolist(),
    lambda a: list(a.flat),
    lambda a: a.T.real[np.array([2, 0])],
    lambda a: np.ones(3).dot(a),
    lambda a: np.r_[a, 1],
    lambda a: np.poly1d(a)(2.0),
    lambda a: functools.reduce(np.multiply, [a, a]),
    lambda a: deriv(lambda y, b: y * y * b)(a, a),
]


@pytest.mark.parametrize("read", READS)
def test_a_read_goes_through_the_shadow(read):
    work = np.zeros(3)

    def f(x):
        work[:] = x * x - [X[0] ** 2 - 0.5, 0, 0]
        return read(work)

    check(f)


def test_an_update_in_place_keeps_the_array_itself():
    def f(x):
        first = second = np.ones(3)
        first += x
        assert first is second is np.asarray(second) is np.multiply(first, x, out=second)
        return second

    check(f)


@pytest.mark.parametrize("error", [KeyError, KeyboardInterrupt])
def test_the_values_are_written_back_after(error):
    work = np.ones(3, np.float32)

    def f(x):
        work[1:] = x[1:]
        work.flags.writeable = False
        raise error

    with pytest.raises(error):
        deriv(deriv(f))(X)
    assert_array_equal(work, np.float32([1, *X[1:]]))
    assert not work.flags.writeable


def test_a_failure_to_write_one_array_back_ends_the_call_all_the_same(monkeypatch):
    large, small, log = np.ones(3), np.ones(3), []
    restore = Shadow.restore

    def out_of_memory(shadow):
        if shadow.root() is large:
            raise MemoryError
        restore(shadow)

    def f(x):
        large[:], small[:] = x, 2 * x
        return small.sum()

    with monkeypatch.context() as patch, pytest.raises(MemoryError):
        patch.setattr(Shadow, "restore", out_of_memory)
        grad(f)(X)
    assert_array_equal(small, 2 * X)
    deriv(lambda x: log.append(x) or x)(1.0)
    assert isinstance(log[0], float)


def test_memory_whose_owner_is_its_own_base_as_cythons_is():
    class Owner(bytearray):
        base = property(lambda self: self)

    foreign, work = np.frombuffer(Owner(X.tobytes())), np.zeros(3)

    def f(x):
        work[:] = x
        return work @ foreign

    assert_array_equal(grad(f)(X), X)


def test_a_workspace_serves_the_inner_operators_of_one_call():
    rates = np.zeros(2)

    def rhs(t, y, k):
        rates[0] = y[1]
        rates[1] = -k * y[0]
        return rates.copy()

    def f(x):
        slopes = [deriv(lambda k: rhs(0, x, k * k))(k) for k in x[:2]]
        return solve_ivp(rhs, (0, 1), x[:2], args=(x[2],), rtol=1e-10, atol=1e-12).y[:, -1] + sum(
            slopes
        )

    assert_allclose(jacfwd(f)(X), differences(f, X), atol=1e-5)


def test_a_body_that_is_not_followed_cannot_read_or_write_it():
    work = np.zeros(3)
    reading, writing = primitive(lambda y: y * np.nanmax(work)), np.frompyfunc(work.fill, 1, 1)
    defjvp(reading, "same")

    def f(x, use):
        work[:] = x
        use(x[0])
        return work.sum()

    with pytest.raises(DifferentiationError, match="reads an array"):
        grad(f)(X, reading)
    with pytest.raises(DifferentiationError, match=r"has written|reads an array"):
        grad(f)(X, lambda _: writing(1.0))


def test_numba_cannot_be_given_it():
    kernel = pytest.importorskip("numba").njit(lambda a: np.nansum(a))

    def f(x):
        work = np.zeros(3)
        work[:] = x
        try:
            return kernel(work)
        except Exception:
            return 0.0 * x[0]

    with pytest.raises(DifferentiationError, match="plain numbers"):
        grad(f)(X)


def test_numba_may_refill_a_workspace_but_not_read_what_was_left_in_it():
    njit = pytest.importorskip("numba").njit
    fill, total, work = njit(lambda a: a.fill(2.0)), njit(lambda a: a.sum()), np.zeros(3)

    def f(x):
        fill(work)
        work[:] *= x
        return work.sum()

    for _ in range(2):
        assert_allclose(grad(f)(X), [2, 2, 2])
    with pytest.raises(DifferentiationError):
        grad(lambda x: x[0] * total(work))(X)
    assert_allclose(work, 2 * X)


@pytest.mark.parametrize("operator", [grad, jacfwd])
def test_the_input_may_be_the_array_that_the_function_stores_into(operator):
    stored = X.copy()

    def loss(p):
        stored[:] = p
        return np.where(stored > 1, stored**2, 0).sum()

    assert_allclose(operator(loss)(stored), 2 * X * (X > 1))
    assert_array_equal(stored, X)


def test_memory_that_outlives_its_array_gets_its_values_back():
    memory = bytearray(24)
    deriv(lambda x: np.frombuffer(memory).__setitem__(..., x) or x)(X)
    assert_array_equal(np.frombuffer(memory), X)


def test_a_mapped_file_is_left_as_it_is(tmp_path):
    mapped = np.memmap(tmp_path / "file", float, "w+", shape=3)
    with pytest.raises(DifferentiationError, match="copy"):
        deriv(lambda x: np.asarray(mapped).__setitem__(..., x))(X)
    assert_array_equal(mapped, np.zeros(3))


def test_jit_does_not_drop_a_write_into_an_array_of_the_callers():
    total = np.zeros(3)

    def add(x):
        total[:] += x
        return total.sum()

    compiled = jit(add)
    assert_allclose([compiled(X), compiled(2 * X)], [X.sum(), 3 * X.sum()])
    assert_allclose(total, 3 * X)


def test_a_shadow_ends_with_its_array():
    def f(x):
        first = np.zeros(3)
        first[:] = x
        alive, count = weakref.ref(first), len(shadows)
        del first
        assert (alive(), len(shadows)) == (None, count - 1)
        return x

    deriv(f)(X)


# ----- Threads -----


def in_thread(fill):
    threads = [threading.Thread(target=fill, args=(i,)) for i in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
        assert "run" not in vars(thread)


def in_executor(fill):
    with ThreadPoolExecutor(2) as pool:
        for future in [pool.submit(fill, i=i) for i in range(3)]:
            future.result()


def in_pool(fill):
    with ThreadPool(2) as pool:
        pool.map(fill, range(3))


@pytest.mark.parametrize("spread", [in_thread, in_executor, in_pool])
def test_threads_fill_one_array(spread):
    def f(x):
        out = np.zeros(3)

        def fill(i):
            out[i] = float(x[i]) ** 2

        spread(fill)
        return out

    assert_allclose(jacfwd(f)(X), np.diag(2 * X))


@pytest.mark.parametrize("spread", [in_thread, in_executor, in_pool])
def test_an_error_that_a_thread_catches_is_raised(spread):
    def f(x):
        out = np.zeros(3)

        def fill(i):
            try:
                out[i] = np.frombuffer(x.tobytes())[i]
            except Exception:
                out[i] = 1e10

        spread(fill)
        return out

    with pytest.raises(DifferentiationError, match="tobytes"):
        deriv(f)(X)


def test_two_differentiations_cannot_share_an_array():
    work, has_written, may_leave, results = np.zeros(3), threading.Event(), threading.Event(), []

    def f(x, is_first):
        work[:] = x * x
        if is_first:
            has_written.set()
            may_leave.wait(30)
        return work.sum()

    thread = threading.Thread(target=lambda: results.append(grad(f)(X, True)))
    thread.start()
    has_written.wait(30)
    try:
        with pytest.raises(DifferentiationError, match="Another thread"):
            grad(f)(2 * X, False)
    finally:
        may_leave.set()
        thread.join()
    assert_allclose(results, [2 * X])


def test_a_subclass_of_str_cannot_read_a_shadowed_array_unseen():
    class Quantity(str):
        def __float__(self):
            return float(self.values[0])

    def f(x):
        quantity = Quantity("1")
        quantity.values = np.zeros(3)
        quantity.values[0] = x
        return 2 * x if float(quantity) > 0 else 3 * x

    with pytest.raises(DifferentiationError):
        deriv(f)(2.0)
