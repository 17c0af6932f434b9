"""`scipy.special` in every mode. test_special_accuracy.py follows the rules into the tails."""

import numpy as np
import pytest
from checker import (
    case,
    check,
    check_compiled,
    complex_,
    each,
    exactly,
    positive,
    python,
    real,
    since,
)
from numpy.testing import assert_allclose
from scipy import special

import fwdgrad.scipy.special as ours
from fwdgrad import DifferentiationError, deriv, grad, hessian, jacfwd, jacrev, jvp
from fwdgrad.numpy import random

X, P, U, Z = real(2), positive(2), real(2, low=0.2, high=0.8), complex_(2)
ORDERS = np.array([0, 3])

UFUNCS = {
    """expit log_expit exprel exp2 exp10 expm1 cbrt cosm1 sindg cosdg tandg round erf erfc erfcx erfi
    ndtr log_ndtr dawsn fresnel rgamma gammasgn j0 j1 i0 i1 i0e i1e airy sici shichi expi
    wrightomega""": [X],
    "log1p entr gamma gammaln loggamma psi y0 y1 k0 k1 k0e k1e exp1 spence": [P],
    "logit erfinv erfcinv ndtri ellipk ellipkm1 ellipe": [U],
    "ndtri_exp zetac": [real(2, low=-3, high=-0.2)],
    "cotdg": [real(2, low=20, high=80)],
    "wofz erf erfcx dawsn log_ndtr gamma loggamma psi rgamma exp1 airy sici": [Z],
    """xlogy xlog1py rel_entr kl_div huber pseudo_huber boxcox boxcox1p inv_boxcox inv_boxcox1p powm1
    beta betaln poch binom owens_t gammainc gammaincc chdtr chdtrc stdtr""": [P, P],
    "gammaincinv gammainccinv chdtri stdtrit ellipkinc ellipeinc ellipj": [P, U],
    "radian voigt_profile gdtr gdtrc fdtr fdtrc": [P, P, P],
    "betainc betaincc betaincinv betainccinv gdtrix fdtri": [P, P, U],
    "pdtr pdtrc pdtri": [2, U],
    "bdtr bdtrc bdtri nbdtr nbdtrc nbdtri": [2, 5, U],
    "jv yv iv kv jve yve ive kve hankel1 hankel2 struve modstruve hyp0f1": [1.5, P],
    "jv kve eval_legendre": [2.0, Z],
    "yn kn expn": [ORDERS, P],
    """eval_legendre eval_chebyt eval_chebyu eval_chebyc eval_chebys eval_sh_legendre eval_sh_chebyt
    eval_sh_chebyu eval_laguerre eval_hermite eval_hermitenorm""": [ORDERS, U],
    "eval_gegenbauer eval_genlaguerre hyp1f1 hyperu": [ORDERS, 1.5, P],
    "eval_jacobi eval_sh_jacobi hyp2f1": [ORDERS, 1.5, 0.75, U],
}
UFUNC_CASES = [
    case(getattr(special, name), *args) for names, args in UFUNCS.items() for name in names.split()
]

FUNCTION_CASES = [
    case(ours.logsumexp, real(2, 3)),
    case(ours.logsumexp, python(real())),
    case(ours.logsumexp, [real(), 1.0, real()]),
    case(ours.logsumexp, real(2, 3), 1, positive(3), True),
    case(ours.logsumexp, real(3), axis=0, b=real(3, 1), return_sign=True),
    case(ours.logsumexp, complex_(3)),
    case(ours.softmax, real(2, 3), axis=0),
    case(ours.softmax, exactly([1.0, 1.0, 0.0])),
    case(ours.log_softmax, real(2, 3)),
    case(ours.polygamma, ORDERS, P),
    case(ours.zeta, real(2, low=1.5, high=4)),
    case(ours.zeta, real(2, low=1.5, high=4), P),
    case(ours.multigammaln, real(2, low=2, high=4), 3),
    case(ours.factorial, X),
    case(ours.comb, real(2, low=3, high=5), P),
    case(ours.comb, real(2, low=3, high=5), np.int64(2), repetition=True),
    case(ours.lambertw, P),
    case(ours.lambertw, Z, k=-1),
    case(ours.spherical_jn, ORDERS, P),
    *since("1.15.0", case(ours.spherical_jn, ORDERS, X)),  # NaN for a negative argument before
    case(ours.spherical_yn, 1, P),
    case(ours.spherical_in, ORDERS, P, derivative=True),
    case(ours.spherical_kn, 1, P),
    case(ours.jvp, 1, P, 2),
    case(np.i0, X),
    *([case(ours.softplus, X)] if hasattr(special, "softplus") else []),
]


def gamma_draws(shape):
    return random.default_rng(0).standard_gamma(shape, 3)


# The generator's steps are not smooth in the shape, so this has a test of its own below.
CASES = [*UFUNC_CASES, *FUNCTION_CASES, case(gamma_draws, positive())]
COMPILED = "expit erf gammaln xlogy sici gammainc eval_legendre logsumexp polygamma"


@each(UFUNC_CASES + FUNCTION_CASES)
def test_rule(case):
    check(case.without(check_compiled))  # too slow for so many that jit treats alike


@each([next(c for c in CASES if c.fun.__name__ == name) for name in COMPILED.split()])
def test_compiled(case):
    check_compiled(case)


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (lambda v: special.jv(v, 1j), "jv in its order, at a complex argument"),
        (lambda v: special.struve(v, 1.0), "struve in its argument v"),
        (lambda a: special.hyp1f1(a, 2.0, 1.0), "hyp1f1 in its argument a"),
        (lambda n: ours.polygamma(n, 1.0), "polygamma in its argument n"),
        (lambda n: ours.spherical_jn(n, 1.0, True), "spherical_jn in its argument n"),
        (lambda x: special.ive(1, x + 1j), "ive at a complex argument"),
        (special.ber, "no derivative rule for ber"),
    ],
)
def test_refusals(f, message):
    with pytest.raises(DifferentiationError, match=message):
        deriv(f)(2.0)


def test_errors_are_scipys():
    with pytest.raises(ValueError, match="not met"):
        deriv(ours.multigammaln)(0.5, 3)


@pytest.mark.parametrize("jacobian", [jacfwd, jacrev])
def test_a_dominant_entry_keeps_its_small_slopes(jacobian):
    x, tiny = np.array([0.0, -50.0]), np.exp(-50.0)
    expected = tiny * np.array([[1, -1], [-1, 1]])
    assert_allclose(jacobian(ours.softmax)(x), expected)
    assert_allclose(jacobian(grad(ours.logsumexp))(x), expected)
    assert_allclose(jacobian(ours.log_softmax)(x), [[tiny, -tiny], [-1, 1]])


def test_logsumexp_with_entries_that_do_not_count():
    masked = np.array([-np.inf, 1000, 1000])
    assert_allclose(grad(ours.logsumexp)(masked), [0, 0.5, 0.5])
    assert_allclose(4 * hessian(ours.logsumexp)(masked), [[0, 0, 0], [0, 1, -1], [0, -1, 1]])
    assert_allclose(grad(ours.logsumexp)(np.full(2, -np.inf)), [0.5, 0.5])
    assert_allclose(grad(ours.logsumexp)(np.array([500.0, 0.0]), b=[0, 2]), [0, 1])
    assert_allclose(grad(lambda b: ours.logsumexp([1.0, 0.0], b=b))(np.array([0.0, 1])), [np.e, 1])


@pytest.mark.parametrize(
    ("f", "x", "slope", "curvature"),
    [
        (lambda x: special.gammainc(1, x), 0.0, 1, -1),
        (lambda x: special.gammainc(2, x), 0.0, 0, 1),
        (lambda x: special.gammainc(2, x), np.inf, 0, 0),
        (lambda a: special.gammainc(a, 0), 2.0, 0, 0),
        (lambda a: special.gammaincc(a, np.inf), 2.0, 0, 0),
        (lambda x: special.betainc(2, 1, x), 0.0, 0, 2),
        (lambda x: special.betainc(2, 1, x), 1.0, 2, 2),
        (lambda a: special.betainc(a, 2, 0) + special.betainc(a, 2, 1), 2.0, 0, 0),
        (lambda df: special.stdtr(df, np.inf), 3.0, 0, 0),
        (lambda df: special.fdtr(df, df, 0) + special.fdtr(df, df, np.inf), 3.0, 0, 0),
        (lambda p: special.bdtr(3, 3, p), 0.5, 0, 0),
        (lambda m: special.pdtr(0, m), 0.0, -1, 1),
        (lambda y: special.xlogy(0, y), 0.0, 0, 0),
        (lambda p: special.boxcox(0, p), 2.0, 0.25, -0.25),
        (lambda x: special.hyp1f1(-2, -2, x), 0.5, 1.5, 1),
        (lambda z: special.poch(z, 2), -3.0, -5, 2),
        (special.log_ndtr, np.inf, 0, 0),
        (special.erf, -np.inf, 0, 0),
        (lambda sigma: special.ndtr(np.inf / sigma), 2.0, 0, 0),
        (special.expit, np.inf, 0, 0),
    ],
)
@pytest.mark.parametrize("operator", [deriv, grad])
def test_ends_of_the_domain(operator, f, x, slope, curvature):
    assert_allclose([operator(f)(x), operator(operator(f))(x)], [slope, curvature], atol=1e-15)


def test_many_shapes_at_once_agree_with_few():
    a = np.linspace(0.1, 20, 3000)
    slope = deriv(lambda a: special.gammainc(a, 5.0))
    assert_allclose(slope(a)[::500], slope(a[::500]), rtol=1e-12)


@pytest.mark.parametrize("shape", [0.05, 1.0, 7.5])
def test_a_gamma_draw_stays_the_same_quantile(shape):
    draws, step = np.random.default_rng(0).standard_gamma(shape, 3), 1e-4 * shape
    ranks = special.gammainc(shape, draws)
    ahead, behind = (special.gammaincinv(shape + h, ranks) for h in (step, -step))
    assert_allclose(deriv(gamma_draws)(shape), (ahead - behind) / (2 * step), rtol=1e-4)
    assert_allclose(grad(lambda a: gamma_draws(a).sum())(shape), deriv(gamma_draws)(shape).sum())
    curvature = (ahead - 2 * draws + behind) / step**2
    assert_allclose(deriv(deriv(gamma_draws))(shape), curvature, rtol=1e-3)


@pytest.mark.parametrize("make", ["default_rng", "RandomState"])
@pytest.mark.parametrize(
    ("name", "args", "slope"),
    [("standard_gamma", (), 1), ("gamma", (3.0,), 3), ("chisquare", (), 1)],
)
def test_gamma_draws_are_numpys_and_give_the_slope_of_their_mean(make, name, args, slope):
    def draws(shape, module=random, size=4000):
        return getattr(getattr(module, make)(0), name)(shape, *args, size=size)

    for size in (None, 4000):
        value, tangent = jvp(lambda shape, size=size: draws(shape, size=size), [2.5], [1.0])
        assert_allclose(value, draws(2.5, np.random, size), rtol=1e-15)
    assert_allclose(np.mean(tangent), slope, rtol=0.03)
