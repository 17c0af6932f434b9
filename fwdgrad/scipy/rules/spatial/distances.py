"""Distances between sets of points. As for a norm, a distance of zero has the slope zero.

Most of SciPy's functions for a single pair of points are followed.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import spatial
from scipy.spatial import distance

from fwdgrad.checked import holds_box
from fwdgrad.errors import refusal
from fwdgrad.library.numpy_calls import own_code, replaces
from fwdgrad.mutable.opening import opened_call, wrapped
from fwdgrad.mutable.subscripts import assign
from fwdgrad.numpy.arrays import Array, Operand, Unconverted
from fwdgrad.numpy.linear_core import getitem
from fwdgrad.numpy.moduli import RootBox, as_root, with_tangent_of
from fwdgrad.numpy.numpy_wrapper import asarray
from fwdgrad.numpy.rules.twins import constant_call
from fwdgrad.rule_types import Function, Value
from fwdgrad.tracer import is_differentiated

from ..inner_calls import inner_twin, members, stands_for

# ----- Metrics, for points along the last axis, with weights w -----


def _root(total: Array, gap: Array, p: Value = 2) -> Array:
    """``total ** (1 / p)``. It vanishes with ``gap``, and has the kink of a norm there."""
    is_zero = total <= 0
    kink = np.linalg.norm(gap, axis=-1)
    return np.where(is_zero, np.where(kink == 0, kink, 0), np.where(is_zero, 1, total) ** (1 / p))


def minkowski(u: Array, v: Array, w: Value = None, p: Value = 2) -> Array:
    gap = u - v
    if not holds_box(p) and p == np.inf:
        return np.max(np.abs(gap if w is None else np.where(w > 0, gap, 0)), -1)
    if is_differentiated(w) or holds_box(p):  # a root of the weights would be steep at zero
        powers = np.square(gap) if not holds_box(p) and p == 2 else np.abs(gap) ** p
        return _root(np.sum(_weighted(powers, w), -1), gap, p)
    return np.linalg.norm(gap if w is None else gap * w ** (1 / p), p, -1)


def _weighted(terms: Array, w: Array | None) -> Array:
    return terms if w is None else terms * w


def _total(terms: Array, w: Array | None) -> Array:
    return np.sum(_weighted(terms, w), -1)


def _mean(terms: Array, w: Array | None) -> Array:
    return _total(terms, w) / (terms.shape[-1] if w is None else np.sum(w))


def _cosine(u: Array, v: Array, w: Array | None = None) -> Array:
    u, v = (x / np.sqrt(_total(x * x, w))[..., None] for x in (u, v))
    return 1 - _total(u * v, w)


def _correlation(u: Array, v: Array, w: Array | None = None) -> Array:
    return _cosine(u - _mean(u, w)[..., None], v - _mean(v, w)[..., None], w)


def _canberra(u: Array, v: Array, w: Array | None = None) -> Array:
    size = np.abs(u) + np.abs(v)
    return _total(np.abs(u - v) / np.where(size == 0, 1, size), w)


def _mahalanobis(u: Array, v: Array, VI: Array) -> Array:
    def square(gap: Array, VI: Array) -> Array:
        return np.sum(gap @ VI * gap, -1)

    gap, VI = u - v, np.atleast_2d(VI)
    return as_root(_root(square(gap, VI), gap), square, gap, VI)


def _jensen_shannon(u: Array, v: Array) -> Array:
    u, v = (x / np.sum(x, -1, keepdims=True) for x in (u, v))
    middle = np.where(u + v == 0, 1, (u + v) / 2)
    terms = [x * np.log(np.where(x == 0, 1, x / middle)) for x in (u, v)]
    return _root(np.sum(terms[0] + terms[1], -1) / 2, u - v)


_METRICS: dict[str, Callable[..., Array]] = {
    "braycurtis": lambda u, v, w=None: _total(np.abs(u - v), w) / _total(np.abs(u + v), w),
    "canberra": _canberra,
    "chebyshev": lambda u, v, w=None: minkowski(u, v, w, np.inf),
    "cityblock": lambda u, v, w=None: _total(np.abs(u - v), w),
    "correlation": _correlation,
    "cosine": _cosine,
    "euclidean": minkowski,
    "hamming": lambda u, v, w=None: _mean(u != v, w),
    "jensenshannon": _jensen_shannon,
    "mahalanobis": _mahalanobis,
    "minkowski": minkowski,
    "seuclidean": lambda u, v, V: np.linalg.norm((u - v) / np.sqrt(V), axis=-1),
    "sqeuclidean": lambda u, v, w=None: _total(np.square(u - v), w),
}


def with_tangent_of_length(value: Array, twin: Value) -> Array:
    """Like `with_tangent_of`, but the square stays smooth at zero if that of the twin is."""
    if not is_differentiated(twin):
        return value
    result = with_tangent_of(value, twin.astype(value.dtype, copy=False))
    return as_root(result, twin._square) if type(twin) is RootBox else result


# ----- All pairs -----


def _between(metric: str, sets: list[Array], options: dict[str, Any]) -> Array:
    """For the pairs from two sets of points, or those within one."""
    known = getattr(distance, "_METRIC_ALIAS", {}).get(metric.lower().removeprefix("test_"))
    name = known.canonical_name if known else metric
    if name not in _METRICS:
        raise refusal(f"cdist or pdist with the metric {name!r}", "It is meant for booleans")
    sets = [x.astype(np.float64, copy=False) for x in sets]
    options = {k: x if k == "p" else asarray(x) for k, x in options.items() if x is not None}
    if name == "seuclidean" and "V" not in options:
        options["V"] = np.var(np.concatenate(sets), axis=0, ddof=1)
    if name == "mahalanobis" and "VI" not in options:
        options["VI"] = np.linalg.inv(np.atleast_2d(np.cov(np.concatenate(sets).T)))
    if len(sets) == 2:
        return _METRICS[name](sets[0][:, None], sets[1][None], **options)
    first, second = np.triu_indices(len(sets[0]), 1)
    return _METRICS[name](sets[0][first], sets[0][second], **options)


def _all_pairs(
    func: Function, sets: tuple[Unconverted, ...], metric: Any, out: Any, options: dict[str, Any]
) -> Any:
    contents, named = opened_call(sets, options)
    if callable(metric) or not holds_box((contents, named)):
        return own_code(func)(*sets, metric, out=out, **options)
    arrays = [asarray(x) for x in contents]
    result = constant_call(func, *arrays, metric, **named)
    if result.size:
        with np.errstate(all="ignore"):
            result = with_tangent_of_length(result, _between(metric, arrays, named))
    if out is None:
        return wrapped(result)
    if out.shape != result.shape:
        raise ValueError(f"The output has shape {out.shape}, not {result.shape}.")
    assign(out, ..., result, f"with {func.__name__}")
    return out


@replaces(distance.cdist)
def _cdist(
    XA: Unconverted, XB: Unconverted, metric: Any = "euclidean", *, out: Any = None, **options: Any
) -> Any:
    return _all_pairs(distance.cdist, (XA, XB), metric, out, options)


@replaces(distance.pdist)
def _pdist(X: Unconverted, metric: Any = "euclidean", *, out: Any = None, **options: Any) -> Any:
    return _all_pairs(distance.pdist, (X,), metric, out, options)


@inner_twin(distance.squareform)
def _squareform(ans: Array, X: Unconverted, force: str = "no", checks: bool = True) -> Array:
    X = asarray(X)
    if X.ndim == 2:
        return X[np.triu_indices(len(X), 1)]
    positions = distance.squareform(np.arange(1, len(X) + 1))
    return np.concatenate([np.zeros(1, X.dtype), X])[positions]


# ----- Functions whose own code would take the root of zero -----


@stands_for(*members(spatial, "minkowski_distance"))
def _minkowski_distance(x: Unconverted, y: Unconverted, p: Operand = 2) -> Array:
    return minkowski(asarray(x).astype(np.result_type(asarray(x).dtype, float)), asarray(y), p=p)


@stands_for(distance.mahalanobis)
def _mahalanobis_of_pair(u: Unconverted, v: Unconverted, VI: Unconverted) -> Array:
    u, v, VI = map(asarray, (u, v, VI))
    value = constant_call(distance.mahalanobis, u, v, VI)
    return with_tangent_of_length(value, _mahalanobis(u, v, VI))


@inner_twin(distance.directed_hausdorff)
def _directed_hausdorff(
    ans: tuple[Array, int, int], u: Unconverted, v: Unconverted, *seed: object, **named: object
) -> Array:
    return minkowski(getitem(asarray(u), ans[1]), getitem(asarray(v), ans[2]))
