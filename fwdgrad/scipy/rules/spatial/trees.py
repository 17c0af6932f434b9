"""k-d trees. Which points are neighbours is constant, and their distances are traced."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
from scipy.spatial import cKDTree

from fwdgrad.checked import holds_box
from fwdgrad.core import detach
from fwdgrad.errors import refusal
from fwdgrad.library.numpy_calls import replaces
from fwdgrad.mutable.opening import opened, seen, wrapped
from fwdgrad.numpy.arrays import Unconverted
from fwdgrad.numpy.linear_core import getitem
from fwdgrad.numpy.numpy_wrapper import asarray
from fwdgrad.numpy.rules.twins import constant_call
from fwdgrad.rewriting.reach import refuse_hidden_shadows
from fwdgrad.rule_types import Function, Value
from fwdgrad.tracer import is_differentiated

from ..inner_calls import fixed
from ..refusals import constants
from .distances import minkowski, with_tangent_of_length

_BY_PAIRS = "Find the neighbours with query or query_pairs, and compute with the points"


@functools.cache
def _with_traced_points(base: Any) -> type[cKDTree]:
    """The compiled tree holds plain numbers. This subclass shows the traced ones in their place."""

    def nodes(self: Any) -> Any:
        constants("the nodes of a KDTree", _BY_PAIRS, self.data)
        return base.tree.__get__(self)

    def reduce(self: Any, protocol: int) -> tuple[Any, ...]:
        return functools.partial(base, boxsize=self.boxsize), (self.data, self.leafsize)

    members = {
        "__module__": base.__module__,  # so that it is searched for handles after the call
        "__reduce_ex__": reduce,
        "data": property(lambda self: self._points),
        "mins": property(lambda self: np.min(seen(self._points), 0)),
        "maxes": property(lambda self: np.max(seen(self._points), 0)),
        "tree": property(nodes),
    }
    return type(base.__name__, (base,), members)


@replaces(cKDTree.__init__)
def _init(self: Any, data: Unconverted, *args: object, **kwargs: object) -> None:
    args, kwargs = constants("a KDTree in its options", "Scale the points instead", (args, kwargs))
    cKDTree.__init__(self, np.array(fixed(data, "KDTree")), *args, **kwargs)
    if holds_box(points := opened(data)):
        self._points = wrapped(asarray(points).astype(np.float64))
        if not isinstance(type(self).data, property):
            self.__class__ = _with_traced_points(self.__class__)


@replaces(cKDTree)
def _construct(data: Unconverted, *args: object, **kwargs: object) -> cKDTree:
    tree = cKDTree.__new__(_with_traced_points(cKDTree) if holds_box(opened(data)) else cKDTree)
    _init(tree, data, *args, **kwargs)
    return tree


def _check_points(*values: object) -> None:
    """A tree shares the array that it was built from, which may have got traced values since."""
    refuse_hidden_shadows([cKDTree.data.__get__(x) for x in values if isinstance(x, cKDTree)])


@replaces(cKDTree.query)
def _query(
    self: cKDTree,
    x: Unconverted,
    k: Value = 1,
    eps: float = 0.0,
    p: float = 2.0,
    distance_upper_bound: float = np.inf,
    workers: int = 1,
) -> Any:
    _check_points(self)
    x, p = asarray(opened(x)), opened(p)
    options = opened((k, eps, p, distance_upper_bound, workers))
    lengths, found = constant_call(functools.partial(cKDTree.query, self), x, *options)
    points = opened(self.data)
    if self.n and any(map(is_differentiated, (x, points, p))):
        x = x[..., None, :] if np.ndim(found) == x.ndim else x
        near = getitem(points, np.minimum(found, self.n - 1))
        if self.boxsize is not None:  # the nearest image; an axis of size zero is not periodic
            sizes = np.where(self.boxsize > 0, self.boxsize, np.inf)
            near = near + self.boxsize * np.rint(detach(x - near) / sizes)
        twin = minkowski(x, near, p=p)
        if holds_box(found) or np.any(found == self.n):  # too few neighbours, at infinity
            twin = np.where(found < self.n, twin, 0)[()]
        lengths = with_tangent_of_length(asarray(lengths)[()], twin)
    return wrapped((lengths, found))


def _search(method: Function, self: cKDTree, /, *args: object, **kwargs: object) -> Any:
    what = f"KDTree.{method.__name__}"
    _check_points(self, *args, *kwargs.values())
    if method is cKDTree.count_neighbors:
        constants(f"{what} in its weights", _BY_PAIRS, (args[3:], kwargs.get("weights")))
    if method is cKDTree.sparse_distance_matrix:
        trees = [x for x in (self, *args, *kwargs.values()) if isinstance(x, cKDTree)]
        if any(is_differentiated(opened(tree.data)) for tree in trees):
            raise refusal(what, _BY_PAIRS)
    return method(self, *fixed(args, what), **{k: fixed(x, what) for k, x in kwargs.items()})


for _name in "query_ball_point query_ball_tree query_pairs count_neighbors".split():
    replaces(getattr(cKDTree, _name))(functools.partial(_search, getattr(cKDTree, _name)))
replaces(cKDTree.sparse_distance_matrix)(functools.partial(_search, cKDTree.sparse_distance_matrix))
