"""`has_aux` on Jacobians, `hessian_diagonal` and `curve_fit_jacobian`, against closed forms."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import curve_fit, rosen, rosen_hess

from fwdgrad import (
    DifferentiationError,
    curve_fit_jacobian,
    grad,
    hessian,
    hessian_diagonal,
    jacfwd,
    jacobian,
    jacrev,
    jit,
)
from fwdgrad.operators import chunks

X = np.linspace(0.5, 2.0, 6)
WRAPS = pytest.mark.parametrize("wrap", [lambda g: g, jit, lambda g: pickle.loads(pickle.dumps(g))])


def cubes(x):
    return np.sum(x**3), {"mean": x.mean(), "note": "text"}


@WRAPS
@pytest.mark.parametrize("x", [X, X[:2]])
@pytest.mark.parametrize("operator", [jacfwd, jacrev, jacobian, hessian])
def test_an_auxiliary_result(operator, x, wrap):
    found, aux = wrap(operator(cubes, has_aux=True))(x)
    assert_allclose(found, np.diag(6 * x) if operator is hessian else 3 * x**2)
    assert aux == {"mean": pytest.approx(x.mean()), "note": "text"}


def test_it_may_be_anything_and_keeps_an_outer_derivative():
    with ThreadPoolExecutor(2) as pool:
        assert jacfwd(lambda x: (x, len), chunk=2, executor=pool, has_aux=True)(X)[1] is len
    assert_allclose(grad(lambda x: jacfwd(cubes, has_aux=True)(x)[1]["mean"])(X), 1 / 6)
    with pytest.raises(TypeError, match="pair"):
        jacfwd(np.sin, has_aux=True)(X)


@WRAPS
@pytest.mark.parametrize("entries", [12, 1 << 22])
def test_the_diagonal(wrap, entries, monkeypatch):
    monkeypatch.setattr(chunks, "_AIM", entries)
    assert_allclose(wrap(hessian_diagonal(rosen))(X), np.diag(rosen_hess(X)))


def test_the_diagonal_is_shaped_like_its_argument():
    def f(gain, p):
        return gain * np.sum(p["w"] ** 3) * p["k"] ** 2 + p["unbent"]

    w = X.reshape(2, 3)
    found = hessian_diagonal(f, 1)(2.0, {"w": w, "k": 3.0, "unbent": 1.0})
    assert_allclose(found["w"], 108 * w)
    assert_allclose([found["k"], found["unbent"]], [4 * np.sum(w**3), 0])


def test_a_laplacian_can_be_differentiated():
    assert_allclose(grad(lambda x: hessian_diagonal(lambda y: np.sum(y**4))(x).sum())(X), 24 * X)
    with pytest.raises(DifferentiationError, match="scalar"):
        hessian_diagonal(np.sin)(X)


def decay(t, top, life):
    return top * np.exp(-t / life)


@WRAPS
@pytest.mark.parametrize("t", [X, pd.Series(X)])
def test_a_jacobian_for_curve_fit(wrap, t):
    slopes = wrap(curve_fit_jacobian(decay))
    assert_allclose(slopes(t, 2, 4), np.stack([np.exp(-X / 4), X / 8 * np.exp(-X / 4)], 1))
    assert_allclose(curve_fit(decay, t, decay(t, 0.7, 1.3), [1.0, 1.0], jac=slopes)[0], [0.7, 1.3])
