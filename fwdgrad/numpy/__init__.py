"""A drop-in for NumPy: ``import fwdgrad.numpy as np``.

Outside a trace every name behaves as NumPy's own. Inside one, its functions take traced values
even where the code that calls them is not followed. `fwdgrad.dropin` serves the names.
"""
