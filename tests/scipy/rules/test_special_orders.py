"""Bessel functions in their order, Legendre functions, and the noncentral distributions."""

import mpmath as mp
import numpy as np
import pytest
from checker import (
    case,
    check,
    check_compiled,
    check_spellings,
    each,
    exactly,
    positive,
    real,
    since,
)
from numpy.testing import assert_allclose
from scipy import special

import fwdgrad.scipy.special as ours
from fwdgrad import DifferentiationError, deriv, grad

P, U = positive(), real(2, low=-0.8, high=0.8)
ORDERS = np.array([[-2], [0], [1]])

CASES = [
    *[case(getattr(special, name), exactly([-1.3, 0.4]), P) for name in ("jv", "ive", "kve")],
    *[case(getattr(special, name), P, 1.5) for name in "yv iv kv jve yve hankel1 hankel2".split()],
    case(special.lpmv, ORDERS, 3, U),
    case(special.lpmv, 1, 2.4, U),
    case(special.tklmbda, U, real(low=0.2, high=0.8)),
    case(special.chndtr, 1.5, P, P),
    *since("1.15.0", case(special.ncfdtr, 3.0, 5.0, P, P)),  # it had five digits before
    case(special.nctdtr, P, 0.5, U),
]
if hasattr(special, "sph_harm_y"):
    CASES += [
        case(function, *args).without(check_spellings)
        for function, args in [
            (lambda *args: ours.sph_harm_y(3, ORDERS, *args), (U, P)),
            (lambda t: ours.sph_harm_y(2, 1, t, 0.3, diff_n=2), (P,)),
            (lambda t: ours.sph_harm_y_all(2, 1, t, 0.3), (P,)),
            (lambda t: ours.sph_legendre_p(3, -1, t, diff_n=1), (P,)),
            (lambda z: ours.legendre_p_all(3, z, diff_n=1), (U,)),
            (lambda z: ours.assoc_legendre_p(3, ORDERS, z, norm=True), (U,)),
        ]
    ]


@each(CASES)
def test_rule(case):
    check(case.without(check_compiled))


@pytest.mark.parametrize("name", "jyik")
@pytest.mark.parametrize(
    "v, x", [(0.01, 1e-8), (30.2, 2.0), (40.5, 40.4), (1.2, 300.0), (-7.5, 20.0), (2.0, 1.0)]
)
def test_bessel_in_its_order(name, v, x):
    exact, slope = getattr(mp, f"bessel{name}"), deriv(lambda v: getattr(special, f"{name}v")(v, x))
    with mp.workdps(40):
        step = mp.mpf("1e-9")
        below, at, above = (exact(v + k * step, x) for k in (-1, 0, 1))
        expected = (above - below) / (2 * step), (above - 2 * at + below) / step**2
    assert_allclose([slope(v), deriv(slope)(v)], np.array(expected, float), rtol=1e-10)


def test_legendre_functions_at_the_pole():
    assert_allclose(deriv(lambda x: special.lpmv([0, 2], 3, x))(1.0), [6, -30])


@pytest.mark.skipif(not hasattr(special, "sph_harm_y"), reason="from SciPy 1.15 on")
def test_spherical_harmonics_at_the_pole():
    slope = grad(lambda t: special.sph_harm_y(1, 1, t, 0.0).real)(0.0)
    assert_allclose(slope, -np.sqrt(3 / (8 * np.pi)))
    with pytest.raises(DifferentiationError, match="assoc_legendre_p"):
        deriv(lambda z: special.assoc_legendre_p(2, 1, z))(1.5)
