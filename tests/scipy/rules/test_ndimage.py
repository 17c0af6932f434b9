"""`scipy.ndimage`."""

import numpy as np
import pytest
from checker import case, check, check_first_order, check_transposed, complex_, each, exactly, real
from numpy.testing import assert_allclose
from scipy.ndimage import gaussian_filter

from fwdgrad import DifferentiationError, grad, hessian, jacrev
from fwdgrad.scipy import ndimage

MODES = "reflect constant nearest mirror wrap grid-mirror grid-constant grid-wrap".split()
IMAGE, POINTS = real(3, 4), real(2, 12, low=-4, high=7)

IN_EVERY_MODE = [
    case(ndimage.gaussian_filter1d, real(3, 2), exactly(0.7), axis=0, order=1),
    case(ndimage.map_coordinates, real(3), real(1, 3, low=-1, high=3), order=1, mode="mirror"),
    case(ndimage.spline_filter1d, real(50)),
]
# These are made of the same primitives, so their slopes and transposes say enough.
VARIANTS = [
    *[case(ndimage.gaussian_filter, IMAGE, 2, mode=mode, cval=real()) for mode in MODES],
    case(ndimage.gaussian_filter, IMAGE, exactly([0.7, 1.2]), (3, 0), mode=["wrap", "nearest"]),
    case(ndimage.gaussian_filter, complex_(2, 3), exactly(0.7), radius=1, axes=[1]),
    case(ndimage.gaussian_filter, np.eye(3, dtype=int), exactly(0.7), output=float),
    case(ndimage.uniform_filter, IMAGE, (2, 3), origin=(-1, 1)),
    *[case(f, IMAGE) for f in (ndimage.laplace, ndimage.sobel, ndimage.prewitt)],
    case(ndimage.gaussian_laplace, IMAGE, exactly(0.7)),
    *[
        case(f, IMAGE, complex_(2, 3), mode=mode, origin=(-1, 1))
        for f in (ndimage.convolve, ndimage.correlate)
        for mode in MODES[:5]
    ],
    *[case(f, IMAGE, complex_(4), 0, origin=1) for f in (ndimage.convolve1d, ndimage.correlate1d)],
    *[
        case(f, IMAGE, where, order=order, mode=mode, cval=real())
        for f, where in [(ndimage.map_coordinates, POINTS), (ndimage.zoom, (1.7, 0.6))]
        for order in (0, 1, 3)
        for mode in MODES
    ],
    *[case(ndimage.zoom, IMAGE, 2, order=1, mode=mode, grid_mode=True) for mode in MODES],
    *[
        case(ndimage.map_coordinates, IMAGE, POINTS, order=order, mode=mode, prefilter=False)
        for order, mode in zip((2, 3, 4, 5) * 2, MODES)
    ],
    *[case(ndimage.spline_filter, real(50, 2), 5, mode=mode) for mode in MODES],
    case(ndimage.shift, complex_(3, 4), real(2), mode="nearest"),
    case(ndimage.shift, IMAGE, real(), order=1),
    case(ndimage.zoom, IMAGE, 2, order=2, mode="grid-mirror", grid_mode=True),
    case(ndimage.affine_transform, IMAGE, real(2, 2), real(2), (2, 5), mode="mirror"),
    case(ndimage.affine_transform, IMAGE, real(2, 3), order=4, mode="grid-wrap"),
    case(ndimage.rotate, IMAGE, exactly(25.0)),
    case(ndimage.rotate, IMAGE, 90, order=1),
    case(ndimage.rotate, real(3, 2, 3), exactly(25.0), (0, 2), reshape=False, order=0),
]
if "axes" in (ndimage.convolve.__kwdefaults__ or ()):
    VARIANTS += [
        case(ndimage.convolve, real(3, 2, 4), real(2, 3), origin=(0, -1), axes=(0, 2)),
        case(ndimage.correlate, real(3, 2, 4), real(3, 4), origin=(0, -1), axes=(2, 0)),
        case(ndimage.convolve, IMAGE, real(3, 4), origin=(0, -1), axes=(1, 0)),
    ]
CASES = IN_EVERY_MODE + VARIANTS


@each(IN_EVERY_MODE)
def test_rule(case):
    check(case)


@pytest.mark.filterwarnings("ignore:It is recommended")
@each(VARIANTS)
def test_variant(case):
    check_first_order(case)
    check_transposed(case)


def test_a_filter_may_write_into_its_input():
    def blurred(x):
        gaussian_filter(x, 1.0, output=x)
        return x

    assert_allclose(jacrev(blurred)(np.ones(4)), gaussian_filter(np.eye(4), 1.0, axes=[0]))


def test_on_a_sample_the_two_sides_share_the_slope():
    image = np.array([0.0, 1.0, 4.0, 9.0])
    slopes = grad(lambda c: ndimage.map_coordinates(image, [c], order=1).sum())(np.arange(4.0))
    assert_allclose(slopes, np.gradient(image))


def test_a_spline_has_the_curvature_of_a_parabola_even_on_a_sample():
    image = np.arange(61.0) ** 2
    found = hessian(lambda c: ndimage.map_coordinates(image, c[None]).sum())(np.array([30, 29.3]))
    assert_allclose(found, 2 * np.eye(2), atol=1e-9)


def test_weights_far_longer_than_a_reflected_image_are_refused():
    with pytest.raises(DifferentiationError, match=r"np\.pad"):
        grad(lambda x: ndimage.correlate(x, np.ones(17)).sum())(np.ones(2))
