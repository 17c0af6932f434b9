"""The kernels of eager calls: ours, into which rules are fused, and the user's own."""

import contextvars
import itertools

import numpy as np
import pytest
import scipy.special
from device import counting, cp
from numpy.testing import assert_allclose, assert_array_equal

import fwdgrad
from fwdgrad import DifferentiationError, extend, grad, hvp, jacfwd, jit, jvp, speed_ups
from fwdgrad.jit import formulas
from fwdgrad.library.cupy_functions import connect
from fwdgrad.numpy.linear_core.elementwise import has_met_pole, scale

X = np.array([3.0, 1.0, 4.0, 1.5, 9.0])
SPECIAL_VALUES = [np.nan, np.inf, -np.inf, 0.0, -0.0, 1.0, -1.0, 0.5, -2.5, 800.0, -800.0]
needs_speed_ups = pytest.mark.skipif("config.getoption('--speed-ups') == 'off'")

connect()  # as an operator would, for the tests that call `scale` by itself


def launches(run):
    run()
    with counting() as counted:
        run()
    return counted.launches


# ----- Ours -----


@pytest.mark.parametrize("either", [False, True])
@pytest.mark.parametrize("codes", ["dd", "ff", "fd", "dD", "Ff", "d?", "ld"])
def test_scale_is_one_kernel_for_any_dtypes(codes, either):
    pairs = np.array(list(itertools.product([0, 1.5, np.inf, np.nan], repeat=2))).T
    g, partial = [
        (x if code not in "l?" else x == 1.5).astype(code) for x, code in zip(pairs, codes)
    ]
    on_gpu = cp.asarray(g), cp.asarray(partial)
    with np.errstate(all="ignore"):
        expected = scale(g, partial, either)
    assert_array_equal(scale(*on_gpu, either).get(), expected, strict=True)
    assert launches(lambda: scale(*on_gpu, either)) == 1


def test_scale_takes_numbers_from_the_host():
    x = cp.asarray([0, 2, np.inf], "f")
    assert_array_equal(scale(x, np.inf).get(), np.float32([0, np.inf, np.inf]), strict=True)
    assert_array_equal(scale(0.0, x).get(), np.zeros(3, "f"), strict=True)


UFUNCS = """multiply divide reciprocal square sqrt cbrt power exp2 expm1 log log10 log1p logaddexp sin
    cos tan sinh tanh arcsin arctan arcsinh arccosh arctanh arctan2 hypot maximum fmod""".split()


@pytest.mark.parametrize("dtype", "df")
@pytest.mark.parametrize("ufunc", [*[getattr(np, name) for name in UFUNCS], scipy.special.erf])
def test_a_fused_rule_is_the_same_rule_at_special_values(ufunc, dtype):
    points = itertools.product(*[SPECIAL_VALUES] * ufunc.nin, [0.0, -1.5, np.inf])
    *xs, v = [cp.asarray(x.copy()) for x in np.array(list(points), dtype).T]

    def tangent():
        return jvp(ufunc, xs, [v] * ufunc.nin)[1].get()

    with speed_ups.switched("off"):
        expected = tangent()
    assert_allclose(tangent(), expected, rtol=16 * np.finfo(dtype).eps, strict=True)


@needs_speed_ups
@pytest.mark.parametrize("f", [np.tanh, np.arctan, np.sqrt, lambda x: 2 / x, lambda x: x**2.5])
def test_a_rule_adds_one_launch(f):
    x = cp.asarray(X)
    overhead = launches(lambda: jvp(np.negative, (x,), (x,))) - 2
    assert launches(lambda: jvp(f, (x,), (x,))) == overhead + 2
    overhead = launches(lambda: jacfwd(np.negative)(x)) - 2
    assert launches(lambda: jacfwd(f)(x)) == overhead + 2


@needs_speed_ups
def test_new_numbers_and_shapes_need_no_new_kernel():
    def check(x, c):
        found = jvp(lambda x: np.hypot(x, c) + x**c, (cp.asarray(x),), (cp.ones(x.shape),))[1]
        assert_allclose(found.get(), x / np.hypot(x, c) + c * x ** (c - 1))

    check(X, 2.25)
    compiled = formulas._kernel.cache_info().currsize
    for x, c in (X[:2], 3.75), (np.outer(X, X).T[::2], 0.3):
        check(x, c)
    assert formulas._kernel.cache_info().currsize == compiled > 0


def test_a_kernel_is_not_reused_once_the_function_has_met_a_pole():
    def slope(x):
        return jvp(cp.tanh, (cp.asarray([x]),), (cp.asarray([np.inf]),))[1].item()

    after_pole = contextvars.copy_context()
    after_pole.run(has_met_pole.set, True)
    assert slope(np.inf) == 0
    assert np.isnan(after_pole.run(slope, np.inf))


# ----- The user's -----

SQUARE = cp.ElementwiseKernel("T x", "T y", "y = x * x", "square")
RAW_SQUARE = cp.RawKernel(
    """extern "C" __global__ void square(const double *x, double *y) {
        y[threadIdx.x] = x[threadIdx.x] * x[threadIdx.x];
    }""",
    "square",
)


def raw(x, y):
    RAW_SQUARE((1,), (x.size,), (cp.ascontiguousarray(x), y))
    return y


BODIES = {
    "elementwise": lambda x: SQUARE(x),
    "the kernel itself": SQUARE,
    "elementwise with an output": lambda x: SQUARE(x, cp.empty(x.shape)),
    "raw": lambda x: raw(x, cp.empty_like(x)),
    "raw between other steps": lambda x: raw(2 * x, cp.zeros(x.shape)) / 4,
}


def with_custom_jvp(body):
    square = fwdgrad.custom_jvp(body)
    square.defjvp(lambda xs, gs: (square(*xs), 2 * xs[0] * gs[0]))
    return square


def with_custom_vjp(body):
    square = fwdgrad.custom_vjp(body)
    square.defvjp(lambda x: (square(x), x), lambda x, ct: (2 * x * ct,))
    return square


def as_a_primitive(body):
    square = extend.primitive(body)
    extend.defjvp(square, lambda g, ans, x: 2 * x * g)
    return square


@pytest.mark.parametrize("body", BODIES.values(), ids=BODIES)
@pytest.mark.parametrize("make", [with_custom_jvp, with_custom_vjp, as_a_primitive])
def test_a_kernel_with_a_rule(make, body):
    square, runs = make(body), []

    def f(x):
        runs.append(None)
        return cp.sum(square(x + 1) * x)

    def derivatives(x):
        return jvp(f, (x,), (x,))[1], grad(f)(x), hvp(f)(x, x)

    def check(run, x):
        slope = (x + 1) * (3 * x + 1)
        for found, expected in zip(run(cp.asarray(x)), [slope @ x, slope, (6 * x + 4) * x]):
            assert_allclose(found.get(), expected)

    check(derivatives, X)
    check(compiled := jit(derivatives), X)
    runs.clear()
    check(compiled, X[::-1] * 2)
    assert not runs


def test_a_kernel_needs_no_rule_where_no_derivative_reaches_it():
    slope = grad(lambda x: cp.sum(x * SQUARE(fwdgrad.stop_gradient(x))))
    compiled = jit(slope)
    for run, x in (slope, X), (compiled, X), (compiled, X + 1):
        assert_allclose(run(cp.asarray(x)).get(), x**2)


@pytest.mark.parametrize("name", ["elementwise with an output", "raw"])
def test_a_kernel_that_writes_is_refused_without_a_rule(name):
    with pytest.raises(DifferentiationError, match="no derivative rule for the CuPy kernel"):
        jacfwd(BODIES[name])(cp.asarray(X))
    with pytest.raises(DifferentiationError, match="may write into its arguments"):
        jit(BODIES[name])(cp.asarray(X))


def test_a_kernel_that_overwrites_its_argument_runs_uncompiled():
    square = fwdgrad.custom_jvp(lambda x: raw(x, x).copy())
    compiled = jit(lambda x: square(x + 1) * x)
    with pytest.warns(RuntimeWarning, match="writes into an array"):
        for x in X, X + 1:
            assert_allclose(compiled(cp.asarray(x)).get(), (x + 1) ** 2 * x)
