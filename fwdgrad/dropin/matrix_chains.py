"""Chains of matrix products, in the order that NumPy chooses for them."""

import numpy as np

from .borrowed import def_borrowed

def_borrowed(np.linalg.matrix_power, np.linalg.multi_dot)
