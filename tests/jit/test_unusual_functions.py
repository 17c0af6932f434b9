"""Functions that write, close over arguments, or lean on Python's own arithmetic."""

import dataclasses

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fwdgrad import jit
from fwdgrad.extend import primitive
from fwdgrad.numpy.linear_core import scatter

pytestmark = pytest.mark.usefixtures("backend")

X = np.array([0.5, -1.0, 2.0, 0.3])


@pytest.mark.parametrize(
    "f",
    [
        lambda a, b: (a > 0) - (b > 0),
        lambda a, b: -(a > b),
        lambda a, b: (a > 0) / (b < 9),
        lambda a, b: a == None,  # noqa: E711
        lambda a, b: a != "auto",
        lambda a, b: int(a) * (2**60 + 1) == a * 2.0**60,
    ],
)
def test_python_scalars_follow_python(f):
    compiled = jit(f)
    for args in [(1.0, -2.0), (-1.0, 2.0), (1.0, 2.0)]:
        assert repr(compiled(*args)) == repr(f(*args))


def test_a_python_integer_compares_exactly():
    compiled = jit(lambda n, a: n > a)
    assert [compiled(n, 2.0**53) for n in (1, 2**53 + 1)] == [False, True]


@pytest.mark.parametrize("prepare", [lambda x: x, np.sin], ids=["argument", "intermediate"])
def test_a_write_is_never_lost_and_spares_the_caller(prepare):
    write = primitive(lambda y: y.fill(3.0))

    def f(x):
        y = prepare(x)
        write(y)
        return 2 * y

    compiled, x = jit(f), X.copy()
    with pytest.warns(RuntimeWarning, match="writes into"):
        assert_allclose(compiled(x), f(X.copy()))
    assert_allclose(compiled(x), f(X.copy()))
    assert_array_equal(x, X)


@pytest.mark.parametrize("median", [np.median, np.nanmedian])
def test_leave_to_overwrite_an_input_is_not_taken(median):
    compiled, x = jit(lambda x: (median(x, overwrite_input=True), x + 0)), X.copy()
    compiled(np.ones(4))
    middle, kept = compiled(x)
    assert middle == np.median(X)
    assert_array_equal(kept, X)
    assert_array_equal(x, X)


def test_a_primitive_that_closes_over_an_argument_runs_uncompiled():
    compiled = jit(lambda x, a: primitive(lambda y: y * a)(x))
    with pytest.warns(RuntimeWarning, match="closure"):
        compiled(np.zeros(4), X)
    assert_allclose(compiled(X, 2 * X), 2 * X * X)


@pytest.mark.parametrize(
    ("unused", "good", "bad", "error"),
    [
        (lambda i: np.take(X, i), np.uint8(1), np.uint8(9), IndexError),
        (lambda i: (i + X)[i], np.uint8(1), np.uint8(9), IndexError),
        (lambda n: 2**n, np.int64(1), np.int64(-1), ValueError),
        (lambda n: 1j / n, 1.0, 0.0, ZeroDivisionError),
    ],
)
def test_an_unused_step_still_raises(unused, good, bad, error):
    compiled = jit(lambda x: [unused(x), x][1])
    compiled(good)
    with pytest.raises(error):
        compiled(bad)


@dataclasses.dataclass(frozen=True)
class Options:
    factor: float = dataclasses.field(metadata={"static": True})


@pytest.mark.parametrize("static", [(), 1], ids=["field", "argument"])
def test_equal_static_fields_of_different_types_differ(static):
    compiled = jit(lambda x, options: x * options.factor, static)
    assert [compiled(np.arange(2), Options(k)).dtype for k in (1, 1.0)] == [np.int64, np.float64]


@pytest.mark.parametrize("dtype", [float, int, np.int8, complex])
@pytest.mark.parametrize("order", "AK")
@pytest.mark.parametrize("view", [np.transpose, lambda a: a.T[::-2], lambda a: a[:, ::2]])
def test_memory_order_is_that_of_the_argument(dtype, order, view):
    compiled = jit(lambda x: np.ravel(x, order))
    for start in (0, 5):
        x = view(np.arange(start, start + 12).reshape(3, 4).astype(dtype))
        assert_array_equal(compiled(x), np.ravel(x, order), strict=True)


@pytest.mark.parametrize("sum_first", [False, True])
def test_a_scatter_beside_a_reduction_is_not_shared_among_threads(sum_first, monkeypatch):
    def f(x, bins):
        steps = [lambda: scatter(np.zeros(3), x, bins, accumulate=True), lambda: np.sum(x)]
        return [step() for step in (steps[::-1] if sum_first else steps)]

    monkeypatch.setenv("FWDGRAD_NUM_THREADS", "4")
    compiled, x, bins = jit(f), np.ones(600_000), np.arange(600_000) % 3
    for _ in range(8):
        assert_array_equal(compiled(x, bins)[sum_first], [200_000] * 3)
    scattering = [k for k in compiled.source(x, bins).split("static int") if "] += v" in k]
    assert "part /" not in scattering[0]
