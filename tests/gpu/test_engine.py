"""Every operator on CuPy arrays, against the same program on NumPy arrays."""

import subprocess
import sys

import numpy as np
import pytest
from checker import leaves
from device import cp, cupyx, no_syncs
from numpy.testing import assert_allclose, assert_array_equal

import fwdgrad
from fwdgrad import DifferentiationError, deriv, extend, grad, jacfwd, make_jvp
from fwdgrad.rewriting import copies
from fwdgrad.test_util import check_grads

X, V = np.array([0.5, -1.0, 2.0, 0.3]), np.array([1.0, 0.5, -2.0, 0.0])
A = np.random.default_rng(0).normal(size=(4, 4))


def smooth(xp, x):
    return xp.sum(xp.sin(x) * xp.exp(-(x**2)) / (2 + x) + xp.roll(x, 1) * x[::-1]) + x.mean()


def products(xp, x):
    a = xp.asarray(A)
    return (a @ x) @ xp.tanh(x @ a) + xp.linalg.norm(xp.linalg.solve(a + xp.outer(x, x), x))


def filled(xp, x):
    out = xp.zeros((2, 4))
    out[0], out[1, 1:] = x**2, x[:-1]
    row = out[1]
    row += xp.cos(x)
    row[0] = 3.0
    xp.multiply(out, x, out=out)
    for i in range(3):
        out[0, i + 1] *= out[0, i]
    return xp.sum(out**2)


def built(xp, x):
    pair = xp.stack([x[0] * x[1], x[2], xp.asarray(1.0)])
    joined = xp.concatenate([xp.asarray(pair), xp.ones(2), xp.ascontiguousarray(x[::2])])
    return xp.sum(xp.where(joined > 0, joined**3, 0.1 * joined)) * xp.max(x)


def scattered(xp, x):
    out, places = xp.zeros_like(x), xp.asarray([0, 2, 2, 0])
    xp.add.at(out, places, x**2)
    out[places[1:]] += x[1:]
    return xp.sum(out[places] * x * xp.sort(x))


def overwritten(xp, x):
    x[1:] *= x[:-1].copy()
    view = x.reshape(2, 2).T
    view[0] = view[1] ** 2
    return xp.cumsum(x)[-1] ** 2


def by_numpys_names(xp, x):
    out = np.zeros_like(x)
    out[1:] = np.diff(np.sqrt(x**2 + 1))
    return np.sum(np.maximum(out, 0.1) * x) + np.var(x)


PROGRAMS = [smooth, products, filled, built, scattered, overwritten, by_numpys_names]
OPERATORS = {
    "jvp": lambda f, x, v: make_jvp(f)(x)(v),
    "second": lambda f, x, v: deriv(deriv(f))(x),
    "jacfwd": lambda f, x, v: jacfwd(f)(x),
    "chunks": lambda f, x, v: jacfwd(f, chunk=3)(x),
    "jacrev": lambda f, x, v: fwdgrad.jacrev(lambda x: f(x) * x)(x),
    "grad": lambda f, x, v: fwdgrad.value_and_grad(f)(x),
    "hvp": lambda f, x, v: fwdgrad.hvp(f)(x, v),
    "make_hvp": lambda f, x, v: fwdgrad.make_hvp(f)(x)[0](v),
    "hessian": lambda f, x, v: fwdgrad.hessian(f)(x),
    "linearize": lambda f, x, v: fwdgrad.linearize(f)(x)[1](v),
}


def assert_same(found, expected):
    for a, b in zip(leaves(found), leaves(expected), strict=True):
        assert type(a) is cp.ndarray
        assert_allclose(a.get(), b, rtol=1e-10, atol=1e-12, strict=True)


@pytest.mark.parametrize("name", OPERATORS)
@pytest.mark.parametrize("program", PROGRAMS)
def test_an_operator(program, name):
    x, v = cp.asarray(X), cp.asarray(V)
    found = OPERATORS[name](lambda x: program(cp, x), x, v)
    assert_same(found, OPERATORS[name](lambda x: program(np, x), X, V))
    assert_array_equal([x.get(), v.get()], [X, V])


@pytest.mark.parametrize("name", sorted(OPERATORS.keys() - {"chunks"}))
@pytest.mark.parametrize("program", [smooth, filled, built, scattered, by_numpys_names])
def test_nothing_waits_for_the_device(program, name):
    x, v = cp.asarray(X), cp.asarray(V)
    with no_syncs():
        OPERATORS[name](lambda x: program(cp, x), x, v)


def test_cupys_own_dispatch_in_code_that_is_not_rewritten(monkeypatch):
    monkeypatch.setattr(copies, "rewritten", lambda code, *options: code)
    a = cp.asarray(V)
    found = grad(lambda x: cp.sum(a * cp.sin(x) + cupyx.scipy.special.erf(x)))(cp.asarray(X))
    assert_same(found, V * np.cos(X) + 2 / np.sqrt(np.pi) * np.exp(-(X**2)))


def test_special_functions():
    import scipy.special

    def f(special, x):
        return special.expit(x) * special.gammaln(x + 2) + special.logsumexp(x) * special.softmax(x)

    found = jacfwd(lambda x: f(cupyx.scipy.special, x))(cp.asarray(X))
    assert_same(found, jacfwd(lambda x: f(scipy.special, x))(X))


def test_the_drop_in():
    import fwdgrad.cupy as ours

    assert type(ours.linalg.norm(ours.ones(2))) is cp.ndarray
    assert_same(deriv(lambda x: ours.array([x[0], x[1] ** 2]))(cp.asarray(X)), np.array([1, -2.0]))


@pytest.mark.parametrize("operator", [deriv, grad, jacfwd, lambda f: fwdgrad.hessian(f)])
def test_a_host_number_as_the_parameter(operator):
    def f(xp, a):
        return xp.sum(xp.exp(a * xp.asarray(X)) + a) * np.sin(a)

    assert_allclose(
        cp.asnumpy(operator(lambda a: f(cp, a))(0.3)), operator(lambda a: f(np, a))(0.3)
    )


def test_a_python_number_keeps_single_precision():
    for f in (lambda t: cp.ones(3, "f") * t, lambda t: cp.maximum(t, cp.ones(3, "f") / 4)):
        assert_same(make_jvp(f)(0.5)(1.0), (np.full(3, 0.5, "f"), np.ones(3, "f")))


def test_moving_between_the_sides_keeps_the_derivative():
    assert_allclose(grad(lambda x: np.sum(cp.asnumpy(cp.asarray(x) ** 2) * x))(X), 3 * X**2)
    assert_same(grad(lambda x: x.get()[0] * x[1].item())(cp.asarray(X)), np.array([-1, 0.5, 0, 0]))


@pytest.mark.parametrize("fetch", [lambda x, a: x.get(out=a), lambda x, a: cp.asnumpy(x, out=a)])
def test_fetching_into_a_given_array(fetch):
    def f(x):
        out = np.zeros(4)
        fetch(x**2, out)
        return out

    assert_allclose(deriv(f)(cp.asarray(X)), 2 * X)


def test_a_jacobian_by_host_numbers_and_device_arrays():
    for operator in jacfwd, fwdgrad.jacrev:
        found = operator(lambda a, x: a * x**2, (0, 1))(2.0, cp.asarray(X))
        assert_allclose(cp.asnumpy(found[0]), X**2)
        assert_same(found[1], np.diag(4 * X))


def test_one_write_wins_for_the_value_and_the_tangent():
    def f(x):
        out = cp.zeros(2)
        out[cp.asarray([0, 0, 1, 0])] = x
        return out

    for _ in range(8):
        assert_same(make_jvp(f)(cp.asarray(X))(cp.asarray(V)), (X[[3, 2]], V[[3, 2]]))


def test_a_zero_tangent_hides_an_infinite_slope():
    assert_same(jacfwd(cp.sqrt)(cp.asarray([0.0, 1.0])), np.diag([np.inf, 0.5]))


@pytest.mark.parametrize(
    "f",
    [
        lambda x: x * X,
        lambda x: X + x,
        lambda x: np.concatenate([x, X]),
        lambda x: np.zeros(4).__setitem__(..., x),
        lambda x: cp.zeros(4).__setitem__(..., x[0] * np.ones(4)),
        lambda x: cp.ElementwiseKernel("T x", "T y", "y = x", "same")(x),
    ],
)
def test_what_would_lose_a_derivative_or_mixes_the_sides_is_refused(f):
    with pytest.raises(DifferentiationError):
        deriv(f)(cp.asarray(X))


@pytest.mark.parametrize(
    ("write", "slopes"),
    [
        (lambda a, x: a.__setitem__(0, float(x[0])), [1, 0, 0, 0]),
        (lambda a, x: a.__iadd__(x), [1, 1, 1, 1]),
        (lambda a, x: a.fill(x[0]), [1, 1, 1, 1]),
        (lambda a, x: cp.add.at(a, slice(None), x), [1, 1, 1, 1]),
        (lambda a, x: cp.sin(x, out=a), np.cos(X)),
    ],
)
def test_a_write_into_an_array_that_was_made_before(write, slopes):
    plain = cp.zeros(4)
    assert_same(
        deriv(lambda x: [write(plain, x), plain][1])(cp.asarray(X)), np.array(slopes, float)
    )
    assert np.isfinite(plain.get()).all()


def test_a_tangent_on_the_other_side_is_refused():
    for x, v in [(cp.asarray(X), V), (X, cp.asarray(V))]:
        with pytest.raises(DifferentiationError, match="Move it"):
            make_jvp(np.sin)(x)(v)


def test_an_array_without_a_derivative_passes_for_cupys():
    plain = cp.asarray(A)

    def f(x):
        made = cp.ones(4)
        made[1:] += 1
        plain[0] = made
        assert isinstance(made, cp.ndarray)
        assert isinstance(x, cp.ndarray) and isinstance(x, extend.Box)
        assert (plain[1] < made).shape == (plain[1] == x).shape == (plain @ x).shape
        assert cp.get_array_module(x).ndarray is cp.ndarray
        return x * (plain @ made)[0] * made.get().sum()

    assert_same(deriv(f)(cp.asarray(X)), np.full(4, 13.0 * 7))


def test_importing_fwdgrad_does_not_import_cupy():
    program = "import sys, fwdgrad, fwdgrad.cupy; print('cupy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "False"


def test_flatten_and_containers():
    def loss(xp, tree):
        vector, unflatten = fwdgrad.flatten(tree)
        return xp.sum(unflatten(vector**2)["w"] * vector[0]) * tree["b"][0]

    host = {"w": A, "b": (X[0, ...], X)}
    tree = {"w": cp.asarray(A), "b": (cp.asarray(X[0]), cp.asarray(X))}
    assert_same(grad(lambda t: loss(cp, t))(tree), grad(lambda t: loss(np, t))(host))
    assert_same(fwdgrad.flatten([2.0, cp.asarray(X)])[0], np.r_[2.0, X])


def with_custom_jvp():
    cube = fwdgrad.custom_jvp(lambda x: cp.power(x, 3))
    cube.defjvp(lambda xs, gs: (cube(*xs), cp.multiply(3 * cp.square(xs[0]), gs[0])))
    return cube


def with_custom_vjp():
    cube = fwdgrad.custom_vjp(lambda x: cp.power(x, 3))
    cube.defvjp(lambda x: (cube(x), x), lambda x, u: (3 * cp.square(x) * u,))
    return cube


def as_a_primitive():
    cube = extend.primitive(lambda x: cp.asarray(x.get() ** 3))
    extend.defjvp(cube, lambda g, ans, x: 3 * cp.square(x) * g)
    return cube


@pytest.mark.parametrize("name", OPERATORS)
@pytest.mark.parametrize("make", [with_custom_jvp, with_custom_vjp, as_a_primitive])
def test_the_users_own_rules(make, name):
    cube = make()
    found = OPERATORS[name](lambda x: cp.sum(cube(cp.sin(x))), cp.asarray(X), cp.asarray(V))
    assert_same(found, OPERATORS[name](lambda x: np.sum(np.sin(x) ** 3), X, V))


def test_check_grads():
    check_grads(lambda x: (cp.sin(x) * x[0], cp.sum(x**2)))(cp.asarray(X))
    for mode in "fwd", "rev":
        with pytest.raises(AssertionError, match="differs"):
            check_grads(lambda x: x * fwdgrad.stop_gradient(x), modes=[mode])(cp.asarray(X))


@pytest.mark.parametrize("name", OPERATORS)
def test_single_precision(name):
    x, v = X.astype(np.float32), V.astype(np.float32)
    found = OPERATORS[name](lambda x: smooth(cp, x), cp.asarray(x), cp.asarray(v))
    for a, b in zip(leaves(found), leaves(OPERATORS[name](lambda x: smooth(np, x), x, v))):
        assert_allclose(a.get(), b, rtol=1e-4, atol=1e-6, strict=True)


@pytest.mark.parametrize("made_first", [True, False])
def test_strided_views_share_memory_although_they_name_no_base(made_first):
    def f(xp, x):
        a = xp.ones(4) if made_first else x * 1
        pairs = xp.lib.stride_tricks.sliding_window_view(a, 2)
        ends = xp.lib.stride_tricks.as_strided(a, (2,), (24,))
        a[1:] = x[1:] ** 2
        ends[0] = x[2] * x[3]
        return pairs * 1, ends * 1, a

    assert_same(jacfwd(lambda x: f(cp, x))(cp.asarray(X)), jacfwd(lambda x: f(np, x))(X))


def test_a_result_shares_no_memory_with_a_constant():
    plain = cp.asarray(V)
    value, _ = make_jvp(lambda x: cp.lib.stride_tricks.as_strided(plain))(plain)(plain)
    assert not cp.may_share_memory(value, plain)


def test_a_write_shows_through_a_view_that_was_taken_before():
    def f(x):
        made = cp.zeros(4)
        outside = cp.asarray(made)[1:]
        made[:] = x
        return outside * 1

    assert_same(deriv(f)(cp.asarray(X)), np.ones(3))
