"""Functions of sampled signals whose own code can be traced.

`np.fft.fftfreq` and `rfftfreq` need nothing: they only do arithmetic with their spacing.
"""

import numpy as np

from .borrowed import def_borrowed

def_borrowed(np.fft.fft2, np.fft.ifft2, np.fft.rfft2, np.fft.irfft2, np.fft.hfft, np.fft.ihfft)
def_borrowed(np.fft.fftn, np.fft.ifftn, np.fft.rfftn, np.fft.irfftn)
def_borrowed(np.fft.fftshift, np.fft.ifftshift, np.trapezoid)
if "trapz" in vars(np):  # until NumPy 2.4
    def_borrowed(vars(np)["trapz"])
