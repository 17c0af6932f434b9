"""The B-splines, grids and scattered data of `scipy.interpolate`."""

import numpy as np
import pytest
from checker import (
    case,
    check_first_order,
    check_transposed,
    complex_,
    each,
    exactly,
    positive,
    real,
)
from checker.cases import OLDER_LIBRARY
from checker.checks import check_compiled, check_second_order
from numpy.testing import assert_allclose
from scipy import interpolate as si
from scipy.sparse.linalg import spsolve
from scipy.spatial import Delaunay

from fwdgrad import DifferentiationError, deriv, grad, hessian

SITES = np.array([0.0, 0.7, 1.1, 2.0, 2.6, 3.1, 4.0])
X, Y, POINTS, INNER = exactly(SITES), real(7), exactly([-0.3, 0.2, 1.4, 4.4]), exactly([0.2, 2.4])
KNOTS = np.array([-0.1, -0.1, -0.1, 1.5, 2.2, 4.1, 4.1, 4.1])
CLOUD = np.random.default_rng(1).normal(size=(8, 2))


def at(make, points, *args, **options):
    return make(*args, **options)(points)


def calculus(make, a, b, *args, **options):
    curve = make(*args, **options)
    return curve.integrate(a, b), curve(a, 1), curve.derivative()(a), curve.antiderivative()(0.3)


def closed(y):
    return np.concatenate([y, y[:1]])


def periodic(x, y, k):
    return si.make_interp_spline(x, closed(y), k, bc_type="periodic")


def univariate(make, points, *args, **options):
    curve = make(*args, **options)
    values = curve(points), curve(points, 1), curve.derivative()(points), curve.derivatives(1.3)
    return values, curve.integral(points[0], points[2]), curve.get_residual(), curve.get_coeffs()


def by_tck(x, y, points, per=False, **options):
    tck = si.splrep(x, closed(y[:-1]) if per else y, per=per, **options)
    return si.splev(points, tck), si.PPoly.from_spline(tck)(1.4), si.BSpline(*tck)(points)


def path(xy, **options):
    tck, u = si.splprep(closed(xy).T.copy(), s=0, **options)
    return si.splev([0.3, 0.8], tck), si.spalde([0.3, 0.8], tck), si.splint(0.1, 0.7, tck), u


def surface(x, z, u, v):
    sheet = si.RectBivariateSpline(x, SITES[:4], z, ky=2)
    values = sheet(u, v), sheet.ev(u, v, dx=1), sheet.partial_derivative(1, 1)(u, v)
    return values, sheet.integral(*u, *v), si.bisplev(u, v, (*sheet.tck, *sheet.degrees), dy=1)


def fitted_surface(x, y, z, knot, w):
    sheet = si.LSQBivariateSpline(x, y, z, [knot], [], w, kx=1, ky=1)
    return sheet(0.7, 0.8), sheet.get_residual()


def table(x, values, points, method, **options):
    if method == "cubic":  # the default solver is too rough for finite differences
        options["solver"] = spsolve
    return si.RegularGridInterpolator((x, SITES[3::-1]), values, method, **options)(points)


IN_MORE_MODES = [
    case(at, si.make_interp_spline, INNER, SITES, Y, 2),
    case(at, si.PchipInterpolator, INNER, SITES, Y),
    case(at, si.InterpolatedUnivariateSpline, INNER, SITES, Y),
    case(table, SITES[:3], real(3, 4), exactly([[0.3, 1.2]]), "linear"),
]
CASES = [
    *IN_MORE_MODES,
    case(at, si.Akima1DInterpolator, INNER, X, real(7, 2)),
    case(calculus, si.CubicHermiteSpline, exactly(0.3), 2.2, X, Y, Y),
    case(calculus, si.PPoly, exactly(0.3), 2.2, real(3, 6), exactly(SITES[::-1])),
    case(calculus, si.BPoly, exactly(0.3), 2.2, real(3, 6), X),
    *[case(at, si.make_interp_spline, POINTS, X, Y, k) for k in (0, 1, 4)],
    case(at, si.make_interp_spline, POINTS, X, complex_(2, 7), bc_type="natural", axis=1),
    case(at, si.make_interp_spline, POINTS, X, Y, bc_type=([(1, real())], "clamped")),
    *[case(calculus, periodic, exactly(-0.4), exactly(9.0), X, real(6), k) for k in (2, 3)],
    case(calculus, si.BSpline, exactly(0.3), exactly(5.0), KNOTS, real(5, 2), 2, False),
    case(calculus, si.BSpline, 2.3, exactly(5.0), X, real(4), 2),
    case(at, si.make_lsq_spline, POINTS, X, Y, KNOTS, 2, positive(7)),
    case(at, si.make_smoothing_spline, POINTS, SITES, Y, lam=positive()),
    *[case(univariate, si.UnivariateSpline, POINTS, X, Y, s=0, k=2, ext=ext) for ext in (0, 1, 3)],
    case(univariate, si.LSQUnivariateSpline, POINTS, X, Y, exactly([1.5]), positive(7)),
    case(by_tck, X, Y, POINTS),
    case(by_tck, X, Y, POINTS, k=2, per=True),
    case(by_tck, X, Y, POINTS, t=exactly([1.5, 2.2]), k=2, per=True),
    case(lambda x, y: si.InterpolatedUnivariateSpline(x, y).roots(), X, Y),
    case(path, real(5, 2)),
    case(path, real(5, 2), per=True),
    case(surface, exactly(SITES[:5]), real(5, 4), exactly([0.3, 2.9]), exactly([-0.2, 1.2])),
    case(fitted_surface, positive(12), positive(12), real(12), 1.5, None),
    case(fitted_surface, real(12), real(12), real(12), exactly(0.1), positive(12)),
    *[
        case(table, exactly(SITES[:4]), real(4, 4, 2), real(3, 2, low=0.1), method)
        for method in ("linear", "nearest", "cubic", "pchip")
    ],
    case(table, X, real(7, 4), (POINTS, 0.5), "linear", bounds_error=False, fill_value=real()),
    case(si.interpn, (SITES, SITES[:4]), real(7, 4), real(3, 2, low=0.1), "splinef2d"),
    *[
        case(at, si.RBFInterpolator, real(2, 2), exactly(CLOUD), real(8), **options)
        for options in [
            {},
            {"kernel": "quintic", "smoothing": positive(8)},
            {"kernel": "gaussian", "epsilon": positive(), "neighbors": 5},
        ]
    ],
    case(lambda x, y, z: si.Rbf(x, y, z)(0.1, y[0] / 2), real(5), real(5), real(5)),
    case(si.griddata, exactly(CLOUD), real(8), real(9, 2), fill_value=real(), rescale=True),
    case(lambda p, y: si.LinearNDInterpolator(Delaunay(p), y)(0.1, -0.2), exactly(CLOUD), real(8)),
    case(si.griddata, CLOUD, real(8), real(3, 2), "nearest"),
    case(si.barycentric_interpolate, exactly(SITES[:4]), real(4), exactly([0.7, 1.5])),
    case(si.krogh_interpolate, exactly(SITES[:4]), real(4), exactly([0.7, 1.5]), der=1),
]
if not OLDER_LIBRARY:  # there these two are compiled, and refused
    CASES += [
        case(lambda x: si.BSpline.design_matrix(x, KNOTS, 2) @ np.arange(5.0) ** 2, INNER),
        case(lambda y, x: si.make_interp_spline(SITES, y).insert_knot(x)(1.3), Y, exactly(1.5)),
    ]


@each(CASES)
def test_slopes(case):
    check_first_order(case)
    check_transposed(case)


@each(IN_MORE_MODES)
def test_curvature_and_compilation(case):
    check_second_order(case)
    check_compiled(case)


@pytest.mark.parametrize(
    "make", [si.make_interp_spline, si.InterpolatedUnivariateSpline, si.BarycentricInterpolator]
)
def test_a_cubic_is_reproduced_on_the_sites(make):
    curve = make(SITES, SITES**3)
    assert_allclose(hessian(lambda x: curve(x).sum())(SITES), np.diag(6 * SITES), atol=1e-10)


@pytest.mark.skipif(not hasattr(si, "make_splrep"), reason="it came with SciPy 1.15")
def test_make_splrep_interpolates_and_refuses_to_smooth():
    check_first_order(case(at, si.make_splrep, POINTS, X, Y))
    with pytest.raises(DifferentiationError, match="make_splrep"):
        grad(lambda y: si.make_splrep(SITES, y, s=0.01)(1.0))(np.sin(SITES))


def test_the_edge_of_a_grid_has_the_slope_from_inside():
    line = si.RegularGridInterpolator((SITES,), 2 * SITES, bounds_error=False)
    assert_allclose(deriv(lambda x: line(x))(SITES), 2)


@pytest.mark.parametrize(
    ("name", "f"),
    [
        ("UnivariateSpline", lambda y: si.UnivariateSpline(SITES, y)(1.0)),
        ("splrep", lambda y: si.splrep(SITES, y, s=0.1)[1][0]),
        ("RectBivariate", lambda y: si.RectBivariateSpline(SITES, SITES, np.outer(y, y), s=1)),
        ("NdPPoly", lambda y: si.NdPPoly(np.ones((2, 1)), ([0, 1],))(y)),
        ("Bivariate", lambda y: si.SmoothBivariateSpline(*CLOUD[:7].T, y, kx=1, ky=1)),
        ("CloughTocher", lambda y: si.griddata(CLOUD[:7], y, [0.0, 0.0], "cubic")[0]),
    ],
)
def test_refusals_name_their_cause(name, f):
    with pytest.raises(DifferentiationError, match=name):
        grad(f)(np.sin(SITES))
