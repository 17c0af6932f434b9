"""`scipy.interpolate`: `CubicSpline` and `interp1d`."""

from . import cubic_splines, interp1d  # noqa: F401
