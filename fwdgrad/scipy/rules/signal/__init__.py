"""`scipy.signal`. Filter design, spectra and linear systems are Python code, which is followed."""

from . import convolutions, peaks, recursive, systems  # noqa: F401
