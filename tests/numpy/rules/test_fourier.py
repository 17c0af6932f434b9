import numpy as np
import pytest
from checker import case, check, check_compiled, check_mistake, complex_, each, positive, real
from numpy.testing import assert_allclose

from fwdgrad import jacfwd, jacrev


def into_out(x):
    out = np.zeros(3, np.result_type(x, 1j))
    assert np.fft.rfft(x, out=out) is out
    return out


def shifted(x):
    return np.fft.fftshift(x), np.fft.ifftshift(x, axes=1)


def frequencies(d):
    return np.fft.fftfreq(5, d), np.fft.rfftfreq(4, d=d)


COMPILED = [
    case(np.fft.fft, real(3, 2), n=4, axis=0, norm="ortho"),
    case(np.fft.irfftn, complex_(2, 3), s=(3, 3), axes=(1, 0)),
    case(np.fft.rfft2, real(2, 3), norm="forward"),
    case(frequencies, positive()),
]
# These are made of the same primitives, and compiling is slow.
CASES = COMPILED + [
    one.without(check_compiled)
    for one in [
        case(np.fft.ifft, complex_(4), 3),
        case(np.fft.rfft, real(4), n=5),
        case(np.fft.irfft, complex_(3)),
        case(np.fft.hfft, complex_(3), 5, norm="forward"),
        case(np.fft.ihfft, real(4, 2), axis=0),
        case(np.fft.fft2, real(2, 3), s=(3, -1)),
        case(np.fft.ifft2, complex_(2, 3)),
        case(np.fft.irfft2, complex_(2, 3), norm="ortho"),
        case(np.fft.fftn, complex_(2, 3), axes=(0, 0)),
        case(np.fft.ifftn, real(2, 1, 2)),
        case(np.fft.rfftn, real(3, 2), axes=(1, 0)),
        case(shifted, real(2, 3)),
        case(into_out, real(4)),
    ]
]

MISTAKES = [
    case(np.fft.fft, real(3), 0),
    case(np.fft.fft, real(3), norm="none"),
    case(np.fft.fft, real(3), axis=1),
    case(np.fft.rfft, complex_(3)),
    case(np.fft.fftn, real(3), (2, 2), (0,)),
]


@each(CASES)
def test_rule(case):
    check(case)


@each(MISTAKES)
def test_a_mistake_raises_what_numpy_raises(case):
    check_mistake(case)


@pytest.mark.parametrize("norm", [None, "backward", "ortho", "forward"])
@pytest.mark.parametrize("name", ["fft", "ifft", "rfft", "irfft", "hfft", "ihfft"])
def test_transpose_at_every_length(name, norm):
    for n in (1, 2, 3, 4, 9, 10):

        def f(x, n=n):
            signal = x[:4] if name in ("rfft", "ihfft") else x[:4] + 1j * x[4:]
            y = getattr(np.fft, name)(signal, n, norm=norm)
            return np.concatenate([y.real, y.imag])

        matrix = np.transpose([f(unit) for unit in np.eye(8)])
        assert_allclose(jacrev(f)(np.ones(8)), matrix, atol=1e-14)
        assert_allclose(jacfwd(f)(np.ones(8)), matrix, atol=1e-14)
