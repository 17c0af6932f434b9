"""`scipy.stats` in every mode, however it is reached. test_stats_accuracy.py goes into the tails."""

import copy
import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from checker import (
    case,
    check,
    check_first_order,
    check_forward_over_reverse,
    check_second_order,
    check_spellings,
    each,
    exactly,
    positive,
    real,
)
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.stats import norm

import fwdgrad.scipy.stats as ours
from fwdgrad import DifferentiationError, deriv, grad, hessian, jacfwd, jit, jvp

X, LOC, SCALE = real(2, low=0.5, high=0.9), real(low=-0.1, high=0.2), real(low=1.1, high=1.5)
S, U, K = real(low=2.5, high=4), real(low=0.2, high=0.8), np.array([-1, 0, 2, 2.5, 5, 7])
CONTINUOUS = dict.fromkeys(["norm", "expon", "laplace", "logistic", "cauchy", "uniform"], ())
CONTINUOUS |= dict.fromkeys(["t", "gamma", "chi2", "weibull_min"], (S,))
CONTINUOUS |= {"beta": (S, S), "lognorm": (U,)}
DISCRETE = {"poisson": (S,), "binom": (5, U), "nbinom": (S, U)}
TAILS = ["cdf", "logcdf", "sf", "logsf"]
COV = exactly([[2.0, 9.0], [0.5, 1.0]])  # the upper triangle is not read

CASES = [
    case(ours.norm.logpdf, real(2, 1), loc=real(2), scale=positive()),
    case(ours.expon.cdf, exactly([-1.0, 2.0]), scale=positive()),
    case(lambda x, a: ours.gamma(a, scale=2).logsf(x), X, 2.5),
    case(lambda mu: ours.poisson(mu).logpmf([0, 3]), S),
    case(ours.multivariate_normal.logpdf, real(3, 2), np.ones(2), COV).without(check_spellings),
    case(ours.gumbel_r.cdf, X, LOC),
    case(ours.genextreme.ppf, U, LOC),
    case(ours.dirichlet.pdf, np.array([0.2, 0.3]), positive(3)),
]


@each(CASES)
def test_rule(case):
    check(case)


def check_together(fun, *markers):
    """All the inputs as one, which is quicker than each set of them."""
    whole = case(fun, *markers)
    inputs = whole.inputs()
    ends = np.cumsum([np.size(x) for x in inputs])[:-1]

    def joined(vector):
        return whole(*[x.reshape(np.shape(y)) for x, y in zip(np.split(vector, ends), inputs)])

    together = case(joined, exactly(np.concatenate([np.ravel(x) for x in inputs])))
    together = together.where_not_finite(0)  # derivatives are zero outside the support
    for one_check in (check_first_order, check_second_order, check_forward_over_reverse):
        with np.errstate(invalid="ignore"):  # the differences of infinite values
            one_check(together)


@pytest.mark.parametrize("name", CONTINUOUS)
def test_continuous(name):
    def methods(x, *parameters):
        d = getattr(ours, name)
        at_x = [
            getattr(d, m)(x, *parameters)
            for m in ["pdf", "logpdf", *TAILS, "ppf", "isf", "interval"]
        ]
        summaries = ["median", "entropy"] + ["mean", "var", "std"] * (name != "cauchy")
        return at_x, [getattr(d, m)(*parameters) for m in summaries]

    check_together(methods, X, *CONTINUOUS[name], LOC, SCALE)


@pytest.mark.parametrize("name", DISCRETE)
def test_discrete(name):
    def methods(*shapes):
        d = getattr(ours, name)(*shapes, loc=0)
        return [getattr(d, m)(K) for m in ["pmf", "logpmf", *TAILS]], d.mean(), d.std(), d.ppf(0.4)

    check_together(methods, *DISCRETE[name])


@pytest.mark.parametrize(
    "markers",
    [
        (real(2), real(2), COV),
        (real(3, 1, 2), real(2), positive(2)),
        (real(3, 2), real(2), positive()),
        (real(3), real(), positive()),
        (real(), None, positive()),
        (real(3, 2), None, COV),
        (real(3, 2), real(2), stats.Covariance.from_precision([[2.0, 0.5], [0.5, 1.0]])),
    ],
)
def test_multivariate_normal(markers):
    def methods(x, mean, cov):
        d = ours.multivariate_normal(mean, cov=cov)
        return ours.multivariate_normal.logpdf(x, mean, cov), d.pdf(x), d.entropy(), d.mean, d.cov

    check_together(methods, *markers)


def test_singular_covariance():
    def logpdf(t, cov):
        return stats.multivariate_normal.logpdf([t, t], cov=cov, allow_singular=True)

    assert_allclose(grad(logpdf)(0.5, np.ones((2, 2))), -0.5)
    with pytest.raises(DifferentiationError, match="singular"):
        grad(logpdf, 1)(0.5, np.ones((2, 2)))


def test_dirichlet():
    def methods(x, alpha):
        d = ours.dirichlet(alpha)
        whole = np.append(x[:, 0], 1 - x[:, 0].sum())
        return d.logpdf(x), d.pdf(whole), d.entropy(), d.mean(), d.var(), d.alpha

    check_together(methods, real(2, 3, low=0.1, high=0.4), positive(3))
    assert_allclose(grad(lambda t: stats.dirichlet.pdf([t, 1 - t], [2, 3]))(0.0), 12)


PRIOR, PRIORS, STORED = norm(1, scale=2), {"a": [norm(1, 2)]}, norm.logpdf
STORED_FROZEN, JOINT = PRIOR.logpdf, stats.multivariate_normal([1, 0], [4, 1])


class Model:
    def __init__(self):
        self.prior = norm(1, 2)

    def __call__(self, x):
        return self.prior.logpdf(x)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: stats.norm.logpdf(x, 1, 2),
        lambda x: norm.logpdf(scale=2, x=1, loc=x),
        lambda x: norm.logpdf([x, 0], np.ones(2), 2).sum(),
        lambda x: norm.freeze(1, 2).logpdf(x=x),
        lambda x: norm(np.ones(1), 2).logpdf(x)[0],
        lambda x: copy.deepcopy(norm(x, 2)).logpdf(1),
        lambda x: copy.copy(PRIOR).logpdf(x),
        lambda x: norm.logpdf(1, *norm(x, 2).args),
        lambda x: PRIOR.logpdf(x),
        lambda x: PRIOR.dist.logpdf(x, 1, 2),
        lambda x: PRIORS["a"][0].logpdf(x),
        lambda x: STORED(x, 1, 2),
        lambda x: STORED_FROZEN(x),
        lambda x: JOINT.logpdf([x, 0]),
        PRIOR.logpdf,
        Model(),
    ],
)
def test_however_it_is_reached(f):
    assert_allclose([grad(f)(3.0), hessian(f)(3.0)], [-0.5, -0.25])
    compiled = jit(grad(f))
    assert_allclose([compiled(3.0), compiled(5.0)], [-0.5, -1])
    assert jvp(f, (3.0,), (1.0,))[0] == f(3.0)


def test_a_frozen_distribution_stays_traced_in_a_thread():
    def f(loc):
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(norm(loc, 2).logpdf, 1.0).result()

    assert_allclose(deriv(f)(3.0), -0.5)


def test_constants_are_left_to_scipy():
    def f(x):
        frozen = stats.gumbel_r(np.ones(1), 2)
        frozen.random_state = 0
        assert isinstance(frozen, stats.distributions.rv_frozen)
        assert pickle.loads(pickle.dumps(norm)).name == "norm"
        data = frozen.rvs(size=5)
        return x * (
            stats.kstest(data, norm.cdf).statistic + norm.fit(data)[1] + frozen.moment(2)[0]
        )

    assert_allclose(grad(f)(1.0), f(1.0))


def test_draws_are_shifted_and_scaled():
    def draws(p):
        rng = np.random.default_rng(0)
        first = stats.t.rvs(4, p[0], p[1], 3, random_state=rng)
        return np.append(first, norm(p[0], p[1]).rvs(random_state=rng))

    p = np.array([1.0, 2.0])
    assert_array_equal(jvp(draws, (p,), (p,))[0], draws(p))
    assert_allclose(jacfwd(draws)(p), np.stack([np.ones(4), draws([0, 1])], axis=1))
    with pytest.raises(ValueError, match="Domain"):
        jacfwd(draws)(-p)


def test_a_discrete_quantile_moves_with_loc_alone():
    def quantiles(p):
        frozen = stats.poisson(p[0], loc=p[1])
        return np.hstack(
            [frozen.ppf([0.3, 0.6]), frozen.isf(0.3), frozen.median(), *frozen.interval(0.5)]
        )

    assert_array_equal(jacfwd(quantiles)(np.array([2.0, 0.5])), [[0, 1]] * 6)


@pytest.mark.parametrize(
    "f, message",
    [
        (lambda x: stats.ksone.pdf(x / 4, 5), "scipy.stats.ksone.pdf"),
        (lambda x: stats.ksone(5).cdf(x / 4), "scipy.stats.ksone.cdf"),
        (lambda x: stats.pearson3.pdf(1.0, x - 2), "pearson3.pdf in a shape so near to zero"),
        (lambda x: stats.zipf.sf(1e6, x), "scipy.stats.zipf.sf"),
        (lambda x: stats.hypergeom.pmf(1, 9, x, 3), "in n"),
        (lambda x: stats.multivariate_t(None, x * np.ones((2, 2)), 3, True).pdf(1), "singular"),
        (lambda x: stats.multivariate_normal(0, x).cov_object.log_pdet, "cov_object"),
        (lambda x: stats.poisson.logpmf(x, 1.5), "in k"),
        (lambda x: stats.binom.cdf(1, x, 0.5), "in n"),
        (lambda x: stats.gamma.rvs(x), "traced shape"),
    ],
)
def test_refusals(f, message):
    with pytest.raises(DifferentiationError, match=message):
        grad(f)(2.0)


def test_jit_records_a_distribution_without_rules():
    compiled = jit(lambda x: stats.ksone.pdf(x, 5))
    assert [compiled(0.1), compiled(0.3)] == list(stats.ksone.pdf([0.1, 0.3], 5))


def test_jit_leaves_draws_to_a_frozen_distribution():
    def draws(mean):
        return stats.multivariate_normal(mean).rvs(3, random_state=0)

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that it runs uncompiled
        compiled = jit(draws)
        for mean in (np.zeros(2), np.ones(2)):
            assert_array_equal(compiled(mean), draws(mean))
