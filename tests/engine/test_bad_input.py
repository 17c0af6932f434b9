"""Bad input gets an error that names the cause, and nothing drops a derivative in silence."""

import array
import collections
import math
import pickle
import types

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fwdgrad import DifferentiationError, deriv, grad, hessian, jacfwd, jit, jvp, make_jvp

X = np.array([0.5, -1.0, 2.0])
V = np.array([1.0, 2.0, 3.0])
PLAIN = np.zeros(3)


@pytest.mark.parametrize(
    ("v", "error", "message"),
    [
        (np.ones(1), ValueError, r"\(1,\).*\(3,\)"),
        (np.ones((3, 1)), ValueError, r"\(3, 1\).*\(3,\)"),
        (1.0, ValueError, r"\(\).*\(3,\)"),
        (V * 1j, TypeError, "complex"),
        (None, TypeError, "NoneType"),
        ("abc", TypeError, "str"),
        (np.ma.array(V, mask=[0, 1, 0]), TypeError, "MaskedArray"),
    ],
)
def test_a_bad_tangent(v, error, message):
    with pytest.raises(error, match=message):
        make_jvp(np.sin)(X)(v)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: make_jvp(3.0), TypeError, "needs a function"),
        (lambda: deriv(np.sin, 1)(X), TypeError, "argnum"),
        (lambda: deriv(lambda x: x)(x=1.0), TypeError, "by position"),
        (lambda: deriv(np.sin, "x")(X), TypeError, "argnum"),
        (lambda: deriv(np.add, (0, -2))(X, X), ValueError, "twice"),
        (lambda: jvp(np.sin, X, V), TypeError, "tuple"),
        (lambda: jvp(np.add, (X, X), (V,)), TypeError, "2 items"),
    ],
)
def test_a_bad_call(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize("x", ["1.0", None, True, X > 0, {1.0}, object(), X.astype(object)])
def test_an_argument_that_cannot_be_differentiated(x):
    with pytest.raises(DifferentiationError):
        deriv(lambda x: 1.0)(x)


@pytest.mark.parametrize(
    "hide",
    [
        lambda x: types.SimpleNamespace(x=x),
        lambda x: collections.deque([x]),
        lambda x: (entry for entry in x),
        lambda x: lambda: x,
    ],
)
def test_a_result_that_may_hide_a_traced_value(hide):
    with pytest.raises(DifferentiationError, match="value of type"):
        deriv(hide)(X)


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (lambda x: array.array("d", [x[0]]), "float"),
        (lambda x: x.tobytes(), "tobytes"),
        (pickle.dumps, "Pickling"),
        (np.packbits, r"numpy\.packbits.*stop_gradient"),
    ],
)
def test_a_refusal_names_the_operation(f, message):
    with pytest.raises(DifferentiationError, match=message):
        deriv(f)(X)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: x + np.ones(2),
        lambda x: x[3],
        lambda x: x.reshape(2, 2),
        lambda x: np.max(x[:0]),
        lambda x: np.partition(x, 5),
        lambda x: np.sort(x, kind="bogus"),
        lambda x: np.sum(x, bogus=1),
        lambda x: np.floor(x * 1j),
        lambda x: x * None,
        lambda x: x & 1,
        lambda x: x.item(),
        lambda x: x.astype(np.float32, casting="safe"),
    ],
)
def test_a_mistake_in_the_function_raises_as_in_numpy(f):
    with pytest.raises((TypeError, ValueError, IndexError)) as numpy_error:
        f(X)
    with pytest.raises(numpy_error.type):
        deriv(f)(X)


def test_a_dict_keyed_on_a_traced_value_is_refused():
    with pytest.raises(TypeError, match="unhashable"):
        deriv(lambda x: {}.setdefault(x, x * x))(1.0)


def test_storing_a_number_in_an_integer_array_is_refused():
    def f(x, convert):
        counts = np.zeros(2, int)
        counts[0] = convert(x)
        return x * counts

    with pytest.raises(DifferentiationError, match="dtype=float"):
        deriv(f)(2.5, lambda x: x)
    assert_array_equal(deriv(f)(2.5, int), [2, 0])


def test_a_failed_cast_names_its_ufunc():
    with pytest.raises(TypeError, match="Cannot cast ufunc 'add' output"):
        deriv(lambda x: np.arange(3).__iadd__(x))(X)


@pytest.mark.parametrize("operator", [deriv, grad, jacfwd, hessian, lambda f: jit(grad(f))])
@pytest.mark.parametrize(
    ("step", "caught"),
    [
        (lambda x: array.array("d", [x]), Exception),
        (lambda x: np.zeros(1, "f8, f8").__setitem__(0, (x, x)), ValueError),
        (lambda x: np.zeros(1, [("a", float)])["a"].__setitem__(0, x), TypeError),
        (lambda x: memoryview(x * V), Exception),
        (lambda x: {x: 1}, TypeError),
    ],
)
def test_a_refusal_that_the_function_turns_into_a_penalty_is_raised(operator, step, caught):
    def loss(x):
        try:
            step(x)
        except caught:
            return x + 1e10
        return x * x

    with pytest.raises(DifferentiationError):
        operator(loss)(3.0)


@pytest.mark.parametrize(("caught", "runs"), [("TypeError", 4), ("DifferentiationError", 1)])
def test_a_refusal_may_be_caught_if_that_changes_nothing(caught, runs):
    namespace = {"DifferentiationError": DifferentiationError, "log": []}
    source = f"def f(x):\n try: hash(x)\n except {caught}: pass\n log.append(1)\n return x * x"
    exec(source, namespace)
    assert make_jvp(namespace["f"])(3.0)(1.0) == (9, 6)
    assert len(namespace["log"]) == runs


def stored(write, make=PLAIN.copy):
    """A function that writes into an array, and reads the result through another name."""

    def f(x):
        out = make()
        alias = out[:]
        write(out, x)
        return alias

    return f


def updated(write):
    def f(x):
        alias = x[:]
        write(x)
        return alias

    return f


WRITES = [
    lambda out, x: out.__setitem__(0, x[0]),
    lambda out, x: out.__setitem__(slice(None), x),
    lambda out, x: out.__setitem__([2, 0], [x[0], x[1]]),
    lambda out, x: out.__iadd__(x),
    lambda out, x: out.fill(x[0]),
    lambda out, x: out.put([0, 1], x[:2]),
    lambda out, x: np.multiply(x, 2.0, out=out),
    lambda out, x: np.multiply(x, 2.0, out),
    lambda out, x: np.cumsum(x, 0, None, out),
    lambda out, x: np.clip(x, 0, 1, out=out),
    lambda out, x: x.clip(0, 1, out),
    lambda out, x: np.add.at(out, [0, 0, 1], x),
    lambda out, x: np.copyto(out, x),
    lambda out, x: np.putmask(out, X > 0, x),
]
UPDATES = [
    lambda x: x.__setitem__(0, 7.0),
    lambda x: x.__imul__(x),
    lambda x: x.sort(),
    lambda x: x.fill(1.0),
    lambda x: np.sin(x, out=x),
    lambda x: np.floor(x / 3 + 0.1, out=x),
    lambda x: np.round(x / 3, 0, x),
    lambda x: np.nan_to_num(x, copy=False),
]
RISKY = [
    lambda x: np.array([x[0], x[1] ** 2]),
    lambda x: np.asarray(x) ** 2,
    lambda x: np.array(list(x), dtype=object).sum(),
    lambda x: np.float64(x[0]),
    lambda x: np.full(2, x[0]),
    lambda x: np.fromiter(x, float),
    lambda x: np.sum([x[0], x[1]]),
    lambda x: np.sin([x[0], x[1]]),
    lambda x: math.sin(x[0]),
    lambda x: math.fsum(x),
    lambda x: x[0].item(),
    lambda x: sum(x.tolist()),
    lambda x: sum(x.flat),
    lambda x: x.view(),
    lambda x: x.astype(object).sum(),
    lambda x: V.dot(x),
    lambda x: (V + 0.1) % [x[0], x[1], 1.0],
    lambda x: np.float32(7.1) % x[0],
    lambda x: V * [x[0], x[1], 1.0],
    lambda x: np.frombuffer(x.tobytes()),
    lambda x: pickle.loads(pickle.dumps(x)),
    lambda x: np.vectorize(lambda a: 2 * a)(x),
    lambda x: np.apply_along_axis(np.sum, 0, x),
    lambda x: np.sum(x, initial=5.0, where=x > 0),
    lambda x: np.sum(x, initial=x[2]),
    lambda x: np.sum(V, initial=x[2]),
    lambda x: np.max(V, initial=4 * x[2]),
    lambda x: np.mean(x, where=X > 0),
    lambda x: np.var(x, mean=x[:1]),
    lambda x: np.var(x, ddof=x[0]),
    lambda x: np.nan_to_num(PLAIN + np.nan, nan=x[0]),
    lambda x: np.add.reduce(x),
    lambda x: np.multiply.outer(x, x),
    lambda x: np.maximum.accumulate(x),
    lambda x: np.add(x, 1, dtype=complex),
    lambda x: np.interp(0.5, [0, 1, 2], x),
    lambda x: np.polynomial.Polynomial([1, 2, 3])(x),
    lambda x: np.random.default_rng(0).normal(x, 1.0),
    lambda x: np.sum(x * np.ma.array(V, mask=[0, 1, 0])),
    lambda x: np.sum(np.multiply(x, np.ma.array(V, mask=[0, 1, 0]))),
    lambda x: np.sum(np.ma.array(V, mask=[0, 1, 0]) * x),
    *[stored(write) for write in WRITES],
    *[stored(write, lambda: np.zeros(3)) for write in WRITES],
    *[updated(write) for write in UPDATES],
]


@pytest.mark.parametrize("f", RISKY)
def test_right_or_refused_but_never_dropped(f):
    x, v = X.copy(), V.copy()
    try:
        value, tangent = make_jvp(f)(x)(v)
    except DifferentiationError:
        pass
    else:
        assert_allclose(value, f(X.copy()))
        assert_allclose(tangent, (f(X + 1e-6 * V) - f(X - 1e-6 * V)) / 2e-6, rtol=1e-6, atol=1e-8)
    assert_array_equal([x, v], [X, V])
