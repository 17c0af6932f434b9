"""Filter design, filtering, spectra, peaks and linear systems of `scipy.signal`."""

import numpy as np
import pytest
from checker import case, check, check_first_order, check_transposed, complex_, each, exactly, real
from numpy.testing import assert_allclose
from scipy import fftpack
from scipy import signal as sg

from fwdgrad import jacfwd, jacrev, jit
from fwdgrad.scipy import fft, signal

MONIC, PEAKS = exactly([1.0, -0.4, 0.3]), exactly([0.1, 0.9, 0.3, 0.55, 0.2, 1.4, 1.0, -0.3])
TIMES = np.linspace(0, 2, 6)
WAVE = np.random.default_rng(0).normal(size=32)


def cascade(b, a, x, **options):
    return signal.sosfilt(np.hstack([b, np.ones((2, 1), b.dtype), a]).copy(), x, **options)


IN_EVERY_MODE = [
    case(cascade, real(2, 3), real(2, 2, low=-0.5, high=0.5), real(3, 1), axis=0, zi=real(2, 2, 1)),
    case(signal.upfirdn, real(5), real(3, 2), 3, 2, axis=0),
    case(signal.find_peaks, PEAKS, height=0.5, distance=2, width=0.1),
]
VARIANTS = [
    case(signal.sosfilt, sg.butter(3, 0.3, output="sos"), complex_(2, 4)),
    case(signal.lfilter_zi, real(4), MONIC),
    case(signal.lfiltic, real(4), MONIC, real(1), real(5)),
    case(signal.lfiltic, real(2), real(3), real(2)),
    case(signal.filtfilt, real(2), MONIC, real(11)),
    *[
        case(signal.upfirdn, real(7), real(4), 2, 3, mode=mode)
        for mode in ("wrap", "edge", "symmetric", "reflect", "line")
    ],
    case(signal.upfirdn, complex_(2), real(3), 3, cval=real()),
    case(signal.resample_poly, real(6), 3, 2),
    case(signal.peak_widths, PEAKS, [1, 5], rel_height=exactly(0.95)),
    case(signal.medfilt, real(6), 5),
    case(signal.medfilt2d, real(3, 4), (1, 3)),
    case(fftpack.fft2, real(2, 3)),
    case(fftpack.ifft, complex_(3), 4),
    case(fftpack.idct, complex_(3), norm="ortho"),
    case(fftpack.dstn, real(2, 3), 3),
    case(fft.fht, real(4), 0.2, 0.5),
    case(fft.ifht, real(4), real(low=0.1), real(low=0.1), bias=0.1),
]
CASES = IN_EVERY_MODE + VARIANTS


@each(IN_EVERY_MODE)
def test_rule(case):
    check(case)


@each(VARIANTS)
def test_variant(case):
    check_first_order(case)
    check_transposed(case)


def oscillator(p):
    return [p[0]], [1.0, p[1], p[0]]


USES = {
    "butter": lambda p: sg.filtfilt(*sg.butter(3, p[0]), WAVE),
    "band pass": lambda p: sg.sosfiltfilt(sg.butter(2, p, "bandpass", output="sos"), WAVE),
    "band stop": lambda p: sg.lfilter(*sg.cheby1(2, 1.0, p, "bandstop"), WAVE),
    "high pass": lambda p: sg.sosfilt(sg.cheby2(3, 50 * p[1], p[0], "high", output="sos"), WAVE),
    "ellip": lambda p: abs(sg.freqz(*sg.ellip(3, p[1], 40, p[0]), worN=8)[1]),
    "bessel": lambda p: abs(sg.freqs(*sg.bessel(3, p[0], analog=True), TIMES)[1]),
    "firwin": lambda p: sg.firwin(9, p, pass_zero=False, window=("kaiser", 9 * p[0])),
    "notch": lambda p: sg.filtfilt(*sg.iirnotch(50 * p[0], 9 * p[1], fs=100), WAVE),
    "sections": lambda p: sg.tf2sos(*sg.bilinear([1, p[0]], oscillator(p)[1], fs=2)),
    "welch": lambda p: sg.welch(sg.savgol_filter(np.sin(p[0] * WAVE), 7, 2), p[1], nperseg=16)[1],
    "hilbert": lambda p: abs(sg.hilbert(sg.detrend(sg.resample(np.sin(p[0] * WAVE), 12)))),
    "decimate": lambda p: sg.decimate(np.sin(p[0] * WAVE), 2),
    "step": lambda p: sg.step(oscillator(p), T=TIMES)[1],
    "lsim": lambda p: sg.lsim(sg.lti(*oscillator(p)), p[1] * TIMES, TIMES)[1],
    "bode": lambda p: np.array(sg.bode(oscillator(p), TIMES + 0.1)),
    "dlsim": lambda p: sg.dlsim(sg.cont2discrete(sg.tf2ss(*oscillator(p)), 0.1), TIMES)[1],
}


@pytest.mark.filterwarnings("error::fwdgrad.SingularPointWarning")
@pytest.mark.parametrize("name", USES)
def test_scipys_own_python_is_followed(name):
    f, p = USES[name], np.array([0.23, 0.61])
    expected = np.stack([(f(p + h) - f(p - h)) / 2e-6 for h in 1e-6 * np.eye(2)], -1)
    for jacobian in jacfwd, jacrev:
        assert_allclose(jacobian(f)(p), expected, rtol=1e-5, atol=1e-7)


def test_a_compiled_filter_follows_its_cutoff():
    f = USES["butter"]
    compiled = jit(jacfwd(f))
    for p in np.array([[0.23, 0.0], [0.4, 0.0]]):
        assert_allclose(compiled(p)[:, 0], (f(p + 1e-6) - f(p - 1e-6)) / 2e-6, atol=1e-6)
