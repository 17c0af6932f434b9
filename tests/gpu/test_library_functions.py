"""Functions of CuPy that the cases of the rule table cannot reach, against NumPy's and SciPy's."""

import cmath
import copy
import math

import numpy as np
import pytest
import scipy.special
from device import cp, cupyx, waits
from numpy.testing import assert_allclose

from fwdgrad import grad, hessian, jacfwd, jacrev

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
    "yn of order zero": lambda special, x: special.yn(0, x) * special.yn(1, x),
    "lpmv": lambda special, x: special.lpmv(1, 3, x / 3),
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
    "quartiles of all": lambda x: np.percentile(x, [25, 75]),
    "copy.copy": lambda x: copy.copy(x) * copy.deepcopy(x),
}

WAITING_IN_CUPY = "logsumexp", "multigammaln", "wide lstsq"


def ramp(vector, width, axis, options):
    vector[: width[0]] = 2 * vector[width[0]]


WITH_CONSTANTS = {
    "polyval": lambda xp, x: xp.polyval(xp.array([1.0, 2.0, 3.0]), x),
    "polyval in its coefficients": lambda xp, x: xp.polyval(x[0], xp.arange(4.0)),
    "trapezoid": lambda xp, x: xp.trapezoid(x, xp.arange(3.0) ** 2),
    "trapezoid in its step": lambda xp, x: xp.trapezoid(xp.arange(3.0), dx=x[0, 0]),
    "hstack": lambda xp, x: xp.hstack([x[0], 1.0, [3, 2]]),
    "vstack": lambda xp, x: xp.vstack([x, [1.0, 2.0, 3.0]]),
    "dstack": lambda xp, x: xp.dstack([x[0], [1.0, 2.0, 3.0]]),
    "apply_along_axis": lambda xp, x: np.apply_along_axis(lambda row: row * row[0], 0, x),
    "pad by a function": lambda xp, x: xp.pad(x, 1, ramp),
}

ON_ONE_NUMBER = {
    "sqrt": lambda a, b: math.sqrt(a),
    "two arguments": lambda a, b: math.atan2(a, b) * math.pow(b, 1.5) * math.log(a, b),
    "with a formula": lambda a, b: math.hypot(a, b, 1) * math.remainder(a, b) * math.fabs(b),
    "of a list": lambda a, b: math.fsum([a, b, 1.0]) * math.dist([a, b], [0, 1]),
    "special": lambda a, b: math.erf(b) * math.lgamma(a),
    "cmath": lambda a, b: cmath.exp(a * 1j + b).real,
    "float": lambda a, b: float(a) * complex(a, b).imag,
}


def assert_agree(on_device, on_host, may_wait):
    point = cp.asarray(X)
    for operator in (jacfwd, jacrev, lambda f: hessian(lambda x: np.sum(f(x) ** 2))):
        found, has_waited = waits(lambda operator=operator: operator(on_device)(point))
        assert may_wait or not has_waited
        assert type(found) is cp.ndarray
        assert_allclose(found.get(), operator(on_host)(X), rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize("name", SPECIAL)
def test_special(name):
    f, may_wait = SPECIAL[name], name.startswith(WAITING_IN_CUPY)
    assert_agree(lambda x: f(cupyx.scipy.special, x), lambda x: f(scipy.special, x), may_wait)


@pytest.mark.parametrize("name", OTHERS)
def test_other(name):
    assert_agree(OTHERS[name], OTHERS[name], name.startswith(WAITING_IN_CUPY))


@pytest.mark.parametrize("f", WITH_CONSTANTS.values(), ids=WITH_CONSTANTS)
def test_constants_and_numbers_beside_a_traced_array(f):
    assert_agree(lambda x: f(cp, x), lambda x: f(np, x), may_wait=True)


@pytest.mark.parametrize("f", ON_ONE_NUMBER.values(), ids=ON_ONE_NUMBER)
def test_pythons_functions_of_a_device_scalar(f):
    def through_the_host(x):
        return x * f(np.sum(x**2), x[0, 1])

    assert_agree(through_the_host, through_the_host, may_wait=True)
    found = grad(lambda x: f(np.sum(x**2), x[0, 1]))(cp.asarray(X))
    assert_allclose(found.get(), grad(lambda x: f(np.sum(x**2), x[0, 1]))(X), atol=1e-12)
