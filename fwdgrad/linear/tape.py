"""A record of what the rules do to their tangents: the derivative at one point, as a linear map."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ..containers import flatten, is_container, leaves_of, map_leaves, unflatten
from ..numpy.arrays import SCALAR_TYPES, Array, shape_of, zeros
from ..numpy.devices import is_array
from ..numpy.linear_maps import Linearity
from ..numpy.numpy_wrapper import asarray
from ..numpy.snapshots import Snapshots
from ..tracer import Primitive, current, peek
from .batch_rules import result_example
from .tangents import LinearTrace, TangentBox, example

_IMMUTABLE = {*SCALAR_TYPES, slice, type(None)}

# One result of a step that has several.
pick = Primitive(lambda results, i: leaves_of(results)[i], "pick")


class Step:
    """One operation. Only later steps refer to it, so what no result needs is freed at once."""

    __slots__ = ("argnums", "args", "example", "kwargs", "number", "op")
    next_number = itertools.count().__next__

    def __init__(self, op: Any, argnums: list[int], args: Any, kwargs: Any, example: Any) -> None:
        self.op, self.kwargs, self.example = op, kwargs, example
        self.args, self.argnums = args, argnums  # steps at argnums, and constants elsewhere
        self.number = self.next_number()


class Tape(LinearTrace):
    def __init__(self) -> None:
        super().__init__()
        self._snapshots = Snapshots()

    def input(self, shape: Any, like: Array) -> TangentBox:
        return self._box(Step(None, [], (), {}, example(shape, like)))

    def keep(self, constant: Any) -> Any:
        """A constant that nobody can overwrite before the tape is run."""
        kind = type(constant)
        if kind in _IMMUTABLE or (kind is tuple and _IMMUTABLE.issuperset(map(type, constant))):
            return constant
        if is_array(constant := current(constant)):
            return self._snapshots.take(constant)
        return map_leaves(self.keep, constant) if is_container(type(constant)) else constant

    def apply(self, linearity: Linearity, argnums: list[int], args: Any, kwargs: Any) -> Any:
        result = result_example(linearity, argnums, args, kwargs)
        step = Step(linearity.op, argnums, self._kept(args), kwargs, result)
        return TangentBox(result, self, step)

    def apply_opaque(self, op: Primitive, argnums: list[int], args: Any, kwargs: Any) -> Any:
        probe = [np.zeros_like(peek(x))[()] if self.owns(x) else peek(x) for x in args]
        return self.record(op, argnums, args, kwargs, op.fun(*probe, **kwargs))

    def record(self, op: Primitive, argnums: list[int], args: Any, kwargs: Any, like: Any) -> Any:
        """Add a step whose result, which may be a container, has the shapes of ``like``."""
        leaves, structure = flatten(like)
        examples = [example(shape_of(x), x) for x in map(asarray, leaves)]
        step = Step(
            op, argnums, self._kept(args), self.keep(kwargs), unflatten(structure, examples)
        )
        if structure is None:
            return self._box(step)
        picks = [Step(pick, [0], (step, i), {}, x) for i, x in enumerate(examples)]
        return unflatten(structure, map(self._box, picks))

    def _kept(self, args: Sequence[Any]) -> list[Any]:
        return [
            x._node if type(x) is TangentBox and x._trace is self else self.keep(x) for x in args
        ]

    def _box(self, step: Step) -> TangentBox:
        return TangentBox(step.example, self, step)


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
