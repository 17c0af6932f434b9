"""`scipy.special` in every mode. test_special_accuracy.py follows the rules into the tails."""

import numpy as np
from checker import case, check, complex_, each, exactly, positive, python, real
from scipy import special

import fwdgrad.scipy.special as ours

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
    case(ours.comb, real(2, low=3, high=5), 2, repetition=True),
    case(ours.lambertw, P),
    case(ours.lambertw, Z, k=-1),
    case(ours.spherical_jn, ORDERS, X),
    case(ours.spherical_yn, 1, P),
    case(ours.spherical_in, ORDERS, P, derivative=True),
    case(ours.spherical_kn, 1, P),
    case(ours.jvp, 1, P, 2),
    case(np.i0, X),
    *([case(ours.softplus, X)] if hasattr(special, "softplus") else []),
]
CASES = UFUNC_CASES + FUNCTION_CASES


@each(CASES)
def test_rule(case):
    check(case)
