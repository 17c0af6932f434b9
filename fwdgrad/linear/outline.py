"""A tape cut down to its outline, which has only what a sparsity pattern may rely on.

So two runs with equal outlines have one pattern, whatever their numbers.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..containers import leaves_of
from ..numpy import linear_core as core
from ..numpy.arrays import Shape, dtype_of, shape_of
from ..numpy.dependence import Coefficient
from ..rule_types import Arguments, Keywords, Value
from ..tracer import Primitive, peek, plain
from .tape import Recording, Step, Tape, pick

# A zero in these cuts a link.
_PRODUCTS = {core.multiply, core.scale_primitive, core.matmul, core.where}
_WITHOUT_INDICES = {core.matmul, core.concatenate, core.stack}


class StructureTape(Tape):
    """Notes which coefficients are constants of ``f``. A zero in a partial is only an accident."""

    def __init__(self) -> None:
        super().__init__()
        self.constants: Sequence[Any] = ()  # of the step whose rule is running
        self.structural: set[int] = set()  # the numbers of the steps that have one of those

    def apply(self, op: Primitive, argnums: list[int], args: Arguments, kwargs: Keywords) -> Value:
        result = super().apply(op, argnums, args, kwargs)
        if op in _PRODUCTS and any(x is y for x in args for y in self.constants):
            self.structural.add(result._step.number)
        return result


class StepOutline(NamedTuple):
    """A step without its numbers. A tangent among ``args`` is the position of an earlier step."""

    op: Primitive | None  # None if all of the result may depend on all of the tangents
    argnums: list[int]
    args: list[Any]
    kwargs: dict[str, Any]
    shape: Shape


class TapeOutline:
    def __init__(self, recording: Recording, structural: set[int]) -> None:
        steps = [*recording.inputs, *recording.steps]
        self._positions: dict[Any, int] = {step: i for i, step in enumerate(steps)}
        self.inputs = [step.example.shape for step in recording.inputs]
        self.steps = [self._outline_of(step, step.number in structural) for step in recording.steps]
        self.outputs = [self._positions.get(step) for step in recording.outputs]
        self._positions = {}

    def _outline_of(self, step: Step, is_structural: bool) -> StepOutline:
        linearity, args = step.op.rules.linearity, list(map(peek, step.args))
        is_known = linearity is not None and step.op is not pick
        for i, x in enumerate(args):
            if i in step.argnums:
                args[i] = self._positions[x]
            elif not is_known or not linearity.sparsity_reads_options:
                args[i] = None
            elif is_structural and shape_of(x) and x is step.args[i]:
                args[i] = x != 0
            elif linearity.elementwise or step.op in _WITHOUT_INDICES or _is_float(x):
                args[i] = Coefficient(shape_of(x))
            else:
                args[i] = plain(step.args[i], "A sparsity pattern", "")  # jit has to guard an index
        shape = shape_of(step.example) if len(leaves_of(step.example)) == 1 else ()
        return StepOutline(
            step.op if is_known else None,
            step.argnums,
            args,
            step.kwargs if is_known else {},
            shape,
        )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TapeOutline) and _equal(
            list(vars(self).values()), list(vars(other).values())
        )


def _is_float(x: Any) -> bool:
    return isinstance(x, float | complex | np.generic | np.ndarray) and dtype_of(x).kind in "fc"


def _equal(a: Any, b: Any) -> bool:
    if type(a) is not type(b):
        return False
    if isinstance(a, list | tuple):
        return len(a) == len(b) and all(map(_equal, a, b))
    if isinstance(a, np.ndarray):
        return a.dtype == b.dtype and np.array_equal(a, b)
    return a is b or bool(a == b)
