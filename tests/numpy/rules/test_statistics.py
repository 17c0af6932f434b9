"""Reductions that skip NaN, weighted means, covariances, medians and quantiles."""

import numpy as np
import pytest
from checker import case, check, complex_, each, exactly, positive, python, real
from numpy.testing import assert_allclose, assert_array_equal

from fwdgrad import deriv, grad, hessian, jacfwd, jacrev, jit, jvp

nan, inf = np.nan, np.inf
HOLES = exactly([[0.3, nan, -1.2, 2.0], [nan, 0.7, nan, 1.5], [0.9, -0.4, 1.1, 0.1]])
MASK = np.array([True, True, False, True])
CONTINUOUS = "linear interpolated_inverted_cdf hazen weibull median_unbiased normal_unbiased"
STEPS = "inverted_cdf averaged_inverted_cdf closest_observation lower higher midpoint nearest"
METHODS = [*CONTINUOUS.split(), *STEPS.split()]
NAN_REDUCTIONS = [np.nansum, np.nanprod, np.nanmax, np.nanmin, np.nanmean, np.nanvar, np.nanstd]
NAN_REDUCTIONS += [np.nanmedian]

CASES = [
    *[case(f, HOLES, axis=1) for f in (*NAN_REDUCTIONS, np.nancumsum, np.nancumprod)],
    case(np.nanmax, HOLES, axis=1, keepdims=True, initial=exactly(1.2), where=MASK),
    case(np.nanmean, HOLES, keepdims=True, where=MASK),
    case(np.nanvar, HOLES, axis=1, ddof=1, mean=real(3, 1)),
    case(np.nanstd, exactly([1 + 2j, nan, -1j, 0.5]), correction=1),
    case(lambda x: x[np.nanargmax(x)] * x[np.nanargmin(x)], exactly([1.0, nan, 3.0])),
    case(np.ptp, real(2, 3), axis=-1, keepdims=True),
    case(np.average, real(2, 3), axis=0, returned=True),
    case(np.average, real(2, 2, 3), axis=(2, 0), weights=positive(3, 2), returned=True),
    case(np.cov, real(4, 2), complex_(4), rowvar=False),
    case(np.cov, real(2, 3), ddof=2, fweights=[1, 3, 2], aweights=positive(3)),
    case(np.corrcoef, complex_(2, 4)),
    case(np.median, real(2, 2, 3), axis=(2, 0), keepdims=True),
    case(np.quantile, real(5, 2), exactly([0.1, 0.6]), axis=0),
    case(np.percentile, real(2, 4), 30, 1, method="inverted_cdf", weights=[1, 0, 3, 2]),
    case(np.nanquantile, HOLES, python(exactly(0.4)), axis=1, method="hazen"),
    case(np.nanpercentile, HOLES, [20, 70], keepdims=True),
]
if hasattr(np, "cumulative_sum"):
    CASES += [
        case(np.cumulative_sum, real(2, 3), axis=-1, include_initial=True),
        case(np.cumulative_prod, exactly([2.0, 0.0, 3.0]), include_initial=True),
    ]


@each(CASES)
def test_rule(case):
    check(case)


def assert_matches_differences(f, *xs):
    rng = np.random.default_rng(0)
    vs = [rng.normal(size=np.shape(x)) for x in xs]
    ahead, behind = (f(*[x + h * v for x, v in zip(xs, vs)]) for h in (1e-7, -1e-7))
    value, tangent = jvp(f, xs, vs)
    assert_array_equal(value, f(*xs), strict=True)
    assert_allclose(tangent, (ahead - behind) / 2e-7, atol=1e-6)


@pytest.mark.parametrize(
    "reduce", [*NAN_REDUCTIONS, lambda x: np.nanquantile(x, 0.4), lambda x: np.nancumprod(x)[-1]]
)
def test_nan_has_no_influence(reduce):
    def f(x):
        return reduce(np.sin(x) * x) ** 2  # the tangent of a NaN is then NaN

    x = np.array([nan, 0.5, 1.5, nan, -0.8, 2.5])
    kept = ~np.isnan(x)
    for operator in (jacfwd(f), grad(f), hessian(f), jacfwd(jacfwd(f)), jacrev(grad(f))):
        expected = operator(x[kept])
        padded = np.zeros(x.shape * expected.ndim)
        padded[np.ix_(*[kept] * expected.ndim)] = expected
        assert_allclose(operator(x), padded, atol=1e-12)


@pytest.mark.parametrize("reduce", [*NAN_REDUCTIONS[2:], lambda x, a: np.nanquantile(x, 0.4, a)])
def test_slice_of_nans_warns_and_is_constant(reduce):
    x = np.array([[nan, nan], [1.0, 2.0]])
    for operator in (jacfwd, jacrev):
        with pytest.warns(RuntimeWarning):
            jacobian = operator(lambda x: reduce(x * x, 1))(x)
        assert not jacobian[0].any() and not jacobian[:, 0].any() and jacobian[1, 1].any()


def test_ties_in_nanmax_are_shared_among_numbers_only():
    assert_array_equal(grad(np.nanmax)(np.array([-inf, nan, -inf])), [0.5, 0, 0.5])


def test_nanstd_of_equal_numbers():
    x = np.array([1.0, nan, 1.0])
    assert_array_equal(grad(np.nanstd)(x), 0)
    assert_allclose(hessian(lambda x: np.nanstd(x) ** 2)(x), np.outer([1, 0, -1], [1, 0, -1]) / 2)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("func", [np.quantile, np.nanquantile])
def test_quantile_methods(func, method):
    x = np.random.default_rng(1).normal(size=(3, 2, 4))
    if func is np.nanquantile:
        x[0, 0, 1:3] = x[1:, 1, 0] = x[2, 1, 3] = nan
    q = np.array([0.02, 0.31, 0.52, 0.77, 0.99])
    assert_matches_differences(lambda x, q: func(x, q, (0, 2), method=method), x, q)
    assert_matches_differences(lambda x: func(x, [0, 0.25, 0.5, 1], 2, method=method), x)


def test_weighted_nanquantile():
    x, weights = np.array([[3.0, nan, 1.0, 2.0], [0.0, 4.0, 2.0, nan]]), np.ones((2, 4))
    weights[:, 0] = 0.1, 5
    assert_matches_differences(
        lambda x, w: np.nanquantile(x, [0.3, 0.8], 1, method="inverted_cdf", weights=w), x, weights
    )


def test_slope_in_q_at_the_data():
    slopes = deriv(lambda q: np.percentile([0.0, 1.0, 4.0], q))(np.array([0.0, 50.0, 100.0]))
    assert_allclose(slopes, [0.02, 0.04, 0.06])
    assert deriv(lambda q: np.quantile([2.0], q))(0.3) == 0


@pytest.mark.parametrize("f", [np.median, lambda x: np.quantile(x, 0.5)])
def test_median_hard_points(f):
    assert jvp(f, [np.array([0.0, 1.0, 2.0])], [np.array([inf, 3.0, nan])]) == (1, 3)
    assert_array_equal(grad(f)(np.ones(3)), [0, 1, 0])
    assert np.isnan(jvp(f, [np.array([0.0, 1.0, nan])], [np.ones(3)])).all()


def test_compiled_median_follows_the_data():
    compiled = jit(grad(np.nanmedian))
    assert_array_equal(compiled(np.array([1.0, 2.0, 3.0])), [0, 1, 0])
    assert_array_equal(compiled(np.array([1.0, nan, 0.0])), [0.5, 0, 0.5])


def test_overwrite_input_spoils_nothing():
    x = np.array([3.0, 1.0, 2.0])
    assert_array_equal(grad(lambda x: np.median(x, overwrite_input=True))(x), [0, 0, 1])
    assert_array_equal(x, [3, 1, 2])


def test_covariance_with_both_weights():
    x, counts, trust = np.array([1.0, 4.0, 2.0]), np.array([1.0, 2.0, 3.0]), [0.5, 2.0, 1.0]
    found = grad(lambda x: np.cov(x, fweights=counts, aweights=trust))(x)
    repeats = [1, 2, 3]
    expected = grad(lambda x: np.cov(np.repeat(x, repeats), aweights=np.repeat(trust, repeats)))(x)
    assert_allclose(found, expected)


def test_perfect_correlation_keeps_its_curvature():
    x = np.array([-1.0, 0.0, 1.0])
    across = np.array([1.0, -2.0, 1.0])  # the correlation is 1 / sqrt(1 + 3 t**2)
    assert_allclose(deriv(deriv(lambda t: np.corrcoef(x, x + t * across)[0, 1]))(0.0), -3)


@pytest.mark.parametrize(
    ("f", "error"),
    [
        (lambda x: np.average(x, weights=x - 1), ZeroDivisionError),
        (lambda x: np.quantile(x, 1.5), ValueError),
        (lambda x: np.cov(x, aweights=-x), ValueError),
    ],
)
def test_errors_are_numpys(f, error):
    with pytest.raises(error):
        grad(f)(np.ones(3))
