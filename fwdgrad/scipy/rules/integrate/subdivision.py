"""Integrating a value and its tangents, which may be narrow peaks where the value is a steep step."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy import integrate

from fwdgrad.numpy.arrays import Array, Shape
from fwdgrad.rule_types import Function, Keywords, Value

from ..callbacks import not_converged
from .jumps import stands_out
from .moving_times import Rate

_DEFAULT_TOLERANCE = 1.49e-8  # SciPy's
_MOST_STEPS = 16

Samples = dict[float, float]  # of a component, by the point


class _Integral(NamedTuple):
    total: float
    error: float
    report: dict[str, Array]
    trouble: str = ""


def each_component(a: float, b: float, options: Keywords, rate: Rate, like: Array) -> Array:
    """The first is the value. Each tangent starts from its subdivision, and goes on by itself."""
    options = options | {"full_output": 1, "complex_func": False}
    at = functools.cache(lambda x: np.asarray(rate(x, np.zeros_like(like)), like.dtype))
    totals = np.zeros(like.shape, like.dtype)
    for part in (np.real, np.imag) if like.dtype.kind == "c" else (np.real,):
        ends = [a, b]
        for index in np.ndindex(like.shape):
            seen: Samples = {}

            def component(
                x: float, part: Function = part, index: Shape = index, seen: Samples = seen
            ) -> float:
                seen[x] = float(part(at(x)[index]))
                return seen[x]

            found = _integrated(component, ends, options, seen)
            wanted = max(options.get("epsrel", 0), 1e-8) * abs(found.total)
            is_loose = any(index) and not found.trouble and found.error > 100 * wanted > 0
            if is_loose and not _is_noise(component, dict(seen)):
                # A tangent's size is arbitrary, and this one was too small for epsabs.
                again = _in_pieces(component, ends, options | {"epsabs": wanted})
                found = min(found, _summed(again), key=lambda x: x.error)
            part(totals)[index] = found.total
            if not any(index) and like.size > 1 and not options.get("weight"):
                cuts = {*_cuts(found.report, a, b), *_around_steps(component, dict(seen))}
                inside = [x for x in cuts if min(a, b) < x < max(a, b)]
                ends = [a, *sorted(inside, reverse=bool(a > b)), b]
    return totals[()]


def each_entry(
    a: float, b: float, options: Keywords, total: Array, rate: Rate, like: Array
) -> Array:
    """`each_component` for each entry of the ``total`` of `quad_vec`, which had these options."""
    relative = options.get("epsrel", 1e-8)
    absolute = max(options.get("epsabs", 0), relative * np.max(np.abs(total))) or _DEFAULT_TOLERANCE
    points = options.get("points") if np.isfinite(b - a) else None
    options = {"epsabs": absolute, "epsrel": relative, "limit": 1000, "points": points}
    at = functools.cache(lambda x: np.asarray(rate(x, np.zeros_like(like))))
    totals = np.zeros(like.shape, like.dtype)
    for index in np.ndindex(total.shape):
        rows: Value = (..., *index)  # the entry and its tangents

        def entry(x: Value, _: Array, rows: Value = rows) -> Array:
            return at(x)[rows]

        totals[rows] = each_component(a, b, options, entry, like[rows])
    return totals[()]


def _is_noise(f: Callable[[float], float], seen: Samples) -> bool:
    """Rounding error cannot be integrated more closely. The least nudge changes it."""
    largest = sorted(seen, key=lambda x: -abs(seen[x]))[:4]
    return sum(abs(f(x * (1 + 1e-11)) - seen[x]) > 1e-2 * abs(seen[x]) for x in largest) >= 2


def _in_pieces(f: Function, ends: list[float], options: Keywords) -> list[_Integral]:
    if len(ends) > 2:
        tolerance = options.get("epsabs", _DEFAULT_TOLERANCE) / (len(ends) - 1)
        options = options | {"points": None, "epsabs": tolerance}
    return [_Integral(*integrate.quad(f, *x, **options)[:4]) for x in itertools.pairwise(ends)]


def _summed(pieces: list[_Integral]) -> _Integral:
    total, error = sum(x.total for x in pieces), sum(x.error for x in pieces)
    return _Integral(total, error, pieces[0].report, max(x.trouble for x in pieces))


def _integrated(f: Function, ends: list[float], options: Keywords, seen: Samples) -> _Integral:
    pieces = _in_pieces(f, ends, options)
    for piece in filter(lambda x: x.trouble, pieces):
        # A relative tolerance cannot be met by a tangent that integrates to zero.
        noise = 1e-12 * np.median(np.abs([0, *seen.values()])) * min(abs(ends[-1] - ends[0]), 1e3)
        if len(pieces) > 1 and "divergent" not in piece.trouble:  # the whole has to meet it
            size = sum(abs(x.total) for x in pieces if not x.trouble)
            relative = options.get("epsrel", _DEFAULT_TOLERANCE) * size
            noise = max(noise, relative, options.get("epsabs", _DEFAULT_TOLERANCE))
        if not piece.error <= noise:
            raise not_converged(integrate.quad, piece.trouble)
    return _summed(pieces)


def _cuts(report: dict[str, Array], a: float, b: float) -> Array:
    """The ends of QUADPACK's intervals. It maps an infinite range to (0, 1] first."""
    count = report.get("last", 0)
    cuts = (
        np.union1d(report["alist"][:count], report["blist"][:count]) if count > 1 else np.zeros(0)
    )
    if np.isfinite(a) and np.isfinite(b):
        return cuts
    distances = (1 - cuts[cuts > 0]) / cuts[cuts > 0]
    finite_end = a if np.isfinite(a) else b if np.isfinite(b) else 0
    return finite_end + np.concatenate([distances, -distances])


def _around_steps(f: Callable[[float], float], seen: Samples) -> Iterator[float]:
    """A step that falls between two intervals leaves the value right, and so is never looked into."""
    xs, values = np.array(sorted(seen.items())).reshape(-1, 2).T
    with np.errstate(all="ignore"):
        rises = np.abs(np.diff(values))
        slopes = np.pad(rises / np.diff(xs), 2)
    is_step = stands_out([slopes[:-4], slopes[1:-3], slopes[2:-2], slopes[3:-1], slopes[4:]])
    is_step &= rises > 1e-7 * np.max(np.abs(values), initial=0)
    for i in sorted(np.flatnonzero(is_step), key=lambda i: -rises[i])[:_MOST_STEPS]:
        low, high = xs[i : i + 2]
        while abs(f(high) - f(low)) > rises[i] / 3 and high - low > 1e-12 * max(
            abs(low), abs(high), xs[i + 1] - xs[i]
        ):
            middle = 0.49 * low + 0.51 * high  # the very middle may be a point of no value
            is_above = abs(f(high) - f(middle)) > abs(f(middle) - f(low))
            low, high = (middle, high) if is_above else (low, middle)
        if abs(f(high) - f(low)) > rises[i] / 3:  # a true jump
            continue
        width = high - low
        while width < (xs[i + 1] - xs[i]) / 8:
            width *= 8
            yield from (low - width, high + width)
