"""vmap gives what a Python loop over the slices gives, eagerly and compiled."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fwdgrad import grad, hessian, jacfwd, jit, vmap

P = np.array([0.3, 0.8, 1.5])
RNG = np.random.default_rng(0)


def loss(p, x):
    return np.sum(p * x) ** 2 if x[0] > 0 else np.sin(p[0] * x[1])


@pytest.mark.parametrize("count", [1, 5, 200])
@pytest.mark.parametrize("wrap", [lambda f: f, jit], ids=["eager", "jit"])
@pytest.mark.parametrize("mode", [lambda f: f, grad, jacfwd, hessian])
def test_derivatives_for_each_sample(mode, wrap, count):
    xs = RNG.normal(size=(3, count))
    expected = np.stack([mode(loss)(P, x) for x in xs.T], -1)
    assert_allclose(wrap(vmap(mode(loss), (None, 1), -1))(P, xs), expected, atol=1e-14, strict=True)


@pytest.mark.parametrize("wrap", [lambda f: f, jit], ids=["eager", "jit"])
def test_a_derivative_of_it(wrap):
    xs = RNG.normal(size=(200, 3))
    found = wrap(grad(lambda p: vmap(lambda x: loss(p, x))(xs).sum()))(P)
    assert_allclose(found, sum(grad(loss)(P, x) for x in xs))


@pytest.mark.parametrize("count", [0, 3, 200])
def test_containers_keywords_and_nesting(count):
    def f(given, n, *, shift):
        return {"sum": given["a"][:n].sum() + given["b"] + shift, "same": (given["b"], None)}

    a, shift = RNG.normal(size=(4, count)), RNG.normal(size=count)
    mapped = vmap(f, ({"a": 1, "b": None}, None), {"sum": 0, "same": None})
    found = mapped({"a": a, "b": 2.0}, 3, shift=shift)
    assert_allclose(found["sum"], a[:3].sum(0) + 2 + shift, strict=True)
    assert found["same"] == (2.0, None)
    outer = vmap(vmap(np.multiply, (None, 0)), (0, None))
    assert_array_equal(
        outer(shift, a[:, 0] if count else P), np.outer(shift, a[:, 0] if count else P)
    )


def test_it_follows_a_closure_and_runs_each_side_effect():
    scale, seen = [1.0], []
    mapped, xs = vmap(lambda x: scale[0] * x), np.arange(200.0)
    for scale[0] in (2.0, 3.0):
        assert_array_equal(mapped(xs), scale[0] * xs)
    rng = np.random.default_rng(1)
    noisy = vmap(lambda x: seen.append(x) or x + rng.normal())(xs)
    assert_allclose(noisy, xs + np.random.default_rng(1).normal(size=200))
    assert seen == xs.tolist()


def test_a_write_to_a_slice_stays_inside():
    def doubled(x):
        x *= 2
        return x

    xs = np.ones((200, 2))
    assert (vmap(doubled)(xs) == 2).all() and (xs == 1).all()


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: vmap(loss)(np.ones((4, 3)), np.ones((5, 3))), ValueError, r"lengths: \[4, 5\]"),
        (lambda: vmap(loss, None)(P, P), ValueError, "at least one"),
        (lambda: vmap(loss, (0,))(P, P), ValueError, "in_axes"),
        (lambda: vmap(loss, (0, 2))(P, P), ValueError, "axis 2"),
        (lambda: vmap(loss)(P, 1.0), ValueError, "float"),
        (lambda: vmap(np.sin, 0, None)(P), ValueError, "differs"),
        (lambda: vmap(loss, 0.5), TypeError, "integers or None"),
        (lambda: vmap(3), TypeError, "function"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize("count", [5, 200])
def test_a_write_to_an_argument_that_is_not_mapped_arrives(count):
    def counting(calls, x):
        calls[0] += 1
        return calls[0] * x

    calls = np.zeros(1)
    assert_array_equal(vmap(counting, (None, 0))(calls, np.ones(count)), np.arange(count) + 1)
    assert calls[0] == count


@pytest.mark.parametrize("count", [5, 200])
def test_it_heeds_errstate(count):
    with np.errstate(all="raise"), pytest.raises(FloatingPointError):
        vmap(np.log)(-np.ones(count))
