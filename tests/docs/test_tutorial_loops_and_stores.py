"""The tutorial's rewriter and its loops give right derivatives in every mode, or else an error."""

import math
import types

import numpy as np
import pytest
import tutorial_notebook
from numpy.testing import assert_allclose, assert_array_equal

toy = types.ModuleType("toy")
for page in tutorial_notebook.pages():
    for cell in tutorial_notebook.cells_of(page):
        if cell.source.startswith("# engine.py"):
            exec(cell.source, vars(toy))

X, V = np.random.default_rng(1).normal(size=(2, 3))
BUFFER = np.zeros(3)


def conversions(x):
    return math.exp(float(x[0])) * math.sin(x[1]) + math.cos(x[-1]) * math.sin(float(2))


def put(array, i, y):
    array[i] = y


def global_buffer(x):
    alias = BUFFER
    for i in range(3):
        put(BUFFER, i, x[i] * x[i - 1])
    return np.sum(np.sin(alias) * x)


def overwritten(x):
    out = np.ones(3)
    out[0], out[1] = x[0] * x[1], x[2]
    out[1], out[2] = 5.0, out[1] * out[0]
    return np.sum(out * out)


def constant_that_changes(x):
    weights = np.ones(3)
    first = np.multiply(x * x * weights, weights)
    weights[0] = 7.0
    second = x * weights
    weights[1] = x[2]
    return np.sum(first * second * weights)


def containers(x):
    out = np.zeros(3)
    kept = {"arrays": []}
    kept["arrays"].append(out)

    def wave(i):
        return math.sin(x[i])

    out[0] = wave(0)
    kept["arrays"].append(out)
    out[1] = kept["last"] = wave(1)
    return np.sum(kept["arrays"][0] * kept["arrays"][1]) * kept["last"]


def simulation(x, n=5):
    def step(u, total, x):
        return u - 0.1 * x * np.sin(u), total + np.sum(u * x), x

    return toy.loop(step, n, np.ones(3), 0.0, x)[1]


def swapping(x):
    a, b = toy.loop(lambda a, b: (b, np.sin(a) * b), 4, x, V)
    return np.sum(a * np.cos(b))


def nested(x, n=3):
    def outer(u, x):
        return toy.loop(lambda u, x: (np.cos(u * x), x), n, u + x, x)

    return np.sum(toy.loop(outer, n, V, x)[0])


def closure(x):
    return np.sum(toy.loop(lambda u: [np.sin(u * x)], 3, x)[0])


def differences(f, h=1e-4):
    return lambda x: np.stack([f(x + e) - f(x - e) for e in h * np.eye(len(x))], -1) / (2 * h)


def along_v(f):
    return lambda x: toy.make_jvp(f)(x)(V)[1]


STORES = [conversions, global_buffer, overwritten, constant_that_changes, containers]
LOOPS = [simulation, swapping, nested, closure, lambda x: simulation(x, 0) + np.sum(x)]


@pytest.mark.parametrize("plain", STORES + LOOPS, ids=lambda f: f.__name__)
def test_every_mode(plain):
    f, gradient = toy.followed(plain) if plain in STORES else plain, differences(plain)
    pairs = [
        (f, plain),
        (along_v(f), lambda x: gradient(x) @ V),
        (along_v(along_v(f)), lambda x: V @ differences(gradient)(x) @ V),
        (toy.grad(f), gradient),
        (lambda x: toy.hvp(f)(x, V), lambda x: differences(gradient)(x) @ V),
    ]
    assert_allclose(toy.jacfwd(f)(X), gradient(X), atol=1e-5)  # the toy cannot record a matrix
    for ours, expected in pairs:
        compiled = toy.RecordTrace().record(ours, V)
        assert_allclose([ours(X), compiled(X)], [expected(X)] * 2, rtol=1e-5, atol=1e-5)


def test_an_array_gets_its_values_back():
    toy.grad(toy.followed(global_buffer))(X)
    assert_array_equal(BUFFER, X * np.roll(X, 1))
    assert BUFFER.flags.writeable


def unseen_read(x):
    BUFFER[0] = x[0]
    return BUFFER.sum() + x[1]


def unseen_write(x):
    BUFFER[0] = x[0]
    BUFFER.fill(1.0)
    return np.sum(BUFFER)


def through_a_view(x):
    BUFFER[1:][0] = x[0]
    return np.sum(BUFFER)


@pytest.mark.parametrize(
    ("f", "error", "message"),
    [
        (unseen_read, AssertionError, "behind its shadow"),
        (unseen_write, ValueError, "read-only"),
        (through_a_view, AssertionError, "views"),
    ],
)
def test_what_the_rewriter_cannot_see_raises(f, error, message):
    with pytest.raises(error, match=message):
        toy.grad(toy.followed(f))(X)
    assert BUFFER.flags.writeable
    assert not np.isnan(BUFFER).any()


def source(f):
    trace = toy.RecordTrace()
    trace.record(f, X)
    return trace.source


@pytest.mark.parametrize("f", [simulation, nested])
def test_a_recording_does_not_depend_on_the_number_of_steps(f):
    few, many = (source(along_v(along_v(lambda x, n=n: f(x, n)))) for n in (2, 1000))
    assert few == many


@pytest.mark.parametrize("n", [0, 1, 6])
def test_transposed_loop(n):
    def body(u):
        return [u + 0.1 * np.sin(u) * np.sum(u)]

    def ours(x):
        return toy.transposed_loop(body, n, x, V)

    expected = differences(lambda x: V @ toy.loop(body, n, x)[0], 1e-6)(X)
    assert_allclose([ours(X), toy.RecordTrace().record(ours, V)(X)], [expected] * 2, atol=1e-6)


def test_what_a_loop_cannot_carry_raises():
    def hiding(x):
        return toy.deriv(lambda y: toy.loop(lambda u: [u * y], 2, x)[0])(1.0)

    with pytest.raises(AssertionError, match="in the state"):
        toy.deriv(hiding)(1.0)
    with pytest.raises(AssertionError, match="shapes"):
        toy.deriv(lambda x: toy.loop(lambda u: [u * V], 2, x)[0])(1.0)
