"""NumPy's functions that need no definition of ours, since their own code can be traced."""

import numpy as np

from .numpy_calls import def_followed

# They look at their values to decide what to return.
def_followed(np.asarray_chkfinite, np.real_if_close, np.geomspace)
def_followed(*[getattr(np.emath, name) for name in np.emath.__all__])

# Chains of matrix products, in the order that NumPy chooses for them.
def_followed(np.linalg.matrix_power, np.linalg.multi_dot)

# Transforms that are made of the one-dimensional ones. `fftfreq` and `rfftfreq` need nothing: they
# only do arithmetic with their spacing.
def_followed(np.fft.fft2, np.fft.ifft2, np.fft.rfft2, np.fft.irfft2, np.fft.hfft, np.fft.ihfft)
def_followed(np.fft.fftn, np.fft.ifftn, np.fft.rfftn, np.fft.irfftn)
def_followed(np.fft.fftshift, np.fft.ifftshift)

# Other spellings of functions that have a definition.
def_followed(
    np.linalg.matmul, np.linalg.outer, np.linalg.cross, np.linalg.diagonal, np.linalg.trace
)
def_followed(np.linalg.matrix_norm, np.linalg.tensorinv)
def_followed(np.hsplit, np.vsplit, np.dsplit, np.flipud, np.fliplr)
def_followed(np.extract, np.ptp, np.sort_complex)
if hasattr(np, "unstack"):  # since NumPy 2.1
    def_followed(np.unstack, np.cumulative_sum, np.cumulative_prod)

def_followed(np.trapezoid)
if "trapz" in vars(np):  # until NumPy 2.4
    def_followed(vars(np)["trapz"])
