import pickle

import numpy as np
import pytest
from checker import case, check, check_first_order, complex_, each, exactly, real
from numpy.polynomial import Chebyshev, Polynomial
from numpy.testing import assert_allclose

import fwdgrad

T = np.array([-0.9, -0.3, 0.2, 0.6, 1.0])
BASES = {
    "polynomial": ("poly", "Polynomial"),
    "chebyshev": ("cheb", "Chebyshev"),
    "legendre": ("leg", "Legendre"),
    "laguerre": ("lag", "Laguerre"),
    "hermite": ("herm", "Hermite"),
    "hermite_e": ("herme", "HermiteE"),
}
MADE_BEFORE = np.poly1d([1.0, 2, 3]), Chebyshev([1.0, 2, 3], domain=[0, 2])

CASES = [
    case(np.vander, real(3)),
    case(np.vander, complex_(2), 3, increasing=True),
    case(np.vander, real(2), 0),
    case(np.polyval, real(3), complex_(2)),
    case(np.polyadd, real(3), real(2)),
    case(np.polysub, real(1), real(2)),
    case(np.polymul, real(3), real(2)),
    case(np.polydiv, real(4), exactly([2, 1, 3])),  # so that it divides without rounding
    case(np.polyder, real(4), 2),
    case(np.polyint, real(2), 2, real(2)),
    case(np.poly, real(3)),
    case(np.roots, exactly([1, -1, 2, 3])),
    case(np.polyfit, exactly(T), real(5), 2, w=exactly(T + 2), cov=True),
    case(lambda c, x: (np.poly1d(c) ** 2 + 1).deriv()(x), real(2), real(2)),
    case(lambda c, x: Chebyshev(c, domain=[0, 3]).integ()(x), real(3), real(2)),
    case(lambda c: np.polynomial.legendre.legroots(c), exactly([0.1, 0.2, 1])),
]


def function(module, job):
    return lambda *args, **kwargs: getattr(getattr(np.polynomial, module), BASES[module][0] + job)(
        *args, **kwargs
    )


def class_of(module):
    return getattr(np.polynomial, BASES[module][1])


def in_basis(module):
    def arithmetic(c, d):
        p, q = class_of(module)(c), class_of(module)(d)
        return [r(T) for r in (p * q - 1, c[0] * p, p**2, p / 2, p.deriv(), q.integ(2), p(q))]

    def fit(x, y):
        p = class_of(module).fit(x, y, 2)
        return p(0.1), p.convert().coef, p.convert(kind=Polynomial).coef, p.roots()

    return [
        case(function(module, "val"), real(2), real(3, 2)),
        case(function(module, "val2d"), real(2), real(2), real(2, 3)),
        case(function(module, "grid2d"), real(2), real(1), real(2, 2)),
        case(function(module, "vander2d"), real(2), real(2), [1, 2]),
        case(function(module, "der"), real(2, 4), 2, real(), axis=1),
        case(function(module, "int"), real(2), 2, [real()], real(), real()),
        case(function(module, "int"), real(1), 2),
        case(function(module, "mulx"), real(1)),
        case(function(module, "div"), real(4), real(2)),
        case(function(module, "fit"), exactly(T), real(5, 2), [0, 2], w=exactly(T + 2)),
        case(function(module, "fromroots"), real(3)),
        case(function(module, "roots"), real(4)),
        case(arithmetic, real(3), real(2)),
        case(arithmetic, exactly([1, 0]), exactly([0])),
        case(lambda c, d: (class_of(module)(c) % class_of(module)(d))(T), real(4), real(3)),
        case(fit, exactly(T), real(5)),
    ]


# These are made of the rules that other cases check in every mode.
FIRST_ORDER = [
    *[one for module in BASES for one in in_basis(module)],
    case(lambda x: [p(x) for p in MADE_BEFORE], real(2)),
    case(lambda c: (MADE_BEFORE[0] * np.poly1d(c))(T), real(2)),
    case(lambda c: (MADE_BEFORE[1] + c[0])(T), real(2)),
    case(lambda c: np.polyval(np.polyint(np.poly1d(c)), T), real(2)),
    case(lambda c: np.poly1d(c, r=True).coeffs, real(2)),
    case(lambda c: np.poly1d(c).roots, real(3)),
    case(lambda c: np.poly1d(c)(np.poly1d(c)).coeffs, real(3)),
    case(lambda c: [p(T) for p in np.poly1d(c) / np.poly1d([1, 0, 1])], exactly([0, 1, 0, 1])),
    case(lambda c: (np.poly1d(c) * np.poly1d(c + 1)).integ()(T), exactly([0, 0, 0])),
    case(lambda c: np.sort(np.roots(c)), exactly([1, -3, 2, 0])),
    case(lambda c: Polynomial(c).convert(kind=Chebyshev)(T), exactly([1, 0, 0])),
    case(lambda c: np.polynomial.chebyshev.cheb2poly(c), real(4)),
    case(lambda a: Chebyshev.interpolate(lambda t: np.exp(a * t), 3).coef, real()),
    case(np.poly, real(2, 2)),
    case(lambda x, y: np.polyfit(x, y, 1, full=True), real(4), real(4, 2)),
]


@each(CASES)
def test_rule(case):
    check(case)


@each(FIRST_ORDER)
def test_first_order(case):
    check_first_order(case)


def test_a_root_moves_with_a_leading_coefficient_that_is_zero():
    assert_allclose(fwdgrad.jacrev(np.roots)(np.array([0.0, 1, -2])), [[-4, -2, -1]])


def test_a_repeated_root_has_no_finite_derivative():
    assert not np.isfinite(fwdgrad.deriv(np.roots)(np.array([1.0, 0, 0]))).any()


@pytest.mark.parametrize(
    "f",
    [
        lambda c: np.polymul(c, [1, 2]),
        lambda c: np.polydiv([1, 2, 3], c),
        lambda c: np.polynomial.chebyshev.chebadd(c, [1]),
        lambda c: np.polynomial.hermite.hermint(c[:1]),
        lambda c: np.polynomial.legendre.legline(1, c[0]),
        lambda c: (Polynomial([1, 2, 3]) // Polynomial(c))(T),
    ],
)
def test_a_dropped_coefficient_is_refused(f):
    with pytest.raises(fwdgrad.DifferentiationError, match="highest coefficient"):
        fwdgrad.deriv(f)(np.array([0.0, 1, 0]))


def test_a_polynomial_made_in_a_trace_passes_for_numpys_afterwards():
    kept = []
    fwdgrad.deriv(lambda x: kept.append(Polynomial([1.0, 2])) or x)(1.0)
    assert isinstance(kept[0], Polynomial)
    assert pickle.loads(pickle.dumps(kept[0])) == Polynomial([1.0, 2]) == kept[0]
