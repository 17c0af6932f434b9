"""Comparing traced values by their numbers: the value and the tangents of every order."""

from __future__ import annotations

from typing import Any

import numpy as np

from fwdgrad.core import JVPBox
from fwdgrad.linear.batch import BatchBox
from fwdgrad.linear.tape import Recording, Step, TapeBox
from fwdgrad.numpy.arrays import Array
from fwdgrad.numpy.numpy_wrapper import asarray
from fwdgrad.rule_types import Tangent
from fwdgrad.tracer import current

from .callbacks import bare, differ

Numbers = dict[tuple[Any, ...], Array]  # by their shape, and the traces that they are a tangent of


def differ_in_some_order(first: list[object], again: list[object], since: int) -> bool:
    """Tangents count too: a term that is switched on may have a coefficient of zero."""
    runs = [[_numbers(asarray(x), since) for x in results] for results in (first, again)]
    for key in {key for run in runs for numbers in run for key in numbers}:
        zero = np.zeros(key[0], np.float32)
        a, b = (np.stack([numbers.get(key, zero) for numbers in run]) for run in runs)
        if differ(a, b, np.max(np.abs(a), axis=0, where=np.isfinite(a), initial=0)):
            return True
    return False


def moves_beside(change: Array, whole: Array, since: int) -> bool:
    """Whether some tangent of ``change`` is more than rounding error, beside those of ``whole``."""
    # The recent part of a tape is quick to run, but two of its inputs may be the same thing.
    return _moves_beside(change, whole, since) and _moves_beside(change, whole, 0)


def _moves_beside(change: Array, whole: Array, since: int) -> bool:
    sizes = [np.max(np.abs(x)) for key, x in _numbers(whole, since).items() if key[1:]]
    rounding = 1e-8 * max(sizes, default=0) + 1e-13
    return any(key[1:] and np.any(abs(x) > rounding) for key, x in _numbers(change, since).items())


def _numbers(x: Array, since: int, traces: tuple[object, ...] = ()) -> Numbers:
    """The value of ``x`` and its tangents of every order, as plain arrays."""
    x = current(x)
    if not isinstance(x, JVPBox):
        x = np.asarray(bare(x)) * 1.0
        return {(x.shape, *traces): x}
    g = _readable(current(x._node.g), since)
    return _numbers(x._value, since, traces) | _numbers(g, since, (*traces, x._trace))


def _readable(g: Tangent, since: int) -> Tangent:
    """A batch as its rows, and a tangent on a tape as what it gives for one fixed direction."""
    if isinstance(g, BatchBox):
        return g._trace.stack_of(g)
    if not isinstance(g, TapeBox):
        return g
    recording = Recording.since(since, g._step)
    return recording([_direction(step) for step in recording.inputs])[0]


def _direction(step: Step) -> Array:
    draws = np.random.default_rng(step.number).standard_normal(step.example.shape)
    return draws.astype(step.example.dtype)
