"""Reverse mode: a tape, run backwards with each step transposed."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..containers import flatten, unflatten
from ..errors import DifferentiationError
from ..numpy import linear_core as core
from ..numpy.arrays import Array, shape_of, zeros
from ..numpy.linear_core import fitted
from ..numpy.linear_core.subscripts import Patch, Private
from ..numpy.linear_maps import has_transpose
from ..observers import Phase, during, observers
from ..tracer import Box, Primitive
from .batch import Batch
from .tape import Recording, Step, pick


class ReverseOnly(DifferentiationError):
    """A reverse rule cannot be transposed into a forward one."""


class Nested(Primitive):
    """A step that holds others, as a compiled loop does, and passes its cotangents back itself."""

    def pass_back(self, found: Cotangents, cts: dict[int, Array]) -> None:
        raise NotImplementedError


class Cotangents:
    """For each step, the sum of what the later ones have passed back to it."""

    def __init__(self) -> None:
        self.totals: dict[Step, Any] = {}
        self.private: set[Step] = set()

    def add(self, step: Step, ct: Any) -> None:
        total = self.totals.get(step)
        if type(ct) is Patch:
            base = zeros(step.example.shape, step.example) if total is None else total
            in_place = step in self.private
            total = core.scatter(base, ct.values, *ct.where, accumulate=True, in_place=in_place)
            self.private.add(step)
        elif total is not None:
            total = total + (ct.values if type(ct) is Private else fitted(ct, step.example))
            self.private.discard(step)
        elif type(ct) is Private:
            total = ct.values
            self.private.add(step)
        else:
            total = fitted(ct, step.example)
        self.totals[step] = total

    def pass_back(self, step: Step) -> None:
        ct, op, kwargs = self.totals.pop(step, None), step.op, step.kwargs
        if isinstance(op, Nested):
            op.pass_back(self, ct or {})
            return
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
        if op.rules.linearity:
            parts = op.rules.transpose.apply(step.argnums, ct, args, kwargs)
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
        return step.op.rules.transpose.apply(step.argnums, own, filled, step.kwargs)

    try:
        return pull(*cts)
    except Exception:  # it may need numbers, so a batch goes through it one row at a time
        batches = [x._trace for x in cts if isinstance(x, Box) and isinstance(x._trace, Batch)]
        if not batches:
            raise
    return batches[0].one_by_one(pull, cts)


def transposed(
    recording: Recording,
    cts: Sequence[Array | None],
    once: bool = False,
    found: Cotangents | None = None,
) -> list[Any]:
    """The cotangents of the inputs. With ``once``, each step is freed as soon as it is passed."""
    found = found or Cotangents()
    with np.errstate(all="ignore"):
        for step, ct in zip(recording.outputs, cts):
            if step is not None and ct is not None:
                found.add(step, ct)
        for step in reversed(recording.steps):
            if observers.get():
                with during(Phase("backward pass", origin=step.origin)):
                    found.pass_back(step)
            else:
                found.pass_back(step)
            if once:
                step.args = step.kwargs = None
    return [found.totals.get(step) for step in recording.inputs]


def can_transpose(recording: Recording) -> bool:
    return all(step.op is pick or has_transpose(step.op, step.argnums) for step in recording.steps)
