"""The memory of a large intermediate result is used again, but never while anything can see it."""

import os
import subprocess
import sys
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fwdgrad import grad, hvp, make_jvp, make_vjp, speed_ups, stop_gradient
from fwdgrad.extend import defjvp, primitive, scale
from fwdgrad.numpy.kernels import recycling
from fwdgrad.threads import thread_count

SIZE = 300_000
X, V = np.random.default_rng(0).uniform(1, 2, (2, SIZE))


@pytest.fixture(autouse=True)
def with_speed_ups():
    with speed_ups.switched("on"):
        yield


def churn():
    """Overwrite whatever memory counts as free."""
    make_jvp(lambda x: np.sum(sum([x * k for k in range(8)])))(-X)(-V)


@pytest.mark.skipif(thread_count() == 1, reason="with one thread, no memory is kept")
def test_a_block_is_used_again_only_after_its_last_view():
    first = recycling.empty((SIZE,), X.dtype)
    address, view = first.ctypes.data, first[5:].reshape(-1, 5).T
    del first
    others = [recycling.empty((SIZE,), X.dtype) for _ in range(5)]
    assert not any(np.shares_memory(view, other) for other in others)
    del view
    assert recycling.empty((SIZE - 1,), X.dtype).ctypes.data == address


def test_what_the_user_gets_owns_its_memory():
    constants = []

    def f(x):
        constants.extend([stop_gradient(x * 3), np.argsort(x * 2)])
        return x * 2

    for result in (*make_jvp(f)(X)(V), grad(lambda x: np.sum(x * x))(X), scale(V, X), *constants):
        assert result.base is None


def test_what_the_user_keeps_is_not_overwritten():
    log, given, double = [], [], primitive(lambda x: given.append(x[1:]) or 2 * x)
    defjvp(double, lambda g, ans, x: given.append(g[1:]) or 2 * g)

    def f(x):
        log.append(x + 1)
        return double(x * 3)

    make_jvp(f)(X)(V)
    pull, value = make_vjp(lambda x: np.sin(x * 2))(X)
    churn()
    assert_array_equal(log, [X + 1])
    assert_array_equal(given, [3 * X[1:], 3 * V[1:]])
    assert_array_equal(value, np.sin(X * 2))
    assert_allclose(pull(V), 2 * np.cos(2 * X) * V)


def test_threads_never_share_a_block():
    def product(k):
        return hvp(lambda x: np.sum(k * x * x * x))(X, V)

    with ThreadPoolExecutor(4) as pool:
        for k, found in enumerate(pool.map(product, range(16))):
            assert_allclose(found, 6 * k * X * V)


def test_the_memory_that_is_kept_is_bounded_and_is_given_back():
    tracemalloc.start()
    try:
        arrays = [recycling.empty((2_000_000 + k * 50_000,), X.dtype) for k in range(16)]
        assert tracemalloc.get_traced_memory()[0] > 2 * recycling.MOST_KEPT
        arrays.clear()
        assert tracemalloc.get_traced_memory()[0] < 1.01 * recycling.MOST_KEPT
        for _ in range(600):
            if tracemalloc.get_traced_memory()[0] > X.nbytes:
                time.sleep(0.1)
        assert tracemalloc.get_traced_memory()[0] < X.nbytes
    finally:
        tracemalloc.stop()


def test_a_rule_may_protect_its_argument_for_a_while():
    def rule(g, ans, x):
        x.setflags(write=False)
        x.setflags(write=True)
        return 2 * g

    defjvp(double := primitive(lambda x: 2 * x), rule)
    assert_array_equal(make_jvp(double)(X)(V)[1], 2 * V)


WORK = """
import gc, sys, threading, numpy as np, fwdgrad

def work():
    x = np.ones(300_000)
    return fwdgrad.make_jvp(lambda x: np.sum(x * x))(x)(x)[1]
"""
AT_EXIT = """
class Model:
    def __init__(self):
        self.itself = self

    def __del__(self):
        print(sys.is_finalizing(), work())

gc.collect()  # so that the next collection is the last
Model()
"""


def output_of(code, threads):
    environment = os.environ | {"FWDGRAD_NUM_THREADS": threads}
    command = [sys.executable, "-c", WORK + code]
    return subprocess.check_output(command, env=environment, text=True, timeout=100).split()


def test_one_thread_means_one():
    assert output_of("print(work(), threading.active_count())", "1") == ["600000.0", "1"]


def test_a_large_step_while_python_shuts_down():
    warm_up = "fwdgrad.make_jvp(lambda x: np.sum(x * x))(np.ones(2))(np.ones(2))"
    assert output_of(warm_up + AT_EXIT, "2") == ["True", "600000.0"]
