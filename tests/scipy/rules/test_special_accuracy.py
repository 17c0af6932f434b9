"""First and second derivatives of `scipy.special` against mpmath, in tails and at removable points."""

import functools
import itertools

import mpmath as mp
import numpy as np
import pytest
from checker import OLDER_LIBRARY

import fwdgrad.scipy.special as ours
from fwdgrad import deriv

SIGNED = [-30.0, -8.1, -0.7, -1e-9, 0.0, 1e-4, 0.49, 0.99, 1.01, 7.9, 25.0]
POSITIVE = [1e-12, 1e-3, 0.95, 1.0, 2.5, 29.0, 33.0, 300.0]
HUGE = [1e4, 1e12]
UNIT = [1e-30, 1e-5, 0.3, 0.5, 1 - 1e-9]
MODULI = [-1e6, -3.0, -0.4, 0.0, 1e-9, 0.51, 1 - 1e-9]


def ndtri(p):
    return mp.sqrt(2) * mp.erfinv(2 * p - 1)


def gammainc(a, x):
    return mp.exp(a * mp.log(x) - x - mp.loggamma(a + 1)) * mp.hyp1f1(1, a + 1, x, maxterms=10**6)


def betainc(a, b, x):
    if x > 0.9:
        return 1 - betainc(b, a, 1 - x)
    return x**a * (1 - x) ** b * mp.hyp2f1(a + b, 1, a + 1, x) / (a * mp.beta(a, b))


def stdtr(df, t):
    return 0.5 + t * mp.hyp2f1(0.5, (df + 1) / 2, 1.5, -t * t / df) / mp.sqrt(df) / mp.beta(
        df / 2, 0.5
    )


def boxcox(x, power):
    return mp.expm1(power * mp.log(x)) / power if power else mp.log(x)


def voigt(x, sigma, gamma):
    z = (x + 1j * gamma) / (mp.sqrt(2) * sigma)
    return mp.re(mp.exp(-z * z) * mp.erfc(-1j * z)) / (sigma * mp.sqrt(2 * mp.pi))


def grid(*axes):
    return list(itertools.product(*axes))


# A name, the same function in mpmath, and the points. Integer arguments are held constant.
TABLE = [
    ("expit", lambda x: 1 / (1 + mp.exp(-x)), [*SIGNED, -90.0, 90.0]),
    ("log_expit", lambda x: -mp.log1p(mp.exp(-x)), [*SIGNED, 90.0]),
    ("logit", lambda p: mp.log(p / (1 - p)), UNIT),
    ("exprel", lambda x: mp.hyp1f1(1, 2, x), [*SIGNED, -1000000000.0, 700.0]),
    ("boxcox", boxcox, grid([1e-8, 1.001, 40.0], [-2.0, 0.0, 1e-9, 0.3])),
    (
        "inv_boxcox",
        lambda y, p: mp.exp(mp.log1p(p * y) / p if p else y),
        grid([-0.5, 3.0], [0.0, 1e-7, 0.04, 1.5]),
    ),
    (
        "kl_div",
        lambda x, y: x * mp.log(x / y) - x + y,
        [(1.0, 1 + 1e-10), (1e-20, 3.0), (2.0, 2.0)],
    ),
    ("pseudo_huber", lambda d, r: d * (mp.hypot(d, r) - d), grid([1.5], [0.0, 1e-6, -2.0, 1e9])),
    ("erfc", mp.erfc, [-8.0, 0.0, 1e-9, 25.0]),
    ("erfcx", lambda x: mp.exp(x * x) * mp.erfc(x), [*SIGNED[1:], 8.1, *HUGE]),
    ("dawsn", lambda x: x * mp.hyp1f1(1, 1.5, -x * x), SIGNED + HUGE),
    (
        "log_ndtr",
        lambda x: mp.log1p(-mp.ncdf(-x)) if x > 0 else mp.log(mp.ncdf(x)),
        [*SIGNED, -11.0, -10000.0, -1000000000.0],
    ),
    ("voigt_profile", voigt, [(0.5, 1e-3, 1.0), (20.0, 1.0, 0.5), (1.0, 2.0, 0.1)]),
    ("erfinv", mp.erfinv, UNIT),
    ("ndtri", ndtri, UNIT),
    ("gamma", mp.gamma, [-20.5, -1e-6, 1e-9, 1.0, 150.0]),
    ("gammaln", lambda x: mp.log(abs(mp.gamma(x))), POSITIVE + HUGE + [-2.5]),
    ("rgamma", mp.rgamma, [*SIGNED, -1.0]),
    ("psi", mp.digamma, POSITIVE + HUGE + [-7.3]),
    ("polygamma", mp.polygamma, grid([0, 1, 6], [1e-3, 2.0, 1e6])),
    ("zeta", mp.zeta, [-21.3, -2.0, -0.6, -0.4, 0.0, 0.999, 2.0, 60.0]),
    ("zeta", mp.zeta, grid([1.01, 12.5], [0.01, 40.0])),
    ("betaln", lambda a, b: mp.log(mp.beta(a, b)), grid([1e-3, 15.0, 17.0, 1e12], [0.5, 1e5])),
    ("poch", mp.rf, [(0.0, 2.0), (-1.0, 3.0), (1e9, 0.5), (2.0, 0.0)]),
    ("binom", mp.binomial, [(2.0, 3.0), (2.0, -1.0), (5.0, 0.0), (1e9, 2.0)]),
    (
        "gammainc",
        gammainc,
        [
            *grid([0.001, 0.5, 1.0, 30.0], [1e-06, 0.9, 1.6, 31.0, 90.0]),
            (10000.0, 10100.0),
            (10000.0, 9000.0),
        ],
    ),
    (
        "betainc",
        betainc,
        [*grid([0.01, 2.0, 40.0], [0.3, 25.0], [1e-06, 0.4, 0.99]), (2.0, 100000.0, 0.0001)],
    ),
    ("stdtr", stdtr, grid([0.7, 4.3, 200.3], [-20.0, -1.0, 0.0, 1e-4, 1e-3, 3.0])),
    ("j1", lambda x: mp.besselj(1, x), SIGNED),
    ("i1", lambda x: mp.besseli(1, x), SIGNED),
    ("i0e", lambda x: mp.besseli(0, x) * mp.exp(-abs(x)), POSITIVE + HUGE + [-2.0, -50.0]),
    ("i1e", lambda x: mp.besseli(1, x) * mp.exp(-abs(x)), POSITIVE + HUGE + [-2.0, -50.0]),
    ("k0e", lambda x: mp.besselk(0, x) * mp.exp(x), [1e-9, 300.0, 1e12]),
    ("k1e", lambda x: mp.besselk(1, x) * mp.exp(x), [1e-9, 300.0, 1e12]),
    ("jv", mp.besselj, grid([0, 1, 2, 9], [0.0, 1e-5, 40.0])),
    ("ive", lambda v, x: mp.besseli(v, x) * mp.exp(-x), grid([2, 9], [1e-5, 35.0, 112.0, 1e7])),
    (
        "spherical_jn",
        lambda n, x: x**n * mp.hyp0f1(n + 1.5, -x * x / 4) / mp.fac2(2 * n + 1),
        grid([0, 1, 2], [-2.0, 0.0, 1e-6, 50.0]),
    ),
    ("expn", mp.expint, grid([0, 1, 3], [1e-6, 200.0])),
    ("spence", lambda x: mp.polylog(2, 1 - x), [0.5, 0.91, 1.0, 1.11]),
    ("lambertw", mp.lambertw, [-0.36, 0.0, 1e-12, 1e12]),
    ("ellipk", mp.ellipk, MODULI),
    ("ellipe", mp.ellipe, MODULI),
    ("ellipkinc", mp.ellipf, [(1e-4, 0.9), (-7.0, 0.0), (1.5, -0.49), (1.5, 0.49), (5.0, 0.9)]),
    ("ellipeinc", mp.ellipe, [(1e-4, 0.9), (1.5, 0.0), (1.5, 0.49), (-5.0, -3.0)]),
    ("hyp2f1", mp.hyp2f1, [(1, 2, 4, 0.0), (1, 2, 4, 0.7), (-2, 2, 3, 1.0)]),
    ("eval_legendre", mp.legendre, grid([-3, 0, 1, 80], [-1.0, 0.0, 1e-7, 0.3, 1.0])),
    ("eval_chebyt", mp.chebyt, grid([-3, 0, 1, 80], [-1.0, 0.3, 1.0])),
    ("eval_chebyu", mp.chebyu, grid([-4, 0, 1, 80], [-1.0, 0.3, 1.0])),
]


@functools.cache
def exact(f, point, argnums):
    """Central differences, with enough digits that neither rounding nor the step shows."""
    if not argnums:
        return f(*point)
    i, rest = argnums[0], argnums[1:]
    step = mp.mpf(10) ** -15 * (abs(point[i]) or 1)
    ahead, behind = ((*point[:i], point[i] + h, *point[i + 1 :]) for h in (step, -step))
    return (exact(f, ahead, rest) - exact(f, behind, rest)) / (2 * step)


@pytest.mark.parametrize(("name", "reference", "points"), TABLE, ids=[row[0] for row in TABLE])
def test_against_mpmath(name, reference, points):
    points = [point if isinstance(point, tuple) else (point,) for point in points]
    columns = [np.array(column) for column in zip(*points)]
    if OLDER_LIBRARY and np.isnan(getattr(ours, name)(*columns)).any():
        pytest.skip("the installed SciPy has no value at some of these points")
    varying = [i for i, column in enumerate(columns) if column.dtype == float]
    wrong = []
    for argnums in grid(varying) + grid(varying, varying):
        f = getattr(ours, name)
        for argnum in argnums:
            f = deriv(f, argnum)
        for point, found in zip(points, f(*columns)):
            with mp.workdps(100):
                precise = [mp.mpf(x) if isinstance(x, float) else x for x in point]
                expected = complex(exact(reference, tuple(precise), tuple(sorted(argnums))))
            tolerance = 1e-10 if len(argnums) == 1 else 1e-8
            floor = 1e-14 if 0 in point or (abs(expected) < 1e-25 and max(point) <= 3) else 0
            if not abs(found - expected) <= tolerance * abs(expected) + floor:
                wrong.append(f"{argnums} at {point}: {found} != {expected.real}")
    assert not wrong, "\n".join(wrong)
