"""`scipy.interpolate`. Its classes are followed, down to where they fit or evaluate a spline."""

from . import bsplines, fitpack, grids, piecewise, scattered, surfaces  # noqa: F401
