"""Functions of CuPy that the cases of the rule table cannot reach, against NumPy's and SciPy's."""

import numpy as np
import pytest
import scipy.special
from device import cp, cupyx, no_syncs
from numpy.testing import assert_allclose

from fwdgrad import hessian, jacfwd, jacrev

X = np.array([[0.3, 1.2, 2.5], [0.8, 1.9, 0.6]])

SPECIAL = {
    "logsumexp": lambda special, x: special.logsumexp(x),
    "logsumexp with weights": lambda special, x: special.logsumexp(x, 1, x[0], True),
    "logsumexp with a sign": lambda special, x: special.logsumexp(x, b=1 - x, return_sign=True)[0],
    "softmax": lambda special, x: special.softmax(x, axis=0),
    "log_softmax": lambda special, x: special.log_softmax(x),
    "polygamma": lambda special, x: special.polygamma((x > 1).astype(int), x),
    "multigammaln": lambda special, x: special.multigammaln(x + 1, 3),
    "zeta": lambda special, x: special.zeta(x + 1, x[0]) + special.zeta(2, x),
    "lambertw": lambda special, x: special.lambertw(x).real,
    "spherical_yn": lambda special, x: special.spherical_yn((x > 1).astype(int), x),
    "sinc": lambda special, x: special.sinc(x),
    "round": lambda special, x: x * special.round(x),
    "a number as a parameter": lambda special, x: special.betainc(2, x, 0.4) + special.yn(2, x),
    "both forms of elliptic slopes": lambda special, x: special.ellipk(x - 1.6),
}

# CuPy's solvers do not broadcast, and its `choose` and `interp` take no lists.
OTHERS = {
    "stacked solve": lambda x: np.linalg.solve(np.stack([x @ x.T, x[:, 1:]]), x[0, :2]),
    "stacked cholesky": lambda x: np.linalg.cholesky(np.stack([x @ x.T, x**2 @ x.T**2])),
    "stacked qr": lambda x: np.linalg.qr(np.stack([x, x**2]))[1],
    "pinv of low rank": lambda x: np.linalg.pinv(np.outer(x[0], x[1]), 1e-8),
    "wide lstsq": lambda x: np.linalg.lstsq(x, x[:, 0])[0],
    "choose": lambda x: np.choose((x > 1).astype(int) + 2, x[::-1], mode="wrap"),
    "interp": lambda x: np.interp(x[1] * 1.5, x[0], x[1] ** 2, left=0.0),
    "periodic interp": lambda x: np.interp(x[1] * 1.5, x[0], x[1] ** 2, period=2.0),
    "quantiles": lambda x: np.quantile(x, [0.3, 0.7], axis=1) + np.percentile(x, 35),
}


def assert_agree(on_device, on_host):
    point = cp.asarray(X)
    for operator in (jacfwd, jacrev, lambda f: hessian(lambda x: np.sum(f(x) ** 2))):
        with no_syncs():
            found = operator(on_device)(point)
        assert type(found) is cp.ndarray
        assert_allclose(found.get(), operator(on_host)(X), rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize("f", SPECIAL.values(), ids=SPECIAL)
def test_special(f):
    assert_agree(lambda x: f(cupyx.scipy.special, x), lambda x: f(scipy.special, x))


@pytest.mark.parametrize("f", OTHERS.values(), ids=OTHERS)
def test_other(f):
    assert_agree(f, f)
