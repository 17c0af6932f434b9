"""NumPy's functions that need no definition of ours, since their own code can be traced."""

import numpy as np

from .borrowed import def_borrowed

# They look at their values to decide what to return.
def_borrowed(np.asarray_chkfinite, np.real_if_close, np.geomspace)
def_borrowed(*[getattr(np.emath, name) for name in np.emath.__all__])

# Chains of matrix products, in the order that NumPy chooses for them.
def_borrowed(np.linalg.matrix_power, np.linalg.multi_dot)

# Transforms that are made of the one-dimensional ones. `fftfreq` and `rfftfreq` need nothing: they
# only do arithmetic with their spacing.
def_borrowed(np.fft.fft2, np.fft.ifft2, np.fft.rfft2, np.fft.irfft2, np.fft.hfft, np.fft.ihfft)
def_borrowed(np.fft.fftn, np.fft.ifftn, np.fft.rfftn, np.fft.irfftn)
def_borrowed(np.fft.fftshift, np.fft.ifftshift)

def_borrowed(np.trapezoid)
if "trapz" in vars(np):  # until NumPy 2.4
    def_borrowed(vars(np)["trapz"])
