"""`scipy.stats` far out in the tails, at the ends of the support and beyond them."""

import mpmath as mp
import numpy as np
import pytest
from checker import since
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from fwdgrad import deriv, grad, hessian, jacfwd, jacrev

METHODS = ["pdf", "logpdf", "cdf", "logcdf", "sf", "logsf"]


def lower_gamma(x, a):
    return mp.exp(a * mp.log(x) - x - mp.loggamma(a + 1)) * mp.hyp1f1(1, a + 1, x)


def upper_gamma(x, a):
    return mp.gammainc(a, x, mp.inf, regularized=True)


def beta(x, a, b):
    return x**a * (1 - x) ** b * mp.hyp2f1(a + b, 1, a + 1, x) / (a * mp.beta(a, b))


def student(x, df):
    return beta(df / (df + x * x), df / 2, mp.mpf(0.5)) / 2


def differences(f):
    def gradient(x):
        steps = np.diag(x * 1e-12)
        return np.array([(f(x + h) - f(x - h)) / (2 * h.sum()) for h in steps])

    return gradient


TAILS = [
    (stats.norm.logcdf, mp.ncdf, [(-40.0,), (-1e3,), (9.0,)]),
    (stats.logistic.logsf, lambda x: 1 / (1 + mp.exp(x)), [(800.0,), (-50.0,)]),
    (stats.laplace.logsf, lambda x: mp.exp(-x) / 2, [(800.0,)]),
    *since("1.15.0", (stats.cauchy.logsf, lambda x: mp.acot(x) / mp.pi, [(1e12,)])),
    (stats.expon.logcdf, lambda x: -mp.expm1(-x), [(1e-30,), (60.0,)]),
    (stats.lognorm.logsf, lambda x, s: mp.ncdf(-mp.log(x) / s), [(1e9, 0.3)]),
    (stats.weibull_min.logcdf, lambda x, c: -mp.expm1(-(x**c)), [(1e-9, 50.0), (5.0, 2.5)]),
    (stats.gamma.logcdf, lower_gamma, [(1e-9, 50.0), (2500.0, 3450.0), (60.0, 2.5)]),
    (stats.gamma.logsf, upper_gamma, [(100.0, 2.5), (150.0, 0.5), (800.0, 2.5), (1640.0, 999.5)]),
    (stats.beta.logcdf, beta, [(1e-9, 50.0, 2.5), (0.315, 1e3, 1e3)]),
    (stats.beta.logsf, lambda x, a, b: beta(1 - x, b, a), [(0.9, 2.5, 400.0)]),
    (stats.t.logcdf, student, [(-1e6, 3.0), (-1e9, 50.0), (-19.0, 900.0)]),
    (lambda mu: stats.poisson.logsf(300, mu), lambda mu: lower_gamma(mu, 301), [(2.0,)]),
    (lambda p: stats.binom.logcdf(3, 900, p), lambda p: beta(1 - p, 897, 4), [(0.7,)]),
    (lambda n, p: stats.nbinom.logsf(900, n, p), lambda n, p: beta(1 - p, 901, n), [(2.5, 0.7)]),
]


@pytest.mark.parametrize("f, tail, point", [(f, t, p) for f, t, points in TAILS for p in points])
def test_logarithms_of_tails(f, tail, point):
    def log(x):
        return mp.log(tail(*x))

    x = np.array(point)
    with mp.workdps(80):
        precise = np.array([mp.mpf(value) for value in point])
        slopes = differences(log)(precise).astype(float)
        curvatures = differences(differences(log))(precise).astype(float)
    with np.errstate(divide="ignore"):  # SciPy's value may underflow
        for mode in (jacfwd, jacrev):
            assert_allclose(mode(lambda x: f(*x))(x), slopes, rtol=1e-9)
        assert_allclose(hessian(lambda x: f(*x))(x), curvatures, rtol=1e-6, atol=1e-30)


SHAPES = {"expon": [], "uniform": [], "beta": [0.5, 2.5]}
SHAPES |= {name: [0.7] for name in ("gamma", "chi2", "lognorm", "weibull_min")}


@pytest.mark.parametrize("name", [*SHAPES, "norm", "t"])
def test_flat_outside_the_support(name):
    points = [-np.inf, np.inf] + [-1.0] * (name in SHAPES) + [9.0] * (name in ("uniform", "beta"))

    def f(p):
        d = getattr(stats, name)
        return np.array([getattr(d, m)(points + p[0], *p[1:]) for m in METHODS])

    p = np.array([0.0, *SHAPES.get(name, [3.0] * (name == "t")), 0.5, 2.0])
    with np.errstate(all="ignore"):
        for derivative in (jacfwd(f), jacrev(f), jacfwd(jacrev(f))):
            assert_array_equal(derivative(p), 0)


@pytest.mark.parametrize("name", ["gamma", "chi2", "lognorm", "weibull_min"])
@pytest.mark.parametrize("shape", [0.7, 2.5])
def test_a_datum_at_zero_adds_nothing(name, shape):
    def f(p):
        d = getattr(stats, name)
        methods = ["cdf", "sf", "logsf"] + ["pdf"] * (shape > 2)
        return sum(getattr(d, m)(0.0, p[0], scale=p[1]) for m in methods)

    for derivative in (jacfwd(f), grad(f), hessian(f), jacfwd(jacfwd(f))):
        assert_array_equal(derivative(np.array([shape, 2.0])), 0)


@pytest.mark.parametrize(
    "f, x, slope, curvature",
    [
        (lambda x: stats.expon.cdf(x), 0.0, 1, -1),
        (lambda x: stats.uniform.cdf(x, 1, 2), 3.0, 0.5, 0),
        (lambda x: stats.gamma.pdf(x, 2), 0.0, 1, -2),
        (lambda x: stats.gamma.logpdf(x, 1), 0.0, -1, 0),
        (lambda x: stats.chi2.cdf(x, 2), 0.0, 0.5, -0.25),
        (lambda x: stats.weibull_min.pdf(x, 2), 0.0, 2, 0),
        (lambda x: stats.weibull_min.pdf(x, 1), 0.0, -1, 1),
        (lambda x: stats.beta.pdf(x, 2, 2), 1.0, -6, -12),
        (lambda x: stats.logistic.logpdf(x), 0.0, 0, -0.5),
        (lambda x: stats.cauchy.logpdf(x), 0.0, 0, -2),
        (lambda x: stats.laplace.cdf(x), 1e-300, 0.5, -0.5),
        (lambda x: stats.t.logpdf(x, np.inf), 2.0, -2, -1),
        (lambda q: stats.cauchy.ppf(q), 0.5, np.pi, 0),
        (lambda mu: stats.poisson.pmf(1, mu), 0.0, 1, -2),
        (lambda mu: stats.poisson.logpmf(0, mu), 0.0, -1, 0),
        (lambda p: stats.binom.pmf(1, 3, p), 0.0, 3, -12),
        (lambda p: stats.binom.logpmf(3, 3, p), 1.0, 3, -3),
        (lambda p: stats.binom.cdf(0, 3, p), 0.0, -3, 6),
        (lambda p: stats.nbinom.pmf(1, 2, p), 1.0, -2, -8),
        (lambda k: stats.poisson.cdf(k, 2), 1.5, 0, 0),
    ],
)
def test_special_points(f, x, slope, curvature):
    found = deriv(f)(x), grad(f)(x), deriv(deriv(f))(x), hessian(f)(x)
    assert_allclose(found, [slope, slope, curvature, curvature], atol=1e-12)


def test_invalid_parameters_have_no_derivative():
    assert np.isnan(grad(lambda s: stats.expon.cdf(1.0, scale=s))(-1.0))
    assert np.isnan(deriv(lambda p: stats.binom.pmf(1, 3, p))(1.5))


@pytest.mark.parametrize("power", [0.0, 1e-6])
def test_the_entropy_of_tukeys_family_at_the_logistic(power):
    assert grad(stats.tukeylambda.entropy)(power) == pytest.approx(-1.5, rel=1e-5)
