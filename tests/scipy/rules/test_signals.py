"""`scipy.fft`, `scipy.signal` and the integrals of samples."""

import itertools

import numpy as np
import pytest
from checker import case, check, check_first_order, check_transposed, complex_, each, exactly, real
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter

from fwdgrad import grad, jvp
from fwdgrad.scipy import fft, integrate, signal

GRID, POLES = exactly([0.0, 0.4, 1.0, 1.3]), exactly([1.5, -0.4, 0.3])

IN_EVERY_MODE = [
    case(integrate.trapezoid, real(4, 2), GRID, axis=0),
    case(integrate.cumulative_trapezoid, real(2, 3), dx=real(), initial=0),
    case(integrate.simpson, real(4), x=GRID),
    case(fft.rfftn, real(2, 3), s=(3, 5), norm="ortho"),
    case(fft.dct, real(3, 2), 3, n=4, axis=0),
    case(signal.convolve, real(3, 2), complex_(2, 3), "same"),
    case(signal.fftconvolve, real(4), real(2), "valid"),
    case(signal.lfilter, real(2), POLES, real(4, 2), axis=0, zi=real(2, 1)),
]
# These are made of the same primitives, so their slopes and transposes say enough.
VARIANTS = [
    case(integrate.trapezoid, real(2, 3), real(2, 3)),
    case(integrate.trapezoid, real(2, 3), dx=real()),
    case(integrate.cumulative_trapezoid, real(4, 2), GRID, axis=0),
    *[case(integrate.simpson, real(2, n), dx=real()) for n in (2, 3, 4)],
    case(integrate.simpson, real(6), x=[0, 1, 1, 2, 4, 4]),
    case(integrate.simpson, real(4, 2), x=real(4, 2), axis=0),
    case(integrate.simpson, real(3, 2), x=exactly([0, 0.3, 1]), axis=0),
    case(integrate.simpson, real(4), dx=exactly(0.0)),  # SciPy's code drops terms there
    *[
        case(
            getattr(fft, name + suffix), (real if name in ("rfft", "ihfft") else complex_)(2, 3, 3)
        )
        for name in ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft", "dct", "idct", "dst", "idst")
        for suffix in ("", "2", "n")
        if hasattr(fft, name + suffix)
    ],
    case(fft.irfft, real(3, 2), 5, 0, "forward", workers=1),
    case(fft.ihfftn, real(3, 2, 3), (2, -1), (2, 0)),
    case(fft.idstn, real(2, 3, 2), 3, s=[2, 3], norm="ortho"),
    case(fft.fftshift, real(3)),
    case(fft.ifftshift, real(3, 2), axes=0),
    *[
        case(f, real(3), type, norm=norm, orthogonalize=orthogonalize)
        for f in (fft.dct, fft.idct, fft.dst, fft.idst)
        for type in (1, 2, 3, 4)
        for norm, orthogonalize in [(None, None), ("ortho", None), ("forward", True)]
    ],
    *[
        case(f, real(*a), complex_(*b), mode, method)
        for f in (signal.convolve, signal.correlate)
        for a, b in [((5,), (2,)), ((2,), (4,)), ((2, 3), (4, 4))]
        for mode in ("full", "same", "valid")
        for method in ("direct", "fft")
    ],
    case(signal.correlate, real(), complex_()),
    case(signal.oaconvolve, real(2, 6), real(1, 2), "same", axes=-1),
    case(signal.fftconvolve, real(1, 4), real(3, 2), "same", axes=1),
    *[
        case(f, real(*a), complex_(*b), mode, boundary, real())
        for f in (signal.convolve2d, signal.correlate2d)
        for a, b in [((3, 4), (2, 3)), ((2, 2), (4, 5))]
        for mode, boundary in [
            *itertools.product(("full", "same"), ("fill", "wrap", "symm")),
            ("valid", "fill"),
        ]
    ],
    case(signal.lfilter, [real(), 0.0, real()], [1, real()], np.arange(5)),
    case(signal.lfilter, real(3), real(), complex_(2, 4), zi=real(2, 2)),
    case(signal.lfilter, real(4), POLES, real(2), zi=real(3)),
]
CASES = IN_EVERY_MODE + VARIANTS


@each(IN_EVERY_MODE)
def test_rule(case):
    check(case)


@each(VARIANTS)
def test_variant(case):
    check_first_order(case)
    check_transposed(case)


@pytest.mark.parametrize("transform", [fft.fft, fft.dct])
def test_a_traced_value_is_not_overwritten(transform):
    x = np.arange(4.0) + 1j
    value, _ = jvp(lambda x: (transform(x, overwrite_x=True), x)[1], (x,), (x,))
    assert_array_equal(value, np.arange(4.0) + 1j)


def test_a_long_recursive_filter_has_the_slope_of_its_steady_state():
    slope = grad(lambda r: lfilter([1], [1, -r], np.ones(200_000))[-1])(0.9)
    assert_allclose(slope, 1 / (1 - 0.9) ** 2)
