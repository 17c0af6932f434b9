"""`scipy.spatial`: distances, neighbours, hulls and rotations."""

from . import distances, hulls, rotations, trees  # noqa: F401
