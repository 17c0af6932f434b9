"""SciPy takes a Series for an array, also if it holds traced values."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, interpolate, optimize, spatial, stats

from fwdgrad import deriv, grad

DATA = pd.DataFrame({"x": np.arange(4.0), "y": [1, 2, 2.5, 4]})
X, Y = DATA.x, DATA.y
CALLS = {
    "density": lambda a: stats.norm.logpdf(Y, a * X, 1),
    "frozen": lambda a: stats.norm(a * X, 1).cdf(Y),
    "counts": lambda a: stats.poisson.logpmf(X, np.exp(a * Y)),
    "least_squares": lambda a: optimize.least_squares(lambda k: k[0] * X - Y**a, [1.0]).x,
    "data of a fit": lambda a: optimize.curve_fit(lambda t, k: k * t, X, Y**a, sigma=a + X)[0],
    "model of a fit": lambda a: optimize.curve_fit(lambda t, k: k * t * a, X, Y)[0],
    "fsolve": lambda a: optimize.fsolve(lambda z: z**3 - a * Y, np.ones(4)),
    "odeint": lambda a: integrate.odeint(lambda y, t: -a * Y * y, a * Y, [0, 1], rtol=1e-11),
    "spline": lambda a: interpolate.CubicSpline(X, Y)(a * X),
    "distances": lambda a: spatial.distance.cdist(DATA * a, DATA),
}


@pytest.mark.parametrize("name", CALLS)
def test_against_differences(name):
    def f(a):
        return np.sum(CALLS[name](a))

    assert_allclose([deriv(f)(0.8), grad(f)(0.8)], (f(0.801) - f(0.799)) / 0.002, rtol=2e-4)
