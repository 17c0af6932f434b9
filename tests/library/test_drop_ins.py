"""The drop-in namespaces: complete, like the originals, and right about derivatives."""

import cmath
import collections
import copy
import importlib
import inspect
import math
import pickle
import pkgutil
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fwdgrad.numpy as fnp
from fwdgrad import DifferentiationError, deriv, jacfwd, jacrev, jit, jvp

X = np.array([0.3, 0.7, 1.6])
SUBMODULES = """char ctypeslib dtypes emath exceptions fft lib lib.stride_tricks linalg ma polynomial
    polynomial.chebyshev random rec strings testing typing""".split()


def differences(f, x, step=1e-6):
    columns = [np.subtract(f(x + step * e), f(x - step * e)) / (2 * step) for e in np.eye(x.size)]
    return np.stack(columns, axis=-1)


def check(f):
    """Against the plain function, in both modes and to second order."""

    def g(x):
        return np.asarray(f(x))

    assert_allclose(jvp(g, (X,), (X,))[0], g(X), 1e-14)
    assert_allclose(jacfwd(g)(X), differences(g, X), atol=1e-7)
    assert_allclose(jacrev(lambda x: g(x).real)(X), differences(g, X).real, atol=1e-7)
    assert_allclose(jacfwd(jacfwd(g))(X), differences(jacfwd(g), X), atol=1e-6)


def inside_a_trace(f):
    results = []
    deriv(lambda x: results.append(f()) or x)(1.0)
    return results[0]


def source(f):
    return inspect.getsource(f).strip()[10:60]


# ----- Names -----


@pytest.mark.parametrize("path", ["", *(f".{name}" for name in SUBMODULES)])
def test_every_public_name_resolves(path):
    original, ours = (
        pkgutil.resolve_name(f"numpy{path}"),
        pkgutil.resolve_name(f"fwdgrad.numpy{path}"),
    )
    assert set(dir(original)) <= set(dir(ours))
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        for name in (name for name in dir(original) if not name.startswith("_")):
            real, found = getattr(original, name), getattr(ours, name)
            if inspect.ismodule(real):
                assert found.__name__.removeprefix("fwdgrad.") == real.__name__
            elif isinstance(real, type):
                assert issubclass(real, found)
            else:
                assert found is real or found == real, name


def test_import_statements():
    namespace = {}
    exec("from fwdgrad.numpy import *\nfrom fwdgrad.numpy.linalg import norm", namespace)
    assert set(np.__all__) <= set(namespace)
    assert deriv(lambda x: namespace["norm"]([3 * x, 4 * x]))(1.0) == 5
    with pytest.raises(AttributeError):
        fnp.no_such_name  # noqa: B018
    with pytest.raises(ImportError):
        importlib.import_module("fwdgrad.numpy.no_such_module")


def test_a_mock_of_numpy_is_not_kept(monkeypatch):
    for value in (1, 2):
        monkeypatch.setattr(np, "mocked", lambda value=value: value, raising=False)
        assert fnp.mocked() == value


def test_outside_a_trace_results_are_numpys():
    for result in (
        fnp.zeros(2),
        fnp.r_[1.0, 2.0],
        fnp.sin([1.0]),
        fnp.random.default_rng().random(2),
    ):
        assert type(result) is np.ndarray


# ----- Derivatives -----


@pytest.mark.parametrize(
    "f",
    [
        lambda x: np.array([[x[0], 1], (x[1] * x[2], x[0])]),
        lambda x: np.sum([x[0] * x[1], x[2]]),
        lambda x: np.sin([x[0], 2.0]),
        lambda x: np.maximum([x[0], x[2]], (x[1], 1)),
        lambda x: np.dot([x[0], x[1]], [x[2], 3]),
        lambda x: np.linalg.solve([[x[0], 1], [2, x[1]]], [x[2], 1]),
        lambda x: np.where([True, False], [x[0], 0], [1, x[1] ** 2]),
        lambda x: np.concatenate([[x[0]], x * x, [1]]),
        lambda x: np.mean(a=[x[0] ** 2, x[1]]),
        lambda x: np.full(2, x[0] * x[1]),
        lambda x: np.ones(3, like=x) * x + np.eye(3, like=x) @ x,
        lambda x: np.linspace(x[0], x[1] ** 2, 3),
        lambda x: np.fromiter((y * y for y in x), float),
        lambda x: np.ones(2) * [x[0], x[1] ** 2],
        lambda x: np.r_[x[0], 1, x * x, [x[1], 2]],
        lambda x: np.r_["0,2", x, x * x],
        lambda x: np.r_[x[0] : x[2] : 3j, 0:2],
        lambda x: np.c_[x, x * x, [1, x[0], 3]],
        lambda x: np.mgrid[x[0] : x[2] : 3j],
        lambda x: math.log(x[0], x[2]) + math.log(10**400, x[2]),
        lambda x: math.atan2(x[0], -x[1]) * math.pow(x[2], x[0]) * math.pow(-x[0], 3),
        lambda x: math.copysign(x[0], -x[1]) + math.fmod(-x[2], x[1]) + math.remainder(x[2], x[0]),
        lambda x: math.hypot(*x, 2) + math.dist(x, [1, x[0], 2]),
        lambda x: math.hypot(x[0] - X[0], x[1]) + math.dist(x, [X[0], X[1], 0]),  # sides of zero
        lambda x: math.fabs(x[0] - X[0]) ** 2 + cmath.polar(1j * (x[1] - X[1]))[0] ** 2,
        lambda x: math.fsum(y * y for y in x) + math.prod(x) + math.fsum(x),
        lambda x: math.fsum({"a": x[0] * x[1], "b": 1}.values()),
        lambda x: math.fsum(collections.deque([x[0] ** 2, x[1]])),
        lambda x: [*math.modf(x[2] ** 2), *math.frexp(x[2] ** 2), math.ldexp(x[0], 3)],
        lambda x: x[0] * math.floor(x[2]) * math.ceil(x[2]) * math.trunc(x[2]),
        lambda x: x[0] * math.isfinite(x[1]) * math.isclose(x[1], 0.7, abs_tol=0.1),
        lambda x: math.nextafter(x[0] ** 2, 1),
        lambda x: [cmath.sqrt(-x[0]), cmath.log(-x[1]), cmath.log(x[0] + 1j, x[2])],
        lambda x: [
            cmath.phase(x[0] + 1j * x[1]),
            *cmath.polar(x[2] - 1j * x[0]),
            *cmath.polar(-x[0]),
        ],
        lambda x: cmath.rect(x[0], x[1]),
    ],
    ids=source,
)
def test_derivative(f):
    check(f)


SHARED = "sin cos tan sinh cosh tanh exp log log10 sqrt asin acos atan asinh acosh atanh".split()


@pytest.mark.parametrize(
    "name", [*SHARED, *"exp2 expm1 log2 log1p cbrt fabs degrees radians".split()]
)
def test_math(name):
    check(lambda x: getattr(math, name)(x[0] * x[1] + (name == "acosh")))


@pytest.mark.parametrize("name", SHARED)
def test_cmath(name):
    check(lambda x: [getattr(cmath, name)(z) for z in (x[0] + 1j * x[1], -x[2] - 1j * x[0])])
    check(lambda x: [getattr(cmath, name)(z) for z in (x[0], x[2], -x[0], -x[2])])  # branch cuts


@pytest.mark.parametrize(
    ("f", "error"),
    [
        (lambda x: math.sqrt(-x), ValueError),
        (lambda x: math.log(x - 1), ValueError),
        (lambda x: math.exp(1000 * x), OverflowError),
        (lambda x: math.ldexp(x, 5000), OverflowError),
        (lambda x: math.sin(x * 1j), TypeError),
        (lambda x: math.sin(x * X), TypeError),
        (lambda x: math.hypot(x, "1"), TypeError),
        (lambda x: math.dist([x], [1, 2]), ValueError),
    ],
)
def test_errors_are_pythons(f, error):
    for call in (f, deriv(f)):
        with pytest.raises(error) as caught:
            call(1.0)
        assert not isinstance(caught.value, DifferentiationError)


# ----- Random numbers -----


def draws(rng, x):
    rows, items, noise = np.outer(x, x), list(x), x * 1.0
    rng.shuffle(rows)
    rng.shuffle(items)
    if isinstance(rng, np.random.Generator):
        rng.shuffle(rows, axis=1)
        rng.random(out=noise[1:])
    return np.r_[rows.ravel(), items, noise, rng.permutation(x * x), rng.normal(size=2) * x[0]]


@pytest.mark.parametrize(
    "make",
    [
        lambda: np.random.default_rng(1),
        lambda: np.random.Generator(np.random.PCG64(2)).spawn(1)[0],
        lambda: np.random.RandomState(3),
        lambda: np.random.seed(4) or np.random,  # noqa: NPY002
    ],
)
def test_random_generators(make):
    check(lambda x: draws(make(), x))
    assert_allclose(
        jacfwd(draws, 1)(make(), X), differences(lambda x: draws(make(), x), X), atol=1e-7
    )


def test_a_generator_keeps_its_stream_and_identity():
    rng, twin = np.random.default_rng(0), np.random.default_rng(0)
    same = [rng]
    assert inside_a_trace(lambda: rng is same[0] and rng.random()) == twin.random()
    assert rng.random() == twin.random()
    assert type(rng) is type(same[0]) is np.random.Generator


def test_a_traced_parameter_is_never_dropped():
    assert deriv(lambda x: np.random.default_rng(0).normal(x, 1.0))(2.0) == 1


@pytest.mark.parametrize(
    "make",
    [
        lambda n: np.random.default_rng(n),
        lambda n: np.random.default_rng(seed=[n, 1]),
        lambda n: np.random.default_rng(np.random.SeedSequence(n)),
        lambda n: np.random.Generator(np.random.PCG64(n)),
    ],
)
def test_a_seed_may_be_an_argument_under_jit(make):
    def f(x, n):
        return make(n).normal() * x

    compiled, seeds = jit(f), (2, 3, 2)
    assert [compiled(1.5, n) for n in seeds] == [f(1.5, n) for n in seeds]


# ----- Iterators -----


def squared_in_place(a):
    with np.nditer(a, op_flags=["readwrite"]) as elements:
        assert isinstance(elements, np.nditer)
        for element in elements:
            element[...] = element * element
    return a


def test_nditer_writes_into_an_array_that_holds_nothing_traced():
    check(lambda x: squared_in_place(np.arange(3.0)) * x)


@pytest.mark.parametrize("operator", [jacfwd, jit])
def test_nditer_refuses_a_traced_array(operator):
    with pytest.raises(DifferentiationError, match="ndindex"):
        operator(lambda x: squared_in_place(2 * x))(X)


# ----- Code without derivatives -----


def filled(fill):
    a = np.arange(6.0).reshape(3, 2)
    fill(a)
    return a


def legacy_state():
    rng = np.random.RandomState(0)
    rng.normal()  # leaves a second one cached
    return [copy.deepcopy(rng).normal(), pickle.loads(pickle.dumps(rng)).normal(), rng.normal()]


@pytest.mark.parametrize(
    "f",
    [
        lambda: filled(np.random.default_rng(0).shuffle),
        lambda: filled(lambda a: np.random.default_rng(0).standard_normal(out=a)),
        lambda: filled(lambda a: np.random.default_rng(0).permuted(a, axis=0, out=a)),
        lambda: filled(lambda a: np.add.at(a, [0, 0], 1)),
        lambda: filled(lambda a: np.frombuffer(a.data).fill(2)),
        lambda: filled(
            lambda a: [y.__setitem__(..., 1) for y in np.nditer(a, op_flags=["readwrite"])]
        ),
        legacy_state,
        lambda: pickle.loads(pickle.dumps(np.random.PCG64(0).jumped())).random_raw(),
        lambda: copy.deepcopy(np.random.default_rng(0)).random(2),
        lambda: pickle.loads(pickle.dumps([np.sin, np.sum, math.cos]))[0](1.0),
        lambda: pickle.loads(pickle.dumps(np.random.RandomState))(0).rand(),
        lambda: [isinstance(np.sin, np.ufunc), np.add.nin, np.sum.__name__, np.__version__],
        lambda: list(inspect.signature(np.linspace).parameters),
        lambda: {np.sin: 1, math.sin: 2}[math.sin],
        lambda: np.vectorize(math.sin)(np.ones(2)),
        lambda: np.frompyfunc(math.hypot, 2, 1)(np.ones(2), 2).astype(float),
        lambda: np.apply_along_axis(np.sort, 0, -np.eye(2)),
        lambda: np.ma.masked_less(np.arange(3.0), 1).mean(),
        lambda: np.polynomial.Polynomial.fit(np.arange(3.0), np.ones(3), 0)(np.ones(2)),
        lambda: np.poly1d(np.ones(2))(np.arange(2.0)),
        lambda: np.add.reduce(np.eye(2), 0, None, None, True),
        lambda: np.r_[0:1:3j, np.ones(2)],
        lambda: np.array([(1, 2.0)], dtype=[("a", int), ("b", float)])["b"],
        lambda: [repr(np.ones(2)), str(np.ones(2)), np.array2string(np.ones(2))],
        lambda: (
            math.fsum(np.ones(3)) + math.dist(np.ones(2), np.zeros(2)) + math.sin(np.array(1.0))
        ),
        lambda: math.fsum(iter([0.1] * 10)),
    ],
)
def test_code_without_derivatives_gets_the_same(f):
    assert_array_equal(inside_a_trace(f), f())
