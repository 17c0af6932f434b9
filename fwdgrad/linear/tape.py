"""A record of what the rules do to their tangents: the derivative at one point, as a linear map."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ..containers import flatten, is_container, leaves_of, map_leaves, unflatten
from ..numpy.arrays import SCALAR_TYPES, Array, Shape, shape_of, zeros
from ..numpy.devices import is_array
from ..numpy.numpy_wrapper import asarray
from ..numpy.snapshots import Snapshots
from ..observers import observers
from ..rule_types import Arguments, Keywords, Value
from ..tracer import Primitive, Trace, current, peek
from .tangents import LinearTrace, TangentBox, example, result_example

_IMMUTABLE = {*SCALAR_TYPES, slice, type(None)}

# One result of a step that has several.
pick = Primitive(lambda results, i: leaves_of(results)[i], "pick")


class Step:
    """One operation. Only later steps refer to it, so what no result needs is freed at once."""

    __slots__ = ("argnums", "args", "example", "kwargs", "number", "op", "origin")
    next_number = itertools.count().__next__

    def __init__(self, op: Any, argnums: list[int], args: Any, kwargs: Any, example: Value) -> None:
        self.op, self.kwargs, self.example = op, kwargs, example
        self.args, self.argnums = args, argnums  # steps at argnums, and constants elsewhere
        self.number = self.next_number()
        self.origin = observers.get()  # from which `explain` knows the line that it comes from


class TapeBox(TangentBox):
    """The result of a step."""

    __slots__ = ("_step",)

    def __init__(self, trace: Trace, step: Step) -> None:
        self._value, self._trace, self._step = step.example, trace, step
        self.shape, self.dtype = step.example.shape, step.example.dtype  # type: ignore[misc]


class Tape(LinearTrace):
    box_type = TapeBox

    def __init__(self) -> None:
        super().__init__()
        self._snapshots = Snapshots()
        # For what enters or leaves a compiled loop or branch, the step that it equals in jit's example.
        self.in_example: dict[Step, Step | None] = {}

    def input(self, shape: Shape, like: Array) -> TapeBox:
        return TapeBox(self, Step(None, [], (), {}, example(shape, like)))

    def keep(self, constant: Value) -> Value:
        """A constant that nobody can overwrite before the tape is run."""
        kind = type(constant)
        if kind in _IMMUTABLE or (kind is tuple and _IMMUTABLE.issuperset(map(type, constant))):
            return constant
        if is_array(constant := current(constant)):
            return self._snapshots.take(constant)
        return map_leaves(self.keep, constant) if is_container(type(constant)) else constant

    def note_example(self, box: TapeBox, tangent: Value) -> TapeBox:
        self.in_example[box._step] = None if tangent is None else self.step_of(tangent)
        return box

    def step_of(self, tangent: Value) -> Step | None:
        """The step that gives a tangent, or None if that is zero."""
        return None if self.is_zero(tangent := current(tangent)) else tangent._step

    def apply(self, op: Primitive, argnums: list[int], args: Arguments, kwargs: Keywords) -> Value:
        result = result_example(op, argnums, args, kwargs)
        return TapeBox(self, Step(op, argnums, self._kept(args), kwargs, result))

    def apply_opaque(
        self, op: Primitive, argnums: list[int], args: Arguments, kwargs: Keywords
    ) -> Value:
        probe = [np.zeros_like(peek(x))[()] if self.owns(x) else peek(x) for x in args]
        return self.record(op, argnums, args, kwargs, op.kernel(*probe, **kwargs))

    def record(
        self, op: Primitive, argnums: list[int], args: Arguments, kwargs: Keywords, like: Value
    ) -> Value:
        """Add a step whose result, which may be a container, has the shapes of ``like``."""
        leaves, structure = flatten(like)
        examples = [example(shape_of(x), x) for x in map(asarray, leaves)]
        step = Step(
            op, argnums, self._kept(args), self.keep(kwargs), unflatten(structure, examples)
        )
        if structure is None:
            return TapeBox(self, step)
        picks = [Step(pick, [0], (step, i), {}, x) for i, x in enumerate(examples)]
        return unflatten(structure, [TapeBox(self, step) for step in picks])

    def _kept(self, args: Arguments) -> list[Value]:
        return [x._step if type(x) is TapeBox and x._trace is self else self.keep(x) for x in args]


def steps_to(outputs: Iterable[Step | None], since: int = 0) -> list[Step]:
    """The steps that the outputs need, in order. It does not look behind those before ``since``."""
    pending = [step for step in outputs if step is not None]
    found = set(pending)
    while pending:
        step = pending.pop()
        for i in step.argnums if step.number >= since else ():
            if (earlier := step.args[i]) not in found:
                found.add(earlier)
                pending.append(earlier)
    return sorted(found, key=operator.attrgetter("number"))


class Recording:
    """A linear map from tangents of the inputs to those of the outputs. None stands for zero."""

    def __init__(
        self, inputs: Sequence[Step], outputs: Sequence[Step | None], since: int = 0
    ) -> None:
        self.inputs, self.outputs = inputs, outputs
        self.steps = [x for x in steps_to(outputs, since) if x.op is not None and x.number >= since]
        self._last_uses: dict[Step | None, Step | None] = {}

    @classmethod
    def since(cls, number: int, output: Step) -> Recording:
        """The part of a tape from that step on. Whatever it takes from earlier is an input."""
        inputs = [x for x in steps_to([output], number) if x.op is None or x.number < number]
        return cls(inputs, [output], number)

    def __call__(self, tangents: Sequence[Array | None]) -> list[Array | None]:
        if not self._last_uses:
            last = {step.args[i]: step for step in self.steps for i in step.argnums}
            self._last_uses = last | dict.fromkeys(self.outputs)
        values: dict[Any, Any] = {
            step: zeros(step.example.shape, step.example) if g is None else g
            for step, g in zip(self.inputs, tangents)
        }
        with np.errstate(all="ignore"):
            for step in self.steps:
                args = list(step.args)
                for i in step.argnums:
                    args[i] = values[args[i]]
                for i in step.argnums:
                    if self._last_uses[step.args[i]] is step:
                        values.pop(step.args[i], None)
                values[step] = step.op(*args, **step.kwargs)
        return [values.get(step) for step in self.outputs]
