"""Convex hulls. Which points make each facet is constant, and its size and plane are traced."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy.spatial import ConvexHull, Delaunay

from fwdgrad.errors import refusal
from fwdgrad.library.numpy_calls import replaces
from fwdgrad.mutable.opening import opened, wrapped
from fwdgrad.numpy.arrays import Array, Unconverted
from fwdgrad.numpy.moduli import with_tangent_of
from fwdgrad.numpy.numpy_wrapper import asarray
from fwdgrad.rule_types import Value

from ..inner_calls import fixed, initialises


def _normals(corners: Array) -> Array:
    """Of each facet, as long as the parallelepiped of its edges is large: a cross product."""
    edges = corners[:, 1:] - corners[:, :1]
    minors = [np.linalg.det(np.delete(edges, i, -1)) for i in range(corners.shape[-1])]
    return np.stack([(-1) ** i * minor for i, minor in enumerate(minors)], -1)


@initialises(ConvexHull)
def _init(
    self: Any, points: Unconverted, incremental: bool = False, qhull_options: str | None = None
) -> None:
    points = asarray(opened(points))
    ConvexHull.__init__(self, fixed(points, "ConvexHull"), incremental, qhull_options)
    if type(points) is np.ndarray:
        return
    if incremental or set((qhull_options or "").split()) - {"Qt", "Qx", "Qc", "QJ", "Pp"}:
        raise refusal("ConvexHull with incremental= or these qhull_options=", "Leave that out")
    points = points.astype(np.float64)
    corners, planes = points[self.simplices], self.equations
    normals = _normals(corners)
    outward = np.sign(np.sum(fixed(normals, "ConvexHull") * planes[:, :-1], -1, keepdims=True))
    normals = normals * outward / math.factorial(self.ndim - 1)
    areas = np.linalg.norm(normals, axis=-1, keepdims=True)
    units = normals / np.where(areas == 0, 1, areas)
    offsets = -np.sum(units * corners[:, 0], -1, keepdims=True)
    volume = np.sum(normals * (corners[:, 0] - np.mean(self.points, 0))) / self.ndim
    twins: dict[str, Value] = {
        "area": np.sum(areas),
        "volume": volume,
        "equations": np.concatenate([units, offsets], -1),
        "min_bound": np.min(points, 0),
        "max_bound": np.max(points, 0),
        "_points": points,
    }
    for name, twin in twins.items():
        setattr(self, name, wrapped(with_tangent_of(np.float64(getattr(self, name)), twin)))


@replaces(Delaunay.find_simplex)
def _find_simplex(self: Delaunay, xi: Unconverted, *args: object, **kwargs: object) -> Array:
    return Delaunay.find_simplex(self, fixed(xi, "Delaunay.find_simplex"), *args, **kwargs)
