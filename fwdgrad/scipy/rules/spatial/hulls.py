"""Hulls and triangulations. Which points make each simplex is constant, and its shape is traced."""

from __future__ import annotations

import copy
import functools
import math
from typing import Any, TypeVar

import numpy as np
from scipy.spatial import ConvexHull, Delaunay

from fwdgrad.checked import holds_box
from fwdgrad.errors import refusal
from fwdgrad.library.numpy_calls import replaces
from fwdgrad.mutable.opening import opened, wrapped
from fwdgrad.numpy.arrays import Array, Unconverted
from fwdgrad.numpy.moduli import with_tangent_of
from fwdgrad.numpy.numpy_wrapper import asarray
from fwdgrad.numpy.rules.twins import constant_call
from fwdgrad.rule_types import Value
from fwdgrad.tracer import Box

from ..inner_calls import fixed, initialises

T = TypeVar("T")


def _normals(corners: Array) -> Array:
    """Of each facet, as long as the parallelepiped of its edges is large: a cross product."""
    edges = corners[:, 1:] - corners[:, :1]
    minors = [np.linalg.det(np.delete(edges, i, -1)) for i in range(corners.shape[-1])]
    return np.stack([(-1) ** i * minor for i, minor in enumerate(minors)], -1)


def _moving(what: str, points: Array, incremental: bool, qhull_options: str | None) -> Array:
    """Some options of Qhull's rescale or rotate the points."""
    harmless = {"Qt", "Qx", "Qc", "QJ", "Qz", "Q12", "Pp", "Qbb" if what == "Delaunay" else "Qt"}
    if incremental or set((qhull_options or "").split()) - harmless:
        raise refusal(f"{what} with incremental= or these qhull_options=", "Leave that out")
    return points.astype(np.float64)


def _set_tangents(self: object, points: Array, **twins: Value) -> None:
    twins |= {"_points": points, "min_bound": np.min(points, 0), "max_bound": np.max(points, 0)}
    for name, twin in twins.items():
        setattr(self, name, wrapped(with_tangent_of(np.asarray(getattr(self, name))[()], twin)))


@initialises(ConvexHull)
def _init_hull(
    self: Any, points: Unconverted, incremental: bool = False, qhull_options: str | None = None
) -> None:
    ConvexHull.__init__(self, fixed(points, "ConvexHull"), incremental, qhull_options)
    if not holds_box(points := opened(points)):
        return
    points = _moving("ConvexHull", asarray(points), incremental, qhull_options)
    corners, planes = points[self.simplices], self.equations
    normals = _normals(corners)
    outward = np.sign(np.sum(fixed(normals, "ConvexHull") * planes[:, :-1], -1, keepdims=True))
    normals = normals * outward / math.factorial(self.ndim - 1)
    areas = np.linalg.norm(normals, axis=-1, keepdims=True)
    units = normals / np.where(areas == 0, 1, areas)
    offsets = -np.sum(units * corners[:, 0], -1, keepdims=True)
    volume = np.sum(normals * (corners[:, 0] - np.mean(self.points, 0))) / self.ndim
    equations = np.concatenate([units, offsets], -1)
    _set_tangents(self, points, area=np.sum(areas), volume=volume, equations=equations)


@initialises(Delaunay)
def _init_triangulation(
    self: Any,
    points: Unconverted,
    furthest_site: bool = False,
    incremental: bool = False,
    qhull_options: str | None = None,
) -> None:
    Delaunay.__init__(self, fixed(points, "Delaunay"), furthest_site, incremental, qhull_options)
    if not holds_box(points := opened(points)):
        return
    points = _moving("Delaunay", asarray(points), incremental, qhull_options)
    corners, is_flat = points[self.simplices], np.isnan(self.transform[:, :1, :1])
    edges = np.swapaxes(corners[:, :-1] - corners[:, -1:], 1, 2)
    inverse = np.linalg.inv(np.where(is_flat, np.eye(self.ndim), edges))
    unknown = np.sum(points) * np.nan  # Qhull's own scaling of the paraboloid has no rule
    _set_tangents(
        self,
        points,
        _transform=np.concatenate([inverse, corners[:, -1:]], 1),
        equations=np.broadcast_to(unknown, self.equations.shape),
        paraboloid_scale=unknown,
        paraboloid_shift=unknown,
    )


def plain_copy(instance: T) -> T:
    """For compiled methods whose results are constant."""
    result = copy.copy(instance)
    for name, x in vars(instance).items():
        if isinstance(opened(x), Box):
            setattr(result, name, fixed(x, type(instance).__name__))
    return result


@replaces(Delaunay.find_simplex)
def _find_simplex(self: Delaunay, xi: Unconverted, *args: object, **kwargs: object) -> Array:
    search = functools.partial(Delaunay.find_simplex, plain_copy(self))
    return wrapped(constant_call(search, asarray(opened(xi)), *args, **kwargs))
