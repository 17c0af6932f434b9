"""Small steps take a short way through the engine, which must give what the general one gives."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

from fwdgrad import DifferentiationError, jacfwd, make_jvp
from fwdgrad.core import JVPNode
from fwdgrad.extend import defjvp, scale
from fwdgrad.tracer import as_primitive

X = np.array([0.3, 0.5, 0.9])  # as long as the batch, so that a wrong axis would still broadcast
A = np.arange(9.0).reshape(3, 3)


def central_differences(f, x, h=1e-6):
    return np.stack([(f(x + h * e) - f(x - h * e)) / (2 * h) for e in np.eye(len(x))], -1)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: A * x,
        lambda x: X * x[0] - np.float64(2) / x[1],
        lambda x: x[2] * x + x / x[0],
        lambda x: np.arctan2(x[0], x) + np.maximum(x[:, None], x[None, ::-1] + 0.05),
        lambda x: -x[1] + abs(-x) ** +x[2],
        lambda x: np.sign(x) * np.floor(4 * x + 0.1) + x,
        lambda x: np.real(np.exp(1j * x) / (x + 2j)),
        lambda x: np.multiply(np.ones(3), x) + np.ones((2, 1)) * x,
        lambda x: divmod(7 * x, x[0] + 1)[1] + np.outer(x, x)[1, -1],
        lambda x: special.erf(x) * special.beta(x[0], x),
    ],
)
def test_a_batch_through_elementwise_rules(f):
    assert_allclose(jacfwd(f)(X), central_differences(f, X), atol=1e-7)


def test_a_batch_keeps_the_dtype_of_its_value():
    x = X.astype(np.float32)
    assert_array_equal(jacfwd(lambda x: x * np.float64(2))(x), 2 * np.eye(3), strict=True)
    assert_array_equal(jacfwd(lambda x: x * 2.0)(x), 2 * np.eye(3, dtype="f"), strict=True)


@pytest.fixture
def rule_for_sinh(monkeypatch):
    monkeypatch.setitem(as_primitive(np.sinh).rules, JVPNode, None)  # restores ours afterwards
    return lambda rule: defjvp(np.sinh, rule)


def test_a_users_rule_for_a_ufunc_sees_one_tangent(rule_for_sinh):
    rule_for_sinh(lambda g, ans, x: g[::-1][::-1].reshape(len(x)) * np.cosh(x))
    assert_allclose(jacfwd(lambda x: np.sinh(x))(X), np.diag(np.cosh(X)))


def test_a_users_rule_for_a_ufunc_is_checked_for_linearity(rule_for_sinh):
    rule_for_sinh(lambda g, ans, x: g * g)
    with pytest.raises(DifferentiationError, match="not linear"):
        jacfwd(lambda x: np.sinh(x))(X)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.longdouble, np.complex64, complex])
@pytest.mark.parametrize("size", [1, 5, 100, 9000])
def test_scale_finds_a_nan_anywhere(dtype, size):
    for at in {0, size // 2, size - 1}:
        g, partial = np.full((size, 2), 2, dtype).T, np.ones((size, 2), dtype).T
        g[1, at], partial[1, at], partial[0, 0] = 0, np.nan, 1000
        expected = np.where(g == 0, 0, g * partial)
        assert_array_equal(scale(g, partial), expected, strict=True)


@pytest.mark.parametrize("part", [lambda x: x, lambda x: x[0], lambda x: x[0].item()])
def test_a_traced_value_has_the_attributes_of_its_value(part):
    names = {*dir(X), *dir(X[0]), *dir(0.5), "filename", "no_such_thing"}
    names = {name for name in names if not name.startswith("_")}
    missing = set()

    def f(x):
        for name in names:
            try:
                getattr(part(x), name)
            except AttributeError:
                missing.add(name)
            except (DifferentiationError, ValueError):
                pass  # it is there, but has no derivative or needs more axes
        return x

    make_jvp(f)(X)(X)
    assert {"filename", "no_such_thing"} <= missing
    assert {name for name in missing if hasattr(part(X), name)} == set()
