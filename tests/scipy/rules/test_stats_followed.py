"""The parts of `scipy.stats` whose own code we follow, against finite differences."""

import numpy as np
import pytest
from checker import since
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats
from scipy.stats._distr_params import distcont, distdiscrete

from fwdgrad import grad, hessian, jacfwd, jacrev, jit, jvp

pytestmark = pytest.mark.filterwarnings("error::fwdgrad.SingularPointWarning")

X = np.array([0.3, 1.2, 0.7, 2.9, 1.6, 2.2, 0.9, 3.7, 1.05])
Y = np.array([1.01, 2.1, 0.4, 3.0, 2.5, 1.1, 0.8, 4.0, 1.9])
Q = np.array([0.2, 0.45, 0.9])


def check(f, p, step=1e-5, rtol=1e-5):
    p = np.asarray(p, float)
    v = np.cos(1.7 * np.arange(p.size) + 0.3)
    value, slope = jvp(lambda p: np.hstack([np.ravel(y) for y in f(p)]), (p,), (v,))
    below, at, above = (np.hstack([np.ravel(y) for y in f(p + k * step * v)]) for k in (-1, 0, 1))
    assert_allclose(value, at, rtol=1e-9, atol=1e-12)
    assert_allclose(slope, (above - below) / (2 * step), rtol=rtol, atol=1e-6)


REFUSED = "ksone kstwo levy_stable studentized_range nchypergeom_fisher nchypergeom_wallenius"
NCT = since("1.15.0", "nct")  # before, its density called hyp1f1 with a varying parameter
SHAPES = {name: shapes for name, shapes in [*distcont, *distdiscrete] if isinstance(name, str)}
SHAPES = {name: shapes for name, shapes in SHAPES.items() if name not in REFUSED.split()}
SHAPES = {name: shapes for name, shapes in SHAPES.items() if name != "nct" or NCT}
CONTINUOUS = [name for name in SHAPES if isinstance(getattr(stats, name), stats.rv_continuous)]


def with_free_shapes(name):
    """The shapes that need not be whole numbers, and a function that puts the others back."""
    shapes, info = SHAPES[name], getattr(stats, name)._shape_info()
    free = [i for i, x in enumerate(info) if not x.integrality]
    return [shapes[i] for i in free], lambda p: [
        p[free.index(i)] if i in free else x for i, x in enumerate(shapes)
    ]


@pytest.mark.parametrize("name", CONTINUOUS)
def test_every_continuous_distribution(name):
    d, (free, shapes) = getattr(stats, name), with_free_shapes(name)
    x = d.ppf(Q, *SHAPES[name], 0.2, 1.3)

    def f(p):
        return [method(x, *shapes(p), *p[-2:]) for method in (d.logpdf, d.cdf, d.logsf)]

    check(f, [*free, 0.2, 1.3], rtol=1e-4)


@pytest.mark.parametrize("name", [x for x in SHAPES if x not in [*CONTINUOUS, "poisson_binom"]])
def test_every_discrete_distribution(name):
    d, (free, shapes) = getattr(stats, name), with_free_shapes(name)
    k = d.ppf(Q, *SHAPES[name])

    def f(p):
        return [p[-1] * method(k, *shapes(p)) for method in (d.logpmf, d.cdf, d.sf)]

    check(f, [*free, 1.0])


@pytest.mark.parametrize("name", [*"genextreme burr ncf truncnorm rice dgamma".split(), *NCT])
def test_quantiles_and_summaries(name):
    def f(p):
        d = getattr(stats, name)(*p)
        return d.ppf(Q), d.isf(0.3), d.stats("mvsk"), d.moment(3), d.std()

    check(f, [*SHAPES[name], 0.0, 1.3], step=1e-4)


@pytest.mark.parametrize(
    "name, shapes",
    [("genextreme", [0]), ("genpareto", [0]), ("skewnorm", [0]), ("kappa4", [0, 0])],
)
def test_where_scipy_takes_a_shortcut(name, shapes):
    d = getattr(stats, name)
    check(lambda p: [d.logpdf(Q, *p), d.cdf(Q, *p), d(*p).ppf(Q)], shapes)


@pytest.mark.filterwarnings("ignore:invalid value")  # from an older SciPy itself
def test_the_mean_of_extreme_values_where_they_are_gumbels():
    assert_allclose(grad(stats.genextreme.mean)(0.0), -(np.euler_gamma**2 + np.pi**2 / 6) / 2)


def test_a_tail_that_is_an_integral_keeps_its_accuracy():
    check(lambda p: [stats.skewnorm.logcdf([-3, -8], *p)], [2.9, 0.1, 1.1])


def test_the_variance_of_a_narrow_lognormal():
    assert_allclose(grad(stats.lognorm.var)(1e-9), 2e-9, rtol=1e-12)
    assert_allclose(hessian(stats.lognorm.var)(1e-9), 2, rtol=1e-12)


def test_a_quantile_to_third_order():
    def closed(p):
        return (-np.log(p[0])) ** (-1 / p[1])

    def third(f):
        return jacfwd(hessian(f))(np.array([0.3, 2.5]))

    assert_allclose(third(lambda p: stats.invweibull.ppf(*p)), third(closed), rtol=1e-10)


def test_the_ends_of_the_quantiles_move_with_the_support():
    slopes = jacrev(lambda p: stats.truncnorm.ppf([0, 1], *p))(np.array([-1.0, 2.0, 0.5, 3.0]))
    assert_array_equal(slopes, [[3, 0, 1, -1], [0, 3, 1, 2]])


@pytest.mark.parametrize("name", "burr invgamma pareto genpareto truncexpon ncx2 rice".split())
def test_flat_outside_the_support(name):
    def f(p):
        d = getattr(stats, name)(*p[:-1], scale=p[-1])
        return np.sum(d.pdf(-1) + d.cdf([-1, np.inf]) + d.sf([0, -np.inf]))

    with np.errstate(all="ignore"):
        assert_array_equal(grad(f)(np.array([*SHAPES[name], 1.3])), 0)


def test_a_likelihood_in_every_mode():
    def f(p):
        truncated = stats.truncnorm(-p[0] / p[1], np.inf, p[0], p[1])
        return np.sum(truncated.logpdf(X) + stats.gumbel_r.logsf(X, *p))

    def closed(p):
        z = (X - p[0]) / p[1]
        tail = np.log(-np.expm1(-np.exp(-z)))
        return np.sum(tail - z * z / 2 - np.log(p[1]) - special.log_ndtr(p[0] / p[1]))

    compiled = jit(grad(f))
    for p in np.array([[2.5, 1.6], [1.5, 1.2], [0.0, 1.0]]):
        assert_allclose(compiled(p), grad(closed)(p))
        assert_allclose(hessian(f)(p), hessian(closed)(p))


class Ramp(stats.rv_continuous):
    def _pdf(self, x, k):
        return (k + 1) * x**k


def test_a_subclass_of_the_users():
    ramp, p = Ramp(a=0, b=1), np.array([0.4, 1.5])
    assert_allclose(grad(lambda p: ramp.cdf(*p))(p), grad(lambda p: p[0] ** (p[1] + 1))(p))
    assert_allclose(grad(lambda p: ramp.ppf(*p))(p), grad(lambda p: p[0] ** (1 / (p[1] + 1)))(p))
    assert_allclose(grad(lambda k: ramp(k).mean())(1.5), 3.5**-2)


def test_a_subclass_that_holds_a_traced_value():
    class Tilted(stats.rv_continuous):
        def _pdf(self, x):
            return (self.k + 1) * x**self.k

    def f(p):
        tilted = Tilted(a=0, b=1)
        tilted.k = p[1]
        return tilted.cdf(p[0])

    p = np.array([0.4, 2.0])
    assert_allclose(grad(f)(p), grad(lambda p: p[0] ** (p[1] + 1))(p))


def matrix(x):
    return np.array([[2 + x[0], x[2] / 2], [x[2] / 2, 1 + x[1]]])


USES = {
    "shape": lambda x: [stats.skew(x), stats.kurtosis(x), stats.moment(x, 3), stats.sem(x)],
    "means": lambda x: [stats.gmean(x), stats.hmean(x), stats.trim_mean(x, 0.2), stats.circmean(x)],
    "spread": lambda x: [stats.zscore(x), stats.iqr(x), *stats.describe(x)[1:]],
    "transforms": lambda x: [stats.boxcox(x, x[0]), stats.yeojohnson(x - 1, x[0] - X[0])],
    "correlations": lambda x: [*stats.pearsonr(x, Y), *stats.spearmanr(x, Y)],
    "regression": lambda x: stats.linregress(x, Y),
    "tests": lambda x: [*stats.ttest_ind(x, Y, equal_var=False), *stats.ttest_1samp(x, 1.0)],
    "entropy": lambda x: [
        stats.entropy(x, Y),
        stats.rice.entropy(x[0]),
        stats.logser.entropy(x[0]),
    ],
    "kde": lambda x: [stats.gaussian_kde(x)(Y), stats.gaussian_kde(Y, x[0], x).logpdf(x)],
    "kde in a plane": lambda x: stats.gaussian_kde(x[:8].reshape(2, 4))(Y[:4].reshape(2, 2)),
    "fit": lambda x: [*stats.norm.fit(x), stats.gumbel_r.nnlf(x[:2], Y)],
    "expect": lambda x: [stats.poisson(x[3]).expect(np.sin)],
    "draws": lambda x: stats.gumbel_r(x[0], x[1]).rvs(3, random_state=0),
    "table": lambda x: [stats.rv_discrete(values=([1, 2, 3], special.softmax(x[:3]))).mean()],
    "t": lambda x: [stats.multivariate_t(x[:2], matrix(x), df=x[3]).logpdf(Y[:2])],
    "t at the identity": lambda x: [
        stats.multivariate_t.logpdf(Y[:2], shape=np.eye(2) + matrix(x) - matrix(X))
    ],
    "wishart": lambda x: [d.logpdf(matrix(x * Y), x[3], matrix(x)) for d in WISHARTS],
    "matrix": lambda x: [stats.matrix_normal.logpdf(matrix(Y), None, matrix(x * Y), matrix(x))],
    "multinomial": lambda x: [stats.multinomial(6, special.softmax(x[:3])).logpmf([1, 2, 3])],
    "factored": lambda x: [
        stats.multivariate_normal(x[:2], stats.Covariance.from_diagonal(x[2:4])).logpdf(Y[:2])
    ],
}
WISHARTS = stats.wishart, stats.invwishart
if hasattr(stats, "Normal"):
    USES["objects"] = lambda x: [stats.Normal(mu=x[0], sigma=x[1]).logcdf(Y)]
    USES["trials"] = lambda x: [
        method([1, 2], x[:3] / 2) for method in (stats.poisson_binom.pmf, stats.poisson_binom.cdf)
    ]
if hasattr(stats._stats_pythran, "_bvnu"):
    USES["quadrant"] = lambda x: [stats.multivariate_normal(x[:2], matrix(x)).cdf(Y[:2])]


@pytest.mark.parametrize("name", USES)
def test_use(name):
    check(USES[name], X, step=1e-6)
