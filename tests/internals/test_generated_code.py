"""What the compiler makes: simplified, fused, vectorised, and right at special values."""

import itertools
import re

import numpy as np
import pytest
from backends import needs_compiler, using
from numpy.testing import assert_allclose

from fwdgrad import deriv, jit, make_jvp
from fwdgrad.jit.elementwise import UFUNCS

pytestmark = needs_compiler
X = np.linspace(0.1, 2.0, 1000)
SPECIAL = [np.nan, np.inf, -np.inf, 0.0, -0.0, 1.0, -1.0, 0.5, -2.5, 3.0, 1e-30, 1e30]


def kernels(f, *args):
    return jit(f).source(*args).split("static int kernel")[1:]


def test_elementwise_work_rolls_and_a_reduction_make_one_loop():
    def f(x):
        return np.sum(np.tanh(np.roll(x, 1) * x[::-1]))

    assert len(kernels(lambda x, v: make_jvp(f)(x)(v), X, X)) == 1


def test_common_and_dead_code_is_removed():
    (kernel,) = kernels(lambda x: [np.exp(x), np.sin(x) + np.sin(x)][1], X)
    assert (kernel.count("sin("), kernel.count("exp(")) == (1, 0)


def test_a_one_hot_tangent_leaves_only_its_own_terms():
    def f(p):
        return np.sin(p[0]) + np.exp(p[1])

    (kernel,) = kernels(lambda p: make_jvp(f)(p)(np.array([1.0, 0.0]))[1], np.ones(2))
    assert "cos(" in kernel
    assert "exp(" not in kernel
    assert " * v" not in kernel


def test_the_steps_of_an_unrolled_loop_share_their_code():
    def f(x, steps):
        for _ in range(steps):
            x = np.sin(np.roll(x, 1))
        return x

    assert len(kernels(lambda x: f(x, 8), X)) == len(kernels(lambda x: f(x, 3), X))


def test_library_functions_are_called_in_their_vector_forms():
    compiled = jit(deriv(lambda x: np.sin(x) * np.where(x > 1, np.exp(x), np.log(x))))
    assert sorted(re.findall(r"vector_(\w+)\(", compiled.source(X))) == ["exp", "log", "sin_cos"]
    assert "vector_" not in compiled.source(2.0)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("count", [3, 144], ids=["scalar loop", "vector loop"])
def test_every_operation_agrees_with_numpy_at_special_values(dtype, count):
    ufuncs = [entry.evaluate for entry in UFUNCS.values() if "f" in entry.kinds]

    def f(*xs):
        powers = {f"power {k}": xs[0] ** k for k in (-2, 0, 0.5, 3)}
        return {ufunc.__name__: ufunc(*xs[: ufunc.nin]) for ufunc in ufuncs} | powers

    pairs = np.array(list(itertools.product(SPECIAL, repeat=2)), dtype)
    compiled = jit(f)
    with using("c"), np.errstate(all="ignore"):
        compiled(*np.ones((2, count), dtype))
        for block in pairs.reshape(-1, count, 2):
            x, y = block.T.copy()
            found = compiled(x, y)
            for name, expected in f(x, y).items():
                assert_allclose(
                    found[name], expected, 8 * np.finfo(dtype).eps, err_msg=name, strict=True
                )


@pytest.mark.parametrize("reduce", [np.sum, np.prod, np.max, np.min])
@pytest.mark.parametrize("axis", [None, 0, 1, 2, (0, 2)])
def test_large_reductions_with_a_nan(reduce, axis):
    x = 1 + 1e-3 * np.random.default_rng(0).normal(size=(70, 33, 41))
    compiled = jit(lambda x: reduce(x, axis))
    with using("c"):
        compiled(np.ones_like(x))
        assert_allclose(compiled(x), reduce(x, axis), rtol=1e-11)
        x[50, 7, 13] = np.nan
        assert_allclose(compiled(x), reduce(x, axis), rtol=1e-11)


def test_the_number_of_threads_changes_no_bit(monkeypatch):
    x, results = np.random.default_rng(0).normal(size=300_000), set()
    for threads in ("1", "2", "5"):
        monkeypatch.setenv("FWDGRAD_NUM_THREADS", threads)
        compiled = jit(lambda x: np.sum(np.sin(x)))
        compiled(x)
        results.add(compiled(x))
    assert len(results) == 1


@needs_compiler
def test_a_time_step_stores_only_its_result():
    def steps(u):
        for _ in range(2):
            u = np.roll(u, 1) + np.roll(u, -1) - 2 * u + u * u * u
        return u

    source = jit(steps).source(np.ones(64))
    assert len(re.findall(r"^ *p\d+\[.*\] = ", source, re.MULTILINE)) <= 2
