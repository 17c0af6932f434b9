"""Signal processing, optics and machine learning."""

import numpy as np
import scipy.signal
from numpy.lib.stride_tricks import sliding_window_view


def thin_film_reflectance(thickness):
    """Reflectance spectrum of a dielectric stack, with thicknesses in units of 100 nm."""
    indices = [2.3, 1.38, 2.3 - 0.02j, 1.38]
    wavelengths = np.linspace(4.5, 7.0, 6)
    reflectance = np.zeros_like(wavelengths)
    for k, wavelength in enumerate(wavelengths):
        M = np.eye(2, dtype=complex)
        for n, d in zip(indices, thickness):
            phase = 2 * np.pi * n * d / wavelength
            M = M @ np.array(
                [[np.cos(phase), 1j * np.sin(phase) / n], [1j * n * np.sin(phase), np.cos(phase)]]
            )
        b, c = M @ [1, 1.52]
        reflectance[k] = abs((b - c) / (b + c)) ** 2
    return reflectance


def aberrated_point_spread(coefficients):
    """Core of the point-spread function of a circular pupil with four aberrations."""
    u, v = np.meshgrid(np.linspace(-1, 1, 12), np.linspace(-1, 1, 12))
    rho2 = u**2 + v**2
    modes = np.stack([2 * rho2 - 1, u**2 - v**2, (3 * rho2 - 2) * u, 6 * rho2 * (rho2 - 1) + 1])
    pupil = (rho2 <= 1) * np.exp(1j * np.tensordot(coefficients, modes, axes=1))
    field = np.fft.fftshift(np.fft.fft2(pupil, s=(24, 24)))
    intensity = (field * field.conj()).real
    return intensity[10:15, 10:15] / intensity.sum()


def resonator_filter_response(x):
    """Smoothed output of a two-pole resonator driven by a chirp."""
    radius, angle, gain = x
    t = np.arange(40)
    chirp = np.sin(0.02 * t**2)
    denominator = [1.0, -2 * radius * np.cos(angle), radius**2]
    y = scipy.signal.lfilter([gain, 0.0, -gain], denominator, chirp)
    window = np.hanning(7)
    return scipy.signal.convolve(y**2, window / window.sum(), mode="valid")


def causal_self_attention(x):
    """Two-head causal attention over five tokens, followed by layer normalisation."""
    tokens = x.reshape(5, 8)
    W = np.random.default_rng(22).normal(0, 0.4, (3, 8, 8))
    q, k, v = (tokens @ W).reshape(3, 5, 2, 4).transpose(0, 2, 1, 3)
    scores = q @ k.swapaxes(-1, -2) / 2
    scores = np.where(np.tri(5, dtype=bool), scores, -np.inf)
    weights = np.exp(scores - scores.max(axis=-1, keepdims=True))
    weights = weights / weights.sum(axis=-1, keepdims=True)
    h = tokens + np.einsum("hts,hsd->thd", weights, v).reshape(5, -1)
    return (h - h.mean(-1, keepdims=True)) / np.sqrt(h.var(-1, keepdims=True) + 1e-5)


def convolution_batch_norm_pool(image):
    """Convolution by sliding windows, batch normalisation, softplus and average pooling."""
    kernels = np.random.default_rng(23).normal(size=(2, 3, 3))
    patches = sliding_window_view(np.pad(image, 1, mode="edge"), (3, 3))
    maps = np.einsum("ijkl,ckl->cij", patches, kernels, optimize=True)
    mean = maps.mean(axis=(1, 2), keepdims=True)
    spread = maps.std(axis=(1, 2), keepdims=True)
    active = np.logaddexp(0, (maps - mean) / spread)
    return active.reshape(2, 3, 2, 3, 2).mean(axis=(2, 4))


def softmax_regression_unrolled(x):
    """Training loss after eight momentum steps, as a function of the hyperparameters."""
    rate, momentum, decay = x
    rng = np.random.default_rng(24)
    features, labels = rng.normal(size=(12, 4)), rng.integers(0, 3, 12)
    W = np.zeros((4, 3))
    velocity = np.zeros_like(W)
    for _ in range(8):
        prob = features @ W
        prob -= prob.max(axis=1)[:, None]
        np.exp(prob, out=prob)
        prob /= prob.sum(axis=1)[:, None]
        loss = -np.log(prob[range(12), labels]).mean()
        prob[range(12), labels] -= 1
        velocity *= momentum
        velocity -= rate * (features.T @ prob / 12 + decay * W)
        W += velocity
    return loss


# Each program, and the point at which it is differentiated.
PROGRAMS = {
    thin_film_reflectance: np.array([0.6, 1.0, 0.55, 1.1]),
    aberrated_point_spread: np.array([0.5, -0.3, 0.4, 0.2]),
    resonator_filter_response: np.array([0.8, 0.7, 0.4]),
    causal_self_attention: np.random.default_rng(25).normal(size=40),
    convolution_batch_norm_pool: np.random.default_rng(26).normal(size=(6, 6)),
    softmax_regression_unrolled: np.array([0.5, 0.7, 0.05]),
}
