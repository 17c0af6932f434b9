"""Reverse mode: a tape, run backwards with each step transposed.

A transpose takes the cotangent ``ct`` of a result and returns that of an argument. It may leave the
sum over broadcast axes and the dtype to `_fitted`. Complex numbers are not conjugated, as in autograd.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..containers import flatten, unflatten
from ..core import detach
from ..errors import DifferentiationError
from ..numpy import linear_core as core
from ..numpy import solves
from ..numpy.devices import download, upload
from ..numpy.indexing import Index, may_repeat
from ..numpy.linear_core import scale
from ..numpy.linear_maps import TRANSPOSE, Linearity, deftranspose, has_transpose
from ..numpy.numpy_wrapper import Array, array_module, asarray, shape_of, zeros
from ..tracer import Box, current
from .batch import Batch
from .tangents import positive
from .tape import Recording, Step, pick


class ReverseOnly(DifferentiationError):
    """A reverse rule cannot be transposed into a forward one."""


class _Patch(NamedTuple):
    """A cotangent that is zero outside an index. Adding it costs no more than the index did."""

    values: Array
    where: Index


class _Private(NamedTuple):
    """A cotangent in memory that a scatter allocated and that nothing else refers to."""

    values: Array


class _Cotangents:
    """For each step, the sum of what the later ones have passed back to it."""

    def __init__(self) -> None:
        self.totals: dict[Step, Any] = {}
        self.private: set[Step] = set()

    def add(self, step: Step, ct: Any) -> None:
        total = self.totals.get(step)
        if type(ct) is _Patch:
            base = zeros(step.example.shape, step.example) if total is None else total
            in_place = step in self.private
            total = core.scatter(base, ct.values, *ct.where, accumulate=True, in_place=in_place)
            self.private.add(step)
        elif total is not None:
            total = total + (ct.values if type(ct) is _Private else _fitted(ct, step.example))
            self.private.discard(step)
        elif type(ct) is _Private:
            total = ct.values
            self.private.add(step)
        else:
            total = _fitted(ct, step.example)
        self.totals[step] = total

    def pass_back(self, step: Step) -> None:
        ct, op, kwargs = self.totals.pop(step, None), step.op, step.kwargs
        if ct is None:
            return
        if op is pick:
            self.totals.setdefault(step.args[0], {})[step.args[1]] = ct
            return
        if op is core.scatter:
            kwargs = kwargs | {"in_place": step in self.private}
        args = list(step.args)
        for i in step.argnums:
            args[i] = args[i].example
        if Linearity in op.rules:
            parts = op.rules[TRANSPOSE](step.argnums, ct, args, kwargs)
        else:
            parts = _ask_user(step, ct, args)
        for i, part in zip(step.argnums, parts):
            if part is None:
                raise DifferentiationError(f"The transpose of {op.name} returned None.")
            self.add(step.args[i], part)


def _ask_user(step: Step, ct: Any, args: list[Any]) -> list[Any]:
    """Apply a user's transpose, which may write to its cotangent or hand it to compiled code."""
    if not has_transpose(step.op, step.argnums):
        raise DifferentiationError(
            f"Reverse mode needs the transpose of {step.op.name}, which a rule applies to its "
            "tangent. If it is linear, give it one with fwdgrad.extend.deftranspose, and pass it "
            "its arrays by position. Otherwise use forward mode."
        )
    examples, structure = flatten(step.example)
    given = {0: ct} if structure is None else ct
    cts = [given[i] if i in given else zeros(x.shape, x) for i, x in enumerate(examples)]

    def pull(*leaves: Array) -> list[Any]:
        own = unflatten(structure, [core.copy(x, "C") if shape_of(x) else x for x in leaves])
        filled = [zeros(x.shape, x) if i in step.argnums else x for i, x in enumerate(args)]
        return step.op.rules[TRANSPOSE](step.argnums, own, filled, step.kwargs)

    try:
        return pull(*cts)
    except Exception:  # it may need numbers, so a batch goes through it one row at a time
        batches = [x._trace for x in cts if isinstance(x, Box) and isinstance(x._trace, Batch)]
        if not batches:
            raise
    return batches[0].by_rows(pull, cts)


def transposed(recording: Recording, cts: Sequence[Array | None], once: bool = False) -> list[Any]:
    """The cotangents of the inputs. With ``once``, each step is freed as soon as it is passed."""
    found = _Cotangents()
    with np.errstate(all="ignore"):
        for step, ct in zip(recording.outputs, cts):
            if step is not None and ct is not None:
                found.add(step, ct)
        for step in reversed(recording.steps):
            found.pass_back(step)
            if once:
                step.args = step.kwargs = None
    return [found.totals.get(step) for step in recording.inputs]


def can_transpose(recording: Recording) -> bool:
    return all(step.op is pick or has_transpose(step.op, step.argnums) for step in recording.steps)


def _fitted(ct: Any, example: Array) -> Array:
    """The transposes of broadcasting and of a cast, which any operation may have done."""
    if getattr(ct, "dtype", None) is example.dtype and ct.shape == example.shape:
        return current(ct)
    ct, shape = asarray(current(ct)), example.shape
    extra = ct.ndim - len(shape)
    if extra < 0 or any(n not in (1, m) for n, m in zip(shape, ct.shape[extra:])):
        raise DifferentiationError(
            f"A transpose returned a cotangent of shape {ct.shape} for an argument of shape {shape}."
        )
    axes = tuple(i for i, n in enumerate(ct.shape) if i < extra or n != shape[i - extra])
    if axes:
        ct = core.reduce_sum(ct, axes, False)
    return core.to_dtype(ct if ct.shape == shape else core.reshape(ct, shape), example.dtype)


# ----- The transposes of the linear core -----


def _unchanged(ct: Array, *args: Any) -> Array:
    return ct


for _op in (positive, core.real, core.cast, core.copy, core.broadcast_to):
    deftranspose(_op, _unchanged)
deftranspose(upload, lambda ct, x: download(ct))
deftranspose(download, lambda ct, x: upload(ct))
deftranspose(core.add, _unchanged, _unchanged)
deftranspose(core.subtract, _unchanged, lambda ct, x, y: -ct)
deftranspose(core.negative, lambda ct, x: -ct)
deftranspose(core.conjugate, lambda ct, x: core.conjugate(ct))
deftranspose(core.imag, lambda ct, x: scale(ct, -1j))
deftranspose(detach, lambda ct, x: detach(ct))
deftranspose(core.multiply, lambda ct, x, y: scale(ct, y), lambda ct, x, y: scale(ct, x))
deftranspose(core.divide, lambda ct, x, y: ct / y)
deftranspose(
    scale,
    lambda ct, g, partial, either=False: scale(ct, partial, either=either),
    lambda ct, partial, g, either=False: scale(ct, partial, either=True),
)
deftranspose(
    core.where,
    None,
    lambda ct, condition, x, y: core.where(condition, ct, 0),
    lambda ct, condition, x, y: core.where(condition, 0, ct),
)
deftranspose(core.reshape, lambda ct, x, shape: core.reshape(ct, x.shape))
deftranspose(
    core.transpose, lambda ct, x, axes: core.transpose(ct, tuple(map(axes.index, sorted(axes))))
)
deftranspose(core.roll, lambda ct, x, by, axis: core.roll(ct, -by % (x.shape[axis] or 1), axis))
deftranspose(core.cumsum, lambda ct, x, axis: np.flip(core.cumsum(np.flip(ct, axis), axis), axis))
deftranspose(core.getitem, lambda ct, x, *index: _Patch(ct, index))
deftranspose(solves.solve, None, lambda ct, a, b: solves.solve(a.mT, ct))
deftranspose(
    solves.solve_triangular,
    None,
    lambda ct, a, b, lower: solves.solve_triangular(a.mT, ct, not lower),
)


def _spread(ct: Array, x: Array, axes: tuple[int, ...], keepdims: bool) -> Array:
    if not keepdims and shape_of(ct):
        ct = core.reshape(ct, tuple([1 if i in axes else n for i, n in enumerate(x.shape)]))
    return core.to_shape(ct, x.shape)


def _matmul_left(ct: Array, a: Array, b: Array) -> Array:
    if b.ndim == 1:
        return scale(ct[..., None], b)
    return (ct[..., None, :] @ b.mT)[..., 0, :] if a.ndim == 1 else ct @ b.mT


def _matmul_right(ct: Array, a: Array, b: Array) -> Array:
    if a.ndim == 1:
        return scale(ct, a) if b.ndim == 1 else scale(ct[..., None, :], a[:, None])
    if b.ndim <= 2 < a.ndim:  # one product sums over the whole stack
        rows = math.prod(a.shape[:-1])
        a, ct = a.reshape(rows, a.shape[-1]), ct.reshape(rows, *b.shape[1:])
    return a.mT @ ct


deftranspose(core.reduce_sum, _spread)
deftranspose(core.matmul, _matmul_left, _matmul_right)


def _split(argnums: list[int], ct: Array, arrays: Any, kwargs: Any) -> list[Array]:
    axis = kwargs["axis"]
    ends = [0, *itertools.accumulate(x.shape[axis] for x in arrays)]
    return [core.getitem(ct, *[slice(None)] * axis, slice(*ends[i : i + 2])) for i in argnums]


def _unscatter(argnums: list[int], ct: Array, args: Any, kwargs: Any) -> list[Any]:
    index, overwrites = args[2:], not kwargs.get("accumulate")
    parts: dict[int, Any] = {}
    if 1 in argnums:
        part = core.getitem(ct, *index)
        if overwrites and may_repeat(index):
            part = core.where(_last_writes(args[0], part.shape, index), part, 0)
        # A view would see the writes that are still to come.
        parts[1] = core.copy(part, "K") if kwargs["in_place"] and 0 in argnums else part
    if 0 in argnums and overwrites:
        parts[0] = _Private(core.scatter(ct, zeros((), ct), *index, in_place=kwargs["in_place"]))
    elif 0 in argnums:
        parts[0] = _Private(ct) if kwargs["in_place"] else ct
    return [parts[i] for i in argnums]


def _last_writes(base: Array, shape: tuple[int, ...], index: Index) -> Array:
    """Which of the values written at an index are not overwritten by a later one."""
    xp = array_module(base)
    order = xp.arange(math.prod(shape)).reshape(shape)
    traced = any(isinstance(entry, Box) for entry in index)
    blank = zeros(base.shape, order) if traced else xp.empty(base.shape, order.dtype)
    return core.getitem(core.scatter(blank, order, *index, in_place=not traced), *index) == order


core.concatenate.rules[TRANSPOSE] = _split
core.stack.rules[TRANSPOSE] = lambda argnums, ct, *_: [core.getitem(ct, i) for i in argnums]
core.scatter.rules[TRANSPOSE] = _unscatter
